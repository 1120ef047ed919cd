"""The world's news, as the facts that Heeler's readers would make of it."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from heeler.events.component import Component, job_component, node_component
from heeler.events.facts import Hints, Job, Message, Node, Scrape
from heeler.events.hardware import Gpu, Port, Ports
from heeler.sim.demo.formats import GPU_BUSES
from heeler.sim.observations import Habits, ListedNode, ListedRun, Observed
from heeler.sim.worlds import GPUS
from heeler.topology import hostlist

START = datetime(2026, 3, 1, tzinfo=UTC)
NODES_A_RACK = 4

Showing = Collection[tuple[int, str]]  # a node's bad readings, each with its GPU

_GPUS = tuple(Gpu(index=index, address=f"0000:{bus}:00.0") for index, bus in enumerate(GPU_BUSES))
_HOT = 0x40  # DCGM's bit for a thermal slowdown by the hardware


def when(seconds: float) -> datetime:
    return START + timedelta(seconds=seconds)


def seconds(time: datetime) -> float:
    return (time - START).total_seconds()


def inventory(nodes: list[str]) -> list[Node]:
    return [
        Node(source="inventory", name=node, gpus=GPUS, rack=f"R{number // NODES_A_RACK + 1:02}")
        for number, node in enumerate(nodes)
    ]


def node(listing: ListedNode) -> Node:
    return Node(
        source="scheduler",
        name=listing.node,
        state="out" if listing.cordon_reason is not None else "busy" if listing.busy else "idle",
        gpus=GPUS,
        cordon_reason=listing.cordon_reason,
        spare=listing.spare,
    )


def job(run: ListedRun) -> Job:
    return Job(
        id=run.job,
        nodes=hostlist.compress(run.nodes),
        gpus=len(run.nodes) * GPUS,
        started=when(run.started),
        ended=None if run.ended is None else when(run.ended),
        deadline=when(run.deadline),
        requeued=run.requeued,
        hints=_hints(run.habits) if run.habits else Hints(),
    )


@lru_cache(maxsize=1024)  # a job is listed several times
def _hints(habits: Habits) -> Hints:
    return Hints(
        kind="training" if habits.interval else "inference",
        checkpoint_every=timedelta(seconds=habits.interval) or None,
        checkpoint_signal="USR1" if habits.on_request else None,
        restart=timedelta(seconds=round(habits.restart)),
        pcie_share=habits.pcie_share,
    )


def messages(sign: Observed) -> tuple[str, list[Message]]:
    """Their source, and the messages themselves."""
    address = _GPUS[sign.gpu].id
    gpu, host = Component(type="gpu", node=sign.node, id=address), node_component(sign.node)
    match sign.name:
        case "pcie_errors":
            link = Component(type="pcie_link", node=sign.node, id=address)
            return "kernel", [
                Message(kind="aer_corrected", component=link, text="Corrected error", count=150)
            ]
        case "port_flaps":
            nic = Component(type="nic", node=sign.node, id=f"mlx5_{sign.gpu}")
            return "kernel", [Message(kind="link_down", component=nic, text="Link down")] * 3
        case "corruption":
            return "tenant", [Message(kind="corruption", component=gpu, text="Replica checksums differ")]
        case "cpu_error":
            return "bmc", [Message(kind="bmc", component=host, text="Processor CPU0: IERR")]
        case "power_supply":
            return "bmc", [Message(kind="bmc", component=host, text="Power Supply PSU3: Failure detected")]
    return "kernel", [Message(kind="xid", code=sign.xid, component=gpu, text=f"Xid {sign.xid}")]


def timeout(run: ListedRun) -> Message:
    text = "Watchdog caught collective operation timeout"
    return Message(kind="watchdog", component=job_component(run.job), text=text, count=len(run.nodes) * GPUS)


def scrape(node: str, showing: Showing, loaded: bool) -> Scrape:
    def column(sign: str, usual: float, bad: float) -> tuple[float, ...]:
        return tuple(bad if (gpu, sign) in showing else usual for gpu in range(GPUS))

    fields: dict[str, tuple[float | None, ...]] = {
        "DCGM_FI_DEV_GPU_UTIL": (100.0 * loaded,) * GPUS,
        "DCGM_FI_DEV_SM_CLOCK": column("low_clock", 1980, 1200),
        "DCGM_FI_DEV_CLOCKS_EVENT_REASONS": column("throttled", 0, _HOT),
        "DCGM_FI_DEV_PCIE_LINK_WIDTH": column("narrow_link", 16, 8),
    }
    return Scrape(node=node, gpus=_GPUS, fields=fields)


def ports(node: str, showing: Showing) -> Ports:
    up = [(gpu, "port_down") not in showing for gpu in range(GPUS)]
    listed = (
        Port(name=f"mlx5_{gpu}", up=one, state="Active" if one else "Down") for gpu, one in enumerate(up)
    )
    return Ports(node=node, ports=tuple(listed))

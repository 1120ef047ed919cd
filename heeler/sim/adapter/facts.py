"""The world's clock as dates, and its scheduler's listings as facts."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

from heeler.events.facts import Hints, Job, Node
from heeler.events.hardware import Gpu
from heeler.sim.demo.formats import GPU_BUSES
from heeler.sim.observations import Habits, ListedNode, ListedRun
from heeler.sim.worlds import GPUS
from heeler.topology import hostlist

START = datetime(2026, 3, 1, tzinfo=UTC)
_GPUS = tuple(Gpu(index=index, address=f"0000:{bus}:00.0") for index, bus in enumerate(GPU_BUSES))


def when(seconds: float) -> datetime:
    return START + timedelta(seconds=seconds)


def seconds(time: datetime) -> float:
    return (time - START).total_seconds()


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
        restart_if_hung=habits.restart_if_hung,
    )

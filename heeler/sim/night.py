"""A bad half-hour on a made-up fleet. The seed chooses where each fault strikes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

from heeler.sim import render
from heeler.sim.render import GPUS

LENGTH = timedelta(minutes=30)
NODES = [f"gpu{number:03}" for number in range(1, 129)]
_NODES_A_RACK, _NODES_A_LEAF = 4, 32
_TRAINING = "kind=training checkpoint_every=60m restart=15m"


@dataclass(frozen=True)
class Emission:
    time: datetime
    text: str
    node: str | None = None
    job: str | None = None


@dataclass(frozen=True)
class _Job:
    id: str
    tenant: str
    nodes: list[str]
    hours_run: int
    hours_left: int
    hints: str = _TRAINING


_PRETRAINING = _Job("4711", "language", NODES[:64], 31, 41)
_LONG_RUN = _Job("4725", "vision", NODES[64:112], 9, 60)
_EXPERIMENT = _Job("4760", "robotics", NODES[112:117], 1, 5)
_FINE_TUNING = _Job("4771", "vision", NODES[117:118], 3, 20, f"{_TRAINING} pcie_share=0.01")
_SERVING = _Job("4702", "search", NODES[118:120], 50, 100, "kind=inference restart=20m pcie_share=0.6")
_JOBS = (_PRETRAINING, _LONG_RUN, _EXPERIMENT, _FINE_TUNING, _SERVING)
_IDLE, _SPARES = NODES[120:124], NODES[124:]


class Night:
    def __init__(self, seed: int, start: datetime) -> None:
        self._random, self._start = Random(seed), start

    def emissions(self) -> list[Emission]:
        stories = (
            self._fleet,
            self._off_the_bus,
            self._failing_memory,
            self._buggy_job,
            self._lemon,
            self._power,
            self._narrow_uplinks,
        )
        return sorted(
            (emission for story in stories for emission in story()), key=lambda emission: emission.time
        )

    def _at(self, minutes: float, jitter: float = 0) -> datetime:
        return self._start + timedelta(minutes=minutes, seconds=self._random.uniform(0, jitter))

    def _pick(self, nodes: list[str]) -> tuple[str, int]:
        return self._random.choice(nodes), self._random.randrange(GPUS)

    def _fleet(self) -> Iterator[Emission]:
        """What a healthy fleet says: none of this is a fault."""
        start = self._start
        rows = (f"{node},R{index // _NODES_A_RACK + 1:02},{GPUS}\n" for index, node in enumerate(NODES))
        yield Emission(start, "node,rack,gpus\n" + "".join(rows))
        yield Emission(start, render.topology_conf(NODES, _NODES_A_LEAF))
        states = {**dict.fromkeys(NODES, "ALLOCATED"), **dict.fromkeys(_IDLE + _SPARES, "IDLE")}
        yield Emission(
            start,
            "".join(render.slurm_node(n, s, "spare" if n in _SPARES else "h100") for n, s in states.items()),
        )
        yield Emission(
            start,
            "".join(
                render.slurm_job(start, j.id, j.nodes, j.hours_run, j.hours_left, j.hints, j.tenant)
                for j in _JOBS
            ),
        )
        for node in NODES:
            yield self._scrape(start, node, [0] * GPUS)
        node, gpu = self._pick(_SERVING.nodes)
        yield self._xid(self._at(1), node, gpu, 45, "pid=40112, name=server, Ch 00000010")

    def _off_the_bus(self) -> Iterator[Emission]:
        """One GPU dies. Four sources and every node of the job have something to say about it."""
        node, gpu = self._pick(_PRETRAINING.nodes)
        time = self._at(6)
        yield self._xid(time, node, gpu, 79, "pid='<unknown>', name=<unknown>, GPU has fallen off the bus.")
        yield Emission(time, render.redfish_xid(time, gpu, 79, "GPU has fallen off the bus."), node)
        yield self._scrape(self._at(6.3), node, [79 * (index == gpu) for index in range(GPUS)])
        for peer in (peer for peer in range(GPUS) if peer != gpu):
            yield self._xid(
                self._at(6, 2), node, peer, 74, f"NVLink: fatal error detected on link {peer * 2}"
            )
        for switch in range(3):
            time = self._at(6.2, 0.1)
            yield Emission(
                time, render.sxid(time, node, switch, 20034, f"Fatal, Link {32 + gpu} LTSSM Fault Up")
            )
        time = self._at(16)
        ranks = range(len(_PRETRAINING.nodes) * GPUS)
        yield Emission(time, "".join(render.watchdog(time, rank) for rank in ranks), job=_PRETRAINING.id)
        for other in (other for other in _PRETRAINING.nodes if other != node):
            time = self._at(16.2, 1)
            yield Emission(
                time,
                "".join(render.xid(time, other, g, 45, "name=python3, Ch 00000008") for g in range(GPUS)),
            )

    def _failing_memory(self) -> Iterator[Emission]:
        """A warning under a large job that has just checkpointed."""
        time = self._at(2)
        yield Emission(time, render.checkpoint(time, _LONG_RUN.id))
        node, gpu = self._pick(_LONG_RUN.nodes)
        yield self._xid(
            self._at(12), node, gpu, 63, "Row Remapper: New row marked for remapping, reset gpu to activate."
        )

    def _buggy_job(self) -> Iterator[Emission]:
        for node in _EXPERIMENT.nodes:
            gpu = self._random.randrange(GPUS)
            yield self._xid(
                self._at(20, 1),
                node,
                gpu,
                31,
                "pid=7311, name=python3, MMU Fault: FAULT_PDE ACCESS_TYPE_VIRT_READ",
            )
            yield self._xid(self._at(20.05, 1), node, gpu, 43, "pid=7311, name=python3, Ch 00000008")

    def _lemon(self) -> Iterator[Emission]:
        """A GPU falls off the bus for the third time in a week. Its node's journal holds the other two."""
        node, gpu = self._pick(_IDLE)
        journal = ""
        for days in (6, 2):
            time = self._start - timedelta(days=days)
            journal += render.xid(time, node, gpu, 79, "GPU has fallen off the bus.")
            journal += render.kernel(time + timedelta(minutes=20), node, "Linux version 6.8.0-52-generic")
        yield Emission(self._start, journal)
        yield self._xid(self._at(24), node, gpu, 79, "GPU has fallen off the bus.")

    def _power(self) -> Iterator[Emission]:
        time = self._at(27)
        yield Emission(
            time,
            render.sel(time, "Power Supply PSU3", "Failure detected"),
            self._random.choice(_SERVING.nodes),
        )

    def _narrow_uplinks(self) -> Iterator[Emission]:
        """The same uplink trains at x8 under compute-bound work and under transfer-bound work."""
        switch = render.upstream_port(self._random.randrange(GPUS))
        for node in (_FINE_TUNING.nodes[0], self._random.choice(_SERVING.nodes)):
            yield Emission(self._at(28), render.lspci(widths={switch: 8}), node)

    def _xid(self, time: datetime, node: str, gpu: int, code: int, text: str) -> Emission:
        return Emission(time, render.xid(time, node, gpu, code, text))

    def _scrape(self, time: datetime, node: str, xids: list[int]) -> Emission:
        temperatures = [self._random.randint(55, 68) for _ in range(GPUS)]
        return Emission(time, render.dcgm_page(time, node, {"GPU_TEMP": temperatures, "XID_ERRORS": xids}))

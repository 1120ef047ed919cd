"""A world's news as its programs would write it, with all the echoes that one fault has in a real fleet."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from random import Random

from heeler.sim.demo import formats
from heeler.sim.demo.formats import GPUS, RawInput
from heeler.sim.observations import Booted, Habits, ListedNode, ListedRun, News, Observed, TimedOut
from heeler.sim.worlds import HOUR, MINUTE

_NODES_A_RACK, _NODES_A_LEAF = 4, 32
_XIDS = {
    31: "pid=7311, name=python3, MMU Fault: FAULT_PDE ACCESS_TYPE_VIRT_READ",
    43: "pid=7311, name=python3, Ch 00000008",
    45: "pid=40112, name=python3, Ch 00000008",
    63: "Row Remapper: New row marked for remapping, reset gpu to activate.",
    79: "pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
}


class RawLogs:
    """Of what came before `start`, there is the kernels' journal and a look at the fleet as it then stood."""

    def __init__(self, start: datetime, tenants: Mapping[str, str], random: Random) -> None:
        self._start, self._tenants, self._random = start, tenants, random
        self._nodes: dict[str, ListedNode] = {}
        self._runs: dict[str, tuple[ListedRun, datetime]] = {}
        self._journal, self._dead = "", set[str]()
        self._emitted: list[RawInput] = []

    def hear(self, time: datetime, news: News) -> None:
        if time < self._start:
            self._remember(time, news)
        elif isinstance(news, Observed):
            self._emitted += self._sign(time, news)
        elif isinstance(news, TimedOut):
            self._emitted += self._timeout(time, news.run)

    def checkpoint(self, time: datetime, job: str) -> None:
        self._emitted.append(RawInput(time, formats.checkpoint(time, job)))

    def emissions(self) -> list[RawInput]:
        return sorted([*self._fleet(), *self._emitted], key=lambda emission: emission.time)

    def _remember(self, time: datetime, news: News) -> None:
        match news:
            case ListedNode():
                self._nodes[news.node] = news
            case ListedRun(ended=None):
                self._runs[news.job] = news, time
            case ListedRun():
                del self._runs[news.job]
            case Observed(xid=int(code)):
                self._journal += self._xid(time, news.node, news.gpu, code).text
            case Booted():
                self._journal += formats.kernel(time, news.node, "Linux version 6.8.0-52-generic")

    def _fleet(self) -> Iterator[RawInput]:
        start, nodes = self._start, sorted(self._nodes)
        rows = (f"{node},R{index // _NODES_A_RACK + 1:02},{GPUS}\n" for index, node in enumerate(nodes))
        yield RawInput(start, "node,rack,gpus\n" + "".join(rows))
        yield RawInput(start, formats.topology_conf(nodes, _NODES_A_LEAF))
        yield RawInput(start, "".join(_listed(self._nodes[node]) for node in nodes))
        yield RawInput(start, "".join(self._job(*running) for running in self._runs.values()))
        yield from (self._scrape(start, node, [0] * GPUS) for node in nodes)
        yield RawInput(start, self._journal)

    def _job(self, run: ListedRun, started: datetime) -> str:
        ran = round((self._start - started).total_seconds() / HOUR)
        left = round((run.deadline - run.started) / HOUR) - ran
        hints = _hints(run.habits) if run.habits else ""
        return formats.slurm_job(
            self._start, run.job, list(run.nodes), ran, left, hints, self._tenants[run.job]
        )

    def _sign(self, time: datetime, sign: Observed) -> Iterator[RawInput]:
        node, gpu = sign.node, sign.gpu
        if sign.name == "narrow_link":
            yield RawInput(time, formats.lspci(widths={formats.upstream_port(gpu): 8}), node)
        elif sign.name == "power_supply":
            yield RawInput(time, formats.sel(time, "Power Supply PSU3", "Failure detected"), node)
        elif sign.xid == 31:  # each rank runs the same bad kernel
            for other in self._job_of(node):
                at, gpu = self._soon(time, 1), self._random.randrange(GPUS)
                yield from (self._xid(at, other, gpu, 31), self._xid(self._soon(at, 3), other, gpu, 43))
        elif sign.xid:
            yield self._xid(time, node, gpu, sign.xid)
        if sign.xid == 79 and self._job_of(node):
            yield from self._off_the_bus(time, node, gpu)

    def _off_the_bus(self, time: datetime, node: str, gpu: int) -> Iterator[RawInput]:
        """What the sources say of a GPU that has fallen off the bus.

        Under load, the BMC, DCGM, the other GPUs and the NVSwitches all have something to say.
        """
        self._dead.add(node)
        yield RawInput(time, formats.redfish_xid(time, gpu, 79, "GPU has fallen off the bus."), node)
        yield self._scrape(
            time + timedelta(seconds=18), node, [79 if index == gpu else 0 for index in range(GPUS)]
        )
        for peer in (peer for peer in range(GPUS) if peer != gpu):
            at = self._soon(time, 2)
            yield RawInput(
                at, formats.xid(at, node, peer, 74, f"NVLink: fatal error detected on link {peer * 2}")
            )
        for switch in range(3):
            at = self._soon(time + timedelta(seconds=12), 0.1)
            yield RawInput(
                at, formats.sxid(at, node, switch, 20034, f"Fatal, Link {32 + gpu} LTSSM Fault Up")
            )

    def _timeout(self, time: datetime, run: ListedRun) -> Iterator[RawInput]:
        """The watchdog's lines of a job that hangs. Ranks that have all crashed wait for no one."""
        if self._dead.isdisjoint(run.nodes):
            return
        ranks = range(len(run.nodes) * GPUS)
        yield RawInput(time, "".join(formats.watchdog(time, rank) for rank in ranks), job=run.job)
        for node in (node for node in run.nodes if node not in self._dead):
            at = self._soon(time + timedelta(seconds=12), 1)
            yield RawInput(at, "".join(self._xid(at, node, gpu, 45).text for gpu in range(GPUS)))

    def _job_of(self, node: str) -> tuple[str, ...]:
        return next((run.nodes for run, _ in self._runs.values() if node in run.nodes), ())

    def _soon(self, time: datetime, seconds: float) -> datetime:
        return time + timedelta(seconds=self._random.uniform(0, seconds))

    def _xid(self, time: datetime, node: str, gpu: int, code: int) -> RawInput:
        return RawInput(time, formats.xid(time, node, gpu, code, _XIDS[code]))

    def _scrape(self, time: datetime, node: str, xids: list[int]) -> RawInput:
        temperatures = [self._random.randint(55, 68) for _ in range(GPUS)]
        return RawInput(time, formats.dcgm_page(time, node, {"GPU_TEMP": temperatures, "XID_ERRORS": xids}))


def _listed(node: ListedNode) -> str:
    return formats.slurm_node(
        node.node, "ALLOCATED" if node.busy else "IDLE", "spare" if node.spare else "h100"
    )


def _hints(habits: Habits) -> str:
    kind = f"training checkpoint_every={habits.interval / MINUTE:g}m" if habits.interval else "inference"
    return f"kind={kind} restart={habits.restart / MINUTE:g}m pcie_share={habits.pcie_share}"

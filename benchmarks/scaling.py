"""What ten times the nodes, the incidents or the history costs; docs/benchmarks.md gives the method."""

import gc
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.reporting import Fleet
from heeler.agents.owner import Owner
from heeler.agents.state.store import State
from heeler.console.fleet.overview import fleet_overview
from heeler.events.audit import AuditRecord
from heeler.events.inbox import Tick
from heeler.events.incidents import Incident
from heeler.policies.policy import load_policy
from heeler.streams.audit.replay import replay
from heeler.streams.audit.verify import ChainVerifier, Link
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.runtime import OWNER, Embedded
from heeler.streams.topics import Topic
from heeler.views.database import Views
from heeler.views.fleet_report import fleet_report
from heeler.views.past.history import History
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, T0, LogBuilder, at

ABOUT_TEN = 13
_APART = {"correlation": {"burst_nodes": 10**6}}  # or faults that come together would be one incident
_UNASKED = {"approval": {"budget": 1, "drains_per_hour": 10**6, "usd_per_hour": 1e9}}


class Costs(dict[str, float]):
    @contextmanager
    def of(self, work: str) -> Iterator[None]:
        """The least CPU time, where it is done more than once."""
        gc.collect()
        began = time.process_time()
        yield
        self[work] = min(time.process_time() - began, self.get(work, float("inf")))


class TimedFloor(FakeCluster):
    """It tells the owner's CPU time from that of the pretend workers, who look through every task."""

    seconds = 0.0

    def step(self, record) -> None:
        began = time.process_time()
        super().step(record)
        self.seconds += time.process_time() - began


def of_nodes(count: int, folder: Path, costs: Costs) -> None:
    fleet = Fleet(count)
    with closing(SqliteLog(folder)) as log:
        runtime = Embedded(log, "default", load_policy(), T0)

        def give(deliveries, seconds):
            for delivery in deliveries:
                runtime.accept(delivery, at(seconds))
                while runtime.step(at(seconds)):
                    pass
            runtime.step(at(seconds + 5))

        with costs.of("read and learn the cabling, nodes and jobs"):
            give(fleet.described(T0), 0)
        for turn, work in enumerate(("meet each node's exporter", "", *["a scrape of each node"] * 2), 1):
            deliveries = [fleet.scraped(first, turn, at(10 * turn)) for first in fleet.firsts]
            with costs.of(work):
                give(deliveries, 10 * turn)
        del costs[""]
        with costs.of("restart the owner, with its graph"):
            owner = Owner("default", State(log.rows(OWNER, "default")))
            assert owner.fleet.fabric.graph
        with costs.of("the console's survey"):
            fleet_overview(owner, at(60))
        for number in range(1, 4):
            fault = LogBuilder().xid(fleet.busy[number], 79, when=600 * number).delivery(600 * number, False)
            with costs.of("a fault in a job on a quarter of the fleet"):
                give([fault], 600 * number)
        assert log.end(Topic.ACTIONS) >= 3


def of_incidents(count: int, folder: Path, costs: Costs) -> None:
    """All at once, in one fleet. Each has a job of its own, and its plan is carried out."""
    cluster = TimedFloor(size=5000, **_APART, **_UNASKED)
    logs = LogBuilder()
    for number in range(count):
        cluster.job(str(number), cluster.names[4 * number : 4 * number + 4])
        logs.xid(cluster.names[4 * number], 79, when=MINUTE)
    cluster.run(MINUTE)
    cluster.idle = True
    with costs.of("open them all"):
        cluster.see(logs).run(6)
    assert len(cluster.incidents) == count
    for _ in range(3):
        with costs.of("a tick while they are open"):
            cluster.step(Tick(cluster="default", time=at(cluster.now)))
    cluster.idle, cluster.seconds = False, 0
    costs["carry out their plans"] = cluster.run(HOUR).seconds
    assert sum(incident.status == "resolved" for incident in cluster.incidents) == count
    _fold(cluster, folder, costs)


def of_history(count: int, folder: Path, costs: Costs) -> None:
    """One after another, each on a node of its own, and all within the 30 days that the owner remembers."""
    cluster = FakeCluster(size=300)
    with costs.of("live through it"):
        for node in cluster.names[:count]:
            cluster.xid(node).run(2 * HOUR)
    cluster.run(DAY)
    assert sum(incident.status == "resolved" for incident in cluster.incidents) == count
    trail = list(cluster.said(AuditRecord))
    links = [Link("", entry.model_dump(mode="json")) for entry in trail]
    with costs.of("verify its trail"):
        deque(ChainVerifier(links), maxlen=0)
    with costs.of("replay it"):
        assert not replay(trail).differing
    with costs.of("the month's report"):
        fleet_report(History(trail), None)
    _fold(cluster, folder, costs)


def _fold(cluster: FakeCluster, folder: Path, costs: Costs) -> None:
    records = list(enumerate(incident.model_dump_json() for incident in cluster.said(Incident)))
    with closing(Views(folder / "views.sqlite")) as views, costs.of("build the views"):
        views.fold(Topic.INCIDENTS, records, len(records))


def compared(what: str, work: Callable[[int, Path, Costs], None], few: int) -> Iterator[Figure]:
    small, large = Costs(), Costs()
    for count, costs in ((few, small), (few, small), (10 * few, large)):  # the first warms the caches
        with tempfile.TemporaryDirectory() as folder:
            work(count, Path(folder), costs)
    for name, seconds in large.items():
        base = 1000 * small[name]
        yield Figure(f"{10 * few:,} {what}: {name}", 1000 * seconds, "ms", f"{few:,}", base, ABOUT_TEN * base)


def measure() -> Iterator[Figure]:
    gc.disable()  # as in the service, where no full collection runs in the midst of things
    yield from compared("nodes", of_nodes, 320)
    yield from compared("incidents", of_incidents, 30)
    yield from compared("past incidents", of_history, 25)

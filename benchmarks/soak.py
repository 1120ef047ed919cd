"""A simulated month through the embedded runtime and the views; docs/benchmarks.md gives the method."""

import asyncio
import gc
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

from pydantic import TypeAdapter

from benchmarks.figures import Figure
from heeler.console.load_shedding import LoadShedder
from heeler.console.service import Service
from heeler.console.settings import ServiceSettings
from heeler.events.commands import Reply
from heeler.events.effects import Effect, Treatment
from heeler.events.incidents import Incident
from heeler.policies.policy import load_policy
from heeler.sim.adapter import clock, texts
from heeler.sim.adapter.connectors import SimulatedConnectors
from heeler.sim.adapter.intake import CLUSTER, Intake
from heeler.sim.adapter.job_feed import JobFeed
from heeler.sim.adapter.scheduler_feed import Listings
from heeler.sim.adapter.sensors import SimulatedSensors
from heeler.sim.demo import feed, formats
from heeler.sim.demo.formats import RawInput
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import DAY, GPUS, MINUTE, WORLDS, World
from heeler.streams.audit.reader import links
from heeler.streams.audit.replay import replay
from heeler.streams.audit.verify import ChainVerifier
from heeler.streams.embedded.audit_reader import StoredTrail
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.loop import EmbeddedLoop
from heeler.streams.embedded.retention import Retention
from heeler.streams.embedded.runtime import Embedded
from heeler.streams.topics import Topic
from heeler.views.database import Views

WORLD = replace(WORLDS["typical"], nodes=64, days=30, failures=4, bugs=4, false_alarms=4)
RETENTION = Retention(input=timedelta(hours=1), output=timedelta(days=5))
SEED = 1

_HEARD = {Topic.INCIDENTS: TypeAdapter(Incident), Topic.OUTCOMES: TypeAdapter(Effect | Treatment | Reply)}


class Day(NamedTuple):
    """Sizes in bytes, at its end."""

    memory: int
    state: Counter[str]  # by agent and table
    log: int
    views: int
    written: int  # audit records so far


class Seat:
    """The simulator's sensors and connectors, with a data directory between them."""

    def __init__(self, simulation: Simulation, runtime: Embedded, scrape_every: float) -> None:
        self._controls = controls = simulation.controls
        self._env, self._runtime = controls.env, runtime
        self._owner = runtime.owner_at(clock.START)
        self._random, self._read, self._alarm = Random(SEED), dict.fromkeys(_HEARD, 0), None
        intake = Intake(self._env, self._deliver)
        self._sensors = SimulatedSensors(controls, intake)
        self._hands = SimulatedConnectors(controls, self._owner, self._tell, self._sensors.look_at, intake)
        self._listings = Listings(controls, intake)
        intake.post(texts.inventory(controls.nodes, rented=False))
        simulation.listeners += [self._listings.hear, self._sensors.hear, JobFeed(controls, intake).hear]
        self._env.process(self._routine(scrape_every))

    def _routine(self, every):
        """Every node's exporter; and something that cannot be read."""
        while True:
            yield self._env.timeout(every)
            now, pages = clock.when(self._env.now), []
            for node in self._controls.nodes:
                heat = formats.dcgm_page(
                    now, node, {"GPU_TEMP": [self._random.randint(55, 65) for _ in range(GPUS)]}
                )
                pages.append(self._sensors.scrape(node, self._env.now) + heat)
            inputs = (RawInput(now, text) for text in (*pages, f"noise at {self._env.now}"))
            self._deliver(feed.delivery(CLUSTER, list(map(feed.read, inputs)), now))

    def _deliver(self, delivery):
        self._runtime.accept(delivery, clock.when(self._env.now))
        self._work()

    def _tell(self, record):
        self._runtime.tell_owner(record)
        self._work()

    def _work(self):
        while self._runtime.step(clock.when(self._env.now)):
            pass
        for topic, model in _HEARD.items():
            while batch := self._runtime.log.read(topic, self._read[topic], 100):
                self._read[topic] = batch[-1].offset + 1
                for stored in batch:
                    self._hands.see(model.validate_json(stored.value))
        if (due := self._runtime.due) is not None and due != self._alarm:
            self._alarm = due
            wait = max(clock.seconds(due) - self._env.now, 0) + 0.001
            self._env.timeout(wait).callbacks.append(lambda _: self._wake(due))

    def _wake(self, due):
        if due == self._alarm:
            self._listings.flush()
            self._work()
        self._listings.watch(self._owner)


def soak(folder: Path, world: World, retention: Retention, scrape_every: float) -> Iterator[Day]:
    simulation = Simulation(world, SEED)
    with closing(SqliteLog(folder)) as log, closing(Views(folder / "views.sqlite", log.id)) as views:
        runtime = Embedded(log, CLUSTER, load_policy({"mode": "auto"}), clock.START, retention)
        Seat(simulation, runtime, scrape_every)
        simulation.begin()
        with (
            closing(EmbeddedLoop(runtime)) as pump,
            closing(Service(pump, views, LoadShedder(ServiceSettings()))) as service,
        ):
            for day in range(1, int(world.days) + 1):
                simulation.controls.env.run(day * DAY)
                asyncio.run(service.expire())
                sizes = (_pages(folder / name) for name in ("log.sqlite", "views.sqlite"))
                yield Day(_resident(), _state(folder), *sizes, log.end(Topic.AUDIT))


def replayed(folder: Path) -> ChainVerifier:
    """What is left of the trail, once it has been verified and replayed with no difference."""
    with closing(StoredTrail(folder)) as stored:
        chain = ChainVerifier(links(stored.page))
        result = replay(chain)
        stored.check_ends(chain)
    assert not result.differing
    return chain


def _resident() -> int:
    gc.collect()
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmRSS" in line)
    return int(line.split()[1]) * 1024


def _pages(file: Path) -> int:
    """The file's size once its journal has been folded in."""
    with closing(sqlite3.connect(file)) as db:
        return db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]


def _state(folder: Path) -> Counter[str]:
    with closing(sqlite3.connect(folder / "log.sqlite")) as db:
        return Counter(
            dict(db.execute("SELECT agent || '.' || name, sum(length(value)) FROM state GROUP BY 1"))
        )


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        days = list(soak(Path(folder), WORLD, RETENTION, 30 * MINUTE))
        chain = replayed(Path(folder))
    sizes = {
        "resident memory": lambda day: day.memory,
        "the owner's and detect's state": lambda day: day.state.total(),
        "log.sqlite": lambda day: day.log,
        "views.sqlite": lambda day: day.views,
    }
    for name, size in sizes.items():
        middle, last = (fmean(map(size, days[first : first + 10])) / 2**20 for first in (10, 20))
        yield Figure(f"{name}, days 21 to 30", last, "MiB", "days 11 to 20", middle, at_most=1.25 * middle)
    yield Figure("audit records kept, verified and replayed", chain.count, "", "written", days[-1].written)

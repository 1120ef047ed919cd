"""A large fleet that reports to a service: its cabling, its jobs, and a scrape of each node in turn."""

import asyncio
import gc
import io
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from benchmarks import exporters
from benchmarks.topology import RADIX, FatTree
from heeler.cli.client.connection import Connection
from heeler.cli.client.sinks import HttpSink
from heeler.cli.settings import Site
from heeler.errors import Busy
from heeler.events.facts import Scrape
from heeler.events.listings import Listing
from heeler.events.record import batches, digest
from heeler.events.signals import Delivery, Signal
from heeler.sim.demo.formats import slurm_job, slurm_node
from heeler.sources import registry
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping

EVERY = 10  # seconds
JOB = 64  # nodes, but for one job that has a quarter of the fleet
SPARE = 50  # one node in so many
_A_DELIVERY = 125  # nodes
_MOVING = ("TEMP", "POWER_USAGE", "COPY_UTIL", "FB_", "_PROF_")


def read(text: bytes, now: datetime) -> Sequence[Signal]:
    reading = Reading("benchmark", Context(now))
    registry.read(io.BytesIO(text), reading)
    assert reading.format
    assert not reading.skipped
    return Stamping("default", at=now, received=now, imported=False).deliver([reading]).signals


class Fleet:
    def __init__(self, nodes: int) -> None:
        self._site = site = FatTree(units=-(-nodes // RADIX), unit=RADIX, rails=8)
        site.nodes = self.nodes = [exporters.name(number) for number in range(nodes)]
        site.number = {node: number for number, node in enumerate(self.nodes)}
        site.racks = {node: f"R{number // 4}" for node, number in site.number.items()}
        self.busy = [node for number, node in enumerate(self.nodes) if (number + 1) % SPARE]
        self.sick = sum(exporters.fault_type(number) in ("narrow", "pending") for number in range(nodes))
        self._scrapes: list[Signal] = []

    def described(self, now: datetime) -> Iterator[Delivery]:
        """An inventory, ibnetdiscover, and Slurm's nodes and jobs."""
        busy, quarter = set(self.busy), len(self.nodes) // 4
        jobs = [self.busy[:quarter], *(self.busy[at : at + JOB] for at in range(quarter, len(busy), JOB))]
        states = {True: ("ALLOCATED", "h100"), False: ("IDLE", "spare")}
        for text in (
            self._site.inventory(gpus=lambda _: 8),
            self._site.survey(),
            "".join(slurm_node(node, *states[node in busy]) for node in self.nodes),
            "".join(slurm_job(now, str(n), on, 5, 50, "", f"t{n % 20}") for n, on in enumerate(jobs, 1)),
        ):
            for some in batches(read(text.encode(), now), lambda s: len(s.model_dump_json()), 2**22):
                yield Delivery(signals=some)

    def scraped(self, first: int, turn: int, now: datetime) -> Delivery:
        """A page is read once. After that its times are new, and its moving gauges change GPUs."""
        last = min(first + _A_DELIVERY, len(self.nodes))
        for number in range(len(self._scrapes), last):
            self._scrapes += read(exporters.Node(number).page(), now)
        return Delivery(signals=tuple(_again(signal, turn, now) for signal in self._scrapes[first:last]))

    @property
    def firsts(self) -> range:
        return range(0, len(self.nodes), _A_DELIVERY)


def _again(signal: Signal, turn: int, now: datetime) -> Signal:
    entries, by = [], turn % exporters.GPUS
    for entry in signal.entries:
        if isinstance(fact := entry.fact, Scrape):
            moved = {
                name: (*column[by:], *column[:by]) for name, column in fact.fields.items() if name in _MOVES
            }
            fact = fact.model_copy(update={"fields": fact.fields | moved})
        entries.append(entry.model_copy(update={"id": digest(entry.id, turn), "time": now, "fact": fact}))
    return signal.model_copy(update={"id": digest(signal.id, turn), "time": now, "entries": tuple(entries)})


_MOVES = {name for name in exporters.FIELDS if any(part in name for part in _MOVING)}


def _without_listing(signal: Signal) -> Signal:
    """0.1.0 is a baseline, and refuses the fact that says which nodes a scheduler has listed."""
    entries = tuple(entry for entry in signal.entries if not isinstance(entry.fact, Listing))
    return signal.model_copy(update={"entries": entries})


def report(url: str, nodes: int, scrapes) -> None:
    """For a process of its own. `scrapes` counts those that were stored on time, once the fleet is known."""
    asyncio.run(_report(HttpSink(Connection(url, Site())), Fleet(nodes), scrapes))


async def _report(sink: HttpSink, fleet: Fleet, scrapes) -> None:
    async def insist(delivery: Delivery) -> None:
        while True:
            try:
                return await sink.deliver(delivery)
            except Busy as busy:
                await asyncio.sleep(busy.seconds)

    async def offer(delivery: Delivery) -> None:
        with suppress(Busy):
            await sink.deliver(delivery)
            scrapes.value += len(delivery.signals)

    gc.disable()  # its pauses would bunch the load
    for delivery in fleet.described(datetime.now(UTC)):
        signals = (signal for signal in map(_without_listing, delivery.signals) if signal.entries)
        await insist(Delivery(signals=tuple(signals)))
    async with asyncio.TaskGroup() as tasks:
        for turn in range(2):  # detect meets each node, and then finds it unchanged
            sending = tasks.create_task(asyncio.sleep(0))
            for first in fleet.firsts:
                delivery = await asyncio.to_thread(fleet.scraped, first, turn, datetime.now(UTC))
                await sending
                sending = tasks.create_task(insist(delivery))
            await sending
        due = time.monotonic()
        while turn := turn + 1:
            for first in fleet.firsts:
                tasks.create_task(offer(fleet.scraped(first, turn, datetime.now(UTC))))
                due += EVERY / len(fleet.firsts)
                await asyncio.sleep(due - time.monotonic())

"""Turn readings into signals and dead letters: give every fact a time and an id, and batch them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import cast

from heeler.events.clocks import not_after, squeezed
from heeler.events.facts import (
    Benchmark,
    Boot,
    Checkpoint,
    Counters,
    Fact,
    Heartbeat,
    Message,
    Node,
    Scrape,
    Sensors,
    Step,
)
from heeler.events.hardware import Gpus, Guest, Hops, Interfaces, Neighbours, Ports, Switch, Versions
from heeler.events.job_failures import AnnouncedPause, CollectiveCount, Followed, RankEvent, RankHosts
from heeler.events.listings import Listing, Scheduler
from heeler.events.notices import Notices
from heeler.events.record import MAX_RECORD_BYTES, batches, digest
from heeler.events.signals import MOST_CONTENT, DeadLetter, Delivery, Entry, Signal
from heeler.sources.reading import Observation, Reading
from heeler.topology.nodes import SCHEDULERS

_BATCH_BYTES = 128 * 1024
_ENTRY_BYTES = MAX_RECORD_BYTES - 32 * 1024  # leaves room for the records that wrap an entry
_EPOCH = datetime.fromtimestamp(0, UTC)
# Entries and their sizes, by their source and the job that a tenant spoke for.
_Streams = dict[tuple[str, str | None], list[tuple[Entry, int]]]


def in_order(signals: Iterable[Signal]) -> tuple[Signal, ...]:
    """The signals in order of time, after those that describe the fleet."""
    return tuple(sorted(signals, key=lambda s: (s.subject != "fleet", s.entries[0].time, s.subject, s.id)))


@dataclass
class Stamping:
    cluster: str
    at: datetime  # when readings with no time of their own were taken
    received: datetime
    imported: bool  # an import describes the moment `at`
    leaves_out_later: bool = False  # else what an import dates after `at` is taken as at `at`
    later: Counter[str] = field(default_factory=Counter)  # how many facts were dated after it, by sender

    def deliver(self, readings: Iterable[Reading]) -> Delivery:
        readings = list(readings)
        return Delivery(signals=in_order(self.signals(readings)), dead_letters=self.dead_letters(readings))

    def signals(self, readings: Sequence[Reading]) -> Iterator[Signal]:
        """One subject's after another's, the fleet's first, so that a long input's need not all be held."""
        observed = (one for reading in readings for one in reading.observations)
        surveyed = {o.fact.guid for o in observed if type(o.fact) is Switch and self._time(o) <= self.at}
        subjects: dict[str, dict[int, list[Observation]]] = defaultdict(lambda: defaultdict(list))
        for index, reading in enumerate(readings):
            tenant = reading.context.tenant
            for observation in (*reading.observations, *self._listings(reading)):
                subject = subject_of(observation.fact)
                if tenant:  # so that its ids and its memory are no one else's
                    subject = f"tenant/{digest(tenant, observation.job)}/{subject}"
                subjects[subject][index].append(observation)
        for subject in sorted(subjects, key=lambda subject: (subject != "fleet", subject)):
            signals: list[Signal] = []
            for index, observations in subjects[subject].items():
                reading = readings[index]
                is_alone = len(observations) == len(reading.observations)
                latest = reading.furthest or reading.newest if is_alone else None
                timed = self._timed(subject, observations, surveyed, latest)
                signals += self._signals(subject, _entries(subject, timed, reading), reading)
            yield from in_order(signals)

    def dead_letters(self, readings: Iterable[Reading]) -> tuple[DeadLetter, ...]:
        """Ask once the signals are made, since a fact may prove too large for one."""
        return tuple(letter for reading in readings for letter in self._dead_letters(reading))

    def _listings(self, reading: Reading) -> list[Observation]:
        """Which nodes a scheduler's live answer names. One node's record is no listing."""
        listed = [one for one in reading.observations if type(one.fact) is Node] if not self.imported else []
        nodes = [one.fact for one in listed if isinstance(one.fact, Node) and one.fact.source in SCHEDULERS]
        nodes = [node for node in nodes if not node.brief]
        if len(nodes) < (1 if reading.lists_every_node else 2) or reading.problem or reading.skipped:
            return []
        names, source = tuple(node.name for node in nodes), cast(Scheduler, nodes[0].source)
        listing = Listing(source=source, names=names, whole=reading.lists_every_node)
        return [Observation(listing, listed[-1].source, listed[-1].time)]

    def _timed(
        self, subject: str, observations: list[Observation], surveyed: set[int], latest: datetime | None
    ) -> Iterable[tuple[datetime, Observation]]:
        """Each observation with its time.

        `surveyed` holds the switches that were seen by `at`. `latest` is the last time in a node's log.
        """
        if self.imported:
            return self._as_imported(subject, observations, surveyed)
        stamped = [one.time for one in observations if one.time] if subject != "fleet" else []
        moved = dict(zip(stamped, not_after(stamped, self.at, latest), strict=True))
        return ((moved.get(time := self._time(one), time), one) for one in observations)

    def _as_imported(
        self, subject: str, observations: list[Observation], surveyed: set[int]
    ) -> Iterable[tuple[datetime, Observation]]:
        times = list(map(self._time, observations))
        if subject == "fleet" or max(times) <= self.at:
            return zip(times, observations, strict=True)
        timed = []
        for time, moved, one in zip(
            times, squeezed(times, self.at, max(times) - self.at), observations, strict=True
        ):
            # Cabling is known from the start, where only a later survey shows it.
            is_later = time > self.at and (not isinstance(one.fact, Switch) or one.fact.guid in surveyed)
            self.later[subject.removeprefix("node/")] += is_later
            if not (is_later and self.leaves_out_later):
                timed.append((moved, one))
        return timed

    def _signals(self, subject: str, streams: _Streams, reading: Reading) -> Iterator[Signal]:
        for (source, job), sized in streams.items():
            sized.sort(key=lambda pair: pair[0].time)
            for batch in batches(sized, itemgetter(1), _BATCH_BYTES):
                entries = tuple(entry for entry, _ in batch)
                runs = filter(None, (_lasted(entry.fact) for entry in entries))
                yield Signal(
                    cluster=self.cluster,
                    id=digest(self.imported, *(entry.id for entry in entries), *runs),
                    time=entries[-1].time,
                    subject=subject,
                    source=source,
                    origin=reading.path,
                    received=self.received,
                    as_of=self.at if self.imported else None,
                    tenant=reading.context.tenant,
                    job=job,
                    pushed=reading.pushed,
                    entries=entries,
                )

    def _time(self, observation: Observation) -> datetime:
        return observation.time or max(self.at - timedelta(seconds=min(observation.age, 1e10)), _EPOCH)

    def _dead_letters(self, reading: Reading) -> Iterator[DeadLetter]:
        problems = [
            (f"{reading.path}, {where}", reason, content) for where, reason, content in reading.rejects
        ]
        if unlisted := reading.skipped - len(reading.rejects):
            problems.append((reading.path, f"{unlisted:,} more bad records were counted but not kept", ""))
        if reading.problem:
            problems.append((reading.path, reading.problem, "" if reading.format else reading.start))
        for origin, reason, content in problems:
            yield DeadLetter(
                cluster=self.cluster,
                time=self.received,
                id=digest(origin, reason, content),
                origin=origin,
                reason=reason,
                content=content[:MOST_CONTENT],
                cut=len(content) > MOST_CONTENT,
                node=reading.context.node,
                job=reading.context.job,
                tenant=reading.context.tenant,
            )


def _entries(subject: str, timed: Iterable[tuple[datetime, Observation]], reading: Reading) -> _Streams:
    streams: _Streams = defaultdict(list)
    occurrences: dict[str, int] = defaultdict(int)
    for time, observation in timed:
        content = observation.fact.model_dump_json()
        if (size := len(content.encode()) + 100) > _ENTRY_BYTES:
            reading.reject(subject, f"one fact takes {size:,} bytes, more than fits in a record", content)
            continue
        # The time as written, so that a log stamped since boot keeps its ids when it is read again.
        written = observation.time.timestamp() if observation.time else observation.stamp or time.timestamp()
        line = digest(subject, written, _first_line(observation.fact) or content)
        occurrences[line] += 1
        entry = Entry(id=digest(line, occurrences[line]), time=time, fact=observation.fact)
        streams[observation.source, observation.job].append((entry, size))
    return streams


def _first_line(fact: Fact) -> str | None:
    """A folded run has the id of its first line, so it is known again when its log has grown."""
    return fact.model_copy(update={"count": 1, "lasted": 0}).model_dump_json() if _lasted(fact) else None


def _lasted(fact: Fact) -> float:
    return fact.lasted if type(fact) is Message else 0


def subject_of(fact: Fact) -> str:
    match fact:
        case Message(component=component) | Counters(component=component):
            return f"node/{component.node}" if component.node else f"job/{component.id}"
        case Boot(node=node) | Scrape(node=node) | Hops(node=node) | Ports(node=node):
            return f"node/{node}"
        case (
            Gpus(node=node)
            | Versions(node=node)
            | Guest(name=node)
            | Sensors(node=node)
            | Heartbeat(node=node)
            | CollectiveCount(node=node)
            | Neighbours(node=node)
            | Interfaces(node=node)
            | Notices(node=node)
        ):
            return f"node/{node}"
        case Benchmark(test=test):
            return f"test/{digest(test)}"
        case Switch(guid=guid):
            return f"switch/{guid:x}"
        case (
            Step(job=job)
            | Checkpoint(job=job)
            | RankEvent(job=job)
            | RankHosts(job=job)
            | Followed(job=job)
            | AnnouncedPause(job=job)
        ):
            return f"job/{job}"
        case _:
            return "fleet"

"""Give an audit trail's inbox to a new owner. Nothing is carried out: an owner only ever writes records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from heeler import __version__
from heeler.agents.owner import Owner
from heeler.agents.state.audit_snapshot import state_after
from heeler.agents.state.store import State
from heeler.errors import HeelerError, explain
from heeler.events.audit import AuditRecord
from heeler.events.inbox import Configuration, InboxRecord
from heeler.events.record import Model, plain
from heeler.streams import decoding

NO_STATE = (
    "the trail has lost its start and holds no snapshot of the owner's state; "
    "the service writes one with its first tick of each day"
)
_MOST_DIFFERENCES = 10


@dataclass
class ReplayStep:
    """One inbox record and all that the owner wrote of it. A trail's first step may lack its beginning."""

    read: AuditRecord | None = None
    written: list[AuditRecord] = field(default_factory=list)
    last: bool = False  # the trail may have been read before all of it was written

    def record(self) -> InboxRecord:
        assert self.read
        try:
            return decoding.inbox_record(to_json(self.read.record))
        except ValueError as error:
            raise HeelerError(
                f"this release cannot read record {self.read.sequence}: {explain(error)}"
            ) from None

    def state(self) -> State | None:
        """The owner's after this step, if it wrote it down."""
        parts = [entry for entry in self.written if entry.direction == "state"]
        return state_after(parts) if parts and len(parts) == parts[0].record["parts"] else None


def steps(records: Iterable[AuditRecord]) -> Iterator[ReplayStep]:
    step = ReplayStep()
    for entry in records:
        if entry.direction != "in":
            step.written.append(entry)
            continue
        if step.read or step.written:
            yield step
        step = ReplayStep(entry)
    step.last = True
    if step.read or step.written:
        yield step


def last_owner(records: Iterable[AuditRecord]) -> tuple[Owner, datetime] | None:
    """The owner as the trail leaves it, and when that is. It is rebuilt from the last snapshot."""
    start: tuple[AuditRecord, State] | None = None
    since: list[ReplayStep] = []
    for step in steps(records):
        if step.read and step.read.sequence == 1:
            start = step.read, State()
        if state := step.state():
            start, since = (step.written[-1], state), []
        elif start:
            since.append(ReplayStep(step.read))
    if start is None:
        return None
    owner, inbox = Owner(start[0].cluster, start[1]), [step.record() for step in since]
    for record in inbox:
        owner.apply(record)
    heard = (getattr(record, "received", record.time) for record in inbox)
    return owner, max([start[0].time, *heard])


class Difference(Model):
    sequence: int  # of the inbox record
    what: str


class Replayed(Model):
    inputs: int
    outputs: int
    left_out: int  # records from before the state is known, or of other releases
    other_releases: tuple[str, ...]
    differing: int  # steps
    differences: tuple[Difference, ...]  # the first few


def replay(records: Iterable[AuditRecord]) -> Replayed:
    """Compare every output of this release with what the trail says that it was."""
    owner: Owner | None = None
    inputs = outputs = left_out = differing = 0
    releases: set[str] = set()
    differences: list[Difference] = []
    for step in steps(records):
        if step.read and step.read.sequence == 1:
            owner = Owner(step.read.cluster, State())
        if step.read and step.read.record["type"] == "configuration":
            releases.add(release := str(step.read.record["release"]))
            owner = owner if release == __version__ else None
        if owner is None or step.read is None:
            left_out += bool(step.read) + len(step.written)
            owner = _resumed(step, releases)
            continue
        _, *again = (out for out in owner.step(step.record()) if isinstance(out, AuditRecord))
        inputs, outputs = inputs + 1, outputs + len(step.written)
        if what := difference(step.written, again[: len(step.written)] if step.last else again):
            differing += 1
            if differing <= _MOST_DIFFERENCES:
                differences.append(Difference(sequence=step.read.sequence, what=what))
    others = tuple(sorted(releases - {__version__}))
    if not inputs and others:
        raise HeelerError(
            f"the trail was written by Heeler {', '.join(others)}; only that release can repeat it"
        )
    if not inputs:
        raise HeelerError(f"there is nothing to replay: {NO_STATE}" if left_out else "the trail is empty")
    return Replayed(
        inputs=inputs,
        outputs=outputs,
        left_out=left_out,
        other_releases=others,
        differing=differing,
        differences=tuple(differences),
    )


def _resumed(step: ReplayStep, releases: set[str]) -> Owner | None:
    state = step.state()
    configuration: Configuration | None = next(iter(state.configuration.values()), None) if state else None
    if state is None or configuration is None:
        return None
    releases.add(configuration.release)
    return Owner(configuration.cluster, state) if configuration.release == __version__ else None


def difference(recorded: list[AuditRecord], again: list[AuditRecord]) -> str | None:
    for was, now in zip(recorded, again, strict=False):
        if was.record != now.record:
            return f"record {was.sequence} ({_named(was)}) {_first_change(was.record, now.record)}"
    if len(recorded) > len(again):
        lost = recorded[len(again)]
        return f"record {lost.sequence} ({_named(lost)}) was not written again"
    return f"{_named(again[len(recorded)])} was written only now" if len(again) > len(recorded) else None


def _named(entry: AuditRecord) -> str:
    return plain(f"{entry.record['type']} {entry.record.get('id', '')}")


def _first_change(was: Any, now: Any, path: str = "") -> str:
    if isinstance(was, list) and isinstance(now, list):
        was, now = dict(enumerate(was)), dict(enumerate(now))
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            if was.get(key) != now.get(key):
                return _first_change(was.get(key), now.get(key), f"{path}.{key}")
    return plain(f"had {path[1:]} = {was!r:.80}, and now has {now!r:.80}")

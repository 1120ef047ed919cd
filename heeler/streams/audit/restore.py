"""Make a data directory from an audit trail, for a service to run on from where the trail ends."""

from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from heeler import __version__
from heeler.agents.owner import Output, Owner
from heeler.agents.state.store import State
from heeler.agents.tick import Conclusion
from heeler.errors import HeelerError
from heeler.events.audit import AuditRecord
from heeler.streams.audit.replay import NO_STATE, ReplayStep, difference, steps
from heeler.streams.audit.takeover import Takeover
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.runtime import OWNER
from heeler.streams.topics import Topic, route


class Restored(NamedTuple):
    records: int  # of the audit trail
    paused: bool  # this release would have set other tasks than the trail's did, so a person must look first


def restore(records: Iterable[AuditRecord], log: SqliteLog) -> Restored:
    """A trail that turns out to be damaged leaves the log empty."""
    if any(log.end(topic) for topic in Topic):
        raise HeelerError(f"{log.directory} already holds a log; restore into a new or empty folder")
    with log.transaction():
        cluster, state, start = _copy(records, log)
        owner = Owner(cluster, state)
        taking_over = Takeover(owner, state)
        for step in steps(_stored(log, start, log.end(Topic.AUDIT))):
            if _release(step, owner) == __version__:
                _redo(step, owner, log)
            else:
                taking_over.follow(step)
        paused = taking_over.finish()
        log.store(OWNER, owner.cluster, owner.rows())
    return Restored(log.end(Topic.AUDIT), paused)


def _release(step: ReplayStep, owner: Owner) -> object:
    """The one that wrote the step."""
    if step.read and step.read.record["type"] == "configuration":
        return step.read.record["release"]
    return owner.configuration and owner.configuration.release


def _copy(records: Iterable[AuditRecord], log: SqliteLog) -> tuple[str, State, int]:
    """Fill the output topics. Returns the cluster, its last snapshot, and the offset that follows."""
    conclusion: TypeAdapter[Conclusion] = TypeAdapter(Annotated[Conclusion, Field(discriminator="type")])
    state, cluster, start = None, "", 0
    for step in steps(records):
        if step.read and step.read.sequence == 1:
            state, cluster = State(), step.read.cluster
        for entry in filter(None, [step.read, *step.written]):
            if entry.direction == "out":
                _publish(conclusion.validate_python(entry.record), log)
            _publish(entry, log)
        if later := step.state():
            # No record of these may be left in the trail, and they would be missing from the views.
            for published in later.incidents.values() if state is None else ():
                _publish(published.incident, log)
            state, cluster, start = later, step.written[0].cluster, log.end(Topic.AUDIT)
    if state is None:
        raise HeelerError(f"there is nothing to restore: {NO_STATE}")
    return cluster, state, start


def _redo(step: ReplayStep, owner: Owner, log: SqliteLog) -> None:
    outputs = owner.step(step.record())
    _, *again = (output for output in outputs if isinstance(output, AuditRecord))
    have = len(step.written)
    if what := difference(step.written, again[:have] if step.last else again):
        raise HeelerError(f"the trail does not replay, though this release wrote it: {what}")
    conclusions = [output for output in outputs if not isinstance(output, AuditRecord)]
    for output in (*conclusions[have:], *again[have:]):  # the trail was read in the middle of this step
        _publish(output, log)


def _publish(output: Output, log: SqliteLog) -> None:
    log.append(*route(output), output)


def _stored(log: SqliteLog, start: int, end: int) -> Iterator[AuditRecord]:
    while start < end:
        page = log.read(Topic.AUDIT, start, min(end - start, 500))
        yield from (AuditRecord.model_validate_json(stored.value) for stored in page)
        start += len(page)

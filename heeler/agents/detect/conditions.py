"""Follow a fault that polls look for: pending until it has lasted, then firing, then resolved."""

from datetime import datetime, timedelta

from heeler.agents.detect.condition_state import Condition, ConditionState
from heeler.agents.detect.findings import BOOTED, FindingBuilder
from heeler.events.facts import Message
from heeler.events.record import digest

_FORGIVEN = timedelta(minutes=30)  # a suspicion that nothing bears out for this long is dropped


def current(builder: FindingBuilder, fault: str, sensor: str) -> Condition | None:
    """None if no poll has yet looked for the fault on that sensor."""
    stored = builder.memory.readings.get(f"{fault}/{sensor}")
    return Condition.from_stored(*stored) if stored else None


def is_active(builder: FindingBuilder, fault: str, sensor: str) -> bool:
    """Whether the condition is pending or firing."""
    condition = current(builder, fault, sensor)
    return condition is not None and condition.state is not ConditionState.RESOLVED


def severity(builder: FindingBuilder, fault: str, sensor: str) -> float:
    """Zero unless the condition is firing."""
    condition = current(builder, fault, sensor)
    return condition.severity if condition else 0


def _set_condition(builder: FindingBuilder, fault: str, sensor: str, condition: Condition) -> None:
    builder.set_reading(f"{fault}/{sensor}", *condition.to_stored())


def judge(
    builder: FindingBuilder,
    entry: str,
    time: datetime,
    message: Message,
    fault: str,
    holds: bool,
    loss: float | None = None,
    persists: timedelta | None = None,
) -> None:
    """Set a condition firing or resolved.

    A sensor's fault, or one that must persist to be raised, must stay away to be taken back.
    """
    if holds:
        set_firing(builder, entry, time, message, fault, loss, persists)
    else:
        flickers = bool(builder.policy.catalogue[fault].persists) or message.kind == "sensor"
        set_resolved(
            builder,
            time,
            message,
            fault,
            after=2 * builder.policy.correlation.fold if flickers else timedelta(),
        )


def set_firing(
    builder: FindingBuilder,
    entry: str,
    time: datetime,
    message: Message,
    fault: str,
    loss: float | None = None,
    persists: timedelta | None = None,
) -> None:
    """Record that a poll finds a fault.

    It began at some time before, and lasts until a poll finds it gone.
    """
    before, timing = current(builder, fault, message.sensor), builder.policy.correlation
    read_at, severity = before.since if before else time, loss or 1
    persists = persists or builder.policy.catalogue[fault].persists
    if time < read_at or not _has_persisted(builder, fault, message.sensor, time, persists):
        return
    # The owner may find a harmless fault to be real, and must hear that a boot has not cleared it.
    booted = builder.memory.readings.get(BOOTED, (read_at, 0))[0] > read_at
    again = timing.fresh if builder.policy.catalogue[fault].effect == "none" and not booted else timing.fold
    known = builder.memory.findings.get(builder.signature(message, fault))
    confirms = known is not None and builder.is_live(time) and not known.live
    if before and before.severity == severity and known and time - read_at < again and not confirms:
        return
    _set_condition(builder, fault, message.sensor, Condition.firing(time, severity))
    if not builder.prolong(time, message, fault, loss):
        id = digest(entry, f"{fault}/{message.sensor}")
        builder.count(id, time, message, fault, builder.is_live(time), dated=False, loss=loss)


def _has_persisted(
    builder: FindingBuilder, fault: str, sensor: str, time: datetime, persists: timedelta
) -> bool:
    """Whether the fault has lasted long enough to fire. If it has not, count this poll toward it."""
    before = current(builder, fault, sensor)
    # A file's first reading may be its only one, and is taken at its word.
    if not persists or (before is None and builder.signal.as_of):
        return True
    if before and before.state is ConditionState.FIRING:
        return True
    if not before or before.state is ConditionState.RESOLVED or time - before.since > persists + _FORGIVEN:
        _set_condition(builder, fault, sensor, Condition.pending(time))
        return False
    if time - before.since < persists:
        _set_condition(builder, fault, sensor, Condition.pending(before.since, before.polls + 1))
        return False
    return True


def set_resolved(
    builder: FindingBuilder, time: datetime, message: Message, fault: str, after: timedelta = timedelta()
) -> None:
    """Record that a poll finds no fault.

    One that comes and goes is resolved only `after` it was last recorded.
    """
    before = current(builder, fault, message.sensor)
    if before is None:
        _set_condition(builder, fault, message.sensor, Condition.resolved(time))
    elif before.state is ConditionState.PENDING and time >= before.since:
        _set_condition(builder, fault, message.sensor, Condition.pending(before.since, before.polls - 1))
    elif before.state is ConditionState.FIRING and time >= before.since + after:
        _set_condition(builder, fault, message.sensor, Condition.resolved(time))
        builder.withdraw(time, message, fault)


def reset(builder: FindingBuilder, time: datetime, message: Message, fault: str) -> None:
    """Record that a poll finds no fault, and forget the polls that counted toward it."""
    set_resolved(builder, time, message, fault)
    if (left := current(builder, fault, message.sensor)) and left.state is ConditionState.PENDING:
        _set_condition(builder, fault, message.sensor, Condition.resolved(time))

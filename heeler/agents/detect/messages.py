"""Count each logged message once, however often its log is read and by whichever route it comes."""

from datetime import datetime

from heeler.agents.detect.findings import MOST_FINDINGS, MOST_SEEN, FindingBuilder
from heeler.agents.detect.leaky_bucket import Bucket
from heeler.agents.detect.subject_state import remember
from heeler.events.facts import Message

_UNKNOWN_ENTRY = "bmc_alert"


def record(builder: FindingBuilder, entry: str, time: datetime, message: Message) -> None:
    fault = builder.policy.catalogue.classify(message.kind, message.code, message.text)
    if message.critical and fault == _UNKNOWN_ENTRY:
        fault = builder.policy.catalogue.classify("bmc_critical", None, message.text)
    harmless = builder.policy.catalogue[fault].effect == "none"
    is_all_clear = bool(builder.policy.catalogue[fault].withdraws)
    if harmless and (message.routine or message.withdrawn) and not is_all_clear:
        return
    if fault in builder.policy.catalogue.withdrawable and not message.sensor:
        message = message.model_copy(update={"sensor": message.component.id})
    live, seen = builder.is_live(builder.end_of(time, message)), builder.memory.seen.get(entry)
    key = builder.signature(message, fault)
    if seen is None and _was_counted(builder, time, key):
        return
    new = min(new_lines(builder, entry, message), _beyond_last_run(builder, time, message, key))
    note_seen(builder, entry, live)
    if new and new != message.count:
        message = message.model_copy(update={"count": new})
    if message.withdrawn:
        builder.withdraw(time, message, fault)
    elif new and not _came_by_the_other_route(builder, time, key, message.count):
        for earlier in builder.policy.catalogue[fault].withdraws:
            _take_back(builder, time, message, earlier)
        if _is_frequent(builder, time, message, fault):
            builder.count(entry, time, message, fault, live)
    elif live and not seen:
        builder.confirm(message, fault)


def new_lines(builder: FindingBuilder, entry: str, message: Message) -> int:
    """How many of a message's lines are new. A log that is sent again may have made a run longer."""
    memory = builder.memory
    counted = memory.folded.get(entry, 1 if message.lasted else message.count) if entry in memory.seen else 0
    if message.lasted:
        remember(memory.folded, entry, max(message.count, counted), MOST_SEEN)
    return max(message.count - counted, 0)


def _beyond_last_run(builder: FindingBuilder, time: datetime, message: Message, key: str) -> int:
    """How many of a message's lines came after the last run of like lines, if it begins within that run.

    A ring buffer that is sent again begins at a later line, so its runs have other ids.
    """
    first, last = builder.memory.spans.get(f"run/{key}", (time, time))
    end, overlaps = builder.end_of(time, message), first < time < last
    if message.lasted and end > last:
        remember(builder.memory.spans, f"run/{key}", (first if overlaps else time, end), MOST_FINDINGS)
    if not overlaps:
        return message.count
    return round((message.count - 1) * ((end - last) / (end - time))) if end > last else 0


def note_seen(builder: FindingBuilder, entry: str, live: bool) -> None:
    remember(builder.memory.seen, entry, live or builder.memory.seen.get(entry, False), MOST_SEEN)


def _came_by_the_other_route(builder: FindingBuilder, time: datetime, key: str, count: int) -> bool:
    """Whether a BMC's pushed event has been counted from its log, or its log entry as an event."""
    if builder.signal.source != "bmc":
        return False
    last, balance = builder.memory.unmatched.get(key, (time, 0))
    if abs(time - last) > builder.policy.correlation.follow:
        balance = 0
    change = count if builder.signal.pushed else -count
    remember(builder.memory.unmatched, key, (time, balance + change), MOST_FINDINGS)
    return -balance >= count if builder.signal.pushed else balance >= count


def _was_counted(builder: FindingBuilder, time: datetime, key: str) -> bool:
    """Whether a line has been counted already.

    After a storm its id may be forgotten, and its time then tells.
    """
    memory = builder.memory
    first, last = memory.spans.get(key, (time, time))
    if len(memory.seen) >= MOST_SEEN and first <= time < last:
        finding = memory.findings.get(key)
        if not builder.is_live(time) or (finding and finding.time <= time):
            return True
    remember(memory.spans, key, (min(first, time), max(last, time)), MOST_FINDINGS)
    return False


def _take_back(builder: FindingBuilder, time: datetime, message: Message, fault: str) -> None:
    """Withdraw the fault that an earlier message of the same kind, code and component showed."""
    message = message.model_copy(update={"sensor": message.sensor or message.component.id})
    finding = builder.memory.findings.get(builder.signature(message, fault))
    if finding and finding.last <= time:
        builder.withdraw(time, message, fault)


def _is_frequent(builder: FindingBuilder, time: datetime, message: Message, fault: str) -> bool:
    """Whether a message has come often enough to count.

    Some messages matter only if they keep coming. An Xid has passed the driver's own threshold.
    """
    if message.code is not None or (rate := builder.policy.catalogue[fault].rate) is None:
        return True
    key = builder.signature(message, fault)
    errors = message.count / max(message.lasted / rate.within.total_seconds(), 1)
    bucket = builder.memory.buckets.get(key, Bucket(time)).plus(errors, message.count, time, rate)
    builder.set_bucket(key, bucket)
    return bucket.full

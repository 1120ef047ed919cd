"""From a topic's bytes to a record, or to the dead letter that says why not."""

from datetime import datetime
from functools import cache

from pydantic import TypeAdapter

from heeler.errors import BadInput, explain
from heeler.events.inbox import InboxRecord
from heeler.events.record import MAX_RECORD_BYTES, digest, plain
from heeler.events.signals import MOST_CONTENT, DeadLetter, Signal
from heeler.streams.topics import Topic


def within_limit(value: bytes) -> bytes:
    if len(value) > MAX_RECORD_BYTES:
        raise BadInput(f"the record takes {len(value):,} bytes, and the limit is {MAX_RECORD_BYTES:,}")
    return value


def signal(value: bytes) -> Signal:
    return Signal.model_validate_json(within_limit(value))


def inbox_record(value: bytes) -> InboxRecord:
    return _inbox().validate_json(within_limit(value))


def dead_letter(
    cluster: str, topic: Topic, partition: int, offset: int, value: bytes, error: Exception, time: datetime
) -> DeadLetter:
    origin = f"{topic}, partition {partition}, offset {offset}"
    return DeadLetter(
        cluster=cluster,
        time=time,
        id=digest(origin),
        origin=origin,
        reason=plain(explain(error) if isinstance(error, ValueError) else f"Heeler failed on it: {error!r}"),
        content=value[:MOST_CONTENT].decode(errors="replace"),
        cut=len(value) > MOST_CONTENT,
        topic=topic,
        partition=partition,
        offset=offset,
    )


@cache
def _inbox() -> TypeAdapter[InboxRecord]:
    return TypeAdapter(InboxRecord)

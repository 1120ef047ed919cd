"""From a topic's bytes to a record, or to the dead letter that says why not."""

from datetime import datetime
from functools import cache

from pydantic import TypeAdapter

from heeler.errors import BadInput, explain
from heeler.events.inbox import InboxRecord
from heeler.events.record import MAX_INNER_BYTES, MAX_RECORD_BYTES, digest, plain
from heeler.events.signals import MOST_CONTENT, DeadLetter, Signal
from heeler.streams.topics import Topic


def within_limit(value: bytes, most: int = MAX_RECORD_BYTES) -> bytes:
    if len(value) > most:
        raise BadInput(f"the record takes {len(value):,} bytes, and the limit is {most:,}")
    return value


def signal(value: bytes) -> Signal:
    return Signal.model_validate_json(within_limit(value, MAX_INNER_BYTES))


def lines(value: bytes) -> list[bytes]:
    """The signals in a record. On Kafka, a record of the signals topic holds a signal on each line."""
    return within_limit(value).split(b"\n")


def line_of(letter: DeadLetter, value: bytes) -> bytes:
    """The part of its record that a dead letter is about. The other lines have been dealt with."""
    return lines(value)[letter.line - 1] if letter.line else within_limit(value)


def inbox_record(value: bytes) -> InboxRecord:
    return _inbox().validate_json(within_limit(value))


def dead_letter(
    cluster: str,
    topic: Topic,
    partition: int,
    offset: int,
    value: bytes,
    error: Exception,
    time: datetime,
    line: int | None = None,
) -> DeadLetter:
    origin = f"{topic}, partition {partition}, offset {offset}" + (f", line {line}" if line else "")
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
        line=line,
    )


@cache
def _inbox() -> TypeAdapter[InboxRecord]:
    return TypeAdapter(InboxRecord)

"""Send a dead letter through again, as after an upgrade or a change of limits."""

import io
from dataclasses import replace

from heeler.errors import BadInput
from heeler.events.record import digest
from heeler.events.signals import DeadLetter, Delivery
from heeler.sources import registry
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping
from heeler.streams import decoding, raw
from heeler.streams.runtime import Runtime
from heeler.streams.topics import Topic


async def retry(letter: DeadLetter, runtime: Runtime, context: Context) -> None:
    """Raises ValueError if it is still bad. It keeps its own time, so that old news stays old."""
    if letter.topic is None:
        await runtime.accept(_reread(letter, runtime.cluster, context))
        return
    topic, value = Topic(letter.topic), await runtime.original(letter)
    if value is None:
        raise BadInput(f"{topic} no longer has the record")
    if topic is Topic.INBOX:
        await runtime.tell_owner(decoding.inbox_record(value))
    elif topic is Topic.SIGNALS:
        # Under its own id, the log would take it for a repeat of the copy that was set aside.
        signal = decoding.signal(decoding.line_of(letter, value))
        again = signal.model_copy(update={"id": digest(signal.id, letter.id)})
        await runtime.accept(Delivery(signals=(again,)))
    else:
        delivery, problem = raw.read(
            topic, (letter.node or "").encode(), value, letter.time, runtime.cluster, context
        )
        if problem:
            raise problem
        await runtime.accept(delivery)


def _reread(letter: DeadLetter, cluster: str, context: Context) -> Delivery:
    if not letter.content or letter.cut:
        raise BadInput("its content was not kept whole: send the file again")
    context = replace(context, now=letter.time, node=letter.node, job=letter.job, tenant=letter.tenant)
    reading = Reading(letter.origin, context)
    registry.read(io.BytesIO(letter.content.encode()), reading)
    if reading.problem or reading.rejects:
        raise BadInput(reading.rejects[0].reason if reading.rejects else reading.problem)
    return Stamping(cluster, at=reading.newest or letter.time, received=letter.time, imported=True).deliver(
        [reading]
    )

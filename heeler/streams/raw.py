"""The raw topics: a record that someone else's shipper wrote becomes signals and dead letters."""

from dataclasses import replace
from datetime import datetime

from heeler.errors import BadInput, OverLimit
from heeler.events.signals import Delivery
from heeler.sources.host import log_shipper
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping
from heeler.streams.decoding import within_limit
from heeler.streams.topics import Topic

READERS = {Topic.RAW_KERNEL: log_shipper.kernel_lines, Topic.RAW_REPORTS: log_shipper.tenant_reports}


def read(
    topic: Topic, key: bytes | None, value: bytes, written: datetime, cluster: str, context: Context
) -> tuple[Delivery, BadInput | None]:
    """What could be read of a record, and what was wrong with the rest.

    A line with no time of its own takes the record's, so that reading it again gives the same signal.
    """
    reading = Reading(topic, replace(context, now=written))
    try:
        READERS[topic](within_limit(value), key, reading)
    except OverLimit as error:
        raise BadInput(str(error)) from None
    signals = Stamping(cluster, at=written, received=written, imported=False).deliver([reading]).signals
    problem = (
        BadInput("; ".join(f"{where}: {reason}" for where, reason, _ in reading.rejects[:3]))
        if reading.rejects
        else None
    )
    return Delivery(signals=signals), problem

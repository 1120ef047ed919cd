"""Feed emissions through the real readers to a runtime, jumping the clock from one moment to the next."""

import io
from collections.abc import Iterable
from datetime import datetime
from itertools import groupby

from heeler.events.signals import Delivery
from heeler.sim.demo.formats import RawInput
from heeler.sources import registry
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping
from heeler.streams.embedded.runtime import Embedded


def play(emissions: Iterable[RawInput], runtime: Embedded, until: datetime) -> list[Reading]:
    readings: list[Reading] = []
    for now, together in groupby(emissions, lambda emission: emission.time):
        _run_until(runtime, now)
        arrived = [read(emission) for emission in together]
        runtime.accept(delivery(runtime.cluster, arrived, now), now)
        while runtime.step(now):
            pass
        readings += arrived
    _run_until(runtime, until)
    return readings


def read(emission: RawInput) -> Reading:
    reading = Reading("demo", Context(emission.time, node=emission.node, job=emission.job))
    registry.read(io.BytesIO(emission.text.encode()), reading)
    return reading


def delivery(cluster: str, readings: list[Reading], now: datetime) -> Delivery:
    return Stamping(cluster, at=now, received=now, imported=False).deliver(readings)


def _run_until(runtime: Embedded, time: datetime) -> None:
    while runtime.due is not None and runtime.due <= time:
        runtime.step(runtime.due)

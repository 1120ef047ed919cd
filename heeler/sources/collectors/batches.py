"""Make up records into the bodies of batches, and gather many nodes' scrapes into one."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from math import ceil
from typing import NamedTuple

from heeler.events.record import batches
from heeler.events.signals import DeadLetter, Signal
from heeler.settings.limits import MIB, Limits

_MOST_WAITING = 20_000  # only a disk that hangs lets so many gather, and then the oldest give way
_A_DELIVERY = 512  # scrapes


class Encoded(NamedTuple):
    is_signal: bool
    json: bytes


def encoded(record: Signal | DeadLetter) -> Encoded:
    return Encoded(isinstance(record, Signal), record.model_dump_json().encode())


def bodies(records: Iterable[Encoded], limits: Limits) -> Iterator[bytes]:
    """Each is a `Delivery` as JSON."""
    for batch in batches(records, lambda record: len(record.json), min(MIB, limits.request_bytes // 2)):
        signals = b",".join(record.json for record in batch if record.is_signal)
        letters = b",".join(record.json for record in batch if not record.is_signal)
        yield b'{"signals":[%b],"dead_letters":[%b]}' % (signals, letters)


class ScrapeBuffer:
    """Scrapes that wait to be sent or spooled. If a crash loses them, the next ones say the same."""

    def __init__(self) -> None:
        self.filled = asyncio.Event()
        self._waiting: deque[Signal | DeadLetter] = deque(maxlen=_MOST_WAITING)

    def add(self, records: Iterable[Signal | DeadLetter]) -> None:
        self._waiting.extend(records)
        self.filled.set()

    @property
    def deliveries(self) -> int:
        """How many it takes to carry all that waits."""
        return ceil(len(self._waiting) / _A_DELIVERY)

    def oldest(self) -> tuple[Signal | DeadLetter, ...]:
        return tuple(islice(self._waiting, _A_DELIVERY))

    def remove(self, records: Iterable[Signal | DeadLetter]) -> None:
        for record in records:
            if self._waiting and self._waiting[0] is record:
                self._waiting.popleft()
        if not self._waiting:
            self.filled.clear()

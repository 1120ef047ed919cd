"""Make up records into the bodies of batches, and gather many nodes' scrapes into one."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from heeler.events.record import batches
from heeler.events.signals import DeadLetter, Signal
from heeler.settings.limits import MIB, Limits
from heeler.sources.collectors.spool import Spool

_MOST_WAITING = 20_000  # only a disk that hangs lets so many gather, and then the oldest give way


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
    """Scrapes on their way to the spool. If a crash loses them, the next ones say the same."""

    def __init__(self, spool: Spool, limits: Limits) -> None:
        self.filled = asyncio.Event()
        self._spool, self._limits = spool, limits
        self._waiting: deque[Encoded] = deque(maxlen=_MOST_WAITING)

    def add(self, records: Iterable[Signal | DeadLetter]) -> None:
        self._waiting.extend(map(encoded, records))
        self.filled.set()

    async def stow(self) -> None:
        made = list(bodies(self._waiting, self._limits))
        self._waiting.clear()
        self.filled.clear()
        if made:
            await asyncio.to_thread(self._spool.add, "", made, None, events=False)

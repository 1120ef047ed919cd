"""Judge errors by how fast they come. Each series fills a bucket that leaks, and a full one is a fault."""

from datetime import datetime
from math import exp
from typing import NamedTuple

from heeler.policies.catalogue import Rate

_CLEAR = 0.25  # of the count that raises it
_RISE = 0.05  # of that count: a smaller rise does not show that errors keep coming


class Bucket(NamedTuple):
    time: datetime  # of the last change
    total: float = 0  # the counter's own value
    level: float = 0
    rises: int = 0  # since it was last nearly empty
    full: bool = False
    fell_from: float = 0  # what the counter read before it fell, until it next moves

    def at(self, time: datetime, rate: Rate) -> "Bucket":
        """The bucket after leaking until a later time."""
        level = self.level * exp(-max((time - self.time) / rate.within, 0))
        if level < rate.count * _CLEAR and (self.full or level < 0.5):
            return Bucket(max(time, self.time), self.total, level, fell_from=self.fell_from)
        return self._replace(time=max(time, self.time), level=level)

    def plus(self, errors: float, rises: int, time: datetime, rate: Rate) -> "Bucket":
        leaked = self.at(time, rate)
        level, rises = leaked.level + errors, leaked.rises + rises
        full = leaked.full or (level >= rate.count and rises >= rate.readings)
        return leaked._replace(level=level, rises=rises, full=full)

    def read(self, total: float, time: datetime, rate: Rate) -> "Bucket":
        """The bucket after a new reading of its counter.

        One that falls and comes straight back was misread.
        """
        if total <= self.total:
            fell_from = self.total if total < self.total else self.fell_from
            return self.at(time, rate)._replace(total=total, fell_from=fell_from)
        errors = total - (self.fell_from if total >= self.fell_from > rate.count else self.total)
        if self.level and time - self.time > rate.within:  # they did not all come at the end of the gap
            errors *= rate.within / (time - self.time)
        return self.plus(errors, errors >= rate.count * _RISE, time, rate)._replace(total=total, fell_from=0)

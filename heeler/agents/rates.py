"""Judge errors by how fast they come. Each series fills a bucket that leaks, and a full one is a fault."""

from datetime import datetime
from math import exp
from typing import NamedTuple

from heeler.policies.catalogue import Rate

_CLEAR = 0.25  # of the count that raises it


class Bucket(NamedTuple):
    time: datetime  # of the last change
    total: float = 0  # the counter's own value
    level: float = 0
    rises: int = 0  # since it was last nearly empty
    full: bool = False

    def at(self, time: datetime, rate: Rate) -> "Bucket":
        """After leaking until a later time."""
        level = self.level * exp(-max((time - self.time) / rate.within, 0))
        if level < rate.count * _CLEAR and (self.full or level < 0.5):
            return Bucket(max(time, self.time), self.total, level)
        return self._replace(time=max(time, self.time), level=level)

    def plus(self, errors: float, time: datetime, rate: Rate) -> "Bucket":
        leaked = self.at(time, rate)
        level, rises = leaked.level + errors, leaked.rises + 1
        full = leaked.full or (level >= rate.count and rises >= rate.readings)
        return leaked._replace(level=level, rises=rises, full=full)

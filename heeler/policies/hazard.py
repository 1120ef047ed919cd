"""How likely a node is to fail, from how lately it has. Times are in hours."""

from collections.abc import Collection
from math import exp, expm1
from typing import Annotated

from pydantic import Field

from heeler.events.duration import Period, hours
from heeler.settings.section import Section


class HazardTerm(Section):
    faults: Annotated[float, Field(ge=0, lt=1)]  # how many more one fault brings...
    fades: Period  # ...and in what mean time


class Hazard(Section):
    """Each `age` is the time since an earlier fault ended."""

    per_day: Annotated[float, Field(ge=1e-6, le=1)]  # for a node with a clean record
    soon: HazardTerm
    later: HazardTerm

    @property
    def usual(self) -> float:
        """The faults of an average node in an hour, first echoes included."""
        return self.per_day / 24 * (1 + self.soon.faults + self.later.faults)

    def excess(self, ages: Collection[float], within: float) -> float:
        """How many more faults are expected within some time than of a node with a clean record."""
        if not ages:
            return 0
        echoes = [(echo.faults, hours(echo.fades)) for echo in (self.soon, self.later)]
        return sum(size * exp(-age / life) * -expm1(-within / life) for age in ages for size, life in echoes)

    def chance(self, ages: Collection[float], within: float) -> float:
        """The chance of at least one fault within some time."""
        return -expm1(-self.per_day / 24 * within - self.excess(ages, within))

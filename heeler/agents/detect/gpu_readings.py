"""One scrape's GPUs, by row: which are under load, which are hot, and what heat has cost them.

A hot GPU's clock is compared with those of the node's cool GPUs that are under load. If there are none, it
is compared with the fastest that the node has shown. If it has shown none, the owner looks at other nodes.
"""

from collections.abc import Mapping, Sequence
from statistics import median_low

from heeler.agents.detect.columns import LOADED
from heeler.events.facts import Scrape
from heeler.events.vendors import profile

FASTEST, MOST_WATTS = "fastest_clock", "most_watts"  # their keys among a node's readings
_SPINS_BELOW = 0.3  # of the most that the node's GPUs have drawn
_IDLE_MEMORY = 2  # percent
_NEW_PEAK = 1.1
_SURELY = 3  # degrees over the limit, at which a GPU with nothing to compare it with is taken to be slowed
_STEP = 0.05  # a loss is rounded to this, and changes only by two of them, so that jitter is no news

Column = Sequence[float | None]


class GpuReadings:
    def __init__(
        self, scrape: Scrape, hot_above: Mapping[str, float], fastest: float | None, most_watts: float | None
    ) -> None:
        """`fastest` is the fastest clock that a cool GPU of the node has shown before, and so for watts."""
        self.count, self.fields, self._fastest_before = len(scrape.gpus), scrape.fields, fastest
        self.roles = profile(scrape.vendor).roles
        self.clocks = self.when_busy(self.roles.clock, LOADED)
        self.hot: dict[int, tuple[float, str]] = {}  # by how much each is over its limit, and in words
        for field, most in hot_above.items():
            for row, value in enumerate(self.fields.get(field, ())):
                if value is not None and value > most and value - most > self.hot.get(row, (0, ""))[0]:
                    self.hot[row] = value - most, f"{field} is {value:g}"
        self._cool = [one for row, one in enumerate(self.clocks) if one is not None and row not in self.hot]
        self.fastest = max([*self._cool, fastest or 0]) or None
        drawn = max(known(self.fields.get(self.roles.power, ())), default=0)
        self.most_watts = drawn if drawn > (most_watts or 0) * _NEW_PEAK else most_watts

    def spinning(self) -> list[float]:
        """The watts of each GPU that is busy and does no work, as one is that waits in a collective."""
        least = (self.most_watts or 0) * _SPINS_BELOW
        return [
            watts
            for row, watts in enumerate(self.when_busy(self.roles.power, LOADED))
            if watts is not None
            and watts < least
            and (self._value(self.roles.memory_busy, row) or 0) <= _IDLE_MEMORY
        ]

    def when_busy(self, field: str, least: float) -> Column:
        """The field's values for the GPUs that are at least so many percent busy."""
        rows = zip(self.fields.get(field, ()), self.fields.get(self.roles.busy, ()), strict=False)
        return [value if busy is not None and busy >= least else None for value, busy in rows]

    @property
    def gives_reasons(self) -> bool:
        """Whether the driver says why each clock is low. The stock exporter does not ask it."""
        return not self.fields.keys().isdisjoint(self.roles.throttle_reasons)

    @property
    def hot_clock(self) -> float | None:
        return min((clock for row in self.hot if (clock := self._hot_clock(row)) is not None), default=None)

    def may_run_slowly(self, row: int) -> bool:
        """Whether the GPU gives a reason for a low clock or, where none is asked, is hot or draws more."""
        if self.gives_reasons:
            return any(
                int(self._value(field, row) or 0) & self.roles.throttled
                for field in self.roles.throttle_reasons
            )
        watts, all_watts = self._value(self.roles.power, row), known(self.fields.get(self.roles.power, ()))
        return row in self.hot or watts is None or watts > median_low(all_watts)

    def is_slowed_by_heat(self, row: int, margin: float) -> bool:
        if (clock := self._hot_clock(row)) is None:
            return False
        return clock < self._usual_clock * (1 - margin) if self._usual_clock else self.hot[row][0] > _SURELY

    def heat_loss(self, row: int, before: float) -> float | None:
        """The share of its clock that a hot GPU has lost. `before` is its last severity, 1 for no measure."""
        earlier, clock = before if 0 < before < 1 else None, self._hot_clock(row)
        if not self._usual_clock or clock is None:
            return earlier
        share = 1 - clock / self._usual_clock
        return earlier if earlier and abs(share - earlier) < 2 * _STEP else rounded_loss(share)

    def describe_heat(self, row: int) -> str:
        if (clock := self._hot_clock(row)) is None:
            return ""
        usual = f", against {self._usual_clock:g} when cool" if self._usual_clock else ""
        return f"{self.hot[row][1]}, and its clock under load is {clock:g} MHz{usual}"

    @property
    def _usual_clock(self) -> float | None:
        return median_low(self._cool) if self._cool else self._fastest_before

    def _hot_clock(self, row: int) -> float | None:
        """None unless the GPU is hot and under load."""
        return self.clocks[row] if row in self.hot and row < len(self.clocks) else None

    def _value(self, field: str, row: int) -> float | None:
        column = self.fields.get(field, ())
        return column[row] if row < len(column) else None


def known(column: Column) -> list[float]:
    return [value for value in column if value is not None]


def rounded_loss(share: float) -> float:
    return round(min(max(round(share / _STEP) * _STEP, _STEP), 1 - _STEP), 2)

"""Judge heat by temperature and clock, and measure what it costs.

A hot GPU's clock is compared with those of the node's cool GPUs that are under load. If there are none, it
is compared with the fastest that the node has shown. If it has shown none, the owner looks at other nodes.
"""

from collections.abc import Mapping
from statistics import median_low

from heeler.agents.detect.dcgm_columns import column, loaded_clocks
from heeler.events.facts import Scrape
from heeler.events.hardware import Gpu

FASTEST = "fastest_clock"  # its key among a node's readings
_SURELY = 3  # degrees over the limit, at which a GPU with nothing to compare it with is taken to be slowed
_STEP = 0.05  # a loss is rounded to this, and changes only by two of them, so that jitter is no news


class Heat:
    def __init__(self, scrape: Scrape, limits: Mapping[str, float], fastest: float | None) -> None:
        self._over: dict[Gpu, tuple[float, str]] = {}  # by how much, and in words
        self.measured: dict[Gpu, None] = {}
        for field, most in limits.items():
            for gpu, value in column(scrape, field):
                self.measured[gpu] = None
                if value - most > self._over.get(gpu, (0, ""))[0]:
                    self._over[gpu] = value - most, f"{field} is {value:g}"
        self._clocks = loaded_clocks(scrape)
        cool = [clock for gpu, clock in self._clocks.items() if gpu not in self._over]
        self.fastest = max([*cool, fastest or 0]) or None
        self._usual = median_low(cool) if cool else fastest

    @property
    def hot_clock(self) -> float | None:
        return min((clock for gpu, clock in self._clocks.items() if gpu in self._over), default=None)

    def is_hot(self, gpu: Gpu) -> bool:
        return gpu in self._over

    def is_slowed(self, gpu: Gpu, margin: float) -> bool:
        if gpu not in self._over or gpu not in self._clocks:
            return False
        return self._clocks[gpu] < self._usual * (1 - margin) if self._usual else self._over[gpu][0] > _SURELY

    def loss(self, gpu: Gpu, before: float) -> float | None:
        """The share of its clock that a hot GPU has lost. `before` is its last severity, 1 for no measure."""
        earlier = before if 0 < before < 1 else None
        if not self._usual or gpu not in self._over or gpu not in self._clocks:
            return earlier
        share = 1 - self._clocks[gpu] / self._usual
        return earlier if earlier and abs(share - earlier) < 2 * _STEP else rounded_loss(share)

    def describe(self, gpu: Gpu) -> str:
        if gpu not in self._over or gpu not in self._clocks:
            return ""
        usual = f", against {self._usual:g} when cool" if self._usual else ""
        return f"{self._over[gpu][1]}, and its clock under load is {self._clocks[gpu]:g} MHz{usual}"


def rounded_loss(share: float) -> float:
    return round(min(max(round(share / _STEP) * _STEP, _STEP), 1 - _STEP), 2)

"""What every benchmark gives back: figures, each beside its baseline from the same run."""

import importlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    baseline: str = ""  # what it is held against
    baseline_value: float | None = None  # in the same unit
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool | None:
        """None where there is no target."""
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least

    def __str__(self) -> str:
        words = f"{self.name}: {_number(self.value)} {self.unit}".rstrip()
        if self.baseline_value is not None:
            words += f"; {self.baseline}: {_number(self.baseline_value)}"
        for bound, target in (("at most", self.at_most), ("at least", self.at_least)):
            if target is not None:
                words += f"; {'meets' if self.met else 'MISSES'} {bound} {_number(target)}"
        return words


def measured(name: str) -> list[Figure]:
    """It lies here because a spawned process cannot import a package's `__main__`."""
    figures = []
    for figure in importlib.import_module(f"benchmarks.{name}").measure():
        print(f"  {figure}", flush=True)
        figures.append(figure)
    return figures


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

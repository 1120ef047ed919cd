"""The checks that each GPU of a scrape is put to. The full rules and the fast path both run these.

To add one, write a `GpuCheck` and list it in `checks`. The fast path needs no change.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from statistics import median_low
from typing import ClassVar

from heeler.agents.detect.columns import WORKING
from heeler.agents.detect.gpu_readings import Column, GpuReadings, known
from heeler.events.facts import Scrape
from heeler.events.hardware import Gpu
from heeler.events.vendors import Roles, profile
from heeler.policies.policy import Policy

Verdicts = Sequence[bool | None]  # by row: whether the GPU has the fault, or None if the scrape cannot tell

_LEAST_PEERS = 3


@dataclass(frozen=True)
class GpuCheck(ABC):
    fault: str
    field: str

    kind: ClassVar[str] = "flag"
    steady: ClassVar[bool] = False  # a healthy GPU's value never changes, so the same value needs no check
    notes_health: ClassVar[bool] = True  # the first healthy reading of a GPU is remembered
    part: ClassVar[str] = "gpu"  # the type of the part that has the fault
    unbroken: ClassVar[bool] = False  # one healthy scrape starts its time again

    def persists(self) -> timedelta | None:
        """How long it must last, in place of the catalogue's time."""
        return None

    @abstractmethod
    def verdicts(self, gpus: GpuReadings) -> Verdicts: ...

    def describe(self, gpus: GpuReadings, row: int) -> str:
        return f"{self.field} is {gpus.fields[self.field][row]:g}"

    def loss(self, gpus: GpuReadings, row: int, before: float) -> float | None:
        """The share of its speed that a GPU with the fault has lost. `before` is its last severity."""
        return None

    def sensor(self, gpu: Gpu) -> str:
        return gpu.id


@dataclass(frozen=True)
class BitsSet(GpuCheck):
    mask: int
    is_heat: bool

    def verdicts(self, gpus: GpuReadings) -> Verdicts:
        return [None if one is None else int(one) & self.mask != 0 for one in gpus.fields[self.field]]

    def describe(self, gpus: GpuReadings, row: int) -> str:
        text = f"{self.field} is {int(gpus.fields[self.field][row] or 0):#x}"
        return f"{text}; {heat}" if self.is_heat and (heat := gpus.describe_heat(row)) else text

    def loss(self, gpus: GpuReadings, row: int, before: float) -> float | None:
        return gpus.heat_loss(row, before) if self.is_heat else None


@dataclass(frozen=True)
class AboveLimit(GpuCheck):
    most: float

    def verdicts(self, gpus: GpuReadings) -> Verdicts:
        return [None if one is None else one > self.most for one in gpus.fields[self.field]]


@dataclass(frozen=True)
class InState(GpuCheck):
    states: Collection[float]

    steady, notes_health = True, False

    def verdicts(self, gpus: GpuReadings) -> Verdicts:
        return [None if one is None else one in self.states for one in gpus.fields[self.field]]


@dataclass(frozen=True)
class HotAndSlow(GpuCheck):
    """Heat, told from temperatures and clocks where the driver gives no reasons."""

    temperatures: tuple[str, ...]
    margin: float

    def verdicts(self, gpus: GpuReadings) -> Verdicts:
        rows = zip(*map(gpus.fields.__getitem__, self.temperatures), strict=False)
        return [
            None if values.count(None) == len(values) else gpus.is_slowed_by_heat(row, self.margin)
            for row, values in enumerate(rows)
        ]

    def describe(self, gpus: GpuReadings, row: int) -> str:
        return gpus.describe_heat(row)

    def loss(self, gpus: GpuReadings, row: int, before: float) -> float | None:
        return gpus.heat_loss(row, before)


@dataclass(frozen=True)
class _BelowPeers(GpuCheck):
    margin: float = 0

    def values(self, gpus: GpuReadings) -> Column:
        return gpus.fields[self.field]

    def is_excused(self, gpus: GpuReadings, row: int) -> bool:
        return False

    def verdicts(self, gpus: GpuReadings) -> Verdicts:
        if len(peers := known(values := self.values(gpus))) < _LEAST_PEERS:
            return ()
        least = median_low(peers) * (1 - self.margin)
        return [
            None if one is None else one < least and not self.is_excused(gpus, row)
            for row, one in enumerate(values)
        ]

    def describe(self, gpus: GpuReadings, row: int) -> str:
        usual = median_low(known(self.values(gpus)))
        return f"{super().describe(gpus, row)}, and {usual:g} on the node's other GPUs"


class NvlinksDown(_BelowPeers):
    kind, steady = "nvlinks_down", True


class LowClock(_BelowPeers):
    kind = "clock_low"

    def values(self, gpus: GpuReadings) -> Column:
        return gpus.clocks

    def is_excused(self, gpus: GpuReadings, row: int) -> bool:
        return gpus.may_run_slowly(row)


class _PcieLink(GpuCheck):
    """DCGM does not say what a slot can do, so a GPU's link is held against most of the others'."""

    kind = part = "pcie_link"
    unit: ClassVar[str]

    def persists(self) -> timedelta:
        return timedelta(minutes=1)  # a link changes speed as work starts

    @abstractmethod
    def values(self, gpus: GpuReadings) -> Column: ...

    @abstractmethod
    def share(self, value: float, usual: float) -> float: ...

    def usual(self, values: Column, gpus: GpuReadings) -> float | None:
        if values and values[0] is not None and values.count(values[0]) * 2 > gpus.count:  # as is usual
            return values[0]
        return next((one for one, count in Counter(known(values)).items() if count * 2 > gpus.count), None)

    def verdicts(self, gpus: GpuReadings) -> Verdicts:
        usual = self.usual(values := self.values(gpus), gpus)
        return [None if one is None else one < usual for one in values] if usual else ()

    def describe(self, gpus: GpuReadings, row: int) -> str:
        usual = self.usual(values := self.values(gpus), gpus)
        return f"It runs at {self.unit}{values[row]:g}, and the node's other GPUs at {self.unit}{usual:g}"

    def loss(self, gpus: GpuReadings, row: int, before: float) -> float | None:
        usual = self.usual(values := self.values(gpus), gpus)
        return min(round(1 - self.share(values[row] or 0, usual or 1), 3), 0.999)

    def sensor(self, gpu: Gpu) -> str:
        return f"{self.unit} {gpu.id}"


class NarrowLink(_PcieLink):
    unit, steady = "x", True

    def values(self, gpus: GpuReadings) -> Column:
        return [lanes if lanes and 0 < lanes <= 32 else None for lanes in gpus.fields[self.field]]

    def share(self, value: float, usual: float) -> float:
        return value / usual


class SlowLink(_PcieLink):
    unit = "Gen"

    def values(self, gpus: GpuReadings) -> Column:
        return [one if one and 0 < one < 10 else None for one in gpus.when_busy(self.field, WORKING)]

    def share(self, value: float, usual: float) -> float:
        return float(2 ** (value - usual))  # a generation doubles the speed


@dataclass(frozen=True)
class Spinning(GpuCheck):
    """Most of a node's GPUs wait in a collective. The one verdict is the node's."""

    after: timedelta

    kind, part, unbroken, notes_health = "no_progress", "node", True, False

    def persists(self) -> timedelta:
        return self.after

    def verdicts(self, gpus: GpuReadings) -> Verdicts:
        return [2 * len(gpus.spinning()) > gpus.count] if gpus.count > 1 else ()

    def describe(self, gpus: GpuReadings, row: int) -> str:
        watts = (
            f"{max(gpus.spinning(), default=0):.0f} W at most, and have drawn {gpus.most_watts or 0:.0f} W"
        )
        return f"Its GPUs are busy and do no work: they draw {watts}."

    def sensor(self, gpu: Gpu) -> str:
        return "spinning"


def checks(policy: Policy, scrape: Scrape) -> list[GpuCheck]:
    """Those that a scrape with these fields can be put to, in order."""
    every = _all_checks(policy, scrape.fields, profile(scrape.vendor).roles)
    return [check for check in every if check.field in scrape.fields]


def _all_checks(policy: Policy, fields: Collection[str], roles: Roles) -> Iterator[GpuCheck]:
    catalogue, margin = policy.catalogue, policy.detection.clock_below
    yield from (BitsSet(fault, field, mask, fault == catalogue.heat) for field, mask, fault in catalogue.bits)
    yield from (AboveLimit(fault, field, most) for field, most, fault in catalogue.limits)
    yield from (InState(fault, field, states) for field, states, fault in catalogue.states)
    temperatures = tuple(field for field in catalogue.hot_above if field in fields)
    if catalogue.heat and temperatures and not any(field in fields for field in roles.throttle_reasons):
        yield HotAndSlow(catalogue.heat, temperatures[0], temperatures, margin)
    yield NarrowLink(catalogue.classify(NarrowLink.kind, None, ""), roles.link_width)
    yield SlowLink(catalogue.classify(SlowLink.kind, None, ""), roles.link_generation)
    yield LowClock(catalogue.classify(LowClock.kind, None, ""), roles.clock, margin)
    yield Spinning(catalogue.classify(Spinning.kind, None, ""), roles.power, policy.detection.stall_after)
    yield NvlinksDown(catalogue.classify(NvlinksDown.kind, None, ""), roles.links_up)

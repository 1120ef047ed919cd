"""One GPU under all its names, and where it has been."""

from collections.abc import Iterator
from dataclasses import astuple
from datetime import datetime
from itertools import islice
from typing import Any

from heeler.events.component import gpu_by_index
from heeler.events.hardware import Gpu, Gpus
from heeler.topology.history import ValueHistory
from heeler.topology.nodes import Conflict, MachineIndex


class Identities(ValueHistory[Gpus]):
    def __init__(self, machines: MachineIndex) -> None:
        super().__init__(machines)
        self._seen: dict[str, tuple[tuple[datetime, Gpus], ...]] = {}  # what names each UUID or serial number

    def learn(self, fact: Gpus, time: datetime) -> None:
        super().learn(fact, time)
        sighting = ((time, fact),)
        for name in portable_names(fact):
            self._seen[name] = self._seen.get(name, ()) + sighting

    def forget(self, fact: Gpus, time: datetime) -> None:
        super().forget(fact, time)
        for name in portable_names(fact):
            sightings = list(self._seen.pop(name))
            sightings.remove((time, fact))
            if sightings:
                self._seen[name] = tuple(sightings)

    def gpus(self, node: str, at: datetime | None = None) -> list[Gpu]:
        """Each source gives some of a GPU's names. Where two differ, the one nearest to `at` is believed."""
        facts = self.nearest(node, at)
        merged = list(facts[0].gpus) if facts else []
        for gpu in (gpu for fact in facts[1:] for gpu in fact.gpus):
            same = [known for known in merged if _is_same(known, gpu)]
            if same:
                columns = zip(*map(astuple, (*same, gpu)), strict=True)
                merged[merged.index(same[0])] = Gpu(*(_first_given(names) for names in columns))
                merged = [known for known in merged if not any(known is other for other in same[1:])]
            elif not any(_shares_seat(known, gpu) for known in merged):
                merged.append(gpu)
        return merged

    def find(self, node: str, name: str, at: datetime | None = None) -> Gpu | None:
        for gpu in self.gpus(node, at):
            if name in names(gpu):
                return gpu
        return None

    def replaced(self, node: str, gpu: Gpu, after: datetime) -> datetime | None:
        """When another GPU was first seen in this one's place."""
        for time, fact in self.of(node):
            if time > after and any(_shares_seat(gpu, other) and _differs(gpu, other) for other in fact.gpus):
                return time
        return None

    def whereabouts(self, name: str) -> tuple[datetime, str, Gpu] | None:
        """When and in which node a UUID or a serial number was last seen."""
        if name not in self._seen:
            return None
        time, fact = max(reversed(self._seen[name]), key=lambda one: (one[0], one[1].node, one[1].source))
        return time, fact.node, next(gpu for gpu in reversed(fact.gpus) if name in (gpu.uuid, gpu.serial))

    def sightings(self, name: str) -> list[tuple[datetime, str, Gpu]]:
        """Each time and node at which a UUID or a serial number has been reported, the oldest first."""
        seen = sorted(self._seen.get(name, ()), key=lambda one: (one[0], one[1].node))
        return [
            (time, fact.node, gpu)
            for time, fact in seen
            for gpu in fact.gpus
            if name in (gpu.uuid, gpu.serial)
        ]

    def known_as(self, text: str, most: int) -> list[str]:
        """The UUIDs and serial numbers that hold some text."""
        return list(islice((name for name in self._seen if text in name), most))

    def conflicts(self, node: str) -> Iterator[Conflict]:
        """The conflicts among a node's GPUs.

        Two GPUs in one place at different times are a replacement. At one time, they are a mistake.
        """
        seats: dict[tuple[datetime, str], tuple[str, Gpu]] = {}
        for time, fact in self.of(node):
            for gpu in (gpu for gpu in fact.gpus if gpu.address and identity(gpu)):
                source, first = seats.setdefault((time, gpu.id), (fact.source, gpu))
                if _differs(first, gpu):
                    both = f"{identity(first)} by {source} and {identity(gpu)} by {fact.source}"
                    yield Conflict(node, f"The GPU at {gpu.id} on {node} is {both}.")


def names(gpu: Gpu) -> tuple[str | None, ...]:
    by_index = None if gpu.index is None else gpu_by_index(gpu.index)
    return gpu.address, by_index, gpu.uuid, gpu.serial, gpu.slot


def identity(gpu: Gpu) -> str | None:
    """The name that goes with a GPU when it is moved."""
    return gpu.uuid or gpu.serial


def portable_names(fact: Gpus) -> set[str]:
    """All that would go with its GPUs if they were moved."""
    return {name for gpu in fact.gpus for name in (gpu.uuid, gpu.serial) if name}


def _first_given(values: tuple[Any, ...]) -> Any:
    return next((value for value in values if value is not None), None)


def _agree(one: object, other: object) -> bool | None:
    return None if one is None or other is None else one == other


def _differs(one: Gpu, other: Gpu) -> bool:
    return False in (_agree(one.uuid, other.uuid), _agree(one.serial, other.serial))


def _shares_seat(one: Gpu, other: Gpu) -> bool:
    """Whether two GPUs are in the same place.

    An index shifts when a GPU goes missing, so it counts only where nothing better can be compared.
    """
    verdicts = (
        _agree(one.address, other.address),
        _agree(one.slot, other.slot),
        _agree(one.index, other.index),
    )
    return bool(_first_given(verdicts))


def _is_same(one: Gpu, other: Gpu) -> bool:
    if _differs(one, other) or _agree(one.address, other.address) is False:
        return False
    return _agree(one.uuid, other.uuid) or _agree(one.serial, other.serial) or _shares_seat(one, other)

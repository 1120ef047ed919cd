"""Faults and jobs that really happened, in the place of those that a world would draw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from math import inf
from typing import NamedTuple

from heeler.errors import BadInput
from heeler.sim.fault_types import FAULT_TYPES, Cure
from heeler.sim.randomness import DrawnFault, JobOrder, RandomStreams
from heeler.sim.worlds import DAY, GPUS, World

_LARGEST = 7 / 8  # of the fleet: a larger job might never find its nodes


class Recorded(NamedTuple):
    time: float  # since the record began
    node: str
    fault_type: str
    cure: Cure | None = None  # drawn, where the record does not say
    outage: float | None = None


class Submitted(NamedTuple):
    nodes: int
    work: float


@dataclass(frozen=True)
class RecordedHistory:
    recorded: tuple[Recorded, ...] | None = None
    length: float = 0  # of the record of faults
    nodes: int | None = None  # in its fleet, where it says
    jobs: tuple[Submitted, ...] = ()

    def fitted(self, world: World) -> World:
        """The world in which to play it."""
        if self.recorded is not None:
            if (named := len({fault.node for fault in self.recorded})) > world.nodes:
                raise BadInput(f"the faults are on {named:,} nodes, so --gpus must be {named * GPUS} or more")
            world = replace(world, days=min(world.days, self.length / DAY))
        if self.jobs:
            world = replace(world, teams=(), replicas=0, backlog=True)
        given = [what for what, some in (("faults", self.recorded), ("jobs", self.jobs)) if some]
        return replace(world, about=f"with recorded {' and '.join(given)}")

    def faults(self, randomness: RandomStreams) -> list[DrawnFault] | None:
        """Each seed takes its own stretch of the record, and puts the nodes in its own places."""
        if self.recorded is None:
            return None
        random, span = randomness.of("history"), randomness.world.days * DAY
        start, names = random.uniform(0, self.length - span), sorted({one.node for one in self.recorded})
        places = dict(zip(names, random.sample(range(randomness.world.nodes), len(names)), strict=True))
        faults = []
        for number, one in enumerate(sorted(self.recorded, key=lambda one: one.time)):
            if start <= one.time < start + span:
                drawn = randomness.fault(
                    f"recorded-{number}", one.time - start, places[one.node], FAULT_TYPES[one.fault_type]
                )
                known = drawn if one.cure is None else replace(drawn, cure=one.cure, lasts=inf)
                faults.append(replace(known, lead=0, outage=one.outage))
        return faults

    def backlog(self, randomness: RandomStreams) -> Iterator[JobOrder] | None:
        return self._orders(randomness) if self.jobs else None

    def _orders(self, randomness: RandomStreams) -> Iterator[JobOrder]:
        """The recorded jobs in their order, from a place that the seed chooses, and round again."""
        random, largest = randomness.of("backlog"), max(int(randomness.world.nodes * _LARGEST), 1)
        start = random.randrange(len(self.jobs))
        for number in count(1):
            nodes, work = self.jobs[(start + number) % len(self.jobs)]
            order = randomness.small(str(number), min(nodes, largest), work, random)
            yield replace(order, reporting=nodes > 1 and random.random() < randomness.world.reporting)

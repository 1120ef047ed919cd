"""All that chance decides. Each draw is named for what it is about, so no policy can shift another's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from math import inf, log
from random import Random

from heeler.sim.fault_types import FAILURES, FALSE_ALARMS, FAULT_TYPES, NOTICES, Cure, FaultType
from heeler.sim.fleet_fault_types import ADDED
from heeler.sim.worlds import DAY, GPUS, HOUR, MINUTE, World

_BURST = 3  # the mean number of nodes in one, as in InfiniteHBD
_TRANSIENT_SPREAD = 1.0


@dataclass(frozen=True)
class DrawnFault:
    id: str
    time: float  # when it first shows
    node: int
    gpu: int
    fault_type: FaultType
    cure: Cure
    lead: float = 0  # how long it warns before it strikes
    slowdown: float = 0
    lasts: float = inf
    outage: float | None = None  # how long its repair takes, where a record says


@dataclass(frozen=True)
class JobOrder:
    """A job as it is submitted. No policy is told `work`."""

    id: str
    nodes: int
    work: float  # how long it takes if nothing goes wrong
    slack: float = 1.5  # its time limit over that
    interval: float = HOUR  # zero for inference, which has nothing to lose
    restart: float = 15 * MINUTE
    pcie_share: float = 0.05
    on_request: bool = False
    hinted: bool = True
    reporting: bool = False


class RandomStreams:
    def __init__(self, world: World, seed: int) -> None:
        self.world, self.seed = world, seed

    def of(self, *about: object) -> Random:
        return Random("/".join(map(str, (self.seed, *about))))

    def delay(self, median: float, spread: float, *about: object) -> float:
        return self.of(*about).lognormvariate(log(median), spread)

    def faults(self) -> list[DrawnFault]:
        world = self.world
        frailty = self.of("frailty")
        weights = [frailty.gammavariate(world.evenness, 1 / world.evenness) for _ in range(world.nodes)]
        types = (*FAULT_TYPES.values(), *(ADDED[name] for name in world.added))
        faults = (fault for fault_type in types for fault in self._active_faults(fault_type, weights))
        return sorted(faults, key=lambda fault: (fault.time, fault.id))

    def fault(self, id: str, time: float, node: int, fault_type: FaultType) -> DrawnFault:
        world, random = self.world, self.of(id)
        odds = (*fault_type.cures[:-1], fault_type.cures[-1] * world.stubbornness)
        gpu, cure = random.randrange(GPUS), random.choices(list(Cure), odds)[0]
        warns = random.random() < world.warned and fault_type.warning is not None
        lead, slowdown = random.expovariate(1 / world.lead) * warns, random.uniform(*fault_type.slowdown)
        passes = cure == Cure.TIME and not fault_type.lasting
        mean = fault_type.lasts or world.transient
        lasts = random.lognormvariate(log(mean) - _TRANSIENT_SPREAD**2 / 2, _TRANSIENT_SPREAD)
        return DrawnFault(id, time, node, gpu, fault_type, cure, lead, slowdown, lasts if passes else inf)

    def botches(self, fault: DrawnFault, repair: int) -> bool:
        """Whether its first repair, or its second, leaves a broken part broken."""
        may = fault.cure == Cure.REPAIR and fault.outage is None
        return may and self.of(fault.id, "botched", repair).random() < self.world.botched

    def teams(self) -> list[Iterator[JobOrder]]:
        """Each submits its next job as its last one ends."""
        world = self.world
        sizes = [max(round(share * world.nodes), 1) for share in world.teams]
        training = [self._training(team, size) for team, size in enumerate(sizes, 1)]
        replicas = range(len(sizes) + 1, len(sizes) + 1 + round(world.replicas * world.nodes))
        return [*training, *map(self._serving, replicas)]

    def backlog(self) -> Iterator[JobOrder]:
        random = self.of("backlog")
        for number in count(1) if self.world.backlog else ():
            # Microsoft's ITP trace gives a job of a node or more a median of 5.3 h.
            yield self.small(str(number), 1, random.lognormvariate(log(5.3 * HOUR), 1.2), random)

    def small(self, id: str, nodes: int, work: float, random: Random) -> JobOrder:
        return JobOrder(
            id,
            nodes,
            work,
            slack=random.uniform(1.2, 2),
            interval=random.choice(self.world.intervals),
            restart=random.uniform(*self.world.restarts),
            pcie_share=random.choice((0.01, 0.01, 0.05, 0.3)),
            hinted=random.random() < self.world.hinted,
        )

    def _training(self, team: int, nodes: int) -> Iterator[JobOrder]:
        world, random = self.world, self.of("team", team)
        habits = replace(
            self.small("", nodes, 0, random),
            pcie_share=random.choice((0.02, 0.05, 0.1)),
            on_request=random.random() < world.on_request,
            reporting=random.random() < world.reporting,
        )
        for number in count():
            work = random.lognormvariate(log(world.job_length), 0.8)
            yield replace(habits, id=_job_id(team, number), work=work, slack=random.uniform(1.2, 2))

    def _serving(self, team: int) -> Iterator[JobOrder]:
        random = self.of("team", team)
        share = random.choice((0.05, 0.6))
        for number in count():
            work = random.uniform(3, 10) * DAY
            yield JobOrder(_job_id(team, number), 1, work, interval=0, restart=20 * MINUTE, pcie_share=share)

    def _active_faults(self, fault_type: FaultType, frailty: list[float]) -> Iterator[DrawnFault]:
        world, random = self.world, self.of("onsets", fault_type.name)
        together = world.bursty if fault_type.nature == "dead" and fault_type in FAILURES else 0
        onsets = 1 - together + together / _BURST  # for each fault
        rate = fault_type.rate * self._scale(fault_type) * onsets * world.nodes / (1000 * DAY)
        time = 0.0
        for number in count() if rate else ():
            if (time := time + random.expovariate(rate)) >= world.days * DAY:
                return
            node = random.choices(range(world.nodes), frailty if fault_type.is_hardware else None)[0]
            first = self.fault(f"{fault_type.name}-{number}", time, node, fault_type)
            yield first
            if random.random() < together / _BURST / onsets:
                for other in count(1):
                    at, neighbour = time + random.uniform(0, 30), (node + other) % world.nodes
                    yield replace(
                        self.fault(f"{first.id}+{other}", at, neighbour, fault_type), lead=first.lead
                    )
                    if random.random() < 1 / (_BURST - 1):
                        break

    def _scale(self, fault_type: FaultType) -> float:
        world = self.world
        if fault_type.name in world.added:
            return 1
        if fault_type in FAILURES:
            return world.bugs if fault_type.nature == "bug" else world.failures
        if fault_type in (*FALSE_ALARMS, *NOTICES):
            return world.false_alarms if fault_type in FALSE_ALARMS else 1
        return world.slow_nodes if fault_type.is_hardware else world.transients


def _job_id(team: int, number: int) -> str:
    return str(team * 1_000_000 + number)

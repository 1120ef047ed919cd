"""Each fault's life: it may warn, it strikes or slows, and a remedy cures it, hides it or does nothing."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from simpy import Environment, Event

from heeler.sim.accounts import NO_FAULT
from heeler.sim.fault_types import FALSE_ALARMS, Cure
from heeler.sim.jobs import Clues, SimulatedJob
from heeler.sim.observations import STATES, UNDER_LOAD, Listener, Observed
from heeler.sim.randomness import DrawnFault, RandomStreams
from heeler.sim.scheduler import SimulatedScheduler
from heeler.sim.worlds import DAY, GPUS, HOUR, MINUTE

Process = Generator[Event, Any, Any]

_WARNS_EVERY = 3 * HOUR
_ECHOES = 0.25  # the chance that a false alarm sounds again
_STAYS_DEAD = 0.4  # the share of broken parts that no reboot brings back
_QUICK, _SLOW = 4 * HOUR, 6 * DAY  # the mean times to a relapse
_CAPPED = 0.5  # what is left of a thermal slowdown under a power cap...
_CAP_COSTS = 0.06  # ...which by itself takes this much
_VICTIMS = 24  # the most nodes of a job that log its death, where they are loud
_VICTIM_SIGNS = {"xid45": 0.8, "xid43": 0.1, "xid31": 0.1}
_X8 = 35 / 19  # how much longer a transfer takes over half the lanes


@dataclass(eq=False)
class ActiveFault:
    """A fault that a node has."""

    fault: DrawnFault
    node: str
    dead: bool = False
    crashes_at: float = inf
    crashes: int = 0
    repairs: int = 0
    tests: int = 0

    @property
    def name(self) -> str:
        return self.fault.fault_type.name


class Hardware:
    alarm: Callable[
        [str, ActiveFault], None
    ]  # the site's staff, who hear of a `prolog`, a `strike` or a `slowdown`

    def __init__(
        self, env: Environment, randomness: RandomStreams, scheduler: SimulatedScheduler, tell: Listener
    ) -> None:
        self._env, self._randomness, self._scheduler, self._tell = env, randomness, scheduler, tell
        self._nodes = scheduler.pool.nodes
        self._names = list(self._nodes)
        self.active_faults: dict[str, list[ActiveFault]] = {}
        self.capped: set[str] = set()
        self.off: set[str] = set()  # with a technician
        self.testing: set[str] = set()
        self._shown: dict[str, set[tuple[int, str]]] = defaultdict(set)

    def befall(self, faults: Sequence[DrawnFault]) -> Process:
        for fault in faults:
            yield self._env.timeout(max(fault.time - self._env.now, 0))
            self.inflict(fault)

    def inflict(self, fault: DrawnFault) -> ActiveFault:
        active = ActiveFault(fault, self._names[fault.node])
        if active.node not in self.off:
            self._begin(active)
        return active

    def clues(self, active: ActiveFault) -> Clues:
        world = self._randomness.world
        chance = self._randomness.of(active.fault.id, "clues", active.crashes).random()
        return Clues(
            *(active.node if chance < share else None for share in (world.in_stacks, world.in_output))
        )

    def worst(self, node: str) -> ActiveFault | None:
        active_faults = self.active_faults.get(node, ())
        return max(active_faults, key=lambda active: (active.dead, active.fault.cure), default=None)

    def cause(self, node: str) -> str:
        return active.name if (active := self.worst(node)) else NO_FAULT

    def is_dead(self, node: str) -> bool:
        return node in self.active_faults and any(active.dead for active in self.active_faults[node])

    def passes_prolog(self, node: str) -> bool:
        if self.is_dead(node) and (active := self.worst(node)):
            self.alarm("prolog", active)
            return False
        return True

    def slowdowns(self, job: SimulatedJob) -> dict[str, tuple[float, str]]:
        slow = {}
        for node in job.nodes:
            if node in self.active_faults or node in self.capped:
                shares = [
                    (self.slowdown(active, job), active.name) for active in self.active_faults.get(node, ())
                ]
                if (worst := max([*shares, (_CAP_COSTS if node in self.capped else 0, "power_cap")]))[0]:
                    slow[node] = worst
        return slow

    def slowdown(self, active: ActiveFault, job: SimulatedJob) -> float:
        if active.fault.fault_type.nature == "narrow":
            return 1 - 1 / (1 + job.order.pcie_share * (_X8 - 1))
        eased = active.fault.fault_type.sign == "throttled" and active.node in self.capped
        return active.fault.slowdown * (_CAPPED if eased else 1)

    def load_changed(self, nodes: Sequence[str]) -> None:
        for node in nodes:
            if node in self.active_faults:
                self._show(node)

    def changed(self, node: str) -> None:
        self._show(node)
        if job := self._nodes[node].job:
            self._scheduler.repace(job)

    def blame(self, node: str) -> None:
        """Put an outage down to the fault that the node has."""
        if (outage := self._nodes[node].outage) and not outage.needed and (active := self.worst(node)):
            outage.cause, outage.needed = active.name, active.fault.cure > Cure.TIME

    def apply(self, node: str, remedy: Cure) -> None:
        for active in list(self.active_faults.get(node, ())):
            fault, repaired = active.fault, remedy == Cure.REPAIR
            if fault.fault_type.outside:
                continue
            active.repairs += repaired
            botched = repaired and self._randomness.botches(fault, active.repairs)
            if remedy >= fault.cure and not botched:
                self._end(active)
            elif active.dead and (botched or self._revives(fault, remedy)):
                active.dead = False
                self._relapse(active)
        self.changed(node)

    def test(self, node: str, thoroughness: float) -> bool:
        """Whether it passes. A fault that only slows the node is easier to catch than one that lies low."""
        passes = True
        for active in self.active_faults.get(node, ()):
            active.tests += 1
            chance = thoroughness if active.crashes_at < inf else max(thoroughness, 0.9)
            caught = self._randomness.of(active.fault.id, "test", active.tests).random() < chance
            passes &= not (active.dead or (caught and active.fault.cure > Cure.TIME))
        return passes

    def _begin(self, active: ActiveFault) -> None:
        fault, job = active.fault, self._nodes[active.node].job
        match fault.fault_type.nature:
            case "noise":
                self._env.process(self._sound(active))
            case "bug" if job and job.phase == "running":
                self._say(active, fault.fault_type.sign)
                hang = MINUTE if fault.fault_type.sign else self._randomness.world.hang
                self._scheduler.crash(job, active.name, hang, self.clues(active))
            case "drag" if job:
                self._env.process(self._drag(active, job))
            case "dead" | "crash":
                self._admit(active)
                self._strike_in(active, fault.lead)
                if fault.lead:
                    self._env.process(self._warn(active))
            case "slow" | "narrow":
                self._admit(active)
                self.changed(active.node)
                if fault.lasts < inf:
                    self._env.timeout(fault.lasts).callbacks.append(lambda _: self.let_pass(active))
                else:
                    self.alarm("slowdown", active)

    def _admit(self, active: ActiveFault) -> None:
        self.active_faults.setdefault(active.node, []).append(active)
        self.blame(active.node)

    def stands(self, active: ActiveFault) -> bool:
        return active in self.active_faults.get(active.node, ())

    def _end(self, active: ActiveFault) -> None:
        self.active_faults[active.node].remove(active)
        if not self.active_faults[active.node]:
            del self.active_faults[active.node]

    def let_pass(self, active: ActiveFault) -> None:
        if self.stands(active):
            self._end(active)
            self.changed(active.node)

    def _sound(self, active: ActiveFault) -> Process:
        random = self._randomness.of(active.fault.id, "echoes")
        self._say(active, active.fault.fault_type.sign)
        while active.fault.fault_type in FALSE_ALARMS and random.random() < _ECHOES:
            yield self._env.timeout(random.expovariate(1 / _WARNS_EVERY))
            self._say(active, active.fault.fault_type.sign)

    def _warn(self, active: ActiveFault) -> Process:
        random = self._randomness.of(active.fault.id, "warnings")
        while self.stands(active) and not active.crashes:
            self._say(active, active.fault.fault_type.warning)
            yield self._env.timeout(random.expovariate(1 / _WARNS_EVERY))

    def _drag(self, active: ActiveFault, job: SimulatedJob) -> Process:
        job.drags[active.fault.id] = active.fault.slowdown, active.name
        self._scheduler.repace(job)
        if active.fault.lasts < inf:
            yield self._env.timeout(active.fault.lasts)
            del job.drags[active.fault.id]
            self._scheduler.repace(job)

    def _strike_in(self, active: ActiveFault, delay: float) -> None:
        active.crashes_at = self._env.now + delay
        self._env.timeout(delay).callbacks.append(
            lambda _: self._strike(active) if self.stands(active) else None
        )

    def _strike(self, active: ActiveFault) -> None:
        fault_type, job = active.fault.fault_type, self._nodes[active.node].job
        active.crashes, active.crashes_at, active.dead = active.crashes + 1, inf, fault_type.nature == "dead"
        if fault_type.sign not in STATES and (job or fault_type.sign != "corruption"):
            self._say(active, fault_type.sign)
        self._show(active.node)
        if job and len(job.nodes) > 1:
            self._scheduler.crash(job, active.name, self._randomness.world.hang, self.clues(active))
            self._alarm_victims(active, job)
        elif job and not (fault_type.outside and fault_type.sign == "port_down"):
            # A job on one node outlives a dead leaf, since it needs no fabric.
            self._scheduler.crash(job, active.name, MINUTE, Clues())
        self.alarm("strike", active)
        if active.dead:
            return
        if active.fault.cure > Cure.TIME:
            self._relapse(active)
        else:
            self._end(active)

    def _alarm_victims(self, active: ActiveFault, job: SimulatedJob) -> None:
        others = [node for node in job.nodes if node != active.node] if self._randomness.world.loud else []
        random = self._randomness.of(active.fault.id, "victims", active.crashes)
        for node in random.sample(others, min(len(others), _VICTIMS)):
            (sign,) = random.choices(list(_VICTIM_SIGNS), list(_VICTIM_SIGNS.values()))
            self._tell(Observed(node, random.randrange(GPUS), sign))

    def _revives(self, fault: DrawnFault, remedy: Cure) -> bool:
        broken = fault.outage is not None or self._randomness.of(fault.id, "broken").random() < _STAYS_DEAD
        return remedy >= fault.fault_type.revived_by and not (fault.cure == Cure.REPAIR and broken)

    def _relapse(self, active: ActiveFault) -> None:
        random = self._randomness.of(active.fault.id, "relapse", active.crashes)
        mean = _QUICK if random.random() < self._randomness.world.quick_relapse else _SLOW
        self._strike_in(active, random.expovariate(1 / mean))

    def _say(self, active: ActiveFault, sign: str | None) -> None:
        if sign and sign != "silence" and active.node not in self.off:
            self._tell(Observed(active.node, active.fault.gpu, sign))

    def _show(self, node: str) -> None:
        loaded = self._nodes[node].job is not None or node in self.testing
        hidden = set() if loaded else set(UNDER_LOAD)
        hidden |= {"throttled"} if node in self.capped else set()
        shown = {
            (active.fault.gpu, sign)
            for active in self.active_faults.get(node, ())
            if (sign := active.fault.fault_type.sign) in STATES - hidden
            if sign and (active.dead or active.fault.fault_type.nature != "dead")
        }
        before, self._shown[node] = self._shown[node], shown
        for gpu, sign in sorted(before ^ shown):
            self._tell(Observed(node, gpu, sign, on=(gpu, sign) in shown))

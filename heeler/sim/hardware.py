"""Each fault's life: it may warn, it strikes or slows, and a remedy cures it, hides it or does nothing."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from simpy import Environment, Event

from heeler.sim.accounts import NO_FAULT
from heeler.sim.fault_types import FALSE_ALARMS, Cure
from heeler.sim.jobs import SimulatedJob
from heeler.sim.observations import STATES, UNDER_LOAD, Listener, Observed
from heeler.sim.randomness import DrawnFault, RandomStreams
from heeler.sim.scheduler import SimulatedScheduler
from heeler.sim.worlds import DAY, HOUR, MINUTE

Process = Generator[Event, Any, Any]

_WARNS_EVERY = 3 * HOUR
_ECHOES = 0.25  # the chance that a false alarm sounds again
_STAYS_DEAD = 0.4  # the share of broken parts that no reboot brings back
_QUICK, _SLOW = 4 * HOUR, 6 * DAY  # the mean times to a relapse
_CAPPED = 0.5  # what is left of a thermal slowdown under a power cap...
_CAP_COSTS = 0.06  # ...which by itself takes this much
_X8 = 35 / 19  # how much longer a transfer takes over half the lanes


@dataclass(eq=False)
class ActiveFault:
    """A fault that a node has."""

    fault: DrawnFault
    node: str
    dead: bool = False
    strikes_at: float = inf
    strikes: int = 0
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
        self.cases: dict[str, list[ActiveFault]] = {}
        self.capped: set[str] = set()
        self.off: set[str] = set()  # with a technician
        self.testing: set[str] = set()
        self._shown: dict[str, set[tuple[int, str]]] = defaultdict(set)

    def befall(self, faults: Sequence[DrawnFault]) -> Process:
        for fault in faults:
            yield self._env.timeout(max(fault.time - self._env.now, 0))
            if (node := self._names[fault.node]) not in self.off:
                self._begin(ActiveFault(fault, node))

    def worst(self, node: str) -> ActiveFault | None:
        cases = self.cases.get(node, ())
        return max(cases, key=lambda case: (case.dead, case.fault.cure), default=None)

    def cause(self, node: str) -> str:
        return case.name if (case := self.worst(node)) else NO_FAULT

    def is_dead(self, node: str) -> bool:
        return node in self.cases and any(case.dead for case in self.cases[node])

    def passes_prolog(self, node: str) -> bool:
        if self.is_dead(node) and (case := self.worst(node)):
            self.alarm("prolog", case)
            return False
        return True

    def slowdowns(self, job: SimulatedJob) -> dict[str, tuple[float, str]]:
        slow = {}
        for node in job.nodes:
            if node in self.cases or node in self.capped:
                shares = [(self.slowdown(case, job), case.name) for case in self.cases.get(node, ())]
                if (worst := max([*shares, (_CAP_COSTS if node in self.capped else 0, "power_cap")]))[0]:
                    slow[node] = worst
        return slow

    def slowdown(self, case: ActiveFault, job: SimulatedJob) -> float:
        if case.fault.fault_type.nature == "narrow":
            return 1 - 1 / (1 + job.order.pcie_share * (_X8 - 1))
        eased = case.fault.fault_type.sign == "throttled" and case.node in self.capped
        return case.fault.slowdown * (_CAPPED if eased else 1)

    def load_changed(self, nodes: Sequence[str]) -> None:
        for node in nodes:
            if node in self.cases:
                self._show(node)

    def changed(self, node: str) -> None:
        self._show(node)
        if job := self._nodes[node].job:
            self._scheduler.repace(job)

    def blame(self, node: str) -> None:
        """Put an outage down to the fault that the node has."""
        if (outage := self._nodes[node].outage) and not outage.needed and (case := self.worst(node)):
            outage.cause, outage.needed = case.name, case.fault.cure > Cure.TIME

    def apply(self, node: str, remedy: Cure) -> None:
        for case in list(self.cases.get(node, ())):
            fault, repaired = case.fault, remedy == Cure.REPAIR
            case.repairs += repaired
            botched = repaired and self._randomness.botches(fault, case.repairs)
            if remedy >= fault.cure and not botched:
                self._end(case)
            elif case.dead and (botched or self._revives(fault, remedy)):
                case.dead = False
                self._relapse(case)
        self.changed(node)

    def test(self, node: str, thoroughness: float) -> bool:
        """Whether it passes. A fault that only slows the node is easier to catch than one that lies low."""
        passes = True
        for case in self.cases.get(node, ()):
            case.tests += 1
            chance = thoroughness if case.strikes_at < inf else max(thoroughness, 0.9)
            caught = self._randomness.of(case.fault.id, "test", case.tests).random() < chance
            passes &= not (case.dead or (caught and case.fault.cure > Cure.TIME))
        return passes

    def _begin(self, case: ActiveFault) -> None:
        fault, job = case.fault, self._nodes[case.node].job
        match fault.fault_type.nature:
            case "noise":
                self._env.process(self._sound(case))
            case "bug" if job and job.phase == "running":
                self._say(case, fault.fault_type.sign)
                self._scheduler.crash(
                    job, case.name, MINUTE if fault.fault_type.sign else self._randomness.world.hang
                )
            case "drag" if job:
                self._env.process(self._drag(case, job))
            case "dead" | "crash":
                self._admit(case)
                self._strike_in(case, fault.lead)
                if fault.lead:
                    self._env.process(self._warn(case))
            case "slow" | "narrow":
                self._admit(case)
                self.changed(case.node)
                if fault.lasts < inf:
                    self._env.timeout(fault.lasts).callbacks.append(lambda _: self._pass(case))
                else:
                    self.alarm("slowdown", case)

    def _admit(self, case: ActiveFault) -> None:
        self.cases.setdefault(case.node, []).append(case)
        self.blame(case.node)

    def stands(self, case: ActiveFault) -> bool:
        return case in self.cases.get(case.node, ())

    def _end(self, case: ActiveFault) -> None:
        self.cases[case.node].remove(case)
        if not self.cases[case.node]:
            del self.cases[case.node]

    def _pass(self, case: ActiveFault) -> None:
        if self.stands(case):
            self._end(case)
            self.changed(case.node)

    def _sound(self, case: ActiveFault) -> Process:
        random = self._randomness.of(case.fault.id, "echoes")
        self._say(case, case.fault.fault_type.sign)
        while case.fault.fault_type in FALSE_ALARMS and random.random() < _ECHOES:
            yield self._env.timeout(random.expovariate(1 / _WARNS_EVERY))
            self._say(case, case.fault.fault_type.sign)

    def _warn(self, case: ActiveFault) -> Process:
        random = self._randomness.of(case.fault.id, "warnings")
        while self.stands(case) and not case.strikes:
            self._say(case, case.fault.fault_type.warning)
            yield self._env.timeout(random.expovariate(1 / _WARNS_EVERY))

    def _drag(self, case: ActiveFault, job: SimulatedJob) -> Process:
        job.drags[case.fault.id] = case.fault.slowdown, case.name
        self._scheduler.repace(job)
        if case.fault.lasts < inf:
            yield self._env.timeout(case.fault.lasts)
            del job.drags[case.fault.id]
            self._scheduler.repace(job)

    def _strike_in(self, case: ActiveFault, delay: float) -> None:
        case.strikes_at = self._env.now + delay
        self._env.timeout(delay).callbacks.append(lambda _: self._strike(case) if self.stands(case) else None)

    def _strike(self, case: ActiveFault) -> None:
        fault_type, job = case.fault.fault_type, self._nodes[case.node].job
        case.strikes, case.strikes_at, case.dead = case.strikes + 1, inf, fault_type.nature == "dead"
        if fault_type.sign not in STATES and (job or fault_type.sign != "corruption"):
            self._say(case, fault_type.sign)
        self._show(case.node)
        if job:
            self._scheduler.crash(
                job, case.name, self._randomness.world.hang if len(job.nodes) > 1 else MINUTE
            )
        self.alarm("strike", case)
        if case.dead:
            return
        if case.fault.cure > Cure.TIME:
            self._relapse(case)
        else:
            self._end(case)

    def _revives(self, fault: DrawnFault, remedy: Cure) -> bool:
        broken = fault.outage is not None or self._randomness.of(fault.id, "broken").random() < _STAYS_DEAD
        return remedy >= fault.fault_type.revived_by and not (fault.cure == Cure.REPAIR and broken)

    def _relapse(self, case: ActiveFault) -> None:
        random = self._randomness.of(case.fault.id, "relapse", case.strikes)
        mean = _QUICK if random.random() < self._randomness.world.quick_relapse else _SLOW
        self._strike_in(case, random.expovariate(1 / mean))

    def _say(self, case: ActiveFault, sign: str | None) -> None:
        if sign and sign != "silence" and case.node not in self.off:
            self._tell(Observed(case.node, case.fault.gpu, sign))

    def _show(self, node: str) -> None:
        loaded = self._nodes[node].job is not None or node in self.testing
        hidden = set() if loaded else set(UNDER_LOAD)
        hidden |= {"throttled"} if node in self.capped else set()
        shown = {
            (case.fault.gpu, sign)
            for case in self.cases.get(node, ())
            if (sign := case.fault.fault_type.sign) in STATES - hidden
            if sign and (case.dead or case.fault.fault_type.nature != "dead")
        }
        before, self._shown[node] = self._shown[node], shown
        for gpu, sign in sorted(before ^ shown):
            self._tell(Observed(node, gpu, sign, on=(gpu, sign) in shown))

"""What a site does with no policy at all. It goes on under every policy, for whatever that one misses."""

from collections import Counter

from heeler.sim.accounts import Accounts
from heeler.sim.controls import Controls, When
from heeler.sim.hardware import ActiveFault, Hardware, Process
from heeler.sim.randomness import RandomStreams
from heeler.sim.scheduler import SimulatedScheduler
from heeler.sim.worlds import DAY, HOUR, MINUTE

_SILENT = ("silence", "cpu_error")  # the signs of a host that has stopped
_SLURMD_TIMEOUT = 5 * MINUTE
_HEALTH_CHECK = 15 * MINUTE  # for a dead node that no job's prolog has found by then
_LOOKING, _HUNTING = 30 * MINUTE, 2 * HOUR  # labour: for a drained node, and to find a slow one
_STRIKES = 3  # after these they stop rebooting a node, and send it for repair
_NOTICED, _COMPLAINT = 0.05, DAY  # users complain of a slowdown of this much, after this long on average


class Staff:
    def __init__(
        self,
        randomness: RandomStreams,
        controls: Controls,
        scheduler: SimulatedScheduler,
        hardware: Hardware,
        accounts: Accounts,
    ) -> None:
        self._randomness, self._controls, self._env = randomness, controls, controls.env
        self._nodes, self._hardware, self._accounts = scheduler.pool.nodes, hardware, accounts
        self._calls: Counter[str] = Counter()

    def hear(self, what: str, case: ActiveFault) -> None:
        if what == "prolog":
            self._take(case, "Prolog error", "after_job", _LOOKING)
        elif what == "slowdown":
            self._env.process(self._await_complaint(case))
        elif case.fault.fault_type.sign in _SILENT:
            self._env.process(self._await_check(case, _SLURMD_TIMEOUT, "Not responding"))
        elif case.dead:
            self._env.process(self._await_check(case, _HEALTH_CHECK, "NHC: the node is unwell"))
        elif case.strikes >= _STRIKES:
            self._take(case, "staff: jobs keep failing here", "after_job", _HUNTING)

    def _await_check(self, case: ActiveFault, delay: float, reason: str) -> Process:
        yield self._env.timeout(delay)
        if self._hardware.stands(case) and case.dead:
            self._take(case, reason, "after_job", _LOOKING)
            self._controls.requeue(case.node)

    def _await_complaint(self, case: ActiveFault) -> Process:
        random = self._randomness.of(case.fault.id, "complaints")
        while self._hardware.stands(case):
            yield self._env.timeout(random.expovariate(1 / _COMPLAINT))
            job = self._nodes[case.node].job
            if self._hardware.stands(case) and job and self._hardware.slowdown(case, job) >= _NOTICED:
                self._take(case, "staff: users find it slow", "at_checkpoint", _HUNTING)

    def _take(self, case: ActiveFault, reason: str, when: When, labour: float) -> None:
        if self._controls.close(case.node, reason, by="staff"):
            self._env.process(self._attend(case, when, labour))

    def _attend(self, case: ActiveFault, when: When, labour: float) -> Process:
        controls, node, id = self._controls, case.node, case.fault.id
        self._calls[id] += 1
        self._accounts.labour(labour, case.name)
        yield from controls.vacate(node, when)
        yield self._env.timeout(
            self._randomness.delay(self._randomness.world.on_call, 1, id, "call", self._calls[id])
        )
        yield from controls.treat(node, "repair" if case.strikes >= _STRIKES else "reboot")
        while not (yield from controls.treat(node, "validate")):
            yield from controls.treat(node, "repair")
        controls.open(node)

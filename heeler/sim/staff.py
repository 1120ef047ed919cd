"""What a site does with no policy at all. It goes on under every policy, for whatever that one misses."""

from collections import Counter

from heeler.sim.accounts import Accounts
from heeler.sim.controls import Controls, When
from heeler.sim.hardware import ActiveFault, Hardware, Process
from heeler.sim.observations import News, Waiting
from heeler.sim.randomness import RandomStreams
from heeler.sim.scheduler import SimulatedScheduler
from heeler.sim.worlds import DAY, HOUR, MINUTE

_SILENT = ("silence", "cpu_error", "panic")  # the signs of a host that has stopped
_SLURMD_TIMEOUT = 5 * MINUTE
_HEALTH_CHECK = 15 * MINUTE  # for a dead node that no job's prolog has found by then
_LOOKING, _HUNTING = 30 * MINUTE, 2 * HOUR  # labour: for a drained node, and to find a slow one
_FREEING = 10 * MINUTE  # labour, for a job that waits for a spare
_CRASHES = 3  # after these they stop rebooting a node, and send it for repair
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
        self._waiting: set[str] = set()  # the jobs that someone is on their way to

    def read_queue(self, news: News) -> None:
        if isinstance(news, Waiting) and news.job not in self._waiting:
            self._waiting.add(news.job)
            self._env.process(self._free_spares(news.job))

    def hear(self, what: str, active: ActiveFault) -> None:
        if what == "prolog":
            self._take(active, "Prolog error", "after_job", _LOOKING)
        elif active.fault.fault_type.outside and active.fault.fault_type.sign not in _SILENT:
            return
        elif what == "slowdown":
            self._env.process(self._await_complaint(active))
        elif active.fault.fault_type.sign in _SILENT:
            self._env.process(self._await_check(active, _SLURMD_TIMEOUT, "Not responding"))
        elif active.dead:
            self._env.process(self._await_check(active, _HEALTH_CHECK, "NHC: the node is unwell"))
        elif active.crashes >= _CRASHES:
            self._take(active, "staff: jobs keep failing here", "after_job", _HUNTING)

    def _await_check(self, active: ActiveFault, delay: float, reason: str) -> Process:
        yield self._env.timeout(delay)
        if self._hardware.stands(active) and active.dead:
            self._take(active, reason, "after_job", _LOOKING)
            self._controls.requeue(active.node)

    def _await_complaint(self, active: ActiveFault) -> Process:
        random = self._randomness.of(active.fault.id, "complaints")
        while self._hardware.stands(active):
            yield self._env.timeout(random.expovariate(1 / _COMPLAINT))
            job = self._nodes[active.node].job
            if self._hardware.stands(active) and job and self._hardware.slowdown(active, job) >= _NOTICED:
                self._take(active, "staff: users find it slow", "at_checkpoint", _HUNTING)

    def _take(self, active: ActiveFault, reason: str, when: When, labour: float) -> None:
        if self._controls.cordon(active.node, reason, by="staff"):
            is_outside = active.fault.fault_type.outside
            self._env.process(self._wait_out(active) if is_outside else self._attend(active, when, labour))

    def _wait_out(self, active: ActiveFault) -> Process:
        """They know of a dead switch or a cloud's maintenance, and leave its nodes to the health check."""
        while self._hardware.stands(active):
            yield self._env.timeout(MINUTE)
        self._controls.uncordon(active.node)

    def _free_spares(self, job: str) -> Process:
        self._calls[job] += 1
        median = self._randomness.world.on_call
        yield self._env.timeout(self._randomness.delay(median, 1, job, "spare", self._calls[job]))
        self._waiting.remove(job)
        if spares := self._controls.spares[: self._controls.lacks(job)]:
            self._accounts.labour(_FREEING, "shortage")
        for spare in spares:
            self._controls.free_spare(spare)

    def _attend(self, active: ActiveFault, when: When, labour: float) -> Process:
        controls, node, id = self._controls, active.node, active.fault.id
        self._calls[id] += 1
        self._accounts.labour(labour, active.name)
        yield from controls.drain(node, when)
        yield self._env.timeout(
            self._randomness.delay(self._randomness.world.on_call, 1, id, "call", self._calls[id])
        )
        yield from controls.treat(node, "repair" if active.crashes >= _CRASHES else "reboot")
        while not (yield from controls.treat(node, "validate")):
            yield from controls.treat(node, "repair")
        controls.uncordon(node)

"""The remedies, which take time, and the technicians, who have a queue."""

from collections import Counter

from simpy import Environment, Resource

from heeler.sim.accounts import Accounts
from heeler.sim.fault_types import Cure
from heeler.sim.hardware import ActiveFault, Hardware, Process
from heeler.sim.observations import Booted, Listener
from heeler.sim.randomness import RandomStreams
from heeler.sim.worlds import HOUR, MINUTE

_RESET, _REBOOT, _VALIDATE, _DIAGNOSE = 2 * MINUTE, 15 * MINUTE, 30 * MINUTE, 90 * MINUTE
_PART_SPREAD, _LONGEST = 1.55, 3000 * HOUR  # InfiniteHBD's longest outage is about this
_NOTHING_FOUND = 14 * HOUR  # the median wait where no part is needed


class SimulatedRepairs:
    """Each process gives back whether the node then looks well."""

    def __init__(
        self,
        env: Environment,
        randomness: RandomStreams,
        hardware: Hardware,
        accounts: Accounts,
        tell: Listener,
    ) -> None:
        self._env, self._randomness, self._hardware = env, randomness, hardware
        self._accounts, self._tell = accounts, tell
        self._technicians = Resource(env, randomness.world.technicians)
        self._hands_on = randomness.world.hands_on
        self._visits: Counter[str] = Counter()
        self._due: dict[str, tuple[float, str]] = {}  # when each repair should end, and its cause

    def reset(self, node: str) -> Process:
        yield self._env.timeout(_RESET)
        self._hardware.apply(node, Cure.RESET)
        return not self._hardware.is_dead(node)

    def reboot(self, node: str) -> Process:
        yield self._env.timeout(_REBOOT)
        return self._boot(node, Cure.REBOOT)

    def validate(self, node: str) -> Process:
        return (yield from self._test(node, _VALIDATE, self._randomness.world.thoroughness))

    def diagnose(self, node: str) -> Process:
        """A reboot, and a test as good as two of `validate`."""
        yield from self.reboot(node)
        return (yield from self._test(node, _DIAGNOSE, 1 - (1 - self._randomness.world.thoroughness) ** 2))

    def repair(self, node: str) -> Process:
        hardware = self._hardware
        cause, wait = hardware.cause(node), self._wait(node, self._broken(node))
        self._visits[node] += 1
        self._due[node] = self._env.now + wait + self._hands_on, cause
        self._charge(cause)
        hardware.off.add(node)
        yield self._env.timeout(wait)
        with self._technicians.request() as turn:
            yield turn
            yield self._env.timeout(self._hands_on)
        hardware.off.discard(node)
        self._due.pop(node, None)
        return self._boot(node, Cure.REPAIR)

    def close_books(self) -> None:
        """Charge what is left of each repair, and all those still to come, so that delay gains nothing."""
        for end, cause in self._due.values():
            self._accounts.owe(max(end - self._env.now, 0), cause)
        for node in sorted(self._hardware.active_faults):
            active, begun = self._broken(node), node in self._due
            if active is None or (active.fault.fault_type.nature == "narrow" and not begun):
                # That can be lived with.
                continue
            active.repairs += begun
            while not active.repairs or self._randomness.botches(active.fault, active.repairs):
                self._accounts.owe(self._wait(node, active) + self._hands_on, active.name)
                self._charge(active.name)
                active.repairs += 1

    def _charge(self, cause: str) -> None:
        self._accounts.repairs += 1
        self._accounts.labour(self._hands_on, cause)
        self._accounts.parts(cause)

    def _broken(self, node: str) -> ActiveFault | None:
        return next(
            (c for c in self._hardware.active_faults.get(node, ()) if c.fault.cure == Cure.REPAIR), None
        )

    def _wait(self, node: str, active: ActiveFault | None) -> float:
        if active is None:
            median = min(_NOTHING_FOUND, self._randomness.world.part_wait)
            return self._randomness.delay(median, 1, node, "visit", self._visits[node])
        if active.fault.outage is not None:
            return max(active.fault.outage - self._hands_on, 0)
        wait = self._randomness.delay(
            self._randomness.world.part_wait, _PART_SPREAD, active.fault.id, "part", active.repairs
        )
        return min(wait, _LONGEST)

    def _boot(self, node: str, remedy: Cure) -> bool:
        self._tell(Booted(node))
        self._hardware.apply(node, remedy)
        return not self._hardware.is_dead(node)

    def _test(self, node: str, takes: float, thoroughness: float) -> Process:
        hardware = self._hardware
        if hardware.is_dead(node):
            yield self._env.timeout(MINUTE)
            return False
        hardware.testing.add(node)
        hardware.changed(node)
        yield self._env.timeout(takes)
        hardware.testing.discard(node)
        hardware.changed(node)
        return hardware.test(node, thoroughness)

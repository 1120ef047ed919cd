"""A new driver goes out in waves. A node takes it between two jobs, so that costs no time."""

from simpy import Environment

from heeler.sim.accounts import Accounts
from heeler.sim.hardware import Hardware, Process
from heeler.sim.observations import DriverLoaded, Listener
from heeler.sim.randomness import DrawnFault, RandomStreams
from heeler.sim.worlds import HOUR

OLD_DRIVER, NEW_DRIVER = "570.158.01", "580.65.06"
_FAULT = "bad_driver"
_WAVES, _OUT_EVERY, _BACK_EVERY = 8, 12 * HOUR, 2 * HOUR
_LOOKING = 2 * HOUR  # the labour of judging a driver
_CONVINCING = 3  # the failed nodes that a person must see before they roll it back
_NOTICED = 10  # those after which the staff look by themselves


class Rollout:
    def __init__(
        self,
        env: Environment,
        randomness: RandomStreams,
        nodes: list[str],
        hardware: Hardware,
        accounts: Accounts,
        tell: Listener,
    ) -> None:
        self._env, self._randomness, self._nodes = env, randomness, nodes
        self._hardware, self._accounts, self._tell = hardware, accounts, tell
        order = randomness.of("rollout").sample(nodes, len(nodes))
        self._waves = [order[wave::_WAVES] for wave in range(_WAVES)]
        self._upgraded: set[str] = set()
        self._failed: set[str] = set()
        self._is_held, self._looks = False, 0

    def run(self) -> Process:
        for wave in self._waves if _FAULT in self._randomness.world.added else ():
            yield self._env.timeout(_OUT_EVERY)
            for node in wave if not self._is_held else ():
                self._upgraded.add(node)
                self._tell(DriverLoaded(node, NEW_DRIVER))

    def strike(self, fault: DrawnFault) -> Process:
        if (node := self._nodes[fault.node]) in self._upgraded:
            self._hardware.inflict(fault)
            self._failed.add(node)
            if len(self._failed) >= _NOTICED:
                yield from self.hold()

    def hold(self) -> Process:
        """A person looks, and either rolls the driver back or lets it go on."""
        if self._is_held:
            return
        self._is_held, self._looks = True, self._looks + 1
        self._accounts.labour(_LOOKING, _FAULT)
        yield self._env.timeout(
            self._randomness.delay(self._randomness.world.on_call, 1, "look", self._looks)
        )
        self._is_held = len(self._failed) >= _CONVINCING
        for wave in self._waves if self._is_held else ():
            if upgraded := [node for node in wave if node in self._upgraded]:
                yield self._env.timeout(_BACK_EVERY)
            for node in upgraded:
                self._upgraded.remove(node)
                self._tell(DriverLoaded(node, OLD_DRIVER))

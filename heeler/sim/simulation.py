"""One world, one seed and one policy, from the first day to the last."""

from collections.abc import Iterator, Sequence

from simpy import Environment

from heeler.sim.accounts import Accounts
from heeler.sim.controls import Controls
from heeler.sim.fleet_fault_types import WIDER
from heeler.sim.fleet_faults import FleetFaults
from heeler.sim.hardware import Hardware
from heeler.sim.observations import Listener, News
from heeler.sim.randomness import DrawnFault, JobOrder, RandomStreams
from heeler.sim.repairs import SimulatedRepairs
from heeler.sim.rollout import Rollout
from heeler.sim.scheduler import SimulatedScheduler
from heeler.sim.staff import Staff
from heeler.sim.worlds import DAY, World


class Simulation:
    """A policy is given `controls` and is added to `listeners`. All else here is hidden from it."""

    def __init__(
        self,
        world: World,
        seed: int,
        faults: Sequence[DrawnFault] | None = None,
        teams: Sequence[Iterator[JobOrder]] | None = None,
        backlog: Iterator[JobOrder] | None = None,
    ) -> None:
        """What is not given is drawn."""
        self.world, self.randomness, self.accounts = world, RandomStreams(world, seed), Accounts(world)
        self.listeners: list[Listener] = []
        env, randomness, accounts = Environment(), self.randomness, self.accounts
        faults = randomness.faults() if faults is None else faults
        self.faults = [fault for fault in faults if fault.fault_type not in WIDER]
        self.wider_faults = [fault for fault in faults if fault.fault_type in WIDER]
        teams = randomness.teams() if teams is None else teams
        self.scheduler = SimulatedScheduler(env, accounts, self._tell, teams, backlog or randomness.backlog())
        self.scheduler.health = self.hardware = Hardware(env, randomness, self.scheduler, self._tell)
        self._simulated_repairs = SimulatedRepairs(env, randomness, self.hardware, accounts, self._tell)
        scheduler, hardware = self.scheduler, self.hardware
        self._rollout = Rollout(env, randomness, list(scheduler.pool.nodes), hardware, accounts, self._tell)
        self._fleet_faults = FleetFaults(env, randomness, scheduler, hardware, self._rollout, self._tell)
        self.controls = Controls(
            env, randomness, scheduler, hardware, self._simulated_repairs, self._rollout, accounts
        )
        staff = Staff(randomness, self.controls, scheduler, hardware, accounts)
        hardware.alarm = staff.hear
        self.listeners.append(staff.read_queue)

    def begin(self) -> None:
        for node in self.scheduler.pool.nodes.values():
            self.scheduler.pool.announce(node)
        self.scheduler.place()
        self.controls.env.process(self.hardware.befall(self.faults))
        self.controls.env.process(self._fleet_faults.befall(self.wider_faults))
        self.controls.env.process(self._rollout.run())

    def run(self) -> Accounts:
        self.begin()
        self.controls.env.run(self.world.days * DAY)
        self.scheduler.close_books()
        self._simulated_repairs.close_books()
        return self.accounts

    def _tell(self, news: News) -> None:
        for listener in self.listeners:
            listener(news)

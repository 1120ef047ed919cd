"""One world, one seed and one policy, from the first day to the last."""

from collections.abc import Iterator, Sequence

from simpy import Environment

from heeler.sim.accounts import Accounts
from heeler.sim.controls import Controls
from heeler.sim.hardware import Hardware
from heeler.sim.observations import Listener, News
from heeler.sim.randomness import Fault, Luck, Order
from heeler.sim.repairs import Workshop
from heeler.sim.scheduler import Scheduler
from heeler.sim.staff import Staff
from heeler.sim.worlds import DAY, World


class Simulation:
    """A policy is given `controls` and is added to `listeners`. All else here is hidden from it."""

    def __init__(
        self,
        world: World,
        seed: int,
        faults: Sequence[Fault] | None = None,
        teams: Sequence[Iterator[Order]] | None = None,
        backlog: Iterator[Order] | None = None,
    ) -> None:
        """What is not given is drawn."""
        self.world, self.luck, self.accounts = world, Luck(world, seed), Accounts(world)
        self.listeners: list[Listener] = []
        env, luck, accounts = Environment(), self.luck, self.accounts
        self.faults = luck.faults() if faults is None else faults
        teams = luck.teams() if teams is None else teams
        self.scheduler = Scheduler(env, accounts, self._tell, teams, backlog or luck.backlog())
        self.scheduler.health = self.hardware = Hardware(env, luck, self.scheduler, self._tell)
        self._workshop = Workshop(env, luck, self.hardware, accounts, self._tell)
        self.controls = Controls(env, luck, self.scheduler, self.hardware, self._workshop, accounts)
        self.hardware.alarm = Staff(luck, self.controls, self.scheduler, self.hardware, accounts).hear

    def begin(self) -> None:
        for node in self.scheduler.pool.nodes.values():
            self.scheduler.pool.announce(node)
        self.scheduler.place()
        self.controls.env.process(self.hardware.befall(self.faults))

    def run(self) -> Accounts:
        self.begin()
        self.controls.env.run(self.world.days * DAY)
        self.scheduler.close_books()
        self._workshop.close_books()
        return self.accounts

    def _tell(self, news: News) -> None:
        for listener in self.listeners:
            listener(news)

"""The two simplest policies, and the steps that all the rivals share."""

from collections.abc import Sequence

from heeler.sim.controls import Controls, Remedy, When
from heeler.sim.hardware import Process
from heeler.sim.observations import News, Observed, PaceChange, Waiting

POLL = 15  # seconds; how soon a rival hears


class CrashOnly:
    """No automation. The scheduler drains a node that has killed a job, and the staff see to it.

    A job that lacks nodes gets the first spares at once, as it would with no reservation.
    """

    def __init__(self, controls: Controls) -> None:
        self.controls, self.env = controls, controls.env

    def hear(self, news: News) -> None:
        if isinstance(news, Waiting):
            for spare in self.best_spares()[: news.lacks]:
                self.controls.free_spare(spare)

    def best_spares(self) -> list[str]:
        return self.controls.spares

    def mend(self, node: str, ladder: Sequence[Remedy], validate: bool) -> Process:
        """Try each remedy until the node looks well, then repairs until it does, and uncordon it."""
        remedies = iter(ladder)
        while True:
            well = yield from self.controls.treat(node, next(remedies, "repair"))
            if well and (not validate or (yield from self.controls.treat(node, "validate"))):
                self.controls.uncordon(node)
                return

    def pull(self, node: str, when: When, ladder: Sequence[Remedy], validate: bool) -> Process:
        yield self.env.timeout(POLL)
        if self.controls.cordon(node, type(self).__name__):
            yield from self.controls.drain(node, when)
            yield from self.mend(node, ladder, validate)


class DrainOnAlert(CrashOnly):
    """Any alert that names a node drains it at once, for a reboot and a test."""

    def hear(self, news: News) -> None:
        super().hear(news)
        named = list(news.laggards) if isinstance(news, PaceChange) else []
        if isinstance(news, Observed) and news.on and news.xid != 45:  # no one alerts on a killed process
            named = [news.node]
        for node in named:
            self.env.process(self.pull(node, "now", ["reboot"], validate=True))

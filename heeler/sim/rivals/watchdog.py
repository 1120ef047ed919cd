"""The runbook's watchdog. It restarts any job that has stopped making steps, with no one's approval."""

from heeler.sim.controls import Controls
from heeler.sim.hardware import Process
from heeler.sim.observations import ListedRun, News, Observed, Raised, Resumed, Stalled
from heeler.sim.rivals.baselines import POLL
from heeler.sim.rivals.runbook_settings import RunbookSettings
from heeler.sim.worlds import MINUTE

_ANNOUNCED = 30 * MINUTE  # what it allows a pause that the job's log has announced


class Watchdog:
    def __init__(self, controls: Controls, settings: RunbookSettings) -> None:
        self._controls, self._env, self._settings = controls, controls.env, settings
        self._stalls: dict[str, Stalled] = {}
        self._without_files: set[str] = set()

    def hear(self, news: News) -> None:
        match news:
            case Stalled():
                self._stalls[news.run.job] = news
                self._env.process(self._time(news))
            case Resumed():
                self._stalls.pop(news.run.job, None)
            case Raised():
                self._env.timeout(POLL).callbacks.append(lambda _: self._restart(news.run))
            case Observed(name="no_files"):
                (self._without_files.add if news.on else self._without_files.discard)(news.node)

    def _time(self, stall: Stalled) -> Process:
        yield self._env.timeout(max(self._settings.silent_for, _ANNOUNCED * stall.announced) + POLL)
        if self._stalls.get(stall.run.job) is stall and not self._without_files:
            self._restart(stall.run)

    def _restart(self, run: ListedRun) -> None:
        if self._controls.is_running(run):
            self._controls.requeue(run.nodes[0])

"""What a good operations team would script: thresholds, checkpoints, a ladder of remedies and a test.

It is told what each signal means, a straggler's name and its exact cost. Heeler must find those in raw text.
"""

from collections import defaultdict

from heeler.sim.controls import Controls, Remedy, When
from heeler.sim.hardware import Process
from heeler.sim.observations import Announced, DriverLoaded, News, Observed, PaceChange, TimedOut
from heeler.sim.rivals.baselines import POLL, CrashOnly
from heeler.sim.rivals.runbook_settings import RunbookSettings
from heeler.sim.rivals.watchdog import Watchdog
from heeler.sim.worlds import DAY, HOUR, MINUTE

_RESET = frozenset(("xid48", "xid62", "xid74", "xid95", "xid119", "xid94", "init_failed"))
_REBOOT = frozenset(("xid79", "cpu_error", "port_down", "panic", "lockup", "drive_lost", "nic_failed"))
_DIAGNOSE = frozenset(("corruption", "memory_failed"))
_WARNINGS = frozenset(("xid92", "pcie_errors", "port_flaps", "memory_errors"))
_BURST = 2 * MINUTE  # the circuit breaker counts the nodes that show one sign within this time
_REMEMBERED = 14 * DAY


class Runbook(CrashOnly):
    def __init__(self, controls: Controls, settings: RunbookSettings | None = None) -> None:
        super().__init__(controls)
        self._settings = settings or RunbookSettings()
        self._watchdog = Watchdog(controls, self._settings)
        self._times: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._shown: dict[str, dict[str, float]] = defaultdict(dict)  # by sign and node, when it last began
        self._slow: dict[tuple[str, str], float] = {}  # since when a node has shown a sign, or lagged
        self._ours: set[str] = set()
        self._doubted: dict[str, float] = {}  # the exclude list: when each node last gave cause
        self._due: dict[str, float | None] = {}  # when its cloud will stop it
        self._rolled_at = -DAY  # when a node last got another driver

    def hear(self, news: News) -> None:
        super().hear(news)
        self._watchdog.hear(news)
        match news:
            case PaceChange():
                for node in news.run.nodes:
                    self._time(node, "lags", news.laggards.get(node, 0) >= self._settings.slow_by)
            case Observed():
                self._judge(news)
            case TimedOut(behind=str(node)):
                self._doubted[node] = self.env.now
                if self._count(node, "behind", _REMEMBERED) >= self._settings.named:
                    self.env.process(self._drain(node, "now", [self._settings.named_remedy]))
            case Announced():
                self._due[news.node] = news.due
                if news.due is not None:
                    self.env.process(self._stand_by(news.node, news.due))
            case DriverLoaded():
                self._rolled_at = self.env.now

    def best_spares(self) -> list[str]:
        """Those on the exclude list come last, the most lately doubted last of all."""
        return sorted(
            self.controls.spares, key=lambda node: self._due.get(node) or self._doubted.get(node, 0)
        )

    def _judge(self, sign: Observed) -> None:
        node, settings = sign.node, self._settings
        if sign.on:
            self._shown[sign.name][node] = self._doubted[node] = self.env.now
        if sign.name in ("throttled", "low_clock", "paused"):
            self._time(node, sign.name, sign.on)
        elif not sign.on:
            return
        elif sign.name in _RESET | _REBOOT | _DIAGNOSE:
            self.env.process(self._failed(sign))
        elif sign.name in _WARNINGS and self._count(node, "warning", DAY) >= settings.warnings:
            self.env.process(
                self._drain(node, self._when(node, settings.warned_when), [settings.warned_remedy])
            )
        elif sign.name == "pausing":
            self.env.process(self._drain(node, settings.storm_when, ["reboot"], validate=True))
        elif sign.name == "narrow_link" and settings.narrow != "leave":
            self.env.process(self._narrow(node))

    def _nodes_showing(self, sign: str, time: float, within: float) -> int:
        return sum(abs(began - time) <= within for began in self._shown[sign].values())

    def _failed(self, sign: Observed) -> Process:
        node, settings, now = sign.node, self._settings, self.env.now
        yield self.env.timeout(POLL)
        if self._nodes_showing(sign.name, now, _BURST) >= settings.breaker:
            return
        is_rolling = now - self._rolled_at < DAY
        if is_rolling and self._nodes_showing(sign.name, now, DAY) >= settings.freeze:
            self.controls.hold_rollout()
        ladder: list[Remedy] = ["diagnose" if sign.name in _DIAGNOSE else "reboot"]
        if sign.name in _RESET and settings.reset_first:
            ladder.insert(0, "reset")
        if self._count(node, "failure", _REMEMBERED) >= settings.crashes:
            ladder = []
        if node in self._ours:  # it was waiting for a checkpoint that will not come now
            self.controls.requeue(node)
        yield from self._drain(node, "now", ladder)

    def _time(self, node: str, what: str, on: bool) -> None:
        if not on:
            self._slow.pop((node, what), None)
        elif (node, what) not in self._slow:
            self._slow[node, what] = self.env.now
            self.env.process(self._wait_out(node, what, self.env.now))

    def _wait_out(self, node: str, what: str, since: float) -> Process:
        settings = self._settings
        yield self.env.timeout(max(settings.slow_for, 2 * MINUTE))
        is_victim = (node, "paused") in self._slow
        if (
            self._slow.get((node, what)) != since
            or self.controls.cordon_reason(node) is not None
            or is_victim
        ):
            return
        hot = (node, "throttled") in self._slow
        self.controls.cap(node, hot and settings.cap)
        if hot and self._nodes_showing("throttled", since, _BURST) >= settings.hot_breaker:
            yield self.env.timeout(HOUR)
            self.controls.cap(node, False)
        else:
            ladder: list[Remedy] = [] if hot and self._count(node, "heat", _REMEMBERED) > 1 else ["reboot"]
            yield from self._drain(node, self._when(node, "at_checkpoint"), ladder, validate=True)
        self._slow.pop((node, what), None)

    def _stand_by(self, node: str, due: float) -> Process:
        yield self.env.timeout(max(due - self._settings.leave_before - self.env.now, 0))
        if self.controls.cordon(node, "Runbook"):
            yield from self.controls.drain(node, "at_checkpoint")
            while self._due[node] is not None:
                yield self.env.timeout(4 * POLL)
            self.controls.uncordon(node)

    def _narrow(self, node: str) -> Process:
        if self._settings.narrow == "repair":
            yield from self._drain(node, self._when(node, "at_checkpoint"), ["reboot"], validate=True)
            return
        self.controls.mark(node, "restricted", True)
        run = self.controls.run_on(node)
        starved = run and run.habits and run.habits.pcie_share >= self._settings.slow_by
        if starved and self.controls.cordon(node, "Runbook"):
            yield from self.controls.drain(node, "at_checkpoint")
            self.controls.uncordon(node)

    def _drain(self, node: str, when: When, ladder: list[Remedy], validate: bool = False) -> Process:
        controls, settings = self.controls, self._settings
        if not controls.cordon(node, "Runbook"):
            return
        self._ours.add(node)
        yield from controls.drain(node, when)
        self._ours.discard(node)
        controls.cap(node, False)
        yield from self.mend(node, ladder, validate or settings.validate)
        controls.mark(node, "restricted", False)
        if settings.probation:
            controls.mark(node, "probation", True)
            yield self.env.timeout(settings.probation)
            controls.mark(node, "probation", False)

    def _when(self, node: str, wanted: When) -> When:
        run = self.controls.run_on(node)
        serving = run and run.habits and not run.habits.interval
        return wanted if serving or (run and len(run.nodes) >= self._settings.large) else "after_job"

    def _count(self, node: str, what: str, within: float) -> int:
        times = [time for time in self._times[node, what] if time > self.env.now - within]
        self._times[node, what] = [*times, self.env.now]
        return len(times) + 1

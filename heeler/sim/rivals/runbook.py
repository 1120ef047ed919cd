"""What a good operations team would script: thresholds, checkpoints, a ladder of remedies and a test.

It is told a straggler's name and its exact cost, where Heeler must find both in step times.
"""

from collections import defaultdict
from dataclasses import dataclass

from heeler.sim.controls import Controls, Remedy, When
from heeler.sim.hardware import Process
from heeler.sim.observations import News, Observed, PaceChange
from heeler.sim.rivals.baselines import POLL, CrashOnly
from heeler.sim.worlds import DAY, HOUR, MINUTE

_RESET = frozenset(("xid48", "xid62", "xid74", "xid95", "xid119", "xid94"))
_REBOOT = frozenset(("xid79", "cpu_error", "port_down"))
_WARNINGS = frozenset(("xid92", "pcie_errors", "port_flaps"))


@dataclass(frozen=True)
class RunbookSettings:
    """As `python -m benchmarks.runbook` found them, on the tuning seeds of every world."""

    reset_first: bool = False
    validate: bool = True
    crashes: int = 3  # this many failures of a node in two weeks send it for repair
    probation: float = 0
    warnings: float = 3  # this many on a node in a day drain it
    warned_when: When = "at_checkpoint"
    warned_remedy: Remedy = "reboot"
    large: int = 2  # a job of fewer nodes is left to finish, unless its node is dead
    slow_by: float = 0.03
    slow_for: float = HOUR
    cap: bool = True  # a node that is throttling
    narrow: str = "restrict"  # or `repair`, or `leave`


class Runbook(CrashOnly):
    def __init__(self, controls: Controls, settings: RunbookSettings | None = None) -> None:
        super().__init__(controls)
        self._settings = settings or RunbookSettings()
        self._times: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._slow: dict[tuple[str, str], float] = {}  # since when a node has shown a sign, or lagged
        self._ours: set[str] = set()

    def hear(self, news: News) -> None:
        if isinstance(news, PaceChange):
            for node in news.run.nodes:
                self._time(node, "lags", news.laggards.get(node, 0) >= self._settings.slow_by)
        elif isinstance(news, Observed):
            self._judge(news)

    def _judge(self, sign: Observed) -> None:
        node, settings = sign.node, self._settings
        if sign.name in ("throttled", "low_clock"):
            self._time(node, sign.name, sign.on)
        elif not sign.on:
            return
        elif sign.name in _RESET | _REBOOT or sign.name == "corruption":
            self.env.process(self._failed(sign))
        elif sign.name in _WARNINGS and self._count(node, "warning", DAY) >= settings.warnings:
            self.env.process(
                self._drain(node, self._when(node, settings.warned_when), [settings.warned_remedy])
            )
        elif sign.name == "narrow_link" and settings.narrow != "leave":
            self.env.process(self._narrow(node))

    def _failed(self, sign: Observed) -> Process:
        node, settings = sign.node, self._settings
        ladder: list[Remedy] = ["diagnose" if sign.name == "corruption" else "reboot"]
        if sign.name in _RESET and settings.reset_first:
            ladder.insert(0, "reset")
        if self._count(node, "failure", 14 * DAY) >= settings.crashes:
            ladder = []
        yield self.env.timeout(POLL)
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
        yield self.env.timeout(max(self._settings.slow_for, 2 * MINUTE))
        if self._slow.get((node, what)) == since and self.controls.cordon_reason(node) is None:
            hot = (node, "throttled") in self._slow
            self.controls.cap(node, hot and self._settings.cap)
            ladder: list[Remedy] = [] if hot and self._count(node, "heat", 14 * DAY) > 1 else ["reboot"]
            yield from self._drain(node, self._when(node, "at_checkpoint"), ladder, validate=True)
            self._slow.pop((node, what), None)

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

"""What jobs report and print. The steps that would only repeat the last are mostly left out."""

from collections import Counter
from random import Random

from heeler.sim.adapter import texts
from heeler.sim.adapter.clock import when
from heeler.sim.adapter.intake import Intake
from heeler.sim.controls import Controls
from heeler.sim.hardware import Process
from heeler.sim.observations import ListedRun, News, PaceChange, Raised, Resumed, Stalled, TimedOut
from heeler.sim.worlds import HOUR

_STEP, _BATCH = 30.0, 4  # the seconds in a step, and the steps in a report
_BASELINE, _SLOW, _RECOVERED = 20, 72, 12  # the steps that are reported before, in and after a slowdown
_COMPUTE, _NOISE = 0.8, 0.005  # a step's share before the collective; and its jitter, as in MLPerf's runs
_ALIVE_EVERY = 15  # seconds


class JobFeed:
    def __init__(self, controls: Controls, intake: Intake) -> None:
        self._controls, self._env, self._intake = controls, controls.env, intake
        self._turns: Counter[str] = Counter()
        self._steps: dict[str, tuple[int, float]] = {}  # each job's last that was reported, and its time
        self._paces: dict[str, PaceChange] = {}
        self._stalls: dict[str, Stalled] = {}

    def hear(self, news: News) -> None:
        match news:
            case TimedOut():
                self._intake.post("".join(texts.timeouts(when(self._env.now), news)), job=news.run.job)
            case Raised():
                self._intake.post(texts.traceback(news), job=news.run.job)
            case PaceChange():
                if not _is_slow(self._pace(news.run)) and news.run.job not in self._stalls:
                    self._take_steps(news.run, _BASELINE)
                self._paces[news.run.job] = news
                self._env.process(self._report(news.run, self._next_turn(news.run)))
            case Stalled():
                self._stalls[news.run.job] = news
                self._env.process(self._fall_silent(news))
            case Resumed():
                stall = self._stalls.pop(news.run.job)
                self._env.process(self._resume(news.run, self._controls.is_running(stall.run)))
                self._env.process(self._report(news.run, self._next_turn(news.run)))

    def _next_turn(self, run: ListedRun) -> int:
        self._turns[run.job] += 1
        return self._turns[run.job]

    def _pace(self, run: ListedRun) -> PaceChange:
        return self._paces.get(run.job) or PaceChange(run, 0, {})

    def _report(self, run: ListedRun, turn: int) -> Process:
        job, pace = run.job, self._pace(run)
        slow = _is_slow(pace)
        taken, wanted = 0, _SLOW if slow else _RECOVERED
        while slow or taken < wanted:
            yield self._env.timeout(_BATCH * _length(pace) if taken < wanted else 3 * HOUR)
            if self._turns[job] != turn or self._controls.has_ended(job):
                return
            if present := self._controls.stepping(job):
                self._take_steps(present, _BATCH)
                taken += _BATCH

    def _fall_silent(self, stall: Stalled) -> Process:
        job = stall.run.job
        self._take_steps(stall.run, min(_BASELINE, int(stall.stepped_for / _length(self._pace(stall.run)))))
        if stall.announced:
            self._intake.post(texts.report(self._env.now, job, "pause"))
        while self._stalls.get(job) is stall and self._controls.is_running(stall.run):
            self._intake.post(texts.report(self._env.now, job, "alive"))
            yield self._env.timeout(_ALIVE_EVERY)

    def _resume(self, run: ListedRun, is_same_run: bool) -> Process:
        yield self._env.timeout(_length(self._pace(run)))
        if self._controls.stepping(run.job):
            self._take_steps(run, 1, follows_last=is_same_run)

    def _take_steps(self, run: ListedRun, most: int, follows_last: bool = False) -> None:
        """The last of them ends now."""
        pace, now = self._pace(run), self._env.now
        (number, last), length = self._steps.get(run.job, (0, 0.0)), _length(pace)
        steps = min(most, round((now - last) / length)) if number else most
        random, lines = Random(f"{run.job}/{number}"), []
        if steps and number and not follows_last and now - last > (steps + 1) * length:
            # It stands for the steps that were left out.
            lines.append(texts.report(last + 1, run.job, "pause"))
        paces = {node: 1 / (1 - pace.laggards.get(node, 0)) - (1 - _COMPUTE) for node in run.nodes}
        for step in range(1, steps + 1):
            nodes = {node: round(_STEP * own * random.gauss(1, _NOISE), 3) for node, own in paces.items()}
            seconds = (max(nodes.values()) + _STEP * (1 - _COMPUTE)) / (1 - pace.drag)
            time = now - (steps - step) * length
            lines.append(
                texts.report(time, run.job, "step", step=number + step, seconds=seconds, nodes=nodes)
            )
        if lines:
            self._steps[run.job] = number + steps, now
            self._intake.post("".join(lines))


def _is_slow(pace: PaceChange) -> bool:
    return bool(pace.drag or pace.laggards)


def _length(pace: PaceChange) -> float:
    """Of a step."""
    return _STEP / ((1 - pace.drag) * (1 - max(pace.laggards.values(), default=0)))

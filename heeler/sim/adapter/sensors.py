"""Logs, polls and step reports. A poll or a step that would only repeat the last is mostly left out."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from random import Random

from heeler.events.facts import Boot, Fact, Step
from heeler.sim.adapter import facts
from heeler.sim.controls import Controls
from heeler.sim.hardware import Process
from heeler.sim.observations import (
    STATES,
    Booted,
    ListedNode,
    ListedRun,
    News,
    Observed,
    PaceChange,
    TimedOut,
)
from heeler.sim.worlds import HOUR, MINUTE

Timed = tuple[float, Fact]
Send = Callable[[str, str, Sequence[Timed]], None]  # a subject, a source, and what it said when

_POLLED = ("dcgm", "ibstat")
_POLLS = (14, 75, 5 * MINUTE, 5 * MINUTE, 6 * MINUTE)  # the gaps after a change; then `_SELDOM`
_SELDOM = 6 * HOUR
_STEP, _BATCH = 30.0, 4  # the seconds in a step, and the steps in a report
_BASELINE, _SLOW, _RECOVERED = 20, 72, 12  # the steps that are reported before, in and after a slowdown
_COMPUTE, _NOISE = 0.8, 0.005  # a step's share before the collective; and its jitter, as in MLPerf's runs


class SimulatedSensors:
    def __init__(self, controls: Controls, send: Send) -> None:
        self._controls, self._env, self._send = controls, controls.env, send
        self._showing: dict[tuple[str, str], set[tuple[int, str]]] = {}  # by node and source
        self._seen: dict[str, object] = {}
        self._turns: Counter[object] = Counter()
        self._steps: dict[str, int] = {}  # how many each job has reported

    def hear(self, news: News) -> None:
        now = self._env.now
        match news:
            case Observed() if news.name in STATES:
                self._note(news)
            case Observed():
                source, messages = facts.messages(news)
                said = [(now - 10 * n, message) for n, message in enumerate(messages)]
                self._send(f"node/{news.node}", source, said[::-1])
            case Booted():
                self._send(f"node/{news.node}", "kernel", [(now, Boot(node=news.node))])
                self.look_at(news.node)
            case ListedNode():
                self._glance(news.node)
            case TimedOut():
                self._send(f"job/{news.run.job}", "nccl", [(now, facts.timeout(news.run))])
            case PaceChange():
                self._turns[news.run.job] += 1
                self._env.process(self._report(news, self._turns[news.run.job]))

    def look_at(self, node: str) -> None:
        """Something has happened to it that may show in a reading which has been bad."""
        for key in ((node, source) for source in _POLLED):
            if key in self._showing:
                self._turns[key] += 1
                self._env.process(self._poll(key, self._turns[key]))

    def _note(self, sign: Observed) -> None:
        key = sign.node, "ibstat" if sign.name == "port_down" else "dcgm"
        if key not in self._showing:
            self._showing[key] = set()
            self._read(key, self._env.now - MINUTE)
        (self._showing[key].add if sign.on else self._showing[key].discard)((sign.gpu, sign.name))
        self._glance(sign.node)

    def _glance(self, node: str) -> None:
        """One job can follow another, and no poll see the gap."""

        def look(_: object) -> None:
            showing = [set(self._showing.get((node, source), ())) for source in _POLLED]
            seen = showing, self._controls.is_loaded(node), self._controls.cordon_reason(node)
            if self._seen.get(node) != seen:
                self._seen[node] = seen
                self.look_at(node)

        if any((node, source) in self._showing for source in _POLLED):
            self._env.timeout(1).callbacks.append(look)

    def _poll(self, key: tuple[str, str], turn: int) -> Process:
        for number in count():
            yield self._env.timeout(_POLLS[number] if number < len(_POLLS) else _SELDOM)
            if self._turns[key] != turn or (number >= len(_POLLS) and not self._showing[key]):
                return
            self._read(key, self._env.now)

    def _read(self, key: tuple[str, str], time: float) -> None:
        (node, source), showing = key, self._showing[key]
        loaded = self._controls.is_loaded(node)
        fact = facts.scrape(node, showing, loaded) if source == "dcgm" else facts.ports(node, showing)
        self._send(f"node/{node}", source, [(time, fact)])

    def _report(self, pace: PaceChange, turn: int) -> Process:
        job, slow = pace.run.job, bool(pace.drag or pace.laggards)
        if job not in self._steps:
            self._take_steps(PaceChange(pace.run, 0, {}), pace.run, _BASELINE)
        taken, wanted = 0, _SLOW if slow else _RECOVERED
        while slow or taken < wanted:
            yield self._env.timeout(_BATCH * _STEP * _stretch(pace) if taken < wanted else 3 * HOUR)
            if self._turns[job] != turn or self._controls.has_ended(job):
                return
            if run := self._controls.stepping(job):
                self._take_steps(pace, run, _BATCH)
                taken += _BATCH

    def _take_steps(self, pace: PaceChange, run: ListedRun, steps: int) -> None:
        """The last of them ends now."""
        number = self._steps.get(run.job, 0)
        random, said = Random(f"{run.job}/{number}"), []
        paces = {node: 1 / (1 - pace.laggards.get(node, 0)) - (1 - _COMPUTE) for node in run.nodes}
        for step in range(1, steps + 1):
            nodes = {node: _STEP * own * random.gauss(1, _NOISE) for node, own in paces.items()}
            seconds = (max(nodes.values()) + _STEP * (1 - _COMPUTE)) / (1 - pace.drag)
            time = self._env.now - (steps - step) * _STEP * _stretch(pace)
            said.append((time, Step(job=run.job, step=number + step, seconds=seconds, nodes=nodes)))
        self._steps[run.job] = number + steps
        self._send(f"job/{run.job}", "tenant", said)


def _stretch(pace: PaceChange) -> float:
    return 1 / ((1 - pace.drag) * (1 - max(pace.laggards.values(), default=0)))

"""The nodes' logs and polls. A poll that would only repeat the last is mostly left out."""

from collections import Counter
from itertools import count

from heeler.sim.adapter import texts
from heeler.sim.adapter.clock import when
from heeler.sim.adapter.intake import Intake
from heeler.sim.controls import Controls
from heeler.sim.demo import formats
from heeler.sim.hardware import Process
from heeler.sim.observations import STATES, Announced, Booted, DriverLoaded, ListedNode, News, Observed
from heeler.sim.worlds import HOUR, MINUTE

_POLLED = ("dcgm", "ibstat", "ethtool")
_SOURCES = {"port_down": "ibstat", "pausing": "ethtool", "paused": "ethtool"}  # the rest are DCGM's
_POLLS = (14, 75, 5 * MINUTE, 5 * MINUTE, 6 * MINUTE)  # the gaps after a change; then `_SELDOM`
_SELDOM = 6 * HOUR
_CLOUD_EVERY = 10 * MINUTE
_PAUSED = 0.8  # the share of the time, in a storm
_LOCKUPS, _LOCKUPS_EVERY = 5, 28  # the kernel's watchdog repeats itself while a CPU is stuck


class SimulatedSensors:
    def __init__(self, controls: Controls, intake: Intake) -> None:
        self._controls, self._env, self._intake = controls, controls.env, intake
        self._showing: dict[tuple[str, str], set[tuple[int, str]]] = {}  # by node and source
        self._seen: dict[str, object] = {}
        self._turns: Counter[object] = Counter()
        self._counters: dict[
            str, tuple[float, float, float]
        ] = {}  # as of a time: seconds pausing, and paused
        self._notices: dict[str, Announced] = {}

    def hear(self, news: News) -> None:
        now = self._env.now
        match news:
            case Observed() if news.name in STATES:
                self._note(news)
            case Observed(name="corruption") if run := self._controls.run_on(news.node):
                self._intake.post(texts.report(now, run.job, "corruption", node=news.node, gpu=news.gpu))
            case Observed(name="lockup"):
                self._env.process(self._repeat(news))
            case Observed():
                self._intake.post(texts.message(when(now), news), news.node)
            case Booted():
                self._log(news.node, texts.BOOT)
                self.look_at(news.node)
            case DriverLoaded():
                self._log(news.node, texts.driver_loaded(news.version))
            case Announced():
                self._notices[news.node] = news
                self._env.process(self._poll_cloud(news))
            case ListedNode():
                self._glance(news.node)

    def look_at(self, node: str) -> None:
        """Something has happened to it that may show in a reading which has been bad."""
        for key in ((node, source) for source in _POLLED):
            if key in self._showing:
                self._turns[key] += 1
                self._env.process(self._poll(key, self._turns[key]))

    def scrape(self, node: str, time: float) -> str:
        showing = self._showing.get((node, "dcgm"), ())
        return texts.scrape(when(time), node, showing, self._controls.is_loaded(node))

    def _log(self, node: str, line: str) -> None:
        self._intake.post(formats.kernel(when(self._env.now), node, line), node)

    def _repeat(self, sign: Observed) -> Process:
        for _ in range(_LOCKUPS):
            self._intake.post(texts.message(when(self._env.now), sign), sign.node)
            yield self._env.timeout(_LOCKUPS_EVERY)

    def _poll_cloud(self, notice: Announced) -> Process:
        while self._notices[notice.node] is notice:
            self._intake.post(texts.notice(notice.due), notice.node)
            if notice.due is None:
                return
            yield self._env.timeout(_CLOUD_EVERY)

    def _note(self, sign: Observed) -> None:
        key = sign.node, _SOURCES.get(sign.name, "dcgm")
        is_new = key not in self._showing
        showing = self._showing.setdefault(key, set())
        if is_new or (key[1] == "ethtool" and not showing):  # the reading from just before
            self._read(key, self._env.now - MINUTE)
        (showing.add if sign.on else showing.discard)((sign.gpu, sign.name))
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
            gap = _POLLS[number] if number < len(_POLLS) else _SELDOM
            is_counting = key[1] == "ethtool" and self._showing[key]  # a rate needs every reading
            yield self._env.timeout(min(gap, MINUTE) if is_counting else gap)
            if self._turns[key] != turn or (number >= len(_POLLS) and not self._showing[key]):
                return
            self._read(key, self._env.now)

    def _read(self, key: tuple[str, str], time: float) -> None:
        (node, source), showing = key, self._showing[key]
        if source == "dcgm":
            self._intake.post(self.scrape(node, time), node)
        elif source == "ibstat":
            self._intake.post(texts.ibstat(showing), node)
        else:
            signs, now = {sign for _, sign in showing}, self._env.now
            since, pausing, paused = self._counters.get(node, (now, 0, 0))
            pausing += (now - since) * _PAUSED * ("pausing" in signs)
            paused += (now - since) * _PAUSED * ("paused" in signs)
            self._counters[node] = now, pausing, paused
            self._intake.post(texts.ethtool(pausing, paused), node)

"""Follow a job's step times, and each node's against its peers and its own past."""

from collections import defaultdict
from datetime import datetime
from statistics import median
from typing import TypeVar

from pydantic import Field

from heeler.events.facts import Step
from heeler.events.record import Model
from heeler.policies.policy import Thresholds

N = TypeVar("N", int, float)

_WARM_UP = 3  # steps that compile, and fill caches
_FEWEST, _MOST = 8, 64  # steps in a baseline
_SIGMAS = 3
_MAD = 1.4826  # turns a median absolute deviation into a standard deviation
_LEARNING = 0.05  # the weight of one step in a node's usual pace
_ALIKE = 0.02  # a node within this of its peers needs no record
_MOST_NODES = 2048
_ODD = 1.25  # among peers that are all alike, this slow is a straggler from the start


class Pace(Model):
    latest: tuple[datetime, int] | None = None
    steps: int = 0
    baseline: tuple[float, ...] = ()
    recent: tuple[float, ...] = ()
    slow_since: datetime | None = None
    noise: float = 0  # of a node's pace, as a share of it
    usual: dict[str, float] = Field(
        default_factory=dict
    )  # a node's time over its peers', where that is not 1
    streaks: dict[str, int] = Field(
        default_factory=dict
    )  # rises with each slow step, and falls with each other
    lagging: dict[str, float] = Field(default_factory=dict)  # the share of a step that each slow node costs

    @property
    def loss(self) -> float:
        """The share of its throughput that the job has lost."""
        return 1 - median(self.baseline) / median(self.recent) if self.slow_since else 0

    def after(self, step: Step, time: datetime, rules: Thresholds) -> "Pace":
        if step.seconds <= 0 or (self.latest and (time, step.step) <= self.latest):
            return self
        pace = self.model_copy(update={"latest": (time, step.step), "steps": self.steps + 1})
        return pace._job(step.seconds, time, rules)._nodes(step, rules) if pace.steps > _WARM_UP else pace

    def _job(self, seconds: float, time: datetime, rules: Thresholds) -> "Pace":
        *older, _ = window = (*self.recent, seconds)
        recent, baseline, since = window[-rules.slow_steps :], self.baseline, self.slow_since
        if not since and len(older) >= rules.slow_steps:
            baseline = (*baseline, older[0])[-_MOST:]
        if len(baseline) >= _FEWEST:
            usual = median(baseline)
            margin = max(rules.slow_by * usual, _SIGMAS * _MAD * median(abs(one - usual) for one in baseline))
            if since and time - since > rules.new_normal:
                baseline, since = (), None
            elif min(recent) > usual + margin:
                since = since or time
            elif median(recent) < usual + margin / 2:
                since = None
        return self.model_copy(update={"baseline": baseline, "recent": recent, "slow_since": since})

    def _nodes(self, step: Step, rules: Thresholds) -> "Pace":
        ratios = _against_peers(step)
        if not ratios:
            return self
        seen = self.steps - _WARM_UP
        learning = seen <= _FEWEST
        odd = _odd_ones(ratios) if learning else set()
        drifts = {node: ratio / self.usual.get(node, 1) - 1 for node, ratio in ratios.items()}
        margin = max(rules.straggler_by, _SIGMAS * self.noise)
        usual, streaks, lagging = {}, {}, {}
        for node, ratio in ratios.items():
            was = node in self.lagging
            slow = node in odd if learning else drifts[node] > (margin / 2 if was else margin)
            streak = self.streaks.get(node, 0)
            streak = min(streak + 1, rules.straggler_steps) if slow else max(streak - (1 if was else 2), 0)
            weight = 0 if slow or was else 1 / seen if learning else _LEARNING
            pace = self.usual.get(node, 1) * (1 + weight * drifts[node])
            if abs(pace - 1) > _ALIKE * weight or (node in self.usual and abs(pace - 1) > _ALIKE):
                usual[node] = round(pace, 4)
            if streak:
                streaks[node] = streak
            if streak == rules.straggler_steps or (was and streak):
                late = step.nodes[node] * (1 - self.usual.get(node, 1) / ratio) / step.seconds
                lagging[node] = round(min(late, 0.99), 3) if slow else self.lagging[node]
        spread = _MAD * median(map(abs, drifts.values()))
        noise = self.noise + (spread - self.noise) * max(1 / max(seen - 1, 1), _LEARNING) if seen > 1 else 0
        tables = {
            "usual": _largest(usual, 1),
            "streaks": _largest(streaks, 0),
            "lagging": _largest(lagging, 0),
        }
        return self.model_copy(update={"noise": noise, **tables})


def _against_peers(step: Step) -> dict[str, float]:
    """Each node's time over the median of the others that do the same work."""
    stages: dict[str | None, list[tuple[float, str]]] = defaultdict(list)
    for node, seconds in step.nodes.items():
        if seconds > 0:
            stages[step.stages.get(node)].append((seconds, node))
    ratios: dict[str, float] = {}
    for peers in stages.values():
        peers.sort()
        middle = peers[(len(peers) - 1) // 2][0]
        ratios |= {node: min(max(seconds / middle, 1e-3), 1e3) for seconds, node in peers}
    return ratios


def _odd_ones(ratios: dict[str, float]) -> set[str]:
    odd = {node for node, ratio in ratios.items() if ratio > _ODD}
    alike = all(abs(ratio - 1) < (_ODD - 1) / 2 for node, ratio in ratios.items() if node not in odd)
    return odd if alike and len(ratios) > 2 and len(odd) <= max(len(ratios) // 20, 1) else set()


def _largest(table: dict[str, N], norm: float) -> dict[str, N]:
    return dict(sorted(table.items(), key=lambda row: (-abs(row[1] - norm), row[0]))[:_MOST_NODES])

"""Follow each node of a job against its peers and its own past, to find those that hold it up."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median, median_low
from typing import TypeVar

from pydantic import Field

from heeler.events.facts import Step
from heeler.events.record import Model
from heeler.policies.policy import Thresholds

N = TypeVar("N", int, float)

SIGMAS = 3
MAD = 1.4826  # turns a median absolute deviation into a standard deviation
FEWEST = 8  # steps that make a baseline
_LEARNING = 0.05  # the weight of one step in what is usual
_CROWDING = 0.25  # and in the count of nodes that slow together
_FEW = 0.25  # of a job's nodes: more that slow together share a cause
_ODD = 1.25  # among peers that are all alike, one this slow lags from the start
_MOST_NODES = 2048  # with a record; the rest are taken to be like their peers


class Lag(Model):
    steps: int = 0
    noise: float = 0  # how far the typical node strays from its usual pace, as a share of it
    usual: dict[str, float] = Field(default_factory=dict)  # a node's time over its peers'
    jitter: dict[str, float] = Field(default_factory=dict)  # how far it usually strays from that
    streaks: dict[str, int] = Field(default_factory=dict)  # rises with each slow step, falls with each other
    lagging: dict[str, float] = Field(default_factory=dict)  # the share of a step that each slow node costs
    crowd: float = 0  # how many nodes have lately slowed by at least half as much as the worst
    shared: bool = False  # they are too many to be at fault themselves

    def after(self, step: Step, rules: Thresholds) -> "Lag":
        ratios = _against_peers(step)
        if not ratios:
            return self
        changes = {node: ratio / self.usual.get(node, 1) for node, ratio in ratios.items()}
        common = median_low(changes.values()) if self.steps else 1
        drifts = {node: change / common - 1 for node, change in changes.items()}
        margins = self._margins(drifts, rules)
        if self.steps < FEWEST:
            slow = _odd_ones(ratios)
        else:
            slow = {node for node, drift in drifts.items() if drift > margins[node]}
        moved = {node: self.streaks.get(node, 0) + (1 if node in slow else -1) for node in ratios}
        streaks = {node: min(streak, rules.straggler_steps) for node, streak in moved.items() if streak > 0}

        worst = max((drifts[node] for node in slow), default=None)
        alike = self.crowd if worst is None else sum(drift > worst / 2 for drift in drifts.values())
        crowd = self.crowd + (alike - self.crowd) * (_CROWDING if self.streaks else 1)
        return self._learned(drifts, margins, streaks, rules).model_copy(
            update={
                "streaks": _largest(streaks, 0),
                "lagging": _largest(self._lagging(step, drifts, streaks, rules), 0),
                "crowd": crowd,
                "shared": crowd > max(len(ratios) * _FEW, 1) + (-0.25 if self.shared else 0.5),
            }
        )

    def _margins(self, nodes: Iterable[str], rules: Thresholds) -> dict[str, float]:
        least, jitter, lagging = max(rules.straggler_by, SIGMAS * self.noise), self.jitter, self.lagging
        return {
            node: max(least, SIGMAS * (MAD * jitter.get(node, 0))) / (2 if node in lagging else 1)
            for node in nodes
        }

    def _lagging(
        self, step: Step, drifts: dict[str, float], streaks: dict[str, int], rules: Thresholds
    ) -> dict[str, float]:
        """The nodes that hold the job up, and by how much.

        A node that has slowed, and is still not the last to arrive, holds up no one.
        """
        rest = (step.nodes[node] for node in drifts if streaks.get(node, 0) < rules.straggler_steps)
        last = max(rest, default=0)
        lagging = {}
        for node, streak in streaks.items():
            late = (step.nodes[node] - max(last, step.nodes[node] / (1 + drifts[node]))) / step.seconds
            if streak == rules.straggler_steps and late > rules.slow_by:
                lagging[node] = round(min(late, 0.99), 3)
            elif node in self.lagging:
                lagging[node] = self.lagging[node]
        return lagging

    def _learned(
        self, drifts: dict[str, float], margins: dict[str, float], streaks: dict[str, int], rules: Thresholds
    ) -> "Lag":
        """The baseline after one more step.

        Nothing is learned of a node's pace while it is slow, or the slowness would become usual.
        """
        weight = 1 / (self.steps + 1) if self.steps < FEWEST else _LEARNING
        usual, jitter = {}, {}
        for node, drift in drifts.items():
            usual[node] = round(self.usual.get(node, 1) * (1 if node in streaks else 1 + weight * drift), 4)
            was, stray = self.jitter.get(node, 0), min(abs(drift), margins[node])
            known = self.steps and streaks.get(node, 0) < rules.straggler_steps
            jitter[node] = round(was + (stray - was) * weight, 4) if known else was
        spread = MAD * median(map(abs, drifts.values()))
        noise = self.noise + (spread - self.noise) * max(1 / self.steps, _LEARNING) if self.steps else 0
        return Lag(steps=self.steps + 1, noise=noise, usual=_largest(usual, 1), jitter=_largest(jitter, 0))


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
    rows = {node: value for node, value in table.items() if value != norm}
    if len(rows) <= _MOST_NODES:
        return rows
    return dict(sorted(rows.items(), key=lambda row: (-abs(row[1] - norm), row[0]))[:_MOST_NODES])

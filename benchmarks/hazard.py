"""Fit the hazard on the first half of the InfiniteHBD trace, and score it on the second.

python -m benchmarks.hazard FOLDER/fault_trace.json. docs/benchmarks.md gives the method and the figures.
"""

import json
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import product
from math import exp, log
from pathlib import Path

from heeler.policies.hazard import Hazard, HazardTerm
from heeler.policies.policy import load_policy

NODES, SPLIT, END, WEEK = 400, 174, 349, 7  # times are in days
LIVES = list(product((1 / 24, 0.25, 1), (7, 30, 90)))  # those that the first half chooses among
DRAWS = 1000

Outages = list[tuple[float, float]]
Score = Callable[[list[float]], float]  # of the days since each earlier outage ended


def outages(path: Path) -> list[Outages]:
    """Each node's, with overlaps merged. The trace leaves out the nodes that never failed."""
    nodes: dict[str, Outages] = defaultdict(list)
    standing: Counter[str] = Counter()
    for event in sorted(json.loads(path.read_text()), key=lambda e: (e["event_time"], _ends(e))):
        node, time = event["node_id"], event["event_time"]
        if _ends(event):
            nodes[node][-1] = (nodes[node][-1][0], time)
        elif not standing[node]:
            nodes[node].append((time, END))
        standing[node] += -1 if _ends(event) else 1
    return [*nodes.values(), *([] for _ in range(NODES - len(nodes)))]


def _ends(event: dict) -> bool:
    return event["event_type"] == "fault_end"


def _up(node: Outages, until: float) -> Iterator[tuple[float, float, list[float]]]:
    """Each stretch in service, and when the outages before it ended."""
    ends = [end for _, end in node]
    for number, (start, stop) in enumerate(zip([0, *ends], [*(s for s, _ in node), END], strict=True)):
        if start < until:
            yield start, min(stop, until), ends[:number]


def fit(fleet: list[Outages], lives: tuple[float, float]) -> tuple[float, Hazard]:
    """Maximum likelihood by EM: the rate is a sum of three terms, each known but for its weight."""
    faults, exposure = [], [0.0, 0.0, 0.0]
    for start, stop, ends in (stretch for node in fleet for stretch in _up(node, SPLIT)):
        exposure[0] += stop - start
        for term, life in enumerate(lives, 1):
            exposure[term] += sum(exp((end - start) / life) - exp((end - stop) / life) for end in ends)
        if stop < SPLIT:
            faults.append([1, *(sum(exp((end - stop) / life) / life for end in ends) for life in lives)])
    weights = [0.01, 0.1, 0.1]
    for _ in range(300):
        rates = [sum(w * x for w, x in zip(weights, fault, strict=True)) for fault in faults]
        shares = [sum(fault[k] / rate for fault, rate in zip(faults, rates, strict=True)) for k in range(3)]
        weights = [w * share / total for w, share, total in zip(weights, shares, exposure, strict=True)]
    soon, later = (HazardTerm(faults=w, fades=timedelta(d)) for w, d in zip(weights[1:], lives, strict=True))
    return sum(map(log, rates)) - len(faults), Hazard(per_day=weights[0], soon=soon, later=later)


def mornings(node: Outages, score: Score) -> Counter[tuple[float, bool]]:
    """For each later day that it began in service: its score, and whether it failed within a week."""
    return Counter(
        (score([day - end for _, end in node if end <= day]), any(day < s <= day + WEEK for s, _ in node))
        for day in range(SPLIT, END - WEEK + 1)
        if not any(start <= day < end for start, end in node)
    )


def auc(rows: list[tuple[float, bool, int, int]], copies: Counter[int]) -> float:
    """`rows` are sorted by score; `copies` says how often each node counts. A tie is half a win."""
    wins = below = failed = tied_well = tied_failed = 0.0
    last = None
    for score, fails, node, count in [*rows, (None, False, 0, 0)]:
        if score != last:
            wins += tied_failed * (below + tied_well / 2)
            below, failed, tied_well, tied_failed, last = below + tied_well, failed + tied_failed, 0, 0, score
        if fails:
            tied_failed += count * copies[node]
        else:
            tied_well += count * copies[node]
    return wins / (below * failed)


def scored(fleet: list[Outages], score: Score, draws: int = DRAWS) -> list[float]:
    """The AUC, then its bootstrap by node. Every score meets the same draws."""
    rows = sorted((*key, at, n) for at, node in enumerate(fleet) for key, n in mornings(node, score).items())
    randomness, everyone = random.Random(0), range(len(fleet))
    samples = [everyone, *(randomness.choices(everyone, k=len(fleet)) for _ in range(draws))]
    return [auc(rows, Counter(sample)) for sample in samples]


def by(hazard: Hazard) -> Score:
    return lambda ages: hazard.chance([24 * age for age in ages], 24 * WEEK)


def _interval(figures: list[float]) -> str:
    drawn = sorted(figures[1:])
    return f"{figures[0]:.3f} ({drawn[len(drawn) // 40]:.3f} to {drawn[-1 - len(drawn) // 40]:.3f})"


def main(path: Path) -> None:
    fleet = outages(path)
    _, hazard = max((fit(fleet, lives) for lives in LIVES), key=lambda fitted: fitted[0])
    print(f"{sum(map(len, fleet))} outages of {len(fleet)} nodes. Fitted on days 0 to {SPLIT}:")
    print(hazard.model_dump_json())
    ours = scored(fleet, by(hazard))
    print(f"AUC for a fault within {WEEK} days, with its 95% interval\n  fitted hazard: {_interval(ours)}")
    rivals: dict[str, Score] = {
        "the defaults": by(load_policy().hazard),
        "count that fades over 7 days": lambda ages: sum(exp(-age / 7) for age in ages),
        "count": len,
    }
    for name, score in rivals.items():
        theirs = scored(fleet, score)
        gain = _interval([one - other for one, other in zip(ours, theirs, strict=True)])
        print(f"  {name}: {_interval(theirs)}; the fitted hazard gains {gain}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Fold a storm: a sick GPU can log the same few lines hundreds of thousands of times."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from heeler.events.facts import Boot, Message
from heeler.sources.reading import Observation

_INCIDENTAL = re.compile(
    r"\b(?:pid|name)=[^,]*|\bch(?:annel|id)? (?:0x)?[0-9a-f]+\b|@ 0x[0-9a-f_]+", re.IGNORECASE
)
_SPAN = 60  # seconds that one message may stand for, so that rates and durations can still be told


@dataclass
class _Run:
    index: int
    first: Message
    began: float
    count: int


def fold(observations: Iterable[Observation]) -> list[Observation]:
    """The first of each run of like messages stands for the run."""
    kept: list[Observation] = []
    runs: list[_Run] = []
    open_runs: dict[object, _Run] = {}
    for observation in observations:
        fact = observation.fact
        if isinstance(fact, Message) and not fact.withdrawn:
            moment = observation.time.timestamp() if observation.time else -observation.age
            text = _INCIDENTAL.sub("", fact.text)
            key = (observation.source, fact.kind, fact.code, fact.component, fact.sensor, fact.routine, text)
            if (run := open_runs.get(key)) and 0 <= moment - run.began < _SPAN:
                run.count += fact.count
                continue
            open_runs[key] = _Run(len(kept), fact, moment, fact.count)
            runs.append(open_runs[key])
        elif isinstance(fact, Message | Boot):
            open_runs.clear()  # a fault that follows a recovery must be seen to follow it
        kept.append(observation)
    for run in runs:
        kept[run.index] = replace(kept[run.index], fact=run.first.model_copy(update={"count": run.count}))
    return kept

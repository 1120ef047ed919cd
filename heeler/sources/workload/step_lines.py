"""The lines of a job's output that a rule takes for a step, or for the start of a pause."""

from collections import deque
from collections.abc import Mapping
from datetime import datetime

from heeler.errors import BadInput
from heeler.events.facts import Step
from heeler.events.job_failures import AnnouncedPause
from heeler.events.record import UNKNOWN
from heeler.policies.rules.engine import Hit
from heeler.sources.reading import Reading
from heeler.sources.workload import job_lines

_MOST = 2000  # of one input's, the last


class StepLines:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._job = reading, job_lines.job_of(reading.context)
        self._kept: deque[tuple[Step | AnnouncedPause, datetime | None]] = deque(maxlen=_MOST)
        self._last: tuple[int, datetime | None] | None = None

    def keep(self, hit: Hit, line: str) -> None:
        time = job_lines.time(line[: job_lines.STAMPED_WITHIN], self._reading.context)
        if hit.rule.finding == "pause":
            self._kept.append((AnnouncedPause(job=self._job), time))
            return
        number = int(_number(hit.groups, "step"))
        if self._last and self._last[0] == number:  # each rank may print it, and a bar is drawn again
            return
        seconds = _seconds(hit.groups) or self._since_last(number, time)
        total = int(_number(hit.groups, "total"))
        self._kept.append(
            (Step(job=self._job, step=number, seconds=seconds, of=total, undated=not time), time)
        )
        self._last = number, time

    def finish(self) -> None:
        """Steps of no known job are left out, since several jobs' would look like one job's."""
        following = None
        dated = []
        for fact, time in reversed(self._kept) if self._job != UNKNOWN else ():
            following = time or following
            dated.append((fact, following))
        for fact, time in reversed(dated):
            self._reading.observe(fact, time).source = "tenant"

    def _since_last(self, number: int, time: datetime | None) -> float:
        before, then = self._last or (number, None)
        return (time - then).total_seconds() / (number - before) if time and then and number > before else 0


def _seconds(groups: Mapping[str, str]) -> float:
    rate = _number(groups, "rate")
    return _number(groups, "seconds") or _number(groups, "ms") / 1000 or (1 / rate if rate else 0)


def _number(groups: Mapping[str, str], name: str) -> float:
    try:
        return min(abs(float(groups.get(name) or 0)), 1e15)
    except ValueError:
        raise BadInput(f"its {name}, {groups[name]!r:.40}, is not a number") from None

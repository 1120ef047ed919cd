"""Fold a storm of lines as it is read, so that neither memory nor much time goes on its repeats."""

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from heeler.sources.host import kernel_line
from heeler.sources.host.kernel_line import KernelLine
from heeler.sources.reading import Context, Observation

_REMEMBERED = 65_536  # different lines
PAUSE = 60  # seconds that end a run, where a pause does
_DENSE = 100  # this many like lines within that time are a storm, however short the log
_TEN_SECONDS = re.compile(r".*?\d\d:\d\d:\d|\[ *\d+\.")  # a stamp, less its last digits


@dataclass(slots=True)
class Run:
    """Lines that are alike, for which the first stands."""

    observation: Observation
    first: float
    last: float
    count: int
    pause: float
    latest: str = ""  # the last exact repeat, whose stamp is read only when the run ends
    stamp: str = ""  # a repeat that begins with this has come before any pause
    has_ended: bool = False


class Storms:
    """The runs of like lines, by host. Folding begins after `after` lines, and a `pause` ends a run."""

    def __init__(self, context: Context, after: int = 0, pause: float = inf) -> None:
        self._context, self._unfolded, self._pause = context, after, pause
        self._runs: dict[str, dict[Hashable, Run]] = {}
        self._recent: dict[tuple[str, Hashable], tuple[float, int]] = {}  # since when, and how many
        self.size = 0

    def extend(self, node: str, key: Hashable, line: KernelLine, count: int = 1) -> Run | None:
        """Count a line in the run that it continues, if there is one."""
        run = self._runs[node].get(key) if node in self._runs else None
        if run is None or abs((moment := _moment(line)) - run.last) >= run.pause:
            return None
        run.last, run.count = max(run.last, moment), run.count + count
        return run

    def start(
        self, node: str, key: Hashable, line: KernelLine, observation: Observation, count: int = 1
    ) -> None:
        if self._unfolded and not self._is_dense(node, key, _moment(line)):
            self._unfolded -= 1
            return
        runs = self._runs.setdefault(node, {})
        if key in runs:
            self._fold(runs[key])
        runs[key] = Run(
            observation, _moment(line), _moment(line), count, PAUSE if self._unfolded else self._pause
        )
        self.size += 1

    def end(self, node: str) -> None:
        """A fault that follows a boot or a recovery must be seen to follow it."""
        for run in self._runs.pop(node, {}).values():
            self._fold(run)

    def finish(self) -> None:
        for node in list(self._runs):
            self.end(node)

    def _is_dense(self, node: str, key: Hashable, moment: float) -> bool:
        since, count = self._recent.get((node, key), (moment, 0))
        since, count = self._recent[node, key] = (
            (since, count + 1) if abs(moment - since) < PAUSE else (moment, 1)
        )
        return count > _DENSE

    def _fold(self, run: Run) -> None:
        with suppress(ValueError):
            if run.latest:
                run.last = max(run.last, _moment(kernel_line.split(run.latest).dated(self._context)))
        changes = {"count": run.count, "lasted": min(round(run.last - run.first, 6), 1e10)}
        run.observation.fact, run.has_ended = run.observation.fact.model_copy(update=changes), True


class Repeats:
    """The kernel's lines that have been judged before, and that need not be judged again."""

    def __init__(self) -> None:
        self._noise: set[str] = set()  # by message
        self._runs: dict[str, Run] = {}  # by host and message

    def absorb(self, line: str) -> bool:
        """Whether the line is known noise, or has now been counted in its run."""
        if (front := kernel_line.USUAL_FRONT.match(line)) is None:
            return False
        if line[front.end() :] in self._noise:
            return True
        run = self._runs.get(line[front.end(front.lastindex or 0) :])
        if run is None or run.has_ended or not line.startswith(run.stamp):
            return False
        run.count += 1
        run.latest = line
        return True

    def note(self, line: str, run: Run | None) -> None:
        """Remember a line that counted once in a run; with no run, one that is noise."""
        front = kernel_line.USUAL_FRONT.match(line)
        if front and len(line) < 1000 and len(self._noise) + len(self._runs) < _REMEMBERED:
            if run:
                stamp = _TEN_SECONDS.match(front[0]) or front
                run.stamp = stamp[0] if run.pause < inf else ""
                self._runs[line[front.end(front.lastindex or 0) :]] = run
            else:
                self._noise.add(line[front.end() :])


def _moment(line: KernelLine) -> float:
    return line.time.timestamp() if line.time else line.uptime or 0

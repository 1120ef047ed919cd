"""Read the paths on a command line, in the one way that `triage` and `send` share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from heeler.cli.settings import Site
from heeler.errors import BadInput, HeelerError
from heeler.events.record import UNKNOWN, plain
from heeler.events.signals import DeadLetter, Signal
from heeler.settings.limits import MIB
from heeler.sources.capture_time import captured_at
from heeler.sources.input import files, tar, timestamps
from heeler.sources.merge import join
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping

_LARGE = 32 * MIB
_QUIET_STEP = 256 * MIB  # between lines of progress where there is no terminal to draw a bar on


@dataclass(frozen=True)
class PathInput:
    readings: list[Reading]
    stamping: Stamping
    unnamed: set[str] = field(default_factory=set)  # the inputs that name no node

    @property
    def at(self) -> datetime:
        return self.stamping.at

    def signals(self) -> Iterator[Signal]:
        """Yield the inputs' signals. Take them once, before asking what was wrong with the inputs."""
        for signal in self.stamping.signals(self.readings):
            if signal.subject == f"node/{UNKNOWN}":
                self.unnamed.add(signal.origin)
            yield signal

    def dead_letters(self) -> tuple[DeadLetter, ...]:
        return self.stamping.dead_letters(self.readings)

    def require_something(self) -> None:
        if not any(reading.format for reading in self.readings):
            raise HeelerError("nothing could be read; docs/inputs.md lists the formats")


def read(paths: Sequence[str], at_text: str | None, node: str | None, site: Site) -> PathInput:
    now = datetime.now(UTC).replace(microsecond=0)
    context = Context(now, site.zone, site.limits, fallback_node=plain(node or "", 253) or None)
    try:
        at = timestamps.iso(at_text, context) if at_text is not None else None
    except BadInput as error:
        raise HeelerError(f"--at: {error}") from None
    inputs = files.find(paths)
    with _progress(sum(input.size for input in inputs)) as advance:
        readings = [
            one for input in inputs for one in tar.read(input, replace(context, now=at or now), advance)
        ]
    join(readings)
    moment = at or captured_at(readings, now)
    stamping = Stamping(
        site.cluster, at=moment, received=moment, imported=True, leaves_out_later=at is not None
    )
    return PathInput(readings, stamping)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    if total >= _LARGE and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

        columns = ("Reading", BarColumn(), DownloadColumn(), TimeRemainingColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=total)
            yield lambda size: bar.advance(task, size)
        return
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        passed = done // _QUIET_STEP < (done + size) // _QUIET_STEP or done < _LARGE <= done + size
        done += size
        if passed:
            print(
                f"Read {done // MIB:,} MiB" + (f" of {total // MIB:,}" if total >= done else ""),
                file=sys.stderr,
            )

    yield advance

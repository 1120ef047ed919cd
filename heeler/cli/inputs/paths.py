"""Read the paths on a command line, in the one way that `triage` and `send` share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from heeler.agents.history.blind_spots import BlindSpot, blind_spots
from heeler.agents.owner import Owner
from heeler.cli.settings import Settings
from heeler.errors import BadInput, HeelerError
from heeler.events.record import UNKNOWN, batches, plain
from heeler.events.signals import DeadLetter, Delivery, Signal
from heeler.settings.limits import MIB, Limits
from heeler.sources import registry
from heeler.sources.capture_time import captured_at
from heeler.sources.input import files, tar, timestamps
from heeler.sources.merge import join
from heeler.sources.reading import OnLine, Reading
from heeler.sources.signals import Stamping, in_order
from heeler.sources.slurm import tables
from heeler.sources.workload import rank_files

_KERNEL_LOGS = ("kernel", "nvidia-bug-report")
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

    def blind_spots(self, owner: Owner) -> list[BlindSpot]:
        """A log of several hosts is taken to be the whole fleet's, since a quiet host is not in it."""
        logs = [one for one in self.readings if one.format in _KERNEL_LOGS or one.logged_by]
        logged = {host for one in logs for host in one.logged_by or [one.context.host()]}
        if any(len(one.logged_by) > 1 or not (one.logged_by or one.context.node) for one in logs):
            logged.update(machine.name for machine in owner.fleet.machines)
        named = {one.context.node for one in self.readings if one.context.node} | (
            logged - {UNKNOWN}
        ) or logged
        spots = blind_spots(owner.fleet, owner.policy, self.at, logged, named)
        if unread := sum(1 for one in self.readings if one.problem):
            text = f"{unread:,} of the {len(self.readings):,} inputs could not be read, or only in part."
            spots.append(BlindSpot(source="input", nodes=0, text=text))
        return spots

    def dead_letters(self) -> tuple[DeadLetter, ...]:
        return self.stamping.dead_letters(self.readings)

    def deliveries(self, limits: Limits) -> list[Delivery]:
        """Each fits in a request. There is always one, so that a service that is down is noticed."""
        records: list[Signal | DeadLetter] = [*in_order(self.signals()), *self.dead_letters()]
        parts = batches(records, lambda one: len(one.model_dump_json().encode()), limits.request_bytes // 2)
        return [
            Delivery(
                signals=tuple(record for record in part if isinstance(record, Signal)),
                dead_letters=tuple(record for record in part if isinstance(record, DeadLetter)),
            )
            for part in list(parts) or [()]
        ]

    def require_something(self) -> None:
        if not any(reading.format for reading in self.readings):
            raise HeelerError("nothing could be read; docs/inputs.md lists the formats")


def read(
    paths: Sequence[str],
    at_text: str | None,
    node: str | None,
    loaded: Settings,
    format: str | None = None,
    on_line: OnLine | None = None,
    job: str | None = None,
) -> PathInput:
    if format and format not in registry.NAMES:
        raise HeelerError(f"--format: {format!r:.60} is not one of {', '.join(registry.NAMES)}")
    now, site = datetime.now(UTC).replace(microsecond=0), loaded.site
    context = replace(loaded.context(plain(node or "", 253) or None), now=now, format=format, on_line=on_line)
    context = replace(context, fallback_job=job, among_many=True)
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
    rank_files.compare(readings)
    rank_files.mark_followed(readings)
    moment = at or captured_at(readings, now)
    tables.redate(readings, moment)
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

"""Output for programs, and warnings."""

from collections.abc import Iterator

import click
from pydantic_core import to_json

from heeler.cli.inputs.paths import PathInput
from heeler.sources.reading import Reading
from heeler.wording import named_nodes

SCHEMA = 1
_MOST_WARNINGS = 3  # bad records named for one input


def print_json(**fields: object) -> None:
    click.echo(to_json({"schema": SCHEMA, **fields}, indent=2))


def input_json(reading: Reading) -> dict[str, object]:
    counts = {"records": reading.records, "skipped": reading.skipped}
    return {"path": reading.path, "format": reading.format, **counts, "problem": reading.problem}


def warn_of_problems(taken: PathInput) -> None:
    for warning in warnings(taken):
        click.echo(warning, err=True)


def warnings(taken: PathInput) -> Iterator[str]:
    for reading in taken.readings:
        if reading.problem:
            yield f"{'Read in part' if reading.format else 'Not read'}: {reading.path}: {reading.problem}"
        if reading.format:
            for reject in reading.rejects[:_MOST_WARNINGS]:
                yield f"Skipped: {reading.path}, {reject.where}: {reject.reason}"
            if reading.skipped > _MOST_WARNINGS:
                yield f"Skipped: {reading.path}: {reading.skipped - _MOST_WARNINGS:,} more"
    if len(taken.unnamed) > 1:
        hint = "If they are not, put each under nodes/NAME/."
        yield f"Note: {len(taken.unnamed)} inputs name no node and were taken to be one node's. {hint}"
    yield from _warnings_of_times(taken)


def _warnings_of_times(taken: PathInput) -> Iterator[str]:
    later = +taken.stamping.later
    if later and taken.stamping.leaves_out_later:
        yield f"Left out: {later.total():,} of the records came after --at"
    elif later:
        ahead = f"{later.total():,} of the records are dated in the future, and were taken as the newest"
        yield f"Note: {ahead}. Check the clock of {named_nodes(list(later))}, and `timezone`."
    for reading in taken.readings:
        if any(one.stamp and one.fact.type == "message" for one in reading.observations):
            undated = "has no dates, so its last line is taken as new, and its faults may be long past"
            yield f"Note: {reading.path} {undated}. Use `dmesg --time-format iso`."
            return

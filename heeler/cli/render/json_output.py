"""Output for programs, and warnings."""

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
    for reading in taken.readings:
        if reading.problem:
            click.echo(
                f"{'Read in part' if reading.format else 'Not read'}: {reading.path}: {reading.problem}",
                err=True,
            )
        if reading.format:
            for reject in reading.rejects[:_MOST_WARNINGS]:
                click.echo(f"Skipped: {reading.path}, {reject.where}: {reject.reason}", err=True)
            if reading.skipped > _MOST_WARNINGS:
                click.echo(f"Skipped: {reading.path}: {reading.skipped - _MOST_WARNINGS:,} more", err=True)
    if len(taken.unnamed) > 1:
        hint = "If they are not, put each under nodes/NAME/."
        click.echo(
            f"Note: {len(taken.unnamed)} inputs name no node and were taken to be one node's. {hint}",
            err=True,
        )
    _warn_of_times(taken)


def _warn_of_times(taken: PathInput) -> None:
    later = +taken.stamping.later
    if later and taken.stamping.leaves_out_later:
        click.echo(f"Left out: {later.total():,} of the records came after --at", err=True)
    elif later:
        ahead = f"{later.total():,} of the records are dated in the future, and were taken as the newest"
        click.echo(f"Note: {ahead}. Check the clock of {named_nodes(list(later))}, and `timezone`.", err=True)
    for reading in taken.readings:
        if any(one.stamp and one.fact.type == "message" for one in reading.observations):
            undated = "has no dates, so its last line is taken as new, and its faults may be long past"
            click.echo(f"Note: {reading.path} {undated}. Use `dmesg --time-format iso`.", err=True)
            return

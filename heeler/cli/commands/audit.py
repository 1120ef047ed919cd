"""`heeler audit`."""

from codecs import BOM_UTF8
from collections import deque
from contextlib import closing
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import click

from heeler.cli import flags, settings, trail_flags
from heeler.cli.inputs.audit_log import Place, opened
from heeler.cli.render import json_output as printing
from heeler.cli.render.files import save
from heeler.errors import HeelerError
from heeler.sources.input.timestamps import iso
from heeler.sources.reading import Context
from heeler.streams.audit.export import Export, lines
from heeler.streams.audit.reader import from_snapshot
from heeler.streams.audit.restore import restore as fill
from heeler.streams.audit.verify import Damaged
from heeler.streams.embedded.log import SqliteLog
from heeler.views.render.audit_csv import csv_lines


@click.group()
def audit() -> None:
    """Verify, export or restore the audit trail."""


@audit.command(epilog=trail_flags.WHERE)
@trail_flags.reads_a_trail
@flags.as_json
@flags.config
def verify(place: Place, as_json: bool, config: Path | None) -> None:
    """Check that no record has been edited, lost or moved.

    If one has, it names the first and exits 2.
    """
    with opened(place, settings.load(config).site) as trail:
        try:
            deque(trail.records(), maxlen=0)
        except Damaged as damage:
            if as_json:
                printing.print_json(intact=False, problem=str(damage))
            raise
    found = trail.chain
    assert found
    if as_json:
        counts = {"count": found.count, "first": found.first, "repeats": found.repeats}
        printing.print_json(intact=True, **counts, head=found.head)
        return
    click.echo(f"Intact: {found.count:,} records in {trail.name}, numbered {found.first} to {found.last}.")
    if found.first != 1:
        click.echo("Those before them have expired, or were not exported.")
    if found.repeats:
        click.echo(f"Delivered again, and identical: {found.repeats:,}.")
    click.echo(f"Head: {found.head}")


@audit.command(epilog=trail_flags.WHERE)
@trail_flags.reads_a_trail
@trail_flags.output
@click.option("--format", type=click.Choice(["jsonl", "csv"]), help="[default: by FILE's name, else jsonl]")
@click.option("--since", metavar="TIME", help="Begin with the last snapshot before this time.")
@flags.config
def export(
    place: Place, output: Path | None, format: str | None, since: str | None, config: Path | None
) -> None:
    """Write the trail as JSON Lines, or as CSV for a spreadsheet.

    JSON Lines is also the backup. A FILE whose name ends in .gz is compressed.
    """
    site = settings.load(config).site
    try:
        start = iso(since, Context(datetime.now(UTC), site.zone)) if since else None
    except ValueError as error:
        raise HeelerError(f"--since: {error}") from None
    as_csv = format == "csv" or (format is None and output is not None and ".csv" in output.suffixes)
    with opened(place, site) as trail:
        records = from_snapshot(trail.records(), start) if start or not as_csv else trail.records()
        # Without the mark, Excel takes the text to be in the machine's own encoding.
        table = chain([BOM_UTF8] if output else [], map(str.encode, csv_lines(records)))
        save(table if as_csv else lines(records), output)


@audit.command()
@click.argument("export", type=flags.path)
@click.option("--data-dir", type=flags.path, metavar="DIR", required=True, help="It must be new or empty.")
def restore(export: Path, data_dir: Path) -> None:
    """Make a data directory from an export, for `heeler run` to go on from."""
    with closing(SqliteLog(data_dir)) as log:
        count, paused = fill(Export(export), log)
    click.echo(f"Restored {count:,} records. Go on with: heeler run --data-dir {data_dir}")
    if paused:
        why = "this release would have set other tasks than the one that wrote the backup"
        click.echo(f"It starts paused, since {why}. Look at `heeler incidents`, and then `heeler resume`.")

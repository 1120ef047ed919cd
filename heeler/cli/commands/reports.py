"""`heeler review`, `heeler report` and `heeler shadow`."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import click
from pydantic_core import to_json
from rich import box
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from heeler.cli import settings, trail_flags
from heeler.cli.inputs.audit_log import Place, Trail, opened
from heeler.cli.render.files import save
from heeler.cli.render.incidents import IncidentPrinter
from heeler.cli.render.json_output import SCHEMA
from heeler.events.audit import AuditRecord
from heeler.events.record import plain
from heeler.streams.audit.reader import newest
from heeler.views import fleet_report, tenant_report
from heeler.views import review as reviews
from heeler.views import shadow as shadows
from heeler.views.past.history import History
from heeler.views.past.spans import EVER, month_span
from heeler.views.render import document
from heeler.views.render.html_page import webpage
from heeler.views.render.markdown import markdown
from heeler.views.writeups import Subject, write_up

_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "json"}


@click.command(epilog=trail_flags.WHERE)
@click.argument("id")
@trail_flags.reads_a_trail
@trail_flags.writes_up
def review(id: str, place: Place, format: str | None, output: Path | None, config: Path | None) -> None:
    """Write up one incident, in Markdown or as one HTML file."""
    with opened(place, settings.load(config).site) as trail:
        if trail.client:
            found = reviews.Review.model_validate(trail.client.get(f"/v1/incidents/{_quoted(id)}/review"))
        else:
            records = trail.records()
            history = History(records, about=id)
            _finish(trail, records)
            found = reviews.review(history, id)
    _show(found, format or (None if output else "markdown"), output)


@click.command(epilog=trail_flags.WHERE)
@trail_flags.reads_a_trail
@click.option("--month", metavar="YYYY-MM", help="In UTC. [default: the latest in the trail]")
@click.option("--tenant", metavar="NAME", help="Write this Slurm account's or namespace's own report.")
@trail_flags.writes_up
def report(
    place: Place,
    month: str | None,
    tenant: str | None,
    format: str | None,
    output: Path | None,
    config: Path | None,
) -> None:
    """Report a month's losses, for the CFO or a tenant."""
    found: Subject
    with opened(place, settings.load(config).site) as trail:
        if trail.client and tenant is not None:
            path = f"/v1/report/tenants/{_quoted(tenant)}{_query(month)}"
            found = tenant_report.TenantReport.model_validate(trail.client.get(path))
        elif trail.client:
            found = fleet_report.FleetReport.model_validate(trail.client.get(f"/v1/report{_query(month)}"))
        else:
            if month is None and trail.pager and (latest := newest(trail.pager)):
                month = f"{latest:%Y-%m}"
            history = _history(trail, month)
            found = (
                fleet_report.fleet_report(history, month)
                if tenant is None
                else tenant_report.tenant_report(history, tenant, month)
            )
    _show(found, format, output)


@click.command(epilog=trail_flags.WHERE)
@trail_flags.reads_a_trail
@click.option("--month", metavar="YYYY-MM", help="In UTC. [default: the whole trail]")
@trail_flags.writes_up
def shadow(
    place: Place, month: str | None, format: str | None, output: Path | None, config: Path | None
) -> None:
    """Compare what Heeler would have done with what operators did."""
    with opened(place, settings.load(config).site) as trail:
        if trail.client:
            found = shadows.Shadow.model_validate(trail.client.get(f"/v1/shadow{_query(month)}"))
        else:
            since = month_span(month).start if month else None  # and to the end, for the marks
            found = shadows.shadow(History(trail.records(since)), month)
    _show(found, format, output)


def _history(trail: Trail, month: str | None) -> History:
    span = month_span(month) if month else None
    records = trail.records(span.start if span else None)
    history = History(records, until=span.end if span else EVER)
    _finish(trail, records)
    return history


def _finish(trail: Trail, records: Iterator[AuditRecord]) -> None:
    """An export is believed only if it is whole."""
    if trail.export:
        deque(records, maxlen=0)


def _quoted(name: str) -> str:
    return quote(plain(name, 253), safe="").replace(".", "%2E")


def _query(month: str | None) -> str:
    return f"?month={_quoted(month)}" if month else ""


def _show(subject: Subject, format: str | None, output: Path | None) -> None:
    format = format or (_BY_SUFFIX.get(output.suffix.lower(), "markdown") if output else None)
    if format == "json":
        save([to_json({"schema": SCHEMA, **dict(subject)}, indent=2), b"\n"], output)
    elif format:
        save([(webpage if format == "html" else markdown)(write_up(subject)).encode()], output)
    else:
        terminal, written = IncidentPrinter(), write_up(subject)
        terminal.line(written.title, "bold")
        for block in written.blocks:
            terminal.show(
                Padding(_drawn(block), (int(not isinstance(block, document.Lines)), 0, 0, 0), expand=False)
            )


def _drawn(block: document.Block) -> RenderableType:
    match block:
        case document.Facts():
            grid = Table.grid(padding=(0, 2))
            for name, value in block.rows:
                grid.add_row(Text(name, "dim"), Text(value))
            return grid
        case document.TableBlock():
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for index, (name, numeric) in enumerate(zip(block.columns, block.numeric, strict=True)):
                short = all(len(row[index]) <= 20 for row in block.rows)
                table.add_column(
                    Text(name), justify="right" if numeric else "left", no_wrap=short, overflow="fold"
                )
            for row in block.rows:
                table.add_row(*map(Text, row))
            return table
        case document.Lines():
            return Padding(Text("\n".join(block.lines), "dim"), (0, 0, 0, 2), expand=False)
        case _:
            return Text(block.text, {"heading": "bold", "note": "dim"}.get(block.type, ""))

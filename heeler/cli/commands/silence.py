"""`heeler silence`, `maintenance`, `silences`, `unsilence` and `dismiss`."""

from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.commands.operate import order_flags, send
from heeler.cli.render import json_output
from heeler.console.responses import Silences
from heeler.errors import HeelerError
from heeler.events.commands import Silence, Stops
from heeler.events.duration import parse_duration
from heeler.events.record import plain

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MORNING = time(9)
_STOPS = {"notices": "Notices", "actions": "Actions", "both": "Notices and actions"}


def _window(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option("--rack", metavar="NAME", help="The nodes of this rack."),
        click.option("--pool", metavar="NAME", help="The nodes of this pool."),
        click.option("--from", "start", metavar="TIME", help="When it begins. [default: now]"),
        click.option("--for", "lasts", metavar="DURATION", help="How long it lasts, such as 2h or 3d."),
        click.option("--until", metavar="TIME", help="When it ends: 2026-03-02T17:00, or monday, for 09:00."),
        click.option("--reason", "note", required=True, metavar="TEXT", help="Why, for whoever comes next."),
        flags.url,
        flags.config,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("incident", required=False)
@click.option("--nodes", metavar="HOSTLIST", help="These nodes.")
@click.option("--fault", metavar="NAME", help="This fault of the catalogue.")
@click.option("--job", metavar="ID", help="This job.")
@click.option(
    "--stops", type=click.Choice(get_args(Stops)), default="both", show_default=True, help="What it stops."
)
@_window
def silence(**options: Any) -> None:
    """Stop the notices and actions on a known problem for a time.

    It covers INCIDENT's fault on its nodes, or else what all of the given matchers fit. Findings are still
    recorded, and are decided afresh when it ends. No silence hides a danger, such as a coolant leak.
    """
    _make(**options)


@click.command()
@click.argument("nodes", required=False)
@click.option("--reserve/--no-reserve", default=True, help="Whether to make a Slurm reservation for it.")
@_window
def maintenance(**options: Any) -> None:
    """Plan work on some nodes, and reserve them for it.

    NODES is a host list. Faults in the window are silenced, and count against no part.
    """
    _make(maintenance=True, **options)


def _make(
    start: str | None,
    lasts: str | None,
    until: str | None,
    url: str | None,
    config: Path | None,
    **fields: Any,
) -> None:
    if (lasts is None) == (until is None):
        raise click.UsageError("Give either --for or --until.")
    zone, now = settings.load(config).site.zone, datetime.now(UTC)
    begins = now if start is None else _moment("--from", start, now, zone)
    try:
        end = begins + parse_duration(lasts) if until is None else _moment("--until", until, begins, zone)
    except (ValueError, OverflowError) as error:
        raise HeelerError(f"--for: {error}") from None
    times = {"start": start and begins.isoformat(), "end": end.isoformat()}
    send(url, config, "/v1/silences", **times, **fields)


def _moment(flag: str, text: str, after: datetime, zone: tzinfo | None) -> datetime:
    """A weekday is the morning of the next such day. A time with no zone is in the site's."""
    try:
        if (name := text.strip().lower()) in _WEEKDAYS:
            today = after.astimezone(zone).date()
            days = (_WEEKDAYS.index(name) - today.weekday()) % 7 or 7
            given = datetime.combine(today + timedelta(days), _MORNING)
        else:
            given = datetime.fromisoformat(text.strip())
        return given.replace(tzinfo=given.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise HeelerError(
            f"{flag}: {text!r:.60} is neither a weekday nor a time such as 2026-03-02T17:00"
        ) from None


@click.command()
@flags.as_json
@flags.url
@flags.config
def silences(as_json: bool, url: str | None, config: Path | None) -> None:
    """List the silences and maintenance windows."""
    with closing(Client(url, settings.load(config).site)) as client:
        every = Silences.model_validate(client.get("/v1/silences")).silences
    found = [one for one in every if one.end > datetime.now(UTC)]
    if as_json:
        json_output.print_json(silences=found)
        return
    for one in found:
        click.echo(plain(f"{one.id}  {_described(one)}", 2000))
        click.echo("  " + plain(f"{one.by}: {one.note}", 2000))
    if not found:
        click.echo("No silences.")


def _described(one: Silence) -> str:
    given = one.model_dump(include={"nodes", "rack", "pool", "fault", "job"}, exclude_none=True)
    matchers = ", ".join(f"{name} {value}" for name, value in given.items())
    begins = f" from {one.start:%Y-%m-%d %H:%M}" if one.start else ""
    what = "Maintenance" if one.maintenance else f"{_STOPS[one.stops]} stopped"
    return f"{what} on {matchers}{begins} until {one.end:%Y-%m-%d %H:%M} UTC"


@click.command()
@click.argument("id")
@order_flags
def unsilence(id: str, note: str, url: str | None, config: Path | None) -> None:
    """End a silence or a maintenance window early."""
    send(url, config, f"/v1/silences/{quote(plain(id), safe='')}/end", note=note)


@click.command()
@click.argument("id")
@order_flags
def dismiss(id: str, note: str, url: str | None, config: Path | None) -> None:
    """Close an incident that is wrong, and stop its plan.

    It then counts against no part. `heeler verdict ID right` takes that back.
    """
    send(url, config, f"/v1/incidents/{quote(plain(id), safe='')}/dismiss", note=note)

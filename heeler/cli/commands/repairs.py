"""`heeler repairs`, a technician's round, and `heeler repair`, which follows one repair to its end."""

from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from heeler.agents.state.rows import Repair
from heeler.cli import flags, settings
from heeler.cli.client.api import Client, Refused
from heeler.cli.commands.operate import order_flags, send
from heeler.cli.render import json_output
from heeler.cli.render.files import save
from heeler.console.responses import Repairs
from heeler.events.record import plain
from heeler.views.render.document import ReportDocument
from heeler.views.render.html_page import webpage
from heeler.views.render.markdown import markdown
from heeler.views.repairs import WantedRepair, wanted_repairs

_DETAILS = {"ticket", "part", "old_serial", "new_serial", "vendor_state"}


@click.command()
@flags.as_json
@flags.url
@flags.config
def repairs(as_json: bool, url: str | None, config: Path | None) -> None:
    """List the repairs by rack, deferred ones too."""
    with closing(Client(url, settings.load(config).site)) as client:
        found = _listed(client)
    if as_json:
        json_output.print_json(repairs=found.wanted, records=found.repairs)
        return
    under_way = {one.node: one for one in found.repairs if not one.closed}
    for rack, alike in groupby(found.wanted, lambda repair: repair.location.rack):
        click.echo(plain(f"Rack {rack}" if rack else "Rack unknown"))
        for wanted in alike:
            _show(wanted, [under_way[node] for node in wanted.nodes if node in under_way])
    if not found.wanted:
        click.echo("No repairs.")


def _listed(client: Client) -> Repairs:
    try:
        return Repairs.model_validate(client.get("/v1/repairs"))
    except Refused:  # only the owner has the records, and any worker has the incidents
        return Repairs(repairs=[], wanted=wanted_repairs(client.incidents()), mean_hours=None)


def _show(wanted: WantedRepair, records: list[Repair]) -> None:
    marks = [f"{name} {text}" for name in ("slot", "serial") if (text := getattr(wanted.location, name))]
    click.echo("  " + plain("  ".join([wanted.incident, wanted.title, *marks]), 2000))
    click.echo("    " + plain(("Deferred. " if wanted.deferred else "") + wanted.detail, 2000))
    for one in (one for one in records if one.state != "planned" or one.ticket):
        details = one.model_dump(include=_DETAILS, exclude_none=True).items()
        told = "".join(f", {name.replace('_', ' ')} {value}" for name, value in details)
        click.echo("    " + plain(f"{one.node}: {one.state.replace('_', ' ')}{told}", 2000))


@click.group()
def repair() -> None:
    """Open a repair, record its details, get its evidence, or end it."""


@repair.command("open")
@click.argument("node")
@click.option("--reason", "note", required=True, metavar="TEXT", help="What is wrong, for the ticket.")
@click.option("--now", is_flag=True, help="Get the work off it at once, and not when that costs least.")
@flags.url
@flags.config
def open_repair(node: str, url: str | None, config: Path | None, **fields: Any) -> None:
    """Send a node for repair, though Heeler has found no fault."""
    send(url, config, f"{_path(node)}/repair", **fields)


@repair.command()
@click.argument("node")
@click.option("--ticket", metavar="ID", help="The ticket, or the vendor's case.")
@click.option("--part", metavar="TEXT", help="The part that is replaced.")
@click.option("--old-serial", metavar="TEXT", help="Its serial number.")
@click.option("--new-serial", metavar="TEXT", help="The new part's.")
@click.option("--vendor-state", metavar="TEXT", help="How far the vendor has come.")
@order_flags
def update(node: str, url: str | None, config: Path | None, **fields: Any) -> None:
    """Record what is known of a node's latest repair."""
    send(url, config, f"{_path(node)}/repair/details", **fields)


@repair.command()
@click.argument("node")
@order_flags
def done(node: str, note: str, url: str | None, config: Path | None) -> None:
    """Say that a repair is done. The node is validated before it goes back."""
    send(url, config, f"{_path(node)}/repair/done", note=note)


@repair.command()
@click.argument("node")
@click.option("--output", "-o", type=flags.path, metavar="FILE", help="Write it here; FILE.html is a page.")
@flags.url
@flags.config
def evidence(node: str, output: Path | None, url: str | None, config: Path | None) -> None:
    """Write what a vendor asks to know of a node. It names no job, tenant or price."""
    with closing(Client(url, settings.load(config).site)) as client:
        paper = ReportDocument.model_validate(client.get(f"{_path(node)}/evidence"))
    text = webpage(paper) if output and output.suffix == ".html" else markdown(paper)
    save([text.encode()], output)


def _path(node: str) -> str:
    return f"/v1/nodes/{quote(plain(node), safe='')}"

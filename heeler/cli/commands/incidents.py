"""`heeler incidents`."""

from contextlib import closing
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.render import json_output
from heeler.cli.render.incidents import IncidentPrinter


@click.command()
@click.argument("id", required=False)
@flags.as_json
@flags.url
@flags.config
def incidents(id: str | None, as_json: bool, url: str | None, config: Path | None) -> None:
    """Show a running service's incidents, or one of them in full."""
    with closing(Client(url, settings.load(config).site)) as client:
        found = [client.incident(id)] if id else sorted(client.incidents(), key=lambda i: (i.opened_at, i.id))
        unexplained, blind_spots = ([], []) if id else client.unknowns()
    if as_json:
        json_output.print_json(incidents=found, unexplained=unexplained, blind_spots=blind_spots)
    elif id:
        IncidentPrinter(details=True).incident(found[0])
    else:
        printer = IncidentPrinter()
        printer.incidents(found, unexplained=len(unexplained))
        printer.unexplained(unexplained)
        printer.blind_spots(blind_spots)
        printer.details_hint(found, "run `heeler incidents ID`")

"""`heeler incidents`."""

from contextlib import closing
from pathlib import Path

from heeler.cli import settings
from heeler.cli.client.api import Client
from heeler.cli.render import json_output
from heeler.cli.render.incidents import IncidentPrinter


def incidents(id: str | None, as_json: bool, url: str | None, config: Path | None) -> None:
    with closing(Client(url, settings.load(config).site)) as client:
        found = [client.incident(id)] if id else sorted(client.incidents(), key=lambda i: (i.opened_at, i.id))
    if as_json:
        json_output.print_json(incidents=found)
    elif id:
        IncidentPrinter().incident(found[0], in_full=True)
    else:
        IncidentPrinter().incidents(found)

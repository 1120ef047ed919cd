"""`heeler approve`, `reject`, `pause`, `resume`, `done`, `retry` and `verdict`."""

import getpass
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from heeler.cli import settings
from heeler.cli.client import Client
from heeler.console.commands import Heard
from heeler.errors import HeelerError
from heeler.events.record import plain


def answer(
    verb: str,
    id: str,
    revision: int | None,
    note: str,
    url: str | None,
    config: Path | None,
    option: int | None = None,
) -> None:
    with closing(Client(url, settings.load(config).site)) as client:
        incident = client.incident(id)
        fields: dict[str, Any] = {"revision": revision or incident.revision, "note": note}
        if option is not None:
            options = incident.decision.options
            if option > len(options):
                raise HeelerError(f"--option: there are {len(options)}; `heeler incidents {id}` lists them")
            fields |= {"when": options[option - 1].when, "remedy": options[option - 1].remedy}
        give(client, f"/v1/incidents/{quote(incident.id, safe='')}/{verb}", **fields)


def pause(verb: str, note: str, url: str | None, config: Path | None) -> None:
    with closing(Client(url, settings.load(config).site)) as client:
        give(client, f"/v1/{verb}", note=note)


def hand_back(verb: str, node: str, note: str, url: str | None, config: Path | None) -> None:
    with closing(Client(url, settings.load(config).site)) as client:
        give(client, f"/v1/nodes/{quote(node, safe='')}/{verb}", note=note)


def verdict(id: str, mark: str, note: str, url: str | None, config: Path | None) -> None:
    with closing(Client(url, settings.load(config).site)) as client:
        give(client, f"/v1/incidents/{quote(plain(id), safe='')}/verdict", right=mark == "right", note=note)


def give(client: Client, path: str, **fields: Any) -> Heard:
    heard = Heard.model_validate(client.post(path, {"id": uuid.uuid4().hex[:16], "by": _user(), **fields}))
    if heard.accepted is False:
        raise HeelerError(heard.text)
    click.echo(plain(heard.text, 2000))
    return heard


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None

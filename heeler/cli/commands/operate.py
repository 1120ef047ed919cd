"""`heeler approve`, `reject`, `pause`, `resume`, `done`, `retry`, `remove` and `verdict`."""

import getpass
import sys
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from heeler.cli import settings
from heeler.cli.client.api import Client
from heeler.console.requests import Heard
from heeler.errors import HeelerError
from heeler.events.incidents import Incident
from heeler.events.record import plain
from heeler.wording import usd


def answer(
    verb: str,
    id: str,
    revision: int | None,
    note: str,
    url: str | None,
    config: Path | None,
    option: int | None = None,
    override: bool = False,
) -> None:
    with closing(Client(url, settings.load(config).site)) as client:
        incident = client.incident(id)
        fields: dict[str, Any] = {"revision": revision or incident.revision, "note": note}
        if override:
            fields["override"] = True
        if option is not None:
            options = incident.decision.options
            if option > len(options):
                raise HeelerError(f"--option: there are {len(options)}; `heeler incidents {id}` lists them")
            fields |= {"when": options[option - 1].when, "remedy": options[option - 1].remedy}
        if verb == "approve" and revision is None and incident.revision > 1:
            _confirm(incident, option)
        give(client, f"/v1/incidents/{quote(incident.id, safe='')}/{verb}", **fields)


def _confirm(incident: Incident, number: int | None) -> None:
    """The plan has changed since it opened, so its approver may have read an earlier revision."""
    chosen = incident.decision.options[(number or 1) - 1]
    what = f"{chosen.remedy} ({chosen.when}).".replace("_", " ") if number else incident.decision.summary
    now = f"The plan is now at revision {incident.revision}: {what} It costs {usd(chosen.own_usd)}."
    if sys.stdin.isatty():
        click.confirm(f"{plain(now, 1000)} Approve?", abort=True)
    elif number:  # the options may have been numbered otherwise
        raise HeelerError(f"{plain(now, 1000)} To approve that, add --revision {incident.revision}")


def remove(nodes: str, note: str, url: str | None, config: Path | None) -> None:
    with closing(Client(url, settings.load(config).site)) as client:
        give(client, "/v1/removals", nodes=nodes, note=note)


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

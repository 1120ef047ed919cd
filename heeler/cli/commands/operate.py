"""`heeler approve`, `reject`, `pause`, `resume`, `done`, `retry`, `remove` and `verdict`."""

import getpass
import sys
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.console.requests import CommandReceipt
from heeler.errors import HeelerError
from heeler.events.incidents import Incident
from heeler.events.record import plain
from heeler.policies.remedies import named_option
from heeler.wording import usd

_revision = click.option(
    "--revision", type=click.IntRange(1), metavar="N", help="Only if the plan is still at this revision."
)


def order_flags(command: Callable[..., None]) -> Callable[..., None]:
    note = click.option("--note", default="", metavar="TEXT", help="For the audit trail.")
    return note(flags.url(flags.config(command)))


@click.command()
@click.argument("id")
@_revision
@click.option(
    "--option", type=click.IntRange(1), metavar="N", help="Run this option, as `incidents ID` numbers them."
)
@click.option("--override", is_flag=True, help="Run it though someone has rejected it.")
@order_flags
def approve(**options: Any) -> None:
    """Let an incident's plan run."""
    _answer("approve", **options)


@click.command()
@click.argument("id")
@_revision
@order_flags
def reject(**options: Any) -> None:
    """Keep an incident's plan from running."""
    _answer("reject", **options)


@click.command()
@order_flags
def pause(**options: Any) -> None:
    """Stop all effects at once."""
    _pause("pause", **options)


@click.command()
@order_flags
def resume(**options: Any) -> None:
    """End a pause, and decide every open incident afresh."""
    _pause("resume", **options)


@click.command()
@click.argument("node")
@order_flags
def done(**options: Any) -> None:
    """Say that a node's repair, or its stuck step, is done.

    The node is validated, and its symptom looked for again, before it goes back.
    """
    _hand_back("done", **options)


@click.command()
@click.argument("node")
@order_flags
def retry(**options: Any) -> None:
    """Try a node's stuck step, or a quarantined incident, again."""
    _hand_back("retry", **options)


def _answer(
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
    what = f"{named_option(chosen)}." if number else incident.decision.summary
    now = f"The plan is now at revision {incident.revision}: {what} It costs {usd(chosen.own_usd)}."
    if sys.stdin.isatty():
        click.confirm(f"{plain(now, 1000)} Approve?", abort=True)
    elif number:  # the options may have been numbered otherwise
        raise HeelerError(f"{plain(now, 1000)} To approve that, add --revision {incident.revision}")


@click.command()
@click.argument("nodes")
@order_flags
def remove(nodes: str, note: str, url: str | None, config: Path | None) -> None:
    """Say that some nodes have left the cluster.

    NODES is a host list such as gpu[001-064]. Their incidents close, and they stop counting in budgets,
    spares and reports.
    """
    send(url, config, "/v1/removals", nodes=nodes, note=note)


def _pause(verb: str, note: str, url: str | None, config: Path | None) -> None:
    send(url, config, f"/v1/{verb}", note=note)


def _hand_back(verb: str, node: str, note: str, url: str | None, config: Path | None) -> None:
    send(url, config, f"/v1/nodes/{quote(node, safe='')}/{verb}", note=note)


@click.command()
@click.argument("id")
@click.argument("mark", type=click.Choice(["right", "wrong"]))
@click.option("--note", default="", metavar="TEXT", help="For the audit trail.")
@flags.url
@flags.config
def verdict(id: str, mark: str, note: str, url: str | None, config: Path | None) -> None:
    """Say whether Heeler was right about an incident's cause.

    The latest mark stands, and `heeler shadow` makes a precision of them for each kind of fault.
    """
    send(url, config, f"/v1/incidents/{quote(plain(id), safe='')}/verdict", right=mark == "right", note=note)


def send(url: str | None, config: Path | None, path: str, **fields: Any) -> None:
    """Give the service one command, and print its reply."""
    with closing(Client(url, settings.load(config).site)) as client:
        give(client, path, **fields)


def give(client: Client, path: str, **fields: Any) -> CommandReceipt:
    heard = CommandReceipt.model_validate(
        client.post(path, {"id": uuid.uuid4().hex[:16], "by": _user(), **fields})
    )
    if heard.accepted is False:
        raise HeelerError(heard.text)
    click.echo(plain(heard.text, 2000))
    return heard


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None

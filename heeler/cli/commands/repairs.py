"""`heeler repairs`: a technician's round, rack by rack."""

from contextlib import closing
from itertools import groupby
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.render import json_output
from heeler.events.incidents import Incident, Location
from heeler.events.record import Model, plain
from heeler.wording import named_incident

_PUT_OFF = ("restrict", "power_cap", "watch")


class Repair(Model):
    incident: str
    title: str
    nodes: tuple[str, ...]
    location: Location
    deferred: bool  # the node is still at work
    state: str | None
    detail: str


@click.command()
@flags.as_json
@flags.url
@flags.config
def repairs(as_json: bool, url: str | None, config: Path | None) -> None:
    """List the repairs by rack, deferred ones too."""
    with closing(Client(url, settings.load(config).site)) as client:
        found = sorted(filter(None, map(_repair, client.incidents())), key=_walking_order)
    if as_json:
        json_output.print_json(repairs=found)
        return
    for rack, alike in groupby(found, lambda repair: repair.location.rack):
        click.echo(plain(f"Rack {rack}" if rack else "Rack unknown"))
        for repair in alike:
            where = repair.location
            marks = [f"{name} {text}" for name in ("slot", "serial") if (text := getattr(where, name))]
            click.echo("  " + plain("  ".join([repair.incident, repair.title, *marks]), 2000))
            click.echo("    " + plain(("Deferred. " if repair.deferred else "") + repair.detail, 2000))
    if not found:
        click.echo("No repairs.")


def _repair(incident: Incident) -> Repair | None:
    decision, part = incident.decision, incident.cause.component
    mendable = incident.cause.origin == "hardware" and any(
        option.allowed and option.remedy == "repair" for option in decision.options
    )
    if incident.status != "open" or not (
        decision.remedy == "repair" or (decision.remedy in _PUT_OFF and mendable)
    ):
        return None
    return Repair(
        incident=incident.id,
        title=named_incident(incident),
        nodes=decision.nodes or decision.targets or tuple(filter(None, [part.node])),
        location=incident.location or Location(),
        deferred=decision.when != "now" or decision.remedy != "repair",
        state=incident.action_state,
        detail=f"{decision.summary} {incident.action_detail}".strip(),
    )


def _walking_order(repair: Repair) -> tuple[bool, str, bool, tuple[str, ...]]:
    return repair.location.rack is None, repair.location.rack or "", repair.deferred, repair.nodes

"""`heeler validate`."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.commands import operate
from heeler.console.requests import CommandReceipt
from heeler.errors import HeelerError
from heeler.events.commands import Reply
from heeler.events.effects import Treatment
from heeler.events.record import plain
from heeler.wording import named_nodes

_LOOK_EVERY = 0.5  # seconds
_VERDICTS = {"done": "passed", "failed": "FAILED", "cancelled": "cancelled", "stuck": "stuck"}


@click.command()
@click.argument("nodes")
@click.option(
    "--wait/--no-wait", default=True, help="Print each result, and exit 2 unless all pass. [default]"
)
@flags.url
@flags.config
def validate(nodes: str, wait: bool, url: str | None, config: Path | None) -> None:
    """Run the validation ladder on some nodes.

    NODES is a host list such as gpu[001-064]. Each is closed to new work, and tested once it is empty.
    """
    with closing(Client(url, settings.load(config).site)) as client:
        heard = operate.give(client, "/v1/validations", nodes=nodes)
        if not wait:
            return
        verdicts: dict[str, str | None] = {}
        for treatment in _treatments(client, heard):
            if treatment is None:
                if verdicts and all(verdicts.values()):
                    break
            elif treatment.action == heard.id or treatment.node in verdicts:
                verdicts[treatment.node] = verdicts.get(treatment.node) or _verdict(treatment, heard.id)
    if unproven := sorted(node for node, verdict in verdicts.items() if verdict != "passed"):
        raise HeelerError(f"{len(unproven):,} of {len(verdicts):,} did not pass: {named_nodes(unproven)}")


def _verdict(treatment: Treatment, action: str) -> str | None:
    ours = treatment.action == action
    verdict = _VERDICTS.get(treatment.state) if ours else "FAILED"
    if verdict:
        detail = treatment.detail if ours else f"See {treatment.action}."
        click.echo(plain(f"{treatment.node}  {verdict}  {detail}", 2000))
    return verdict


def _treatments(client: Client, heard: CommandReceipt) -> Iterator[Treatment | None]:
    """None each time that it has caught up. A busy owner's refusal may come only now."""
    start = heard.outcomes_from
    while True:
        page = client.get(f"/v1/topics/outcomes?from={start}&limit=1000")
        values, start = [record["value"] for record in page["records"]], page["next"]
        for reply in (Reply.model_validate(value) for value in values if value["type"] == "reply"):
            if reply.id == heard.id and not reply.accepted:
                raise HeelerError(reply.text)
        yield from (Treatment.model_validate(value) for value in values if value["type"] == "treatment")
        if not values:
            yield None
            time.sleep(_LOOK_EVERY)

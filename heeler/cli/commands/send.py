"""`heeler send`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.inputs.paths import read
from heeler.cli.render import json_output


@click.command()
@flags.paths
@flags.at
@flags.node
@flags.format
@flags.url
@flags.config
def send(
    paths: Sequence[str],
    at: str | None,
    node: str | None,
    format: str | None,
    url: str | None,
    config: Path | None,
) -> None:
    """Give a running service what triage would read."""
    loaded = settings.load(config)
    site = loaded.site
    with closing(Client(url, site)) as client:
        taken = read(paths, at, node, loaded, format)
        deliveries = taken.deliveries(site.limits)
        json_output.warn_of_problems(taken)
        receipts = [client.deliver(delivery) for delivery in deliveries]
    taken.require_something()
    stored, repeated = sum(r.stored for r in receipts), sum(r.repeated for r in receipts)
    inputs = sum(reading.format is not None for reading in taken.readings)
    click.echo(
        f"Sent {inputs} of {len(taken.readings)} inputs to {client.url}. Signals: {stored:,} stored, "
        f"{repeated:,} already known. Dead letters: {sum(len(one.dead_letters) for one in deliveries):,}."
    )

"""`heeler send`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.inputs.paths import read
from heeler.cli.render import json_output
from heeler.events.record import batches
from heeler.events.signals import DeadLetter, Delivery, Signal
from heeler.sources.signals import in_order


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
        delivery = Delivery(signals=in_order(taken.signals()), dead_letters=taken.dead_letters())
        json_output.warn_of_problems(taken)
        receipts = [client.deliver(part) for part in _parts(delivery, site.limits.request_bytes // 2)]
    taken.require_something()
    stored, repeated = sum(r.stored for r in receipts), sum(r.repeated for r in receipts)
    inputs = sum(reading.format is not None for reading in taken.readings)
    click.echo(
        f"Sent {inputs} of {len(taken.readings)} inputs to {client.url}. Signals: {stored:,} stored, "
        f"{repeated:,} already known. Dead letters: {len(delivery.dead_letters):,}."
    )


def _parts(delivery: Delivery, most: int) -> Iterator[Delivery]:
    records: list[Signal | DeadLetter] = [*delivery.signals, *delivery.dead_letters]
    # An empty delivery still goes, so that a service that is down is noticed.
    for batch in list(batches(records, lambda record: len(record.model_dump_json().encode()), most)) or [()]:
        yield Delivery(
            signals=tuple(record for record in batch if isinstance(record, Signal)),
            dead_letters=tuple(record for record in batch if isinstance(record, DeadLetter)),
        )

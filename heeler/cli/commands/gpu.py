"""`heeler gpu`."""

from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.render import json_output
from heeler.events.record import plain
from heeler.views.gpu_history import GpuHistory


@click.command()
@click.argument("name")
@flags.as_json
@flags.url
@flags.config
def gpu(name: str, as_json: bool, url: str | None, config: Path | None) -> None:
    """Follow one GPU across nodes, with its faults and repairs.

    NAME is its serial number or its UUID.
    """
    with closing(Client(url, settings.load(config).site)) as client:
        found = GpuHistory.model_validate(client.get(f"/v1/gpus/{quote(plain(name), safe='')}"))
    if as_json:
        json_output.print_json(**dict(found))
        return
    events = [
        *((one.since, f"Seen in {one.node} at {one.slot}") for one in found.stays),
        *((one.time, f"{one.title}, in {one.node} ({one.incident})") for one in found.faults),
        *(
            (one.opened, f"Repair of {one.node}: {one.state.replace('_', ' ')}. {one.ticket or ''}")
            for one in found.repairs
        ),
    ]
    click.echo(plain("GPU " + ", ".join(filter(None, (found.serial, found.uuid)))))
    for time, text in sorted(events):
        click.echo(f"  {time:%Y-%m-%d %H:%M} UTC  {plain(text)}")

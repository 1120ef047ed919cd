"""`heeler avoid`."""

from contextlib import closing
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.render import json_output
from heeler.console.responses import Avoid
from heeler.events.record import plain
from heeler.wording import usd


@click.command()
@click.option("--gpus", type=click.IntRange(1), default=8, show_default=True, help="The job's GPUs.")
@click.option("--hours", type=float, default=24, show_default=True, help="For how long it runs.")
@flags.as_json
@flags.url
@flags.config
def avoid(gpus: int, hours: float, as_json: bool, url: str | None, config: Path | None) -> None:
    """List the nodes that a job of a given size should stay off.

    The list is for sbatch --exclude="$(heeler avoid --gpus 512)". The reasons go to standard error.
    """
    with closing(Client(url, settings.load(config).site)) as client:
        found = Avoid.model_validate(client.get("/v1/avoid", gpus=gpus, hours=hours))
    if as_json:
        json_output.print_json(**dict(found))
        return
    for one in found.nodes:
        loss = "" if one.usd is None else f" It would cost the job {usd(one.usd)}."
        click.echo(plain(f"{one.node}: {one.why}{loss}", 1000), err=True)
    click.echo(plain(found.exclude, len(found.exclude) + 1))

"""`heeler preview`."""

from contextlib import closing
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.render import json_output
from heeler.cli.render.incidents import counted
from heeler.events.record import plain
from heeler.views.preview import Preview
from heeler.wording import usd

_HEADINGS = {"runs": "Would run unasked", "asks": "Would ask first", "waits": "Would wait"}


@click.command()
@click.argument("file", type=flags.path, required=False)
@click.option(
    "--mode", type=click.Choice(["observe", "approve", "auto"]), help="[default: FILE's, or else auto]"
)
@flags.as_json
@flags.url
@flags.config
def preview(file: Path | None, mode: str | None, as_json: bool, url: str | None, config: Path | None) -> None:
    """Show what would run now in another mode, or with other settings.

    FILE is a heeler.toml to try in place of the service's. It is tried on a copy of the service's state, and
    nothing changes.
    """
    with closing(Client(url, settings.load(config).site)) as client:
        if file:
            settings.load(file)  # for an error that names the file
            path = f"/v1/preview?mode={mode}" if mode else "/v1/preview"
            answer = client.post_text(path, file.read_text(encoding="utf-8-sig"))
        else:
            answer = client.get("/v1/preview", mode=mode or "auto")
    found = Preview.model_validate(answer)
    if as_json:
        json_output.print_json(**dict(found))
    else:
        _show(found)


def _show(found: Preview) -> None:
    running = [one for one in found.plans if one.outcome == "runs"]
    jobs = {job.job for one in running for job in one.interrupts}
    click.echo(
        f"In {found.mode} mode, {counted(len(running), 'plan')} would run now, "
        f"and interrupt {counted(len(jobs), 'job')}."
    )
    for outcome, heading in _HEADINGS.items():
        plans = [one for one in found.plans if one.outcome == outcome]
        if plans:
            click.echo(f"\n{heading}")
        for one in plans:
            click.echo("  " + plain(f"{one.incident}  {one.title}"))
            click.echo("    " + plain(f"{one.summary} It costs {usd(one.usd)}. {one.detail}", 2000))
            for job in one.interrupts:
                whose, end = (
                    f" of {job.tenant}" if job.tenant else "",
                    ", which nothing would restart" * job.lost,
                )
                click.echo(
                    "    " + plain(f"Interrupts job {job.job}{whose}, on {counted(job.gpus, 'GPU')}{end}.")
                )

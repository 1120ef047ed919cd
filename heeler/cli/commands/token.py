"""`heeler token`."""

from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.connection import NO_TOKEN_ADVICE, Connection
from heeler.errors import HeelerError


@click.command()
@flags.url
@flags.config
def token(url: str | None, config: Path | None) -> None:
    """Print the token that the commands use, for curl or the console."""
    reach = Connection(url, settings.load(config).site)
    if (found := reach.token()) is None:
        raise HeelerError(f"there is no token for {reach.url}. {NO_TOKEN_ADVICE}")
    click.echo(found)

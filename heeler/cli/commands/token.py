"""`heeler token`."""

from pathlib import Path

import click

from heeler.cli import settings
from heeler.cli.client.connection import NO_TOKEN_ADVICE, Connection
from heeler.errors import HeelerError


def token(url: str | None, config: Path | None) -> None:
    reach = Connection(url, settings.load(config).site)
    if (found := reach.token()) is None:
        raise HeelerError(f"there is no token for {reach.url}. {NO_TOKEN_ADVICE}")
    click.echo(found)

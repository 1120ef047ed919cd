"""`heeler mcp`."""

from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.console.responses import Session
from heeler.errors import HeelerError


@click.command()
@flags.url
@flags.config
def mcp(url: str | None, config: Path | None) -> None:
    """Let an assistant ask a running service, and change nothing.

    It is an MCP server on standard input and output. Give it a viewer's or a tenant's token in HEELER_TOKEN.
    """
    if find_spec("mcp") is None:
        raise HeelerError("this needs the MCP SDK: pip install 'heeler[mcp]'")
    from heeler.cli.client.assistant import server

    with closing(Client(url, settings.load(config).site)) as client:
        session = Session.model_validate(client.get("/v1/session"))
        if session.role not in (None, "viewer", "tenant"):
            raise HeelerError(f"{session.name} has the role {session.role}, and this needs viewer or tenant")
        server(client, session.name if session.role == "tenant" else None).run()

"""`heeler run`."""

import asyncio
import logging
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from heeler.cli import settings
from heeler.console.loopback import parse_listen
from heeler.console.server import serve
from heeler.streams.embedded import Embedded
from heeler.streams.log import Log


def run(config: Path | None, data_dir: Path | None, listen: str | None, mode: str | None) -> None:
    loaded = settings.load(config, mode)
    site = loaded.site
    address = parse_listen(listen or site.service.listen)
    with closing(Log(data_dir or site.service.data_dir)) as log:
        keep_running(Embedded(log, site.cluster, loaded.policy, datetime.now(UTC)), address, site)


def keep_running(runtime: Embedded, address: tuple[str, int], site: settings.Site) -> None:
    def announce(url: str) -> None:
        mode = runtime.policy.mode
        click.echo(
            f"Listening on {url} (cluster {runtime.cluster}, {mode} mode, data in {runtime.log.directory})",
            err=True,
        )
        if mode != "observe":
            click.echo(
                "This release publishes plans on the actions topic; it carries none of them out.", err=True
            )

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("aiohttp.server").setLevel(
        logging.CRITICAL
    )  # it logs a traceback for each malformed request
    asyncio.run(serve(runtime, address, site.limits, site.zone, announce))

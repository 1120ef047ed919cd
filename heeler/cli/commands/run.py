"""`heeler run`."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from heeler.cli import flags
from heeler.cli.process import gc_tuning, log_setup
from heeler.cli.process.config_reload import Reloader
from heeler.cli.process.installation import installation
from heeler.cli.process.notifiers import notifiers
from heeler.cli.settings import Settings, Site
from heeler.connectors.dispatcher import configured_connectors
from heeler.console.auth import AuthMiddleware
from heeler.console.command_sender import CommandSender
from heeler.console.load_shedding import LoadShedder
from heeler.console.routes.operate import OperatorRoutes
from heeler.console.routes.preview import PreviewRoutes
from heeler.console.routes.reports import ReportRoutes
from heeler.console.routes.tools import ToolRoutes
from heeler.console.server import serve
from heeler.console.service import Service
from heeler.console.tokens import Tokens
from heeler.errors import HeelerError
from heeler.sources.reading import Context
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.loop import EmbeddedLoop
from heeler.streams.embedded.retention import Retention
from heeler.streams.embedded.runtime import Embedded
from heeler.streams.runtime import Runtime
from heeler.streams.task_runner import TaskRunner
from heeler.streams.topics import Topic
from heeler.views.database import Views

_ALL_ROLES = ("detect", "decide")
# A request changes threads many times, and each change would wait for Python's default of 5 ms.
_SWITCH_INTERVAL_SECONDS = 0.001

Beside = Callable[[Runtime], Sequence[Awaitable[None]]]  # what runs for as long as the service does


@click.command()
@flags.config
@click.option(
    "--data-dir", type=flags.path, metavar="DIR", help="Where to keep the log. [default: ./heeler-data]"
)
@click.option("--broker", metavar="kafka://HOST:PORT", help="Run on Kafka, with no data directory.")
@click.option(
    "--role",
    "roles",
    multiple=True,
    type=click.Choice(["detect", "decide", "api"]),
    help="On Kafka, do only this; every worker serves the API. [default: detect and decide]",
)
@flags.listen
@click.option("--mode", type=click.Choice(["observe", "approve", "auto"]), help="[default: observe]")
def run(
    config: Path | None,
    data_dir: Path | None,
    broker: str | None,
    roles: Sequence[str],
    listen: str | None,
    mode: str | None,
) -> None:
    """Run the service."""
    reloader = Reloader(config, mode)
    loaded, site = reloader.loaded, reloader.loaded.site
    address, connectors, tellers = (
        site.address(listen),
        configured_connectors(site.act, site.limits, site.cluster),
        notifiers(site),
    )

    context = replace(loaded.context(), catalogue=lambda: reloader.catalogue)
    auth = AuthMiddleware(site.service, Tokens([*site.tokens, *site.tenants]), lambda: reloader.acts)

    def beside(runtime: Runtime) -> list[Awaitable[None]]:
        telling = [teller.run(CommandSender(runtime)) for teller in tellers]
        return [reloader.run(runtime), TaskRunner(runtime, connectors, context).run(), *telling]

    if broker or site.kafka.broker:
        _on_kafka(loaded, broker or site.kafka.broker, roles or _ALL_ROLES, address, auth, beside, context)
        return
    if roles:
        raise HeelerError("--role needs a broker: with none, one process does everything")
    with closing(SqliteLog(data_dir or site.service.data_dir)) as log:
        retention = Retention(site.service.input_retention, site.service.output_retention)
        embedded = Embedded(log, site.cluster, loaded.policy, datetime.now(UTC), retention)
        keep_running(embedded, loaded, address, auth, beside, context)


def keep_running(
    embedded: Embedded,
    loaded: Settings,
    address: tuple[str, int],
    auth: AuthMiddleware,
    beside: Beside,
    context: Context,
) -> None:
    log = embedded.log
    views = Views(log.directory / "views.sqlite", log.id, log.end(Topic.INCIDENTS))
    with closing(views), closing(EmbeddedLoop(embedded, loaded.site.service.reserve_bytes)) as pump:
        where, trail = f"data in {log.directory}", f"--data-dir={log.directory}"
        _serve(pump, views, loaded, address, auth, beside, context, where, trail)


def _on_kafka(
    loaded: Settings,
    broker: str | None,
    roles: Sequence[str],
    address: tuple[str, int],
    auth: AuthMiddleware,
    beside: Beside,
    context: Context,
) -> None:
    from heeler.streams.kafka.worker import Worker

    site = loaded.site
    kafka = site.kafka.model_copy(update={"broker": broker})
    worker = Worker(kafka, site.cluster, roles, loaded.policy, context)
    with (
        TemporaryDirectory(prefix="heeler-") as scratch,
        closing(Views(Path(scratch, "views.sqlite"))) as views,
    ):
        where = f"{' and '.join(dict.fromkeys(roles))} on {broker}"
        _serve(worker, views, loaded, address, auth, beside, context, where, f"--broker={broker}")


def _serve(
    runtime: Runtime,
    views: Views,
    loaded: Settings,
    address: tuple[str, int],
    auth: AuthMiddleware,
    beside: Beside,
    context: Context,
    where: str,
    trail: str,
) -> None:
    def announce(url: str) -> None:
        mode = loaded.policy.mode
        click.echo(f"Listening on {url} (cluster {runtime.cluster}, {mode} mode, {where})", err=True)

    log_setup.configure()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    service = Service(runtime, views, LoadShedder(loaded.site.service))
    operating = OperatorRoutes(CommandSender(runtime))
    routes = [
        *operating.routes(),
        *ReportRoutes(service, operating).routes(),
        *PreviewRoutes(service, Site.model_fields).routes(),
        *ToolRoutes(service, installation(loaded, trail)).routes(),
    ]

    def chores() -> list[Awaitable[None]]:
        return [*beside(runtime), gc_tuning.tend()]

    asyncio.run(serve(service, address, auth, context, announce, routes, chores))

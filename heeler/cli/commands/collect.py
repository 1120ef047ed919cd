"""`heeler collect`."""

import asyncio
import logging
import resource
import signal
import socket
from contextlib import closing, suppress
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.connection import Connection
from heeler.cli.client.sinks import HttpSink, KafkaSink
from heeler.cli.process import gc_tuning, log_setup
from heeler.cli.settings import Site
from heeler.errors import HeelerError
from heeler.events.record import plain
from heeler.sources.collectors import registry
from heeler.sources.collectors.collector import Collector
from heeler.sources.collectors.forwarder import Sink
from heeler.sources.collectors.spool import Spool

_log = logging.getLogger(__name__)
_MOST_NAMED = 5


@click.command()
@flags.config
@click.option("--once", is_flag=True, help="Poll each source once, deliver, and exit 2 if any of it failed.")
@click.option("--node", metavar="NAME", help="This node, as the scheduler knows it. [default: its host name]")
@click.option("--url", metavar="URL", help="The service. [default: the configured broker or address]")
@click.option(
    "--spool-dir", type=flags.path, metavar="DIR", help="For what is unsent. [default: ./heeler-spool]"
)
def collect(
    config: Path | None, once: bool, node: str | None, url: str | None, spool_dir: Path | None
) -> None:
    """Follow the live sources and feed a running service.

    The sources are named under [collect] in the settings.
    """
    loaded = settings.load(config)
    site = loaded.site
    node = plain(node or "", 253) or site.collect.node or socket.gethostname().partition(".")[0]
    named = registry.configured(site.collect, node, site.limits)
    context = loaded.context(node)
    sink = _outlet(url, site)
    log_setup.configure()
    _allow_sockets(len(named))
    with closing(Spool(spool_dir or site.collect.spool_dir, site.collect.spool_bytes)) as spool:
        _log.info("collecting as %s (targets: %d, %s)", node, len(named), sink.name)
        failing = asyncio.run(_until_stopped(Collector(named, spool, sink, site.cluster, context), once))
    if once and failing:
        more = f" and {len(failing) - _MOST_NAMED:,} more" if len(failing) > _MOST_NAMED else ""
        raise HeelerError(f"these failed: {', '.join(failing[:_MOST_NAMED])}{more}")


def _allow_sockets(targets: int) -> None:
    """Each target keeps a connection open, and the usual soft limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + targets, hard), hard))


def _outlet(url: str | None, site: Site) -> Sink:
    url = url or site.collect.url
    if not url and site.kafka.broker:
        return KafkaSink(site.kafka, site.cluster)
    return HttpSink(Connection(url, site))


async def _until_stopped(collector: Collector, once: bool) -> list[str]:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    tending = asyncio.create_task(gc_tuning.tend())
    try:
        return await collector.run(stop, once)
    finally:
        tending.cancel()

"""A past range of Prometheus's samples, as files that `triage` reads beside the others."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from heeler.cli.settings import Site
from heeler.clients.http import Endpoint
from heeler.errors import HeelerError, explain
from heeler.events.duration import parse_duration
from heeler.sources.collectors.settings import PrometheusSettings
from heeler.sources.collectors.targets.prometheus import Prometheus
from heeler.sources.input import timestamps
from heeler.sources.reading import Context


@contextmanager
def saved(url: str, last: str, at: str | None, site: Site) -> Iterator[list[Path]]:
    """A file for each vendor."""
    now, option = datetime.now(UTC), "--prometheus"
    try:
        server = PrometheusSettings(url=url)
        option = "--last"
        span = parse_duration(last)
        option = "--at"
        end = timestamps.iso(at, Context(now, site.zone)) if at else now
    except ValueError as error:
        raise HeelerError(f"{option}: {explain(error)}") from None
    if site.collect.prometheus and site.collect.prometheus.url == server.url:
        server = site.collect.prometheus  # its token is for that server alone
    with TemporaryDirectory(prefix="heeler-") as scratch:
        try:
            asyncio.run(_save(server, end - span, end, Path(scratch), site))
        except HeelerError as error:
            raise HeelerError(f"--prometheus: {error}") from None
        yield sorted(Path(scratch).iterdir())


async def _save(server: PrometheusSettings, start: datetime, end: datetime, folder: Path, site: Site) -> None:
    source = Prometheus(Endpoint(server.url, server, server.tls(), site.limits, server.token), server)
    size = 0
    try:
        async for _, pages in source.pages(round(start.timestamp() * 1000), round(end.timestamp() * 1000)):
            for vendor, page in pages.items():
                with (folder / vendor).open("ab") as file:
                    size += file.write(page)
            if size > site.limits.file_bytes:
                raise HeelerError("the samples are over limits.file_bytes: shorten --last")
        if not size:
            span = f"from {start:%Y-%m-%dT%H:%M:%SZ} to {end:%Y-%m-%dT%H:%M:%SZ}"
            raise HeelerError(f"nothing matches {server.selector} {span}")
    finally:
        await source.close()

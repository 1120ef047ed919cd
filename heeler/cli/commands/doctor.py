"""`heeler doctor`."""

import asyncio
import logging
from collections.abc import Awaitable
from pathlib import Path
from typing import Literal, get_args

import click
import httpx

from heeler.cli import flags, settings
from heeler.cli.client.connection import Connection, distrusted, trouble
from heeler.cli.commands.doctor_checks import Check, source_checks
from heeler.cli.process.notifiers import notifiers
from heeler.cli.render.json_output import print_json
from heeler.cli.settings import DEFAULT_FILE, Settings, Site
from heeler.connectors.dispatcher import configured_connectors
from heeler.connectors.evidence import EvidenceSaver
from heeler.console.tokens import Tokens
from heeler.errors import HeelerError
from heeler.events.effects import Kind
from heeler.events.record import plain
from heeler.policies.acting import acts
from heeler.streams.kafka.clients import Broker
from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.topics import Topic

_COLOURS = {"ok": "green", "warning": "yellow", "failure": "red"}
_PATIENCE = 10  # seconds, for the service


@click.command()
@click.option("--skip-service", is_flag=True, help="Do not look for the service.")
@flags.as_json
@flags.config
def doctor(skip_service: bool, config: Path | None, as_json: bool) -> None:
    """Check the settings, and each source and connector.

    It changes nothing, and is safe beside a running service or collector. It exits 2 if a check fails.
    """
    logging.getLogger().addHandler(logging.NullHandler())  # the checks say all that the libraries would
    try:
        loaded = settings.load(config)
        loaded.site.address()
    except HeelerError as error:
        checks = [Check("settings", "failure", str(error))]
    else:
        where = config or (DEFAULT_FILE if DEFAULT_FILE.exists() else "no file, so the defaults")
        valid = Check("settings", "ok", f"{where}: cluster {loaded.site.cluster}, {loaded.policy.mode} mode")
        checks = [valid, *asyncio.run(_examine(loaded, skip_service))]
    if as_json:
        print_json(checks=checks)
    else:
        _show(checks)
    if failed := sum(check.status == "failure" for check in checks):
        raise HeelerError(f"{failed:,} of {len(checks):,} checks failed")


def _show(checks: list[Check]) -> None:
    width = min(max(len(check.name) for check in checks), 24)
    for check in checks:
        status = click.style(f"{check.status:7}", fg=_COLOURS[check.status])
        click.echo(f"{status}  {plain(check.name):{width}}  {plain(check.detail, 4000)}")
        for field in check.fields:
            click.echo(f"{'':{width + 13}}{plain(field)}")


async def _examine(loaded: Settings, skip_service: bool) -> list[Check]:
    site = loaded.site
    has_service = site.collect.url or not site.kafka.broker
    parts = [
        *([_tried("broker", _broker(site))] if site.kafka.broker else []),
        *([_service(site)] if has_service and not skip_service else []),
        *([_tried("access", _access(site))] if site.tokens or site.tenants or site.service.cert_file else []),
        source_checks(site, loaded.policy),
        _connectors(site),
        *(_tried(notifier.name, notifier.check()) for notifier in notifiers(site)),
    ]
    checks = [check for part in await asyncio.gather(*parts) for check in part]
    if not site.tokens and not site.collect.url:
        checks.append(_without_tokens(acts(loaded.policy)))
    if acts(loaded.policy) and not (site.slack or site.alertmanager):
        advice = "nobody is told when a plan asks or fails: set up [slack] or [alertmanager]"
        checks.append(Check("people", "warning", advice))
    return checks


def _without_tokens(acting: bool) -> Check:
    own = "there are no [[tokens]], so the service makes one for its own user's commands and collectors"
    if acting:
        return Check("tokens", "warning", f"{own}. Other users' input and answers are refused")
    return Check("tokens", "ok", f"{own}. Other users' input is shown, and can never start a plan")


async def _tried(name: str, check: Awaitable[str]) -> list[Check]:
    try:
        return [Check(name, "ok", await check)]
    except HeelerError as error:
        return [Check(name, "failure", str(error))]


async def _service(site: Site) -> list[Check]:
    """This machine's own may not have been started yet. One that a collector is pointed at must be there."""
    elsewhere = site.collect.url or site.client.url
    try:
        reach = Connection(elsewhere, site)
        url = reach.url
        async with httpx.AsyncClient(timeout=_PATIENCE, **reach.options) as http:
            answer = (await http.get("/readyz")).json()
            if answer.get("status") != "ready":
                raise HeelerError(f"{url} is not ready: {answer['error']}")
            if "error" in (session := (await http.get("/v1/session")).json()):
                status: Literal["failure", "warning"] = "failure" if elsewhere else "warning"
                return [Check("service", status, f"{url} is ready, but {session['error']}: see client.token")]
        return [
            Check("service", "ok", f"{url} is ready" + (f" ({session['role']})" if session["role"] else ""))
        ]
    except HeelerError as error:
        problem = str(error)
    except httpx.HTTPError as error:
        if isinstance(error, httpx.ConnectError) and not elsewhere and not distrusted(error):
            return [Check("service", "warning", f"nothing is at {url}: `heeler run` starts it")]
        problem = f"cannot reach {url}: {trouble(error)}"
    except (ValueError, KeyError, AttributeError):
        problem = f"{url} answers, and not as Heeler would"
    return [Check("service", "failure", problem)]


async def _access(site: Site) -> str:
    """What `heeler run` would refuse to start without."""
    Tokens([*site.tokens, *site.tenants])
    certificate = "; so can the certificate" if site.service.tls() else ""
    return f"the tokens can be read (staff: {len(site.tokens)}, tenants: {len(site.tenants)}){certificate}"


async def _broker(site: Site) -> str:
    kafka = site.kafka
    signals = TopicLayout(kafka.prefix, site.cluster, kafka.partitions).name(Topic.SIGNALS)
    async with Broker(kafka).admin() as admin:
        made = signals in await admin.list_topics()
    return f"{kafka.broker} " + (f"has {signals}" if made else "answers; `heeler run` will create the topics")


async def _connectors(site: Site) -> list[Check]:
    try:
        connectors = configured_connectors(site.act, site.limits, site.cluster)
    except HeelerError as error:
        return [Check("act", "failure", str(error))]
    try:
        results = await connectors.check()
    finally:
        await connectors.close()
    if connectors.kinds == EvidenceSaver.kinds:
        return [Check("act", "warning", "no connector is named under [act], so no plan can be carried out")]
    checks = [Check(f"act.{name}", "ok" if works else "failure", text) for name, works, text in results]
    if missing := [kind for kind in get_args(Kind) if kind not in connectors.kinds]:
        checks.append(Check("steps", "warning", f"no connector under [act] does {', '.join(missing)}"))
    return checks

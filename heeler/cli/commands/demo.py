"""`heeler demo`."""

from collections.abc import Awaitable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.commands.run import keep_running
from heeler.cli.render import json_output
from heeler.cli.render.incidents import IncidentPrinter
from heeler.cli.settings import Settings, Site
from heeler.connectors.dispatcher import ConnectorDispatcher
from heeler.console.auth import AuthMiddleware
from heeler.console.tokens import Tokens
from heeler.errors import HeelerError
from heeler.events.inbox import Finding
from heeler.events.incidents import Incident
from heeler.policies.policy import load_policy
from heeler.sim.demo import live, scenario
from heeler.sim.demo.feed import play
from heeler.sources.reading import Context
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.runtime import Embedded
from heeler.streams.runtime import Runtime
from heeler.streams.task_runner import TaskRunner
from heeler.streams.topics import Topic

R = TypeVar("R", Finding, Incident)

_END = datetime(2026, 3, 1, 3, 30, tzinfo=UTC)  # fixed, so that a seed always gives the same output


@click.command()
@click.option("--serve", is_flag=True, help="Then serve the console, with the fleet still live.")
@flags.as_json
@flags.details
@click.option("--seed", type=int, default=1, show_default=True, help="Chooses where the faults strike.")
@click.option(
    "--data-dir", type=flags.path, metavar="DIR", help="Keep the log here; it must be new or empty."
)
@flags.listen
@click.option("--url", metavar="URL", help="Send the fleet's signals to this running service instead.")
def demo(
    serve: bool,
    as_json: bool,
    details: bool,
    seed: int,
    data_dir: Path | None,
    listen: str | None,
    url: str | None,
) -> None:
    """Show Heeler at work on a made-up fleet."""
    site = Site()
    if url:
        if serve or as_json or details or data_dir or listen:
            raise HeelerError("--url sends the demo to a running service, so it goes only with --seed")
        _send(seed, Client(url, settings.load(None).site))
        return
    address = site.address(listen)
    end = datetime.now(UTC).replace(microsecond=0) if serve else _END
    start = end - scenario.LENGTH
    with ExitStack() as stack:
        log = stack.enter_context(
            closing(SqliteLog(data_dir or Path(stack.enter_context(TemporaryDirectory()))))
        )
        if log.end(Topic.INBOX):
            raise HeelerError(f"{log.directory} already holds a log; the demo needs a new or empty folder")
        policy = load_policy()
        runtime = Embedded(log, site.cluster, policy, start)
        readings = play(scenario.Scenario(seed, start).emissions(), runtime, until=end)
        findings = _latest(log, Topic.FINDINGS, Finding)
        incidents = [
            incident for incident in _latest(log, Topic.INCIDENTS, Incident) if not incident.merged_into
        ]
        if as_json:
            json_output.print_json(at=end, findings=findings, incidents=incidents)
        else:
            report = IncidentPrinter(details, policy.jobs.look_ahead)
            report.line(
                f"Half an hour in the life of a made-up fleet of {scenario.FLEET_GPUS:,} GPUs.", "dim"
            )
            report.incidents(incidents, end)
            report.harmless(findings)
            report.inputs(readings)
            report.details_hint(incidents, "add --details")
        if serve:
            _serve(log, site, seed, address)


def _serve(log: SqliteLog, site: Site, seed: int, address: tuple[str, int]) -> None:
    def beside(runtime: Runtime) -> list[Awaitable[None]]:
        fleet = live.LiveFleet(runtime, seed)
        connectors = ConnectorDispatcher({"demo": fleet}, None, live.ACT)
        return [fleet.run(), TaskRunner(runtime, connectors, Context(datetime.now(UTC))).run()]

    click.echo(
        "\nOpen the address below. One more GPU is about to fail, and every plan waits for you.", err=True
    )
    policy = load_policy(live.POLICY)
    auth = AuthMiddleware(site.service, Tokens(()), acts=lambda: True, demo=True)
    loaded = Settings(site, policy)
    embedded = Embedded(log, site.cluster, policy, datetime.now(UTC))
    keep_running(embedded, loaded, address, auth, beside, loaded.context())


def _send(seed: int, client: Client) -> None:
    emissions = scenario.Scenario(
        seed, datetime.now(UTC).replace(microsecond=0) - scenario.LENGTH
    ).emissions()
    with closing(client):
        for emission in emissions:
            client.ingest(emission.text, emission.node, emission.job)
    click.echo(f"Sent a made-up fleet's last half hour. See: heeler incidents --url {client.url}")


def _latest(log: SqliteLog, topic: Topic, model: type[R]) -> list[R]:
    latest: dict[str, R] = {}
    position = 0
    while batch := log.read(topic, position, 1000):
        latest.update((stored.key, model.model_validate_json(stored.value)) for stored in batch)
        position = batch[-1].offset + 1
    return list(latest.values())

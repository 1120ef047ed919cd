"""`heeler triage`."""

from collections.abc import Sequence
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.inputs.paths import read
from heeler.cli.render import json_output
from heeler.streams.offline import conclude


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1)
@flags.as_json
@flags.details
@flags.at
@flags.node
@flags.format
@click.option("--prometheus", metavar="URL", help="Also read the GPUs' metrics from this Prometheus.")
@click.option(
    "--last", metavar="DURATION", default="1h", show_default=True, help="How far back to read them."
)
@flags.config
def triage(
    paths: Sequence[str],
    as_json: bool,
    details: bool,
    at: str | None,
    node: str | None,
    format: str | None,
    prometheus: str | None,
    last: str,
    config: Path | None,
) -> None:
    """Read logs and say what broke and what to do.

    Each PATH is a file, a folder, or - for standard input. Formats are recognised by their content. A file
    under nodes/NAME/ belongs to that node, and one under jobs/ID/ to that job. No action is taken.
    """
    if not paths and not prometheus:
        raise click.UsageError("Missing argument 'PATH...'.")
    loaded = settings.load(config, mode="observe")
    if prometheus and format:
        raise click.UsageError("--format cannot be used with --prometheus.")
    if prometheus:
        from heeler.cli.inputs import prometheus_range

        with prometheus_range.saved(prometheus, last, at, loaded.site) as samples:
            taken = read([*paths, *map(str, samples)], at, node, loaded)
        for reading in taken.readings[-len(samples) :]:
            reading.path = prometheus
    else:
        taken = read(paths, at, node, loaded, format)
    conclusions = conclude(taken.signals(), loaded.site.cluster, loaded.policy, taken.at)
    unexplained, blind_spots = conclusions.owner.unexplained(), taken.blind_spots(conclusions.owner)
    if as_json:
        json_output.print_json(
            at=taken.at,
            inputs=[json_output.input_json(reading) for reading in taken.readings],
            findings=conclusions.findings,
            incidents=conclusions.incidents,
            unexplained=unexplained,
            blind_spots=blind_spots,
            dead_letters=taken.dead_letters(),
        )
    elif any(reading.format for reading in taken.readings):
        from heeler.cli.render.incidents import IncidentPrinter

        report = IncidentPrinter(details, loaded.policy.jobs.look_ahead)
        report.incidents(conclusions.incidents, taken.at, len(unexplained))
        report.unexplained(unexplained)
        report.harmless(conclusions.findings)
        report.blind_spots(blind_spots)
        report.inputs(taken.readings)
        report.details_hint(conclusions.incidents, "add --details")
    json_output.warn_of_problems(taken)
    taken.require_something()

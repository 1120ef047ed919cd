"""`heeler triage`."""

from collections.abc import Sequence
from pathlib import Path

from heeler.cli import intake, output, settings
from heeler.streams.offline import conclude


def triage(
    paths: Sequence[str],
    as_json: bool,
    at: str | None,
    node: str | None,
    prometheus: str | None,
    last: str,
    config: Path | None,
) -> None:
    loaded = settings.load(config, mode="observe")
    if prometheus:
        from heeler.cli import history

        with history.saved(prometheus, last, at, loaded.site) as samples:
            taken = intake.read([*paths, str(samples)], at, node, loaded.site)
        taken.readings[-1].path = prometheus
    else:
        taken = intake.read(paths, at, node, loaded.site)
    conclusions = conclude(taken.signals(), loaded.site.cluster, loaded.policy, taken.at)
    if as_json:
        output.print_json(
            at=taken.at,
            inputs=[output.input_json(reading) for reading in taken.readings],
            findings=conclusions.findings,
            incidents=conclusions.incidents,
            dead_letters=taken.dead_letters(),
        )
    elif any(reading.format for reading in taken.readings):
        from heeler.cli.report import Report

        report = Report()
        report.incidents(conclusions.incidents, taken.at)
        report.unexplained(conclusions.findings)
        report.inputs(taken.readings)
    output.warn_of_problems(taken)
    taken.require_something()

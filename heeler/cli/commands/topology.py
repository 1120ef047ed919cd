"""`heeler topology show` and `heeler topology blast`."""

from collections.abc import Sequence
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.inputs.paths import PathInput, read
from heeler.cli.render import json_output
from heeler.cli.render.incidents import IncidentPrinter, counted
from heeler.cli.render.topology_svg import draw
from heeler.cli.render.topology_tree import print_outline
from heeler.errors import HeelerError
from heeler.streams.offline import informed
from heeler.topology import lookup
from heeler.topology.fleet import Fleet
from heeler.topology.overview import overview
from heeler.views.blast_worth import blast_worth
from heeler.wording import named_nodes, named_part, usd

_MOST_JOBS = 20


@click.group()
def topology() -> None:
    """Show the fleet's parts, and what each would take with it."""


@topology.command()
@flags.paths
@flags.as_json
@click.option("--picture", type=flags.path, metavar="FILE.svg", help="Also draw it.")
@flags.at
@flags.node
@flags.config
def show(
    paths: Sequence[str],
    as_json: bool,
    picture: Path | None,
    at: str | None,
    node: str | None,
    config: Path | None,
) -> None:
    """Show the topology in some files, and where they disagree.

    Each PATH is read as by triage.
    """
    taken, fleet = _read(paths, at, node, settings.load(config))
    seen = overview(fleet, taken.at)
    if picture:
        try:
            picture.write_text(draw(seen), encoding="utf-8")
        except OSError as error:
            raise HeelerError(f"--picture: {picture} cannot be written: {error.strerror}") from None
    if as_json:
        json_output.print_json(
            at=taken.at, inputs=[json_output.input_json(one) for one in taken.readings], **dict(seen)
        )
    else:
        print_outline(seen)


@topology.command()
@click.argument("component")
@flags.paths
@flags.as_json
@flags.at
@flags.node
@flags.config
def blast(
    component: str, paths: Sequence[str], as_json: bool, at: str | None, node: str | None, config: Path | None
) -> None:
    """Show the jobs, GPUs and dollars an hour that would stop if a part did.

    COMPONENT is a node, switch, rack or NVLink domain; rail:N; a GPU's UUID or serial number; or NODE/PART,
    where PART is a PCI address, GPU3, mlx5_3 or numa0.
    """
    loaded = settings.load(config)
    taken, fleet = _read(paths, at, node, loaded)
    hit = blast_worth(lookup.find(fleet, component), fleet, loaded.policy, taken.at)
    if as_json:
        json_output.print_json(at=taken.at, **hit.model_dump(exclude={"shares"}))
        return
    report = IncidentPrinter()
    verb = "stop" if hit.effect == "stops" else "slow down, since each switch under it has another way up"
    worth = _worth(hit.gpus, hit.usd_per_hour)
    report.line(f"If {named_part(hit.component)} stopped, {worth} would {verb}.", "bold")
    jobs = [one for one in hit.shares if one.job]
    for one in jobs[:_MOST_JOBS]:
        report.line(f"  job {one.job}: {_worth(one.gpus, one.usd_per_hour)}, on {named_nodes(one.nodes)}")
    if len(jobs) > _MOST_JOBS:
        report.line(f"  and {counted(len(jobs) - _MOST_JOBS, 'smaller job')}")
    for one in hit.shares[len(jobs) :]:
        report.line(f"  no known job: {_worth(one.gpus, one.usd_per_hour)}, on {named_nodes(one.nodes)}")


def _worth(gpus: int, hourly: float) -> str:
    return f"{counted(gpus, 'GPU')} worth {usd(hourly)} an hour"


def _read(
    paths: Sequence[str], at: str | None, node: str | None, loaded: settings.Settings
) -> tuple[PathInput, Fleet]:
    taken = read(paths, at, node, loaded)
    owner = informed(taken.signals(), loaded.site.cluster, loaded.policy, taken.at)
    json_output.warn_of_problems(taken)
    taken.require_something()
    return taken, owner.fleet

"""`heeler backtest`."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import ceil, isnan
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.render import json_output
from heeler.cli.render.documents import print_document
from heeler.errors import HeelerError
from heeler.policies.policy import Policy
from heeler.sim import traces, writeup
from heeler.sim.history import RecordedHistory
from heeler.sim.results import summarise
from heeler.sim.runner import POLICIES, Result, Trial, run_trials
from heeler.sim.worlds import GPUS, TEST_SEEDS, TUNING_SEEDS, WORLDS, World

_FEWEST_NODES = 32


@click.command()
@click.option("--world", "worlds", metavar="NAME", multiple=True, help="Only this world. [default: all]")
@click.option("--policy", "names", metavar="NAME", multiple=True, help="Only this policy. [default: all]")
@click.option(
    "--seeds", type=click.IntRange(1, 999), default=3, show_default=True, metavar="N", help="How many."
)
@click.option("--tuning", is_flag=True, help="Use the tuning seeds. Do so whenever you compare settings.")
@click.option(
    "--gpus", type=click.IntRange(256, 131_072), metavar="N", help="The fleet's size. [default: 4096]"
)
@click.option(
    "--days", type=click.FloatRange(0.1, 3650), default=7, show_default=True, metavar="N", help="In each run."
)
@click.option("--faults", type=flags.path, metavar="FILE", help="Play these faults, in InfiniteHBD's format.")
@click.option(
    "--jobs", type=flags.path, metavar="FILE", help="Play these jobs, in the format of Microsoft's ITP."
)
@click.option(
    "--audit", type=flags.path, metavar="EXPORT", help="Play the faults and jobs of this audit export."
)
@click.option("--report", type=flags.path, metavar="FILE.html", help="Also write a report with plots.")
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Processes. [default: one a core]")
@flags.as_json
@flags.config
def backtest(
    worlds: Sequence[str],
    names: Sequence[str],
    seeds: int,
    tuning: bool,
    gpus: int | None,
    days: float,
    faults: Path | None,
    jobs: Path | None,
    audit: Path | None,
    report: Path | None,
    workers: int | None,
    as_json: bool,
    config: Path | None,
) -> None:
    """Simulate what this policy would save, beside its rivals.

    Heeler's own agents run a made-up fleet in auto mode, and each rival runs the same fleet with the same
    faults. It touches nothing real.
    """
    if isnan(days):
        raise HeelerError("--days must be a number")
    policy, names = settings.load(config).policy, _chosen("policy", names, POLICIES)
    if report and (report.is_dir() or not os.access(report.parent, os.W_OK)):  # before the long wait
        raise HeelerError(f"cannot write {report}: it must name a file in a folder that can be written")
    history = _history(faults, jobs, audit)
    own = max(history.nodes, _FEWEST_NODES) if history and history.nodes else None
    nodes = ceil(gpus / GPUS) if gpus else own
    only_typical = history is not None and history.recorded is not None
    chosen = _chosen("world", worlds or (["typical"] if only_typical else []), WORLDS)
    played = [_fitted(WORLDS[name], nodes, days, policy, history) for name in chosen]
    trials = [
        Trial(world, seed, policy, history, names)
        for seed in (TUNING_SEEDS if tuning else TEST_SEEDS)[:seeds]
        for world in played
    ]
    found = summarise(played, list(_shown(trials, workers or _cores())), played[0].nodes * GPUS)
    if as_json:
        json_output.print_json(**dict(found))
    else:
        print_document(writeup.paper(found))
    if report:
        try:
            report.write_text(writeup.page(found), encoding="utf-8")
        except OSError as error:
            raise HeelerError(f"cannot write {report}: {error.strerror}") from None


def _chosen(kind: str, asked: Sequence[str], known: Collection[str]) -> list[str]:
    if unknown := [name for name in asked if name not in known]:
        raise HeelerError(f"there is no {kind} {unknown[0]!r:.60}; there are {', '.join(known)}")
    return [name for name in known if name in asked or not asked]


def _history(faults: Path | None, jobs: Path | None, audit: Path | None) -> RecordedHistory | None:
    if faults and audit:
        raise HeelerError("--faults and --audit both give faults, so choose one")
    history = traces.read_faults(faults) if faults else traces.read_audit(audit) if audit else None
    return replace(history or RecordedHistory(), jobs=traces.read_jobs(jobs)) if jobs else history


def _fitted(
    world: World, nodes: int | None, days: float, policy: Policy, history: RecordedHistory | None
) -> World:
    """The world pays the site's own prices. Its times and chances stay its own."""
    world = replace(
        world,
        nodes=nodes or world.nodes,
        days=days,
        gpu_hour=policy.prices.gpu_hour,
        labour_hour=policy.prices.labour_hour,
        parts_usd=policy.remedies["repair"].parts_usd,
    )
    return history.fitted(world) if history else world


def _shown(trials: Sequence[Trial], workers: int) -> Iterator[Result]:
    stderr = click.get_text_stream("stderr")
    results, label = run_trials(trials, workers), f"Simulating {len(trials):,} fleets"
    if stderr.isatty():
        with click.progressbar(results, len(trials), label, file=stderr, show_pos=True) as bar:
            yield from bar
        return
    click.echo(label, err=True)
    for done, result in enumerate(results, 1):
        if done * 10 // len(trials) > (done - 1) * 10 // len(trials):
            click.echo(f"{done:,} of {len(trials):,} done", err=True)
        yield result


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

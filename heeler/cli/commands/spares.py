"""`heeler spares`."""

from collections.abc import Iterator
from datetime import timedelta
from math import isnan
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.render import json_output
from heeler.cli.render.documents import print_document
from heeler.cli.render.incidents import counted
from heeler.errors import HeelerError
from heeler.events.duration import hours, parse_duration
from heeler.sim import sizing
from heeler.sim.sizing import Interval, JobToSize, Reserve
from heeler.views.render.document import Heading, ReportDocument, Text, note, table
from heeler.wording import span, usd

_TRAY = 4  # GPUs in an NVL72's compute tray
_MOST_OUT = 100_000


_GPUS = click.IntRange(1, 1_000_000)


@click.command()
@click.option("--gpus", type=_GPUS, default=1024, show_default=True, metavar="N", help="In the job.")
@click.option("--node-gpus", type=_GPUS, metavar="N", help="In a node or tray. [default: 8; 4 with --domain]")
@click.option("--domain", type=_GPUS, metavar="N", help="GPUs in an NVLink domain that keeps its own spares.")
@click.option(
    "--rate",
    type=click.FloatRange(0.001, 1000),
    default=4.27,
    show_default=True,
    metavar="N",
    help="Failures in 1,000 node-days.",
)
@click.option(
    "--spread",
    type=click.FloatRange(0, 3),
    default=0.7,
    show_default=True,
    metavar="N",
    help="How far that rate strays over time, as a share of it.",
)
@click.option(
    "--outage", default="133h", show_default=True, metavar="DURATION", help="A failed node's mean time out."
)
@click.option(
    "--wait", metavar="DURATION", help="For a node, with no spare. [default: jobs.replacement_wait]"
)
@click.option("--restart", metavar="DURATION", help="The job's restart. [default: jobs.restart]")
@click.option("--write", metavar="DURATION", help="A checkpoint's writing. [default: jobs.checkpoint_takes]")
@click.option("--price", type=click.FloatRange(0.001, 1e4), metavar="USD", help="[default: prices.gpu_hour]")
@flags.as_json
@flags.config
def spares(
    gpus: int,
    node_gpus: int | None,
    domain: int | None,
    rate: float,
    spread: float,
    outage: str,
    wait: str | None,
    restart: str | None,
    write: str | None,
    price: float | None,
    as_json: bool,
    config: Path | None,
) -> None:
    """Price a job's spares and its checkpoint interval.

    The default rate, spread and outage are those of the InfiniteHBD trace.
    """
    policy = settings.load(config).policy
    usual = policy.jobs
    node_gpus = node_gpus or (_TRAY if domain else usual.gpus_per_node)
    if domain and (domain % node_gpus or domain > 1024 * node_gpus):
        raise HeelerError(f"--domain must be a whole number of nodes of {node_gpus} GPUs, and at most 1,024")
    if any(map(isnan, (rate, spread, price or 0))):
        raise HeelerError("--rate, --spread and --price must be numbers")
    job = JobToSize(
        gpus=gpus,
        node_gpus=node_gpus,
        domain_gpus=domain,
        gpu_hour=price or policy.prices.gpu_hour,
        rate=rate,
        spread=spread,
        outage=_hours("outage", outage, timedelta()),
        wait=_hours("wait", wait, usual.replacement_wait),
        restart=_hours("restart", restart, usual.restart) + hours(usual.notice_crash),
        write=_hours("write", write, usual.checkpoint_takes),
    )
    if not 0 < job.failures * job.outage <= _MOST_OUT:
        raise HeelerError(f"--rate and --outage must leave some nodes out, and no more than {_MOST_OUT:,}")
    reserves, intervals = sizing.reserves(job), sizing.intervals(job)
    best = min(reserves, key=lambda reserve: reserve.total_usd_per_day)
    if as_json:
        json_output.print_json(spares=best, checkpoint=intervals[0], reserves=reserves, intervals=intervals)
    else:
        print_document(_paper(job, best, reserves, intervals))


def _hours(name: str, given: str | None, usual: timedelta) -> float:
    try:
        return hours(usual if given is None else parse_duration(given))
    except ValueError as error:
        raise HeelerError(f"--{name}: {error}") from None


def _paper(
    job: JobToSize, best: Reserve, reserves: list[Reserve], intervals: list[Interval]
) -> ReportDocument:
    def took(time: float) -> str:
        return f"{time * 3600:.0f} s" if time < 1 / 60 else span(timedelta(hours=time))

    keep = f"Keep {counted(best.spare_nodes, 'spare node')}"
    if job.domain_gpus:
        used = job.domain_gpus - best.spare_nodes * job.node_gpus
        keep += f" in each domain, which runs {used} of its {job.domain_gpus} GPUs,"
    saving = (
        [
            f"{one.minutes:g}",
            f"{one.effective:.1%}",
            usd(one.usd_per_day),
            "best" if one is intervals[0] else "",
        ]
        for one in sorted(intervals, key=lambda one: one.minutes)
    )
    assumed = (
        f"{usd(job.gpu_hour)} a GPU-hour; {job.rate:g} failures in 1,000 node-days, so one in "
        f"{took(1 / job.failures)}; a failed node is out for {took(job.outage)}; with no spare the job waits "
        f"{took(job.wait)}; noticing a crash and restarting take {took(job.restart)}; a checkpoint takes "
        f"{took(job.write)}."
    )
    columns = ">Spare nodes | >Spare GPUs in all | >Failures with no spare | >Idle | >Waiting | >Total | "
    blocks = (
        Text(text=f"{keep} and checkpoint every {took(intervals[0].minutes / 60)}."),
        Heading(text="Spares, in dollars a day"),
        table(columns, _rows(best, reserves)),
        Heading(text="Checkpoints, in dollars a day"),
        table(">Minutes apart | >Effective time | >Lost | ", saving),
        note(f"Assumes {assumed}"),
    )
    return ReportDocument(title=f"A job of {counted(job.gpus, 'GPU')}", blocks=blocks)


def _rows(best: Reserve, reserves: list[Reserve]) -> Iterator[list[str]]:
    step = max(best.spare_nodes // 8, 1)
    for one in reserves:
        if not one.spare_nodes or one.spare_nodes - best.spare_nodes in range(-3 * step, 3 * step + 1, step):
            dollars = map(usd, (one.idle_usd_per_day, one.waiting_usd_per_day, one.total_usd_per_day))
            yield [
                f"{one.spare_nodes:,}",
                f"{one.spare_gpus:,}",
                f"{one.no_spare:.1%}",
                *dollars,
                "best" if one is best else "",
            ]

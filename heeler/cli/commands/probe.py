"""`heeler probe`."""

import asyncio
import json
import os
import socket
from datetime import timedelta

import click

from heeler.clients import subprocesses
from heeler.errors import BadInput, HeelerError
from heeler.settings.limits import Limits
from heeler.sources.workload import flight_recorder, live_ranks

_PATIENCE = timedelta(seconds=20)
_FRAMES = 8


@click.group()
def probe() -> None:
    """Ask a hung job where its ranks are.

    Run it on the job's nodes. It changes nothing.
    """


@probe.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=live_ranks.RAS_PORT,
    show_default=True,
    help="RAS's port.",
)
def ras(port: int) -> None:
    """Print the report of NCCL's RAS on this node, which covers the whole job."""
    click.echo(live_ranks.ras_report(port))


@probe.command()
@click.argument("job")
@click.option("--py-spy", default="py-spy", show_default=True, metavar="PROGRAM", help="Where py-spy is.")
def stacks(job: str, py_spy: str) -> None:
    """Print the stack of each rank of a Slurm job on this node, a line each. It needs ptrace rights."""
    for pid, rank, *_ in _ranks_of(job):
        finished = asyncio.run(subprocesses.run((py_spy, "dump", "--json", "--pid", str(pid)), _PATIENCE))
        if finished.status:
            click.echo(f"heeler: rank {rank}: {finished.problem}", err=True)
            continue
        threads = [one for one in json.loads(finished.output) if one["thread_name"] == "MainThread"]
        innermost = [frame for thread in threads for frame in thread["frames"]][:_FRAMES]
        frames = [{key: frame[key] for key in ("name", "short_filename", "line")} for frame in innermost]
        line = {"type": "stack", "rank": rank, "node": _this_node(), "frames": frames}
        click.echo(json.dumps(line))


@probe.command()
@click.argument("job")
def dumps(job: str) -> None:
    """Have each rank of a Slurm job on this node write a flight recorder dump, and print a line on each."""
    for process, dump in live_ranks.dumps(_ranks_of(job), Limits().dump_bytes):
        try:
            click.echo(flight_recorder.probe_line(process.rank, _this_node(), dump))
        except BadInput as error:
            click.echo(f"heeler: rank {process.rank}: {error}", err=True)


def _ranks_of(job: str) -> list[live_ranks.RankProcess]:
    node = os.environ.get("SLURMD_NODENAME")
    ranks = [
        one
        for one in live_ranks.processes()
        if one.environment.get("SLURM_JOB_ID") == job
        and node in (None, one.environment.get("SLURMD_NODENAME"))
    ]
    if not ranks:
        raise HeelerError(f"no process of job {job} with RANK in its environment can be seen on this node")
    return ranks


def _this_node() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()

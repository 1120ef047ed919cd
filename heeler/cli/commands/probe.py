"""`heeler probe`."""

import asyncio
import json
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import click

from heeler.clients import subprocesses
from heeler.errors import HeelerError
from heeler.settings.limits import MIB

_PATIENCE = timedelta(seconds=20)
_FRAMES = 8
_MOST_BYTES = 64 * MIB


@click.group()
def probe() -> None:
    """Ask a hung job where its ranks are.

    Run it on the job's nodes. It changes nothing.
    """


@probe.command()
@click.option("--port", type=click.IntRange(1, 65535), default=28028, show_default=True, help="RAS's port.")
def ras(port: int) -> None:
    """Print the report of NCCL's RAS on this node, which covers the whole job."""
    try:
        with socket.create_connection(("localhost", port), _PATIENCE.total_seconds()) as connection:
            answers = connection.makefile("rb")
            # Before NCCL 2.28.7 the format is refused, and the report comes as text.
            for setting in (b"TIMEOUT 5\n", b"SET FORMAT json\n"):
                connection.sendall(setting)
                answers.readline(MIB)
            connection.sendall(b"VERBOSE STATUS\n")
            click.echo(answers.read(_MOST_BYTES))
    except OSError as error:
        raise HeelerError(f"NCCL's RAS does not answer on port {port}: {error.strerror or error}") from None


@probe.command()
@click.argument("job")
@click.option("--py-spy", default="py-spy", show_default=True, metavar="PROGRAM", help="Where py-spy is.")
def stacks(job: str, py_spy: str) -> None:
    """Print the stack of each rank of a Slurm job on this node, a line each. It needs ptrace rights."""
    node = os.environ.get("SLURMD_NODENAME")
    ranks = dict(_ranks(job, node))
    if not ranks:
        raise HeelerError(f"no process of job {job} with RANK in its environment can be seen on this node")
    for pid, rank in ranks.items():
        finished = asyncio.run(subprocesses.run((py_spy, "dump", "--json", "--pid", str(pid)), _PATIENCE))
        if finished.status:
            click.echo(f"heeler: rank {rank}: {finished.problem}", err=True)
            continue
        threads = [one for one in json.loads(finished.output) if one["thread_name"] == "MainThread"]
        innermost = [frame for thread in threads for frame in thread["frames"]][:_FRAMES]
        frames = [{key: frame[key] for key in ("name", "short_filename", "line")} for frame in innermost]
        line = {"type": "stack", "rank": rank, "node": node or socket.gethostname(), "frames": frames}
        click.echo(json.dumps(line))


def _ranks(job: str, node: str | None) -> Iterator[tuple[int, int]]:
    """Each rank's pid and number. A rank's children, such as its data loaders, have its environment too."""
    found: dict[int, tuple[int, int]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, KeyError, ValueError):
            pairs = (process / "environ").read_text(errors="replace").split("\0")
            environment = dict(pair.partition("=")[::2] for pair in pairs)
            if environment["SLURM_JOB_ID"] == job and node in (None, environment["SLURMD_NODENAME"]):
                parent = int((process / "stat").read_text(errors="replace").rpartition(")")[2].split()[1])
                found[int(process.name)] = int(environment["RANK"]), parent
    yield from ((pid, rank) for pid, (rank, parent) in found.items() if parent not in found)

"""The commands that ask "what if". Like the others, each imports what it needs when it runs."""

from typing import Any

import click

from heeler.cli.options import as_json, config, path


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
@click.option("--faults", type=path, metavar="FILE", help="Play these faults, in InfiniteHBD's format.")
@click.option("--jobs", type=path, metavar="FILE", help="Play these jobs, in the format of Microsoft's ITP.")
@click.option("--audit", type=path, metavar="EXPORT", help="Play the faults and jobs of this audit export.")
@click.option("--report", type=path, metavar="FILE.html", help="Also write a report with plots.")
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Processes. [default: one a core]")
@as_json
@config
def backtest(**options: Any) -> None:
    """Simulate what this policy would save, beside its rivals.

    Heeler's own agents run a made-up fleet in auto mode, and each rival runs the same fleet with the same
    luck. It touches nothing real.
    """
    from heeler.cli.commands.backtest import backtest

    backtest(**options)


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
@as_json
@config
def spares(**options: Any) -> None:
    """Price a job's spares and its checkpoint interval.

    The default rate, spread and outage are those of the InfiniteHBD trace.
    """
    from heeler.cli.commands.spares import spares

    spares(**options)

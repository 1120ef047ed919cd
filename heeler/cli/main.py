"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from heeler import __version__
from heeler.cli import audit_flags, backtest_flags, operate_flags
from heeler.cli.options import as_json, config, path, url
from heeler.errors import HeelerError

_paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
_at = click.option(
    "--at", metavar="TIME", help="The moment to judge. [default: the newest time in the input]"
)
_node = click.option("--node", metavar="NAME", help="The node for input that names none.")
_listen = click.option("--listen", metavar="HOST:PORT", help="The address. [default: 127.0.0.1:8470]")


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Begin with `heeler demo`, and then give `heeler triage` your own logs. Neither changes anything.",
)
@click.version_option(__version__, prog_name="heeler")
@click.pass_context
def heeler(context: click.Context) -> None:
    """Raw GPU-fleet signals in, one priced decision out."""
    atexit.register(gc.freeze)
    # A short run makes many objects and frees few, and looking for garbage among them took a quarter of it.
    if context.invoked_subcommand not in ("run", "collect"):
        gc.set_threshold(100_000)


@heeler.command()
@click.argument("paths", metavar="PATH...", nargs=-1)
@as_json
@_at
@_node
@click.option("--prometheus", metavar="URL", help="Also read DCGM's metrics from this Prometheus.")
@click.option(
    "--last", metavar="DURATION", default="1h", show_default=True, help="How far back to read them."
)
@config
def triage(**options: Any) -> None:
    """Read logs and say what broke and what to do.

    Each PATH is a file, a folder, or - for standard input. Formats are recognised by their content. A file
    under nodes/NAME/ belongs to that node, and one under jobs/ID/ to that job. No action is taken.
    """
    if not options["paths"] and not options["prometheus"]:
        raise click.UsageError("Missing argument 'PATH...'.")
    from heeler.cli.commands.triage import triage

    triage(**options)


@heeler.group()
def topology() -> None:
    """Show the fleet's parts, and what each would take with it."""


@topology.command()
@_paths
@as_json
@click.option("--picture", type=path, metavar="FILE.svg", help="Also draw it.")
@_at
@_node
@config
def show(**options: Any) -> None:
    """Show the topology in some files, and where they disagree.

    Each PATH is read as by triage.
    """
    from heeler.cli.commands.topology import show

    show(**options)


@topology.command()
@click.argument("component")
@_paths
@as_json
@_at
@_node
@config
def blast(**options: Any) -> None:
    """Show the jobs, GPUs and dollars an hour that would stop if a part did.

    COMPONENT is a node, switch, rack or NVLink domain; rail:N; a GPU's UUID or serial number; or NODE/PART,
    where PART is a PCI address, GPU3, mlx5_3 or numa0.
    """
    from heeler.cli.commands.topology import blast

    blast(**options)


@heeler.command()
@config
@click.option("--data-dir", type=path, metavar="DIR", help="Where to keep the log. [default: ./heeler-data]")
@click.option("--broker", metavar="kafka://HOST:PORT", help="Run on Kafka, with no data directory.")
@click.option(
    "--role",
    "roles",
    multiple=True,
    type=click.Choice(["detect", "decide", "api"]),
    help="On Kafka, do only this; every worker serves the API. [default: detect and decide]",
)
@_listen
@click.option("--mode", type=click.Choice(["observe", "approve", "auto"]), help="[default: observe]")
def run(**options: Any) -> None:
    """Run the service."""
    from heeler.cli.commands.run import run

    run(**options)


@heeler.command()
@_paths
@_at
@_node
@url
@config
def send(**options: Any) -> None:
    """Give a running service what triage would read."""
    from heeler.cli.commands.send import send

    send(**options)


@heeler.command()
@config
@click.option("--once", is_flag=True, help="Poll each source once, deliver, and exit 2 if any of it failed.")
@click.option("--node", metavar="NAME", help="This node, as the scheduler knows it. [default: its host name]")
@click.option("--url", metavar="URL", help="The service. [default: the configured broker or address]")
@click.option("--spool-dir", type=path, metavar="DIR", help="For what is unsent. [default: ./heeler-spool]")
def collect(**options: Any) -> None:
    """Follow the live sources and feed a running service.

    The sources are named under [collect] in the settings.
    """
    from heeler.cli.commands.collect import collect

    collect(**options)


@heeler.command()
@click.argument("id", required=False)
@as_json
@url
@config
def incidents(**options: Any) -> None:
    """Show a running service's incidents, or one of them in full."""
    from heeler.cli.commands.incidents import incidents

    incidents(**options)


@heeler.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--export", type=path, metavar="FILE", help="Read this export of the audit trail.")
@click.option("--data-dir", type=path, metavar="DIR", help="Read this data directory.")
@click.option("--broker", metavar="kafka://HOST:PORT", help="Read this broker.")
@url
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="Rows in each table.")
@as_json
@_at
@_node
@config
def lemons(**options: Any) -> None:
    """Rank the nodes and GPUs that are likeliest to fail again.

    Each PATH is read as by triage. With none it asks the configured service or, if that is not running, reads
    its broker or data directory.
    """
    from heeler.cli.commands.lemons import lemons
    from heeler.cli.inputs.audit_log import Place

    place = Place(*map(options.pop, ("export", "data_dir", "broker", "url")))
    lemons(place=place, **options)


@heeler.command("dead-letters")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--retry", is_flag=True, help="Send them through again.")
@as_json
@url
@config
def dead_letters(**options: Any) -> None:
    """List the input that a running service could not use."""
    from heeler.cli.commands.dead_letters import dead_letters

    dead_letters(**options)


@heeler.command()
@click.option("--serve", is_flag=True, help="Then serve the console, with the fleet still live.")
@as_json
@click.option("--seed", type=int, default=1, show_default=True, help="Chooses where the faults strike.")
@click.option("--data-dir", type=path, metavar="DIR", help="Keep the log here; it must be new or empty.")
@_listen
@click.option("--url", metavar="URL", help="Send the fleet's signals to this running service instead.")
def demo(**options: Any) -> None:
    """Watch a made-up fleet fall ill."""
    from heeler.cli.commands.demo import demo

    demo(**options)


@heeler.command()
@click.option("--config", type=path, metavar="FILE", help="The file to write. [default: ./heeler.toml]")
def init(**options: Any) -> None:
    """Write a commented heeler.toml. It never overwrites one."""
    from heeler.cli.commands.init import init

    init(**options)


@heeler.command()
@url
@config
def token(**options: Any) -> None:
    """Print the token that the commands use, for curl or the console."""
    from heeler.cli.commands.token import token

    token(**options)


@heeler.command()
@as_json
@config
def doctor(**options: Any) -> None:
    """Check the settings, and each source and connector.

    It changes nothing, and is safe beside a running service or collector. It exits 2 if a check fails.
    """
    from heeler.cli.commands.doctor import doctor

    doctor(**options)


for command in (
    *operate_flags.COMMANDS,
    *audit_flags.COMMANDS,
    backtest_flags.backtest,
    backtest_flags.spares,
):
    heeler.add_command(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # logs may hold what the terminal's encoding does not
    try:
        heeler(prog_name="heeler")
    except HeelerError as error:
        _fail(str(error), 2)
    except Exception as error:
        if os.environ.get("HEELER_DEBUG"):
            raise
        _fail(f"this is a bug: {error!r}. Set HEELER_DEBUG=1 for a traceback to report it with.", 1)


def _fail(message: str, status: int) -> None:
    click.echo("heeler: " + "".join(c if c.isprintable() else " " for c in message), err=True)
    sys.exit(status)

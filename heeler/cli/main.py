"""The `heeler` command: the list of its subcommands, and how an error ends it."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

import click

from heeler import __version__
from heeler.errors import HeelerError

# Each command's module in `commands`, and its line in `heeler --help`.
COMMANDS = {
    "approve": ("operate", "Let an incident's plan run."),
    "audit": ("audit", "Verify, export or restore the audit trail."),
    "avoid": ("placement", "List the nodes that a job of a given size should stay off."),
    "backtest": ("backtest", "Simulate what this policy would save, beside its rivals."),
    "collect": ("collect", "Follow the live sources and feed a running service."),
    "dead-letters": ("dead_letters", "List the input that a running service could not use."),
    "demo": ("demo", "Show Heeler at work on a made-up fleet."),
    "dismiss": ("silence", "Close an incident that is wrong, and stop its plan."),
    "doctor": ("doctor", "Check the settings, and each source and connector."),
    "done": ("operate", "Say that a node's repair, or its stuck step, is done."),
    "gpu": ("gpu", "Follow one GPU across nodes, with its faults and repairs."),
    "incidents": ("incidents", "Show a running service's incidents, or one of them in full."),
    "init": ("init", "Write a commented heeler.toml. It never overwrites one."),
    "lemons": ("lemons", "Rank the nodes and GPUs that are likeliest to fail again."),
    "maintenance": ("silence", "Plan work on some nodes, and reserve them for it."),
    "mcp": ("mcp", "Let an assistant ask a running service, and change nothing."),
    "pause": ("operate", "Stop all effects at once."),
    "preview": ("preview", "Show what would run now in another mode, or with other settings."),
    "probe": ("probe", "Ask a hung job where its ranks are."),
    "reject": ("operate", "Keep an incident's plan from running."),
    "remove": ("operate", "Say that some nodes have left the cluster."),
    "repair": ("repairs", "Open a repair, record its details, get its evidence, or end it."),
    "repairs": ("repairs", "List the repairs by rack, deferred ones too."),
    "replay": ("replay", "Make every decision again, and show any that differs."),
    "report": ("reports", "Report a month's losses, for the CFO or a tenant."),
    "resume": ("operate", "End a pause, and decide every open incident afresh."),
    "retry": ("operate", "Try a node's stuck step, or a quarantined incident, again."),
    "review": ("reports", "Write up one incident, in Markdown or as one HTML file."),
    "rules": ("rules", "List the log rules, try them on a file, or draft one."),
    "run": ("run", "Run the service."),
    "send": ("send", "Give a running service what triage would read."),
    "shadow": ("reports", "Compare what Heeler would have done with what operators did."),
    "silence": ("silence", "Stop the notices and actions on a known problem for a time."),
    "silences": ("silence", "List the silences and maintenance windows."),
    "spares": ("spares", "Price a job's spares and its checkpoint interval."),
    "token": ("token", "Print the token that the commands use, for curl or the console."),
    "topology": ("topology", "Show the fleet's parts, and what each would take with it."),
    "triage": ("triage", "Read logs and say what broke and what to do."),
    "unsilence": ("silence", "End a silence or a maintenance window early."),
    "validate": ("validate", "Run the validation ladder on some nodes."),
    "verdict": ("operate", "Say whether Heeler was right about an incident's cause."),
    "why": ("why", "Say why a job failed or hung, and whether to run it again."),
}


class _LazyGroup(click.Group):
    """Imports a command only when it is wanted. Importing them all would add over a second to each."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"heeler.cli.commands.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        atexit.register(gc.freeze)
        # A short run makes many objects and frees few, and would spend a quarter of its time on garbage.
        if args[0] not in ("run", "collect"):
            gc.set_threshold(100_000)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Begin with `heeler demo`, and then give `heeler triage` your own logs. Neither changes anything.",
)
@click.version_option(__version__, prog_name="heeler")
def heeler() -> None:
    """Raw GPU-fleet signals in, one priced decision out."""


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

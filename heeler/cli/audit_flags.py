"""The commands that read the audit trail. Like the others, each imports what it needs when it runs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from heeler.cli.options import as_json, config, path, url

_output = click.option("-o", "--output", type=path, metavar="FILE", help="[default: standard output]")
_WHERE = (
    "It reads EXPORT, a file from `heeler audit export`, or the place that an option names. With neither it "
    "asks the configured service or, if that is not running, reads its broker or data directory."
)


def _reads_a_trail(command: Callable[..., None]) -> Callable[..., None]:
    @click.argument("export", type=path, required=False)
    @click.option("--data-dir", type=path, metavar="DIR", help="Read this data directory.")
    @click.option("--broker", metavar="kafka://HOST:PORT", help="Read this broker.")
    @click.option("--url", metavar="URL", help="Ask this running service.")
    @wraps(command)
    def placed(**options: Any) -> None:
        from heeler.cli.inputs.audit_log import Place

        place = Place(*map(options.pop, ("export", "data_dir", "broker", "url")))
        command(place=place, **options)

    return placed


def _writes_up(command: Callable[..., None]) -> Callable[..., None]:
    @_output
    @click.option(
        "--format", type=click.Choice(["markdown", "html", "json"]), help="[default: by FILE's name]"
    )
    @as_json
    @config
    @wraps(command)
    def formatted(as_json: bool, format: str | None, **options: Any) -> None:
        command(format="json" if as_json else format, **options)

    return formatted


@click.group()
def audit() -> None:
    """Verify, export or restore the audit trail."""


@audit.command(epilog=_WHERE)
@_reads_a_trail
@as_json
@config
def verify(**options: Any) -> None:
    """Check that no record has been edited, lost or moved.

    If one has, it names the first and exits 2.
    """
    from heeler.cli.commands.audit import verify

    verify(**options)


@audit.command(epilog=_WHERE)
@_reads_a_trail
@_output
@click.option("--format", type=click.Choice(["jsonl", "csv"]), help="[default: by FILE's name, else jsonl]")
@click.option("--since", metavar="TIME", help="Begin with the last snapshot before this time.")
@config
def export(**options: Any) -> None:
    """Write the trail as JSON Lines, or as CSV for a spreadsheet.

    JSON Lines is also the backup. A FILE whose name ends in .gz is compressed.
    """
    from heeler.cli.commands.audit import export

    export(**options)


@audit.command()
@click.argument("export", type=path)
@click.option("--data-dir", type=path, metavar="DIR", required=True, help="It must be new or empty.")
def restore(**options: Any) -> None:
    """Make a data directory from an export, for `heeler run` to go on from."""
    from heeler.cli.commands.audit import restore

    restore(**options)


@click.command(epilog=_WHERE)
@_reads_a_trail
@click.option("--config", type=path, metavar="FILE", help="Decide by the policy in this file instead.")
@as_json
def replay(**options: Any) -> None:
    """Make every decision again, and show any that differs.

    Nothing is carried out. With the recorded policy, a difference is an error and it exits 2.
    """
    from heeler.cli.commands.replay import replay

    replay(**options)


@click.command(epilog=_WHERE)
@click.argument("id")
@_reads_a_trail
@_writes_up
def review(**options: Any) -> None:
    """Write up one incident, in Markdown or as one HTML file."""
    from heeler.cli.commands.reports import review

    review(**options)


@click.command(epilog=_WHERE)
@_reads_a_trail
@click.option("--month", metavar="YYYY-MM", help="In UTC. [default: the latest in the trail]")
@click.option("--tenant", metavar="NAME", help="Write this Slurm account's or namespace's own report.")
@_writes_up
def report(**options: Any) -> None:
    """Report a month's losses, for the CFO or a tenant."""
    from heeler.cli.commands.reports import report

    report(**options)


@click.command(epilog=_WHERE)
@_reads_a_trail
@click.option("--month", metavar="YYYY-MM", help="In UTC. [default: the whole trail]")
@_writes_up
def shadow(**options: Any) -> None:
    """Set the observed plans beside what others did."""
    from heeler.cli.commands.reports import shadow

    shadow(**options)


@click.command()
@click.argument("id")
@click.argument("mark", type=click.Choice(["right", "wrong"]))
@click.option("--note", default="", metavar="TEXT", help="For the audit trail.")
@url
@config
def verdict(**options: Any) -> None:
    """Say whether Heeler was right about an incident's cause.

    The latest mark stands, and `heeler shadow` makes a precision of them for each kind of fault.
    """
    from heeler.cli.commands.operate import verdict

    verdict(**options)


COMMANDS = (audit, replay, review, report, shadow, verdict)

"""The commands that operate a running service. Like the others, each imports what it needs when it runs."""

from collections.abc import Callable
from typing import Any

import click

from heeler.cli.options import as_json, config, url

_revision = click.option(
    "--revision", type=click.IntRange(1), metavar="N", help="Only if the plan is still at this revision."
)


def _order(command: Callable[..., None]) -> Callable[..., None]:
    note = click.option("--note", default="", metavar="TEXT", help="For the audit trail.")
    return note(url(config(command)))


@click.command()
@click.argument("id")
@_revision
@click.option(
    "--option", type=click.IntRange(1), metavar="N", help="Run this option, as `incidents ID` numbers them."
)
@click.option("--override", is_flag=True, help="Run it though someone has rejected it.")
@_order
def approve(**options: Any) -> None:
    """Let an incident's plan run."""
    from heeler.cli.commands.operate import answer

    answer("approve", **options)


@click.command()
@click.argument("id")
@_revision
@_order
def reject(**options: Any) -> None:
    """Keep an incident's plan from running."""
    from heeler.cli.commands.operate import answer

    answer("reject", **options)


@click.command()
@_order
def pause(**options: Any) -> None:
    """Stop all effects at once."""
    from heeler.cli.commands.operate import pause

    pause("pause", **options)


@click.command()
@_order
def resume(**options: Any) -> None:
    """End a pause, and decide every open incident afresh."""
    from heeler.cli.commands.operate import pause

    pause("resume", **options)


@click.command()
@click.argument("node")
@_order
def done(**options: Any) -> None:
    """Say that a node's repair, or its stuck step, is done.

    The node is validated, and its symptom looked for again, before it goes back.
    """
    from heeler.cli.commands.operate import hand_back

    hand_back("done", **options)


@click.command()
@click.argument("node")
@_order
def retry(**options: Any) -> None:
    """Try a node's stuck step, or a quarantined incident, again."""
    from heeler.cli.commands.operate import hand_back

    hand_back("retry", **options)


@click.command()
@as_json
@url
@config
def repairs(**options: Any) -> None:
    """List the repairs by rack, deferred ones too."""
    from heeler.cli.commands.repairs import repairs

    repairs(**options)


@click.command()
@click.argument("nodes")
@click.option(
    "--wait/--no-wait", default=True, help="Print each result, and exit 2 unless all pass. [default]"
)
@url
@config
def validate(**options: Any) -> None:
    """Run the validation ladder on some nodes.

    NODES is a host list such as gpu[001-064]. Each is closed to new work, and tested once it is empty.
    """
    from heeler.cli.commands.validate import validate

    validate(**options)


@click.command()
@click.argument("nodes")
@_order
def remove(**options: Any) -> None:
    """Say that some nodes have left the cluster.

    NODES is a host list such as gpu[001-064]. Their incidents close, and they stop counting in budgets,
    spares and reports.
    """
    from heeler.cli.commands.operate import remove

    remove(**options)


COMMANDS = (approve, reject, pause, resume, done, retry, repairs, validate, remove)

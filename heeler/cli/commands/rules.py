"""`heeler rules`."""

from collections.abc import Sequence
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.inputs.paths import read
from heeler.cli.render import json_output
from heeler.cli.settings import Settings
from heeler.events.record import plain
from heeler.policies.policy import Policy
from heeler.policies.rules.engine import LONGEST_LINE
from heeler.policies.rules.rule import LOGS
from heeler.sources.host.rule_drafts import drafted_rule


@click.command()
@click.argument("paths", metavar="[PATH...]", nargs=-1)
@click.option("--draft", metavar="LINE", help="Print a rule for this line, or this template, to edit.")
@click.option("--log", type=click.Choice(LOGS), help="The log that the draft is for. [default: kernel]")
@flags.as_json
@flags.format
@flags.config
def rules(
    paths: Sequence[str],
    draft: str | None,
    log: str | None,
    as_json: bool,
    format: str | None,
    config: Path | None,
) -> None:
    """List the log rules, try them on a file, or draft one.

    They are listed in the order in which they are tried. With a PATH, it shows which rule takes each line,
    and the errors that no rule takes. With --draft, it prints a rule to add to heeler.toml.
    """
    if draft is not None:
        click.echo(drafted_rule(draft, log), nl=False)
    elif paths:
        _show_lines(paths, settings.load(config), format, as_json)
    else:
        _list(settings.load(config).policy, as_json)


def _list(policy: Policy, as_json: bool) -> None:
    in_order = policy.catalogue.rules.rules
    if as_json:
        json_output.print_json(
            rules=[{"name": name, **rule.model_dump(mode="json")} for name, rule in in_order.items()]
        )
        return
    width = max(map(len, in_order))
    for name, rule in in_order.items():
        fault = policy.catalogue[rule.fault or policy.catalogue.classify(rule.finding or "", None, "")]
        meaning = "By its code" if rule.finding in ("xid", "sxid") else f"{fault.title} ({fault.remedy})"
        click.echo(
            plain(f"{name:{width}}  {','.join(rule.logs):15}  {'It is over: ' if rule.ends else ''}{meaning}")
        )


def _show_lines(paths: Sequence[str], loaded: Settings, format: str | None, as_json: bool) -> None:
    rows: list[dict[str, object]] = []

    def show(path: str, number: int, line: str, taken_by: str) -> None:
        if as_json:
            rows.append(
                {"path": path, "line": number, "text": plain(line, LONGEST_LINE), "taken_by": taken_by}
            )
        else:
            click.echo(f"{path}:{number}: {plain(line)}\n    {plain(taken_by)}")

    taken = read(paths, None, None, loaded, format, on_line=show)
    if as_json:
        json_output.print_json(lines=rows)
    json_output.warn_of_problems(taken)
    taken.require_something()

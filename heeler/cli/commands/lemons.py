"""`heeler lemons`."""

from collections.abc import Sequence
from pathlib import Path

import click
from rich import box
from rich.table import Table
from rich.text import Text

from heeler.agents.history.risk_ranking import Offender, Ranking
from heeler.cli import flags, settings
from heeler.cli.inputs.audit_log import Place, opened
from heeler.cli.inputs.paths import read
from heeler.cli.render import json_output
from heeler.cli.render.incidents import IncidentPrinter, counted
from heeler.errors import HeelerError
from heeler.events.record import plain
from heeler.streams.audit.reader import newest
from heeler.streams.audit.replay import last_owner
from heeler.streams.offline import informed
from heeler.wording import named_part


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--export", type=flags.path, metavar="FILE", help="Read this export of the audit trail.")
@click.option("--data-dir", type=flags.path, metavar="DIR", help="Read this data directory.")
@click.option("--broker", metavar="kafka://HOST:PORT", help="Read this broker.")
@flags.url
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="Rows in each table.")
@flags.as_json
@flags.at
@flags.node
@flags.config
def lemons(
    paths: Sequence[str],
    export: Path | None,
    data_dir: Path | None,
    broker: str | None,
    url: str | None,
    top: int,
    as_json: bool,
    at: str | None,
    node: str | None,
    config: Path | None,
) -> None:
    """Rank the nodes and GPUs that are likeliest to fail again.

    Each PATH is read as by triage. With none it asks the configured service or, if that is not running, reads
    its broker or data directory.
    """
    loaded, place = settings.load(config), Place(export, data_dir, broker, url)
    if paths and place != Place():
        raise HeelerError("name either files, or one of --export, --data-dir, --broker and --url")
    if paths:
        taken = read(paths, at, node, loaded)
        owner = informed(taken.signals(), loaded.site.cluster, loaded.policy, taken.at)
        json_output.warn_of_problems(taken)
        taken.require_something()
        ranking = owner.ranking(taken.at)
    elif at or node:
        raise HeelerError("--at and --node are for files, and none is named")
    else:
        ranking = _from_trail(place, loaded.site)
    if as_json:
        json_output.print_json(**dict(ranking))
    else:
        _show(ranking, top)


def _from_trail(place: Place, site: settings.Site) -> Ranking:
    with opened(place, site) as trail:
        latest = newest(trail.pager) if trail.pager else None
        found = last_owner(trail.records(latest))
    if found is None:
        raise HeelerError(f"{trail.name} holds neither its start nor a snapshot of the owner's state")
    owner, at = found
    return owner.ranking(at)


def _show(ranking: Ranking, top: int) -> None:
    report, when = IncidentPrinter(), f"as of {ranking.at:%Y-%m-%d %H:%M} UTC"
    if not ranking.nodes:
        report.line(f"No node has a fault on its record, {when}", "bold")
        return
    bad = sum(one.lemon for one in ranking.nodes)
    lemons = counted(bad, "lemon") if bad else "no lemon"
    report.line(f"{counted(len(ranking.nodes), 'node')} with a record, and {lemons}, {when}", "bold")
    for title, offenders in (("Node", ranking.nodes), ("GPU", ranking.gpus)):
        if offenders:
            report.line("")
            report.show(_table(title, offenders[:top]))
        if len(offenders) > top:
            report.line(f"And {len(offenders) - top:,} more; see --top or --json.", "dim")
    report.line("")
    report.line(
        "Risk is the chance of a fault in its next week of service, and that over a clean record's.", "dim"
    )


def _table(title: str, offenders: Sequence[Offender]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for heading in (title, "Risk", "", "Faults", "Latest (UTC)", "Kinds", "State"):
        table.add_column(
            heading, justify="right" if heading in ("Risk", "", "Faults") else "left", overflow="fold"
        )
    for one in offenders:
        until = f" to {one.probation_until:%m-%d}" if one.probation_until and one.state == "probation" else ""
        cells = (
            named_part(one.component),
            f"{one.chance:.0%}" if one.chance >= 0.01 else "<1%",
            f"x{one.times_usual:,.0f}",
            f"{one.faults:,}",
            f"{one.last:%Y-%m-%d %H:%M}",
            ", ".join(one.kinds[:3]).replace("_", " "),
            ("lemon, " if one.lemon else "") + one.state.replace("_", " ") + until,
        )
        table.add_row(*(Text(plain(cell)) for cell in cells), style="bold red" if one.lemon else "")
    return table

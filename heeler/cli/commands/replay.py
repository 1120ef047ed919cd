"""`heeler replay`."""

from pathlib import Path

import click

from heeler import __version__
from heeler.cli import flags, settings, trail_flags
from heeler.cli.inputs.audit_log import Place, opened
from heeler.cli.render import json_output
from heeler.cli.render.incidents import IncidentPrinter, counted
from heeler.errors import HeelerError
from heeler.streams.audit.replay import Replayed
from heeler.streams.audit.replay import replay as repeat
from heeler.streams.audit.what_if import Change, Choice, WhatIf, what_if
from heeler.wording import listed, named_part, usd

_UNKNOWN = (
    "What would have followed is unknown: the trail holds only what came of the recorded decisions. "
    "Each incident is compared up to its first change, and the dollars are expected, not measured."
)
_MOST_NAMED = 12


@click.command(epilog=trail_flags.WHERE)
@trail_flags.reads_a_trail
@click.option("--config", type=flags.path, metavar="FILE", help="Decide by the policy in this file instead.")
@flags.as_json
def replay(place: Place, config: Path | None, as_json: bool) -> None:
    """Make every decision again, and show any that differs.

    Nothing is carried out. With the recorded policy, a difference is an error and it exits 2.
    """
    other = settings.load(config) if config else None
    # A file that is only a policy does not say where the service is.
    site = other.site if other and other.site.model_fields_set else settings.load(None).site
    with opened(place, site) as trail:
        if other:
            compared = what_if(trail.records(), other.policy, keep_mode=not other.names_mode)
            _show_comparison(compared, as_json)
        else:
            _show_repeat(repeat(trail.records()), as_json)


def _show_repeat(result: Replayed, as_json: bool) -> None:
    if as_json:
        json_output.print_json(**dict(result))
    else:
        verdict = "Differences" if result.differing else "No difference"
        click.echo(f"{verdict}: {result.inputs:,} records read again, and {result.outputs:,} written again.")
        for difference in result.differences:
            click.echo(f"After record {difference.sequence}: {difference.what}")
        if result.left_out:
            why = "from before the first snapshot"
            if result.other_releases:
                why += f", or written by Heeler {listed(result.other_releases)}"
            click.echo(f"Left out: {counted(result.left_out, 'record')} {why}.")
    if result.differing:
        raise HeelerError(f"{counted(result.differing, 'step')} came out otherwise than the trail records")


def _show_comparison(result: WhatIf, as_json: bool) -> None:
    saves = round(sum(change.saves_usd or 0 for change in result.changed), 2)
    if as_json:
        json_output.print_json(**dict(result), saves_usd=saves, caveat=_UNKNOWN)
        return
    report = IncidentPrinter()
    changed = f"{len(result.changed):,}" if result.changed else "none"
    report.line(f"Of {counted(result.incidents, 'incident')}, the decision changes for {changed}.", "bold")
    report.line(f"Settings that differ: {_some(result.settings) or 'none'}.")
    for change in result.changed:
        report.line("")
        report.line(_heading(change), "bold")
        report.line(f"  Recorded  {_choice(change.recorded)}")
        report.line(f"  Other     {_choice(change.other)}")
        if change.saves_usd:
            report.line(f"  By the other policy's prices, its choice costs {_against(change.saves_usd)}.")
    report.line("")
    if saves:
        report.line(f"In all, by its own prices, the other policy's choices cost {_against(saves)}.")
    if pairs := [(one.recorded, one.other) for one in result.repriced if one.recorded and one.other]:
        was, now = (sum(choice.total_usd for choice in side) for side in zip(*pairs, strict=True))
        same = counted(len(pairs), "decision")
        report.line(f"The same choice at another price: {same}, from {usd(was)} to {usd(now)}.")
    if result.not_replayed:
        report.line(f"Not replayed, since they act before a finding is made: {_some(result.not_replayed)}.")
    if others := [release for release in result.releases if release != __version__]:
        report.line(f"Heeler {listed(others)} wrote some of the trail, which may also change decisions.")
    report.line(_UNKNOWN, "dim")


def _heading(change: Change) -> str:
    cause = change.cause
    return (
        f"{change.incident}  {change.time:%Y-%m-%d %H:%M} UTC  {named_part(cause.component)}: {cause.title}"
    )


def _choice(choice: Choice | None) -> str:
    if choice is None:
        return "No such incident."
    return f"{choice.summary} {usd(choice.total_usd)}{', needs approval' if choice.needs_approval else ''}"


def _against(saves: float) -> str:
    return f"{usd(abs(saves))} {'less' if saves > 0 else 'more'}"


def _some(names: tuple[str, ...]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")

"""The report for a person at a terminal. Other people's words are only ever printed as plain text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

import click
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from heeler.agents.history.blind_spots import BlindSpot
from heeler.agents.history.unexplained import Unexplained
from heeler.cli.render import options, terminal
from heeler.events.inbox import Finding
from heeler.events.incidents import Incident, Symptom
from heeler.events.record import plain
from heeler.sources.reading import Reading
from heeler.wording import named_blast, named_incident, named_nodes, named_part, named_sign, usd

_WIDTH = 110
_IN_FULL = 10  # open incidents; the rest get a line each
_LISTED = 6


class IncidentPrinter:
    def __init__(self, details: bool = False, look_ahead: timedelta | None = None) -> None:
        """With `details`, an incident also shows its assumptions, every option and every sample line."""
        self._details, self._look_ahead = details, look_ahead
        self._console = terminal.console(_WIDTH)

    def incidents(
        self, incidents: Sequence[Incident], at: datetime | None = None, unexplained: int = 0
    ) -> None:
        """The most urgent come first. `unexplained` counts the kinds of error line that no rule takes."""
        urgent = sorted((incident for incident in incidents if incident.status == "open"), key=_urgency)
        closed = [incident for incident in incidents if incident.status != "open"]
        asking = len({incident.action or incident.id for incident in urgent if _needs_approval(incident)})
        headline = counted(len(urgent), "open incident") if urgent else "No open incidents"
        if asking:
            headline += f", {asking} needing approval"
        if unexplained:
            kinds = counted(unexplained, "kind")
            headline += f", {'and' if urgent else 'but'} {kinds} of error that no rule explains"
        if at:
            headline += f", as of {_moment(at)}"
        self.line(headline, "bold")
        for incident in urgent[:_IN_FULL]:
            self.incident(incident)
        if rest := [*urgent[_IN_FULL:], *closed]:
            self.line("")
        for incident in rest:
            outcome = (
                incident.decision.summary if incident.status == "open" else f"{incident.status.capitalize()}."
            )
            self.line(
                f"{incident.id}  {_moment(incident.opened_at)}  {named_incident(incident)}. {outcome}", "dim"
            )

    def incident(self, incident: Incident) -> None:
        decision = incident.decision
        colour = "red" if decision.when == "now" else "cyan" if decision.when == "never" else "yellow"
        title = _text(named_incident(incident), f"bold {colour}")
        self.line("")
        self.show(Text("  ").join([title, _text(incident.id, "dim")]))
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", width=8)
        grid.add_column(overflow="fold")
        for label, style, texts in self._rows(incident):
            for index, text in enumerate(filter(None, texts)):
                grid.add_row("" if index else label, _text(text, style))
        self.show(Padding(grid, (0, 0, 0, 2), expand=False))
        if self._details and decision.options:
            self.show(Padding(options.table(decision.options), (0, 0, 0, 2), expand=False))
            self.line(f"The price of leaving a fault covers {options.period(self._look_ahead)}.", "dim")

    def _rows(self, incident: Incident) -> Iterator[tuple[str, str, Iterable[str | None]]]:
        """Each row's label, style and lines. What to do and what it costs come first."""
        cause, decision = incident.cause, incident.decision
        if incident.status != "open":
            merged = f" into {incident.merged_into}" if incident.merged_into else ""
            yield "Status", "", [incident.status + merged]
        yield "Do", "bold", [decision.summary]
        if decision.options:  # a tenant is shown none
            yield "Cost", "", [options.cost(decision.options[0], self._look_ahead)]
        yield "Approval", "magenta", [_approval(incident)]
        yield "Plan", "", [_progress(incident)]
        yield "Why", "", [decision.why]
        samples = sorted(incident.symptoms, key=lambda symptom: symptom.fault != cause.kind)
        yield "Evidence", "", map(_sample, samples if self._details else samples[:1])
        yield "Nearby", "", [f"{one.time:%H:%M:%S} {one.node}: {one.sample}" for one in incident.unexplained]
        yield "Seen", "", [_some([_symptom(symptom) for symptom in incident.symptoms])]
        yield (
            "Cause",
            "",
            [f"{cause.origin}, {cause.confidence:.0%} sure, since {_moment(incident.opened_at)}"],
        )
        yield "Affects", "", [named_blast(incident.blast_radius)]
        if self._details:
            yield "Assumes", "dim", decision.assumptions
        elif decision.options:
            yield "Instead", "dim", options.alternatives(decision.options, self._look_ahead)

    def details_hint(self, incidents: Sequence[Incident], how: str) -> None:
        if not self._details and any(incident.status == "open" for incident in incidents):
            self.line(f"For every option and the assumptions behind the prices, {how}.", "dim")

    def unexplained(self, ranked: Sequence[Unexplained]) -> None:
        if not ranked:
            return
        self.line("")
        self.line("Errors that no rule explains", "bold")
        shown = ranked if self._details else ranked[:_LISTED]
        for one in shown:
            where = (
                named_nodes(one.nodes) if one.node_count == len(one.nodes) else f"{one.node_count:,} nodes"
            )
            before = f", {one.seconds_before:,.0f} s before {one.incident}" if one.incident else ""
            self.line(f"{one.count:,}x on {where}{before}: {one.sample}")
        more = f"{len(ranked) - len(shown):,} more are in --json. " if len(ranked) > len(shown) else ""
        self.line(f"{more}To write a rule for one, run: heeler rules --draft 'LINE'", "dim")

    def blind_spots(self, spots: Sequence[BlindSpot]) -> None:
        if spots:
            self.line("")
            self.line("Not seen", "bold")
        for spot in spots:
            self.line(spot.text)

    def harmless(self, findings: Sequence[Finding]) -> None:
        counts: Counter[str] = Counter()
        for finding in findings:
            if finding.incident is None:
                counts[named_sign(finding)] += finding.count
        if counts:
            self.line("")
            self.line(
                "Seen, and no incident: " + _some([f"{name} x{n:,}" for name, n in counts.most_common()]),
                "dim",
            )

    def inputs(self, readings: Sequence[Reading]) -> None:
        formats = Counter(reading.format for reading in readings if reading.format)
        records = counted(sum(reading.records for reading in readings), "record")
        kinds = ", ".join(f"{count} {format}" for format, count in formats.most_common())
        self.line("")
        self.line(
            f"Read {records} from {formats.total()} of {counted(len(readings), 'input')} ({kinds}).", "dim"
        )

    def line(self, text: str, style: str = "") -> None:
        self.show(_text(text, style))

    def show(self, renderable: RenderableType) -> None:
        with self._console.capture() as capture:
            self._console.print(renderable)
        click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()), color=True)


def _needs_approval(incident: Incident) -> bool:
    """Whether the plan waits for approval. An observed plan asks nobody, and says what `auto` would ask."""
    if incident.approval:
        return incident.approval.answer is None
    return incident.decision.needs_approval and incident.action_state in (None, "observed")


def _approval(incident: Incident) -> str | None:
    approval = incident.approval
    if approval is None:
        return incident.decision.approval_reason
    if approval.answer == "expired":
        return "No one answered in time, so an option that needs no approval was taken."
    if approval.answer:
        return f"{approval.answer.capitalize()} by {approval.by}."
    hourly = incident.decision.waiting_usd_per_hour
    return approval.reason + (f" Waiting costs {usd(hourly)} an hour." if hourly else "")


def _progress(incident: Incident) -> str | None:
    state, approval = incident.action_state, incident.approval
    if state is None or state == "observed":
        return None
    asks = approval is not None and approval.answer is None
    detail = (
        f"`heeler approve {incident.id} --revision {incident.revision}` lets it run."
        if asks and state != "stuck"
        else incident.action_detail
    )
    return f"{state.replace('_', ' ').capitalize()}, revision {incident.revision}. {detail}"


def _urgency(incident: Incident) -> tuple[bool, bool, int, datetime]:
    when = incident.decision.when
    return when != "now", when == "never", -incident.blast_radius.gpus, incident.opened_at


def _symptom(symptom: Symptom) -> str:
    text = named_sign(symptom) + (f" x{symptom.count:,}" if symptom.count > 1 else "")
    text += f" on {symptom.nodes:,} nodes" if symptom.nodes > 1 else ""
    return text + (f" ({', '.join(symptom.sources)})" if len(symptom.sources) > 1 else "")


def _sample(symptom: Symptom) -> str:
    return f"{symptom.time:%H:%M:%S} {named_part(symptom.component)}: {symptom.text}"


def _some(items: Sequence[str]) -> str:
    return "; ".join(items[:_LISTED]) + (f"; and {len(items) - _LISTED} more" if len(items) > _LISTED else "")


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def _text(text: str, style: str = "") -> Text:
    return Text(plain(text, 2000), style)

"""The report for a person at a terminal. Other people's words are only ever printed as plain text."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import click
from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from heeler.events.inbox import Finding
from heeler.events.incidents import Decision, Incident, Option, Symptom
from heeler.events.record import plain
from heeler.sources.reading import Reading
from heeler.wording import named_blast, named_incident, named_part, named_sign, option_prices, usd

_WIDTH = 110
_IN_FULL = 10  # open incidents; the rest get a line each
_ROWS = 4
_LISTED = 6


class IncidentPrinter:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._console.width = min(self._console.width, _WIDTH) if self._console.is_terminal else _WIDTH

    def incidents(self, incidents: Sequence[Incident], at: datetime | None = None) -> None:
        """The most urgent come first."""
        urgent = sorted((incident for incident in incidents if incident.status == "open"), key=_urgency)
        closed = [incident for incident in incidents if incident.status != "open"]
        asking = len({incident.action or incident.id for incident in urgent if _needs_approval(incident)})
        headline = counted(len(urgent), "open incident") if urgent else "No open incidents"
        headline += f", {asking} needing approval" * bool(asking) + (f", as of {_moment(at)}" if at else "")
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

    def incident(self, incident: Incident, in_full: bool = False) -> None:
        cause, decision = incident.cause, incident.decision
        colour = "red" if decision.when == "now" else "cyan" if decision.when == "never" else "yellow"
        self.line("")
        self.show(
            Text("  ").join([_text(named_incident(incident), f"bold {colour}"), _text(incident.id, "dim")])
        )
        rows: list[tuple[str, RenderableType]] = []
        if incident.status != "open":
            rows.append(
                (
                    "Status",
                    _text(incident.status + f" into {incident.merged_into}" * bool(incident.merged_into)),
                )
            )
        rows.append(("Do", _text(decision.summary, "bold")))
        if approval := _approval(incident):
            rows.append(("Approval", _text(approval, "magenta")))
        if progress := _progress(incident):
            rows.append(("Plan", _text(progress)))
        rows += [
            (
                "Cause",
                _text(f"{cause.origin}, {cause.confidence:.0%} sure, since {_moment(incident.opened_at)}"),
            ),
            ("Seen", _text(_some([_symptom(symptom) for symptom in incident.symptoms]))),
            ("Blast", _text(named_blast(incident.blast_radius))),
            ("Why", _text(decision.why)),
            *(
                ("" if index else "Assumes", _text(text, "dim"))
                for index, text in enumerate(decision.assumptions)
            ),
        ]
        if in_full:
            rows += [
                ("" if i else "Samples", _text(_sample(symptom)))
                for i, symptom in enumerate(incident.symptoms)
            ]
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", width=8)
        grid.add_column(overflow="fold")
        for row in rows:
            grid.add_row(*row)
        self.show(Padding(grid, (0, 0, 0, 2), expand=False))
        if decision.options:  # a tenant is shown none
            self.show(Padding(_options(decision, in_full), (0, 0, 0, 2), expand=False))

    def unexplained(self, findings: Sequence[Finding]) -> None:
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
    """An observed plan asks nobody, and says what `auto` would ask."""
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
    return approval.reason + f" Waiting costs {usd(hourly)} an hour." * bool(hourly)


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


def _options(decision: Decision, in_full: bool) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", collapse_padding=True
    )
    table.add_column("", no_wrap=True)
    table.add_column("When", no_wrap=True)
    table.add_column("Remedy", no_wrap=True)
    for ledger in ("Scheduler", "CFO", "Operator", "Total"):
        table.add_column(ledger, justify="right", no_wrap=True)
    table.add_column("")
    for index, option in enumerate(decision.options if in_full else _worth_seeing(decision.options)):
        amounts = option_prices(option)
        note = "" if option.allowed else option.refusal if in_full and option.refusal else "ruled out"
        mark = "" if index else ">"
        cells = (
            f"{index + 1}{mark}" if in_full else mark,
            option.when.replace("_", " "),
            option.remedy.replace("_gpu", " GPU").replace("_", " "),
            *amounts,
            note,
        )
        table.add_row(*map(_text, cells), style="bold" if index == 0 else "" if option.allowed else "dim")
    return table


def _worth_seeing(options: Sequence[Option]) -> list[Option]:
    """The best for each `when`, then other remedies, then doing nothing."""
    allowed = [option for option in options if option.allowed]
    best = list({option.when: option for option in reversed(allowed)}.values())
    shown = [*best, *(option for option in allowed if option not in best)][:_ROWS]
    shown += [option for option in options if option.remedy == "none"]
    if len(allowed) == 1:
        shown += [option for option in options if option.remedy == "reboot" and option.when == "now"]
    return [option for option in options if option in shown]


def _urgency(incident: Incident) -> tuple[bool, bool, int, datetime]:
    when = incident.decision.when
    return when != "now", when == "never", -incident.blast_radius.gpus, incident.opened_at


def _symptom(symptom: Symptom) -> str:
    text = named_sign(symptom) + f" x{symptom.count:,}" * (symptom.count > 1)
    text += f" on {symptom.nodes:,} nodes" * (symptom.nodes > 1)
    return text + f" ({', '.join(symptom.sources)})" * (len(symptom.sources) > 1)


def _sample(symptom: Symptom) -> str:
    return f"{symptom.time:%H:%M:%S} {named_part(symptom.component)}: {symptom.text}"


def _some(items: Sequence[str]) -> str:
    return "; ".join(items[:_LISTED]) + f"; and {len(items) - _LISTED} more" * (len(items) > _LISTED)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{('es' if noun.endswith('ch') else 's') * (number != 1)}"


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def _text(text: str, style: str = "") -> Text:
    return Text(plain(text, 2000), style)

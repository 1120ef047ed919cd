"""The shadow report."""

from collections.abc import Iterator
from statistics import median

from heeler.views.render.document import Block, Heading, ReportDocument, Text, facts, note, table
from heeler.views.shadow import Shadow, ShadowComparison, Verdict
from heeler.views.writeups.figures import moment, period, took

_VERDICTS: dict[Verdict, tuple[str, str]] = {
    "agreed": ("Agreed", "Others took the node too, and no later"),
    "earlier": ("Earlier", "Others took the node too, later"),
    "missed": ("Missed", "Others cordoned a node in which Heeler had found nothing"),
    "would_leave": ("Would have left", "Others cordoned a node that Heeler would have kept in service"),
    "stayed_healthy": ("Stayed healthy", "Heeler would have drained a node that then worked for a day"),
    "unheeded": ("Unheeded", "No one took the node, and it stayed dead or did more harm"),
    "undecided": ("Undecided", "No one took the node, and too little has been seen of it since"),
}


def paper(shadow: Shadow) -> ReportDocument:
    leads = [case.lead_seconds or 0 for case in shadow.cases if case.verdict == "earlier"]
    summary = {
        "Covers": period(shadow.start, shadow.end),
        "Median lead, where earlier": took(median(leads)) if leads else None,
    }
    blocks = (facts(summary), *_verdicts(shadow), *_precision(shadow))
    return ReportDocument(
        title=f"Cluster {shadow.cluster}: observed plans, and what others did", blocks=blocks
    )


def _verdicts(shadow: Shadow) -> Iterator[Block]:
    if not shadow.sees_closures:
        yield Text(text="No scheduler has reported on its nodes, so no one else's drains could be seen.")
    rows = ((name, f"{shadow.counts[verdict]:,}", meaning) for verdict, (name, meaning) in _VERDICTS.items())
    yield table("Verdict | >Cases | Meaning", rows)
    if shadow.cases:
        yield Heading(text="Cases")
        yield table("Time (UTC) | Incident | Verdict | What happened", map(_case, shadow.cases))


def _case(case: ShadowComparison) -> tuple[str, ...]:
    verdict = _VERDICTS[case.verdict][0] + (
        f" by {took(case.lead_seconds or 0)}" if case.verdict == "earlier" else ""
    )
    heeler = f"{case.cause}. Heeler: {case.plan}" if case.plan else f"{case.nodes}:"
    marked = "" if case.right is None else f"(Marked {'right' if case.right else 'wrong'}.)"
    return (
        moment(case.time),
        case.incident or "",
        verdict,
        " ".join(filter(None, [heeler, case.others, marked])),
    )


def _precision(shadow: Shadow) -> Iterator[Block]:
    yield Heading(text="Precision")
    rows = (
        (
            one.title,
            *(f"{n:,}" for n in (one.incidents, one.right, one.wrong)),
            "-" if one.precision is None else f"{one.precision:.0%}",
        )
        for one in shadow.precision
    )
    yield table("Fault | >Incidents | >Right | >Wrong | >Precision", rows)
    yield note("Precision counts only what operators have marked, with `heeler verdict ID right` or `wrong`.")

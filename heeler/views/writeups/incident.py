"""An incident's review."""

from collections.abc import Iterator

from heeler.events.commands import Opinion
from heeler.events.incidents import Approval, Option
from heeler.policies.remedies import named_option
from heeler.views.render.document import Block, Heading, Lines, ReportDocument, Text, facts, note, table
from heeler.views.review import Review
from heeler.views.writeups.figures import COST_COLUMNS, KINDS, amount, by_ledger, dollars, moment, took
from heeler.wording import listed, named_blast, named_incident, named_part, option_prices, usd


def paper(review: Review) -> ReportDocument:
    sections = (_summary, _timeline, _cause, _blast, _options, _cost)
    blocks = [block for section in sections for block in section(review)]
    policy = f"Decided by Heeler {review.release}. " if review.release else ""
    blocks.append(note(f"{policy}In the audit trail, the incident begins at record {review.first_record}."))
    return ReportDocument(
        title=f"{review.incident.id}: {named_incident(review.incident)}", blocks=tuple(blocks)
    )


def _summary(review: Review) -> Iterator[Block]:
    incident, durations = review.incident, review.durations
    lost = review.actual.total_usd + review.sunk.total_usd
    times = {
        "Time to detect": (durations.detect, "from the first sign"),
        "Time to decide": (durations.decide, "from detection"),
        "Work recovered": (durations.work_recovered, "after the first sign"),
        "Nodes back": (durations.nodes_recovered, "after the first sign"),
    }
    yield facts(
        {
            "Status": f"{incident.status.capitalize()}, in the cluster {incident.cluster}",
            "First sign": f"{moment(incident.opened_at)} UTC",
            "Decision": review.decision.summary,
            "Approval": _answer(review.approval) if review.approval else None,
            "Carried out": "Yes" if review.carried_out else f"Heeler touched nothing ({review.mode} mode)",
            **{
                name: None if seconds is None else f"{took(seconds)} {since}"
                for name, (seconds, since) in times.items()
            },
            "Lost": f"{usd(lost)}{f', up to {moment(review.as_of)} UTC' if review.accruing else ''}",
            "Absorbed": listed(review.absorbed),
            "Marked": _mark(review.opinion) if review.opinion else None,
        }
    )
    if not review.whole:
        yield Text(
            text="The start of this incident is no longer in the audit trail, so what follows is in part."
        )


def _answer(approval: Approval) -> str:
    if approval.answer and approval.by:
        return f"{approval.answer.capitalize()} by {approval.by}, through {approval.via}"
    return "Asked for, and not answered"


def _mark(opinion: Opinion) -> str:
    return f"{'Right' if opinion.right else 'Wrong'}, by {opinion.by}. {opinion.note}"


def _timeline(review: Review) -> Iterator[Block]:
    yield Heading(text="Timeline")
    yield table(
        "Time (UTC) | What happened", ((f"{one.time:%Y-%m-%d %H:%M:%S}", one.text) for one in review.timeline)
    )


def _cause(review: Review) -> Iterator[Block]:
    cause, location, cohort = review.incident.cause, review.incident.location, review.incident.cohort
    yield Heading(text="Cause")
    yield facts(
        {
            "Fault": f"{cause.title} (origin: {cause.origin}; confidence {cause.confidence:.0%})",
            "Part": named_part(cause.component),
            "Location": ", ".join(f"{name} {value}" for name, value in location or () if value),
            "Cohort": f"{cohort.affected:,} of {cohort.members:,} nodes affected" if cohort else None,
        }
    )
    for one in review.evidence:
        times = "once" if one.count == 1 else f"{one.count:,} times"
        yield Text(text=f"{one.title}: {times}{f', on {one.nodes:,} nodes' if one.nodes > 1 else ''}.")
        lines = (
            f"{line.time:%H:%M:%S} {line.component.node or line.component.id} {line.source}: {line.text}"
            for line in one.lines
        )
        yield Lines(lines=tuple(lines))


def _blast(review: Review) -> Iterator[Block]:
    yield Heading(text="Blast radius")
    yield Text(text=f"{named_blast(review.blast_radius)}.")
    if review.jobs:
        rows = (
            (job.id, job.tenant or "", job.nodes, f"{job.gpus:,}", amount(job.gpu_hours_lost))
            for job in review.jobs
        )
        yield table("Job | Tenant | Nodes | >GPUs | >GPU-hours lost", rows)


def _options(review: Review) -> Iterator[Block]:
    decision = review.decision
    yield Heading(text="Options")
    yield Text(text=decision.why)
    rows = (_option(option, index == 0) for index, option in enumerate(decision.options))
    yield table(f"Option | {COST_COLUMNS} | Note", rows)
    assumed = f" Assumed: {' '.join(decision.assumptions)}" if decision.assumptions else ""
    yield note(f"As priced at {moment(review.decided_at)} UTC.{assumed}")


def _option(option: Option, chosen: bool) -> list[str]:
    return [named_option(option), *option_prices(option), "Chosen" if chosen else option.refusal or ""]


def _cost(review: Review) -> Iterator[Block]:
    yield Heading(text="Cost")
    rows = {
        "Predicted, from the decision on": review.predicted,
        f"Actual, from the decision on{', so far' if review.accruing else ''}": review.actual,
        "Already lost by then": review.sunk,
    }
    yield table(f"Cost | {COST_COLUMNS}", ([name, *dollars([one])[0]] for name, one in rows.items()))
    if review.by_kind:
        yield by_ledger("Loss", ((KINDS.get(one.name, one.name), one) for one in review.by_kind))
    caveats = ["A prediction is an average over all that might have followed, such as a remedy failing."]
    if not review.carried_out and review.decision.when != "never":
        caveats.append("Heeler did not carry this plan out, so the actual cost is not the plan's.")
    if review.assumed_usd:
        caveats.append(
            f"Of the loss, {usd(review.assumed_usd)} rests on jobs' hints or the policy's figures."
        )
    yield note(" ".join(caveats))

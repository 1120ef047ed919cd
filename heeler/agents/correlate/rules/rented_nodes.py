"""What differs on a rented node: it is replaced and not repaired, and its cloud sets deadlines."""

from datetime import datetime, timedelta

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.rule_context import RuleContext
from heeler.events.record import amended

_LEEWAY = 3  # a checkpoint's grace, for one that is late, for the move, and to spare


def replace_rented(findings: list[EnrichedFinding], context: RuleContext) -> None:
    for finding in findings:
        is_own = finding.part.node is not None or finding.cohort is not None
        if (
            finding.fault.remedy == "repair"
            and is_own
            and context.fleet.machines[finding.node or ""].instance
        ):
            finding.fault = amended(finding.fault, remedy="replace")


def put_off_distant_deadlines(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """A deadline is only a notice until the next checkpoint of the node's work would be its last."""
    for finding in findings:
        if (milder := finding.fault.until_due) and not finding.cleared:
            begins = _acts_from(finding, context)
            has_begun = context.recoveries.has_been_answered(finding.node or "", finding.raw.id)
            if begins and (finding.raw.as_of or context.now) < begins and not has_begun:
                finding.name, finding.fault = milder, context.policy.catalogue[milder]
                if not finding.raw.as_of:
                    context.state.wake_at(begins)


def _acts_from(finding: EnrichedFinding, context: RuleContext) -> datetime | None:
    """None for a notice that has begun."""
    policy, schedule = context.policy, context.fleet.schedule
    intervals = (
        schedule.checkpoint_interval(run, context.now, policy.jobs.checkpoint_every)
        for run in schedule.runs_on(finding.node or "", context.now)
        if not run.job.hints.checkpoint_signal
    )
    lead = max(intervals, default=timedelta()) + _LEEWAY * policy.execution.checkpoint_grace
    return finding.due and finding.due - lead

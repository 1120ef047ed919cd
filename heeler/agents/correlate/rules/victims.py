"""Make what a failed job's other ranks printed a symptom of its first failure."""

from heeler.agents.correlate.enriched_finding import EnrichedFinding, grouped
from heeler.agents.correlate.rule_context import RuleContext
from heeler.events.record import UNKNOWN

_PRINTED = ("watchdog", "nccl", "engine_dead", "job", "no_progress", "slow_job")
_UNEXPLAINED = ("collective_timeout", "network_error", "job_failed")


def attach_victims(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """A failure that shows no culprit adds nothing, and is itself a symptom of whatever else was printed."""
    printed = (one for one in findings if one.failure or (one.raw.kind in _PRINTED and not one.raw.tenant))
    window = context.policy.correlation.follow
    for own in grouped(printed, _job):
        failures = [one for one in own if one.failure and one.fault.effect != "none"]
        for line in (one for one in own if failures and not one.failure):
            failure = min(failures, key=lambda failure: abs(failure.time - line.time))
            is_near = line.time - window <= failure.raw.last and failure.time <= line.raw.last + window
            if not is_near or line.caused_by or failure.root is line or line.fault.effect == "none":
                continue
            says_more = line.raw.kind == "job" and failure.fault.origin == "unknown"
            if (
                (failure.name in _UNEXPLAINED or says_more)
                and failure.caused_by is None
                and line.fault.effect == "crash"
            ):
                failure.caused_by = line
            else:
                line.caused_by = failure


def _job(finding: EnrichedFinding) -> str:
    if finding.failure:
        return finding.failure.job
    return finding.component.id if finding.component.type == "job" else UNKNOWN

"""What a failed remedy means for the evidence."""

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.rule_context import RuleContext
from heeler.agents.state.rows import Attempt
from heeler.events.record import amended
from heeler.policies.policy import Policy
from heeler.policies.remedies import REMEDIES, RESETS, enough_for, rank


def escalate(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """Raise the remedy of each fault that has outlived a weaker one."""
    policy, recoveries = context.policy, context.recoveries
    for finding in findings:
        failed = [one for one in recoveries.attempts_on(finding.node) if _outlived(finding, one, policy)]
        if not failed:
            continue
        finding.outlived = last = max(failed, key=lambda one: (rank(one.remedy), one.ended))
        stronger = REMEDIES[last.remedy].escalates_to or "repair"
        if stronger == "repair" and finding.version_to_blame:  # no repair mends a version
            stronger = "diagnose"
        changes: dict[str, object] = {"remedy": enough_for([stronger, finding.fault.remedy])}
        if last.result == "failed" and finding.fault.effect != "dead":
            changes["effect"] = "unsafe"
        finding.fault = amended(finding.fault, **changes)
        recoveries.clear(finding)


def _outlived(finding: EnrichedFinding, attempt: Attempt, policy: Policy) -> bool:
    if attempt.result in ("failed", "untried"):
        return finding.raw.id in attempt.findings
    # A reboot costs little more than another reset. A repair costs days, and takes a quicker relapse.
    within = policy.execution.probation if attempt.remedy in RESETS else policy.execution.relapse
    back = attempt.remedied < finding.raw.last and finding.time <= attempt.ended + within
    same = finding.kind in attempt.faults and finding.fault.lasts
    return attempt.result == "cured" and back and same

"""Whether a node may go back: it has stayed quiet under test, and its symptom has been looked for again."""

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.execute.step_context import StepContext, StepResult
from heeler.agents.state.rows import NodeRemediation
from heeler.policies.remedies import NEEDS_EMPTY_NODE, is_enough


def recheck(remediation: NodeRemediation, context: StepContext) -> StepResult | None:
    """None if nothing stands in the way."""
    limits, findings = context.policy.execution, context.findings(remediation.node)
    if "validate" in remediation.done and not context.has_come(remediation.since + limits.soak):
        return StepResult("waiting", "It must stay quiet for a while.")
    if remediation.remedy == "validate":
        return _judge_test(remediation, findings, context)
    if remediation.remedied is None:
        return None
    events = [one for one in findings if not one.is_rechecked and one.fault.remedy in NEEDS_EMPTY_NODE]
    if back := [
        one for one in events if one.raw.last > remediation.remedied and one.kind in remediation.faults
    ]:
        return StepResult("failed", f"The fault came back: {back[0].raw.text}")
    states = [one for one in findings if one.is_rechecked and not one.well]
    ours = [] if remediation.handed else [one for one in states if one.raw.id in remediation.findings]
    others = [
        one
        for one in states
        if one.raw.id not in remediation.findings and one.fault.remedy in NEEDS_EMPTY_NODE
    ]
    if (ours or others) and not context.has_come(remediation.since + limits.recheck):
        return StepResult("waiting", f"It waits for {(ours or others)[0].raw.source} to see the fault gone.")
    if still := [one for one in ours if one.raw.last > remediation.remedied]:
        return StepResult("failed", f"The fault is still there: {still[0].raw.text}")
    if ours:
        return StepResult("stuck", f"Nothing has looked again at this: {ours[0].raw.text}")
    if new := [*others, *(one for one in events if _is_beyond(one, remediation))]:
        return StepResult("superseded", f"Another fault has come: {new[0].fault.title}.")
    return None


def _is_beyond(finding: EnrichedFinding, remediation: NodeRemediation) -> bool:
    """Whether the remedy cannot have answered it."""
    if remediation.remedied is None or finding.raw.last > remediation.remedied:
        return True
    stronger = remediation.remedy == "validate" or not is_enough(remediation.remedy, finding.fault.remedy)
    return stronger and finding.raw.id not in remediation.findings


def _judge_test(
    remediation: NodeRemediation, findings: list[EnrichedFinding], context: StepContext
) -> StepResult | None:
    if remediation.action in context.unvalidated:
        return StepResult("waiting", "It waits for its peers' results.")
    if found := [finding for finding in findings if finding.raw.last >= remediation.started]:
        return StepResult("failed", f"{found[0].fault.title}: {found[0].raw.text}")
    return None

"""A fault that began during maintenance does not count against its part."""

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.rule_context import RuleContext


def mark_planned(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """Mark such findings, and silence them for as long as the maintenance goes on."""
    access = context.access
    for finding in findings:
        if (node := finding.node) and context.state.evidence[finding.raw.id].planned:
            finding.planned = True
            finding.silenced = access.in_maintenance(node, context.now) or access.drained_by_person(node)

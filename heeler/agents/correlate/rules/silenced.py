"""Note on each finding the silences that fit it. No silence hides a danger to people or to the building."""

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.rule_context import RuleContext
from heeler.agents.state import silences
from heeler.events.commands import Silence


def note_silences(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """A silence that fits a cause also fits its symptoms, on whatever node."""
    holding = [one for one in context.state.silences.values() if one.holds_at(context.now)]
    for finding in findings if holding else ():
        if not (finding.fault.danger or finding.fault.stops_within):
            fitting = (
                one for one in holding if _fits(one, finding, context) or _fits(one, finding.root, context)
            )
            finding.silences = tuple(fitting)


def _fits(silence: Silence, finding: EnrichedFinding, context: RuleContext) -> bool:
    jobs = {job for run in finding.runs for job in (run.job.id, run.job.alias)}
    if finding.component.type == "job":
        jobs.add(finding.component.id)
    if silence.fault not in (None, finding.name, finding.kind) or (silence.job and silence.job not in jobs):
        return False
    if not silences.names_nodes(silence):
        return True
    return finding.node is not None and silences.covers(
        silence, context.fleet.machines[finding.node], context.policy
    )

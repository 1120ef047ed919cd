"""While a job still hangs on one node that has logged nothing, plan its restart and a test of that node."""

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.rule_context import RuleContext

_HUNG_ON_NODE = "hung_on_node"


def mark_hung_nodes(findings: list[EnrichedFinding], context: RuleContext) -> None:
    for hang in findings:
        stall = hang.caused_by
        if hang.raw.kind != "no_progress" or stall is None or stall.name != "rank_stalled":
            continue
        if stall.caused_by or stall.shared_cause or not (stall.node and stall.runs):
            continue
        # Rank 0 often saves or evaluates while the others wait, so it gets the time of a pause.
        is_rank_0 = stall.failure is not None and stall.failure.ranks == "0"
        if is_rank_0 and context.now < (enough := hang.time + context.policy.detection.longest_pause):
            context.state.wake_at(enough)
            continue
        # The restart ends the hang, and must not end the plan that goes on to test the node.
        if not hang.cleared or context.recoveries.has_been_answered(stall.node, stall.raw.id):
            stall.name, stall.fault = _HUNG_ON_NODE, context.policy.catalogue[_HUNG_ON_NODE]
            context.recoveries.clear(stall)


def may_restart(finding: EnrichedFinding) -> bool:
    """Whether it is a hang of a job that has asked to be restarted if it hangs."""
    return finding.name == _HUNG_ON_NODE and any(run.job.hints.restart_if_hung for run in finding.runs)

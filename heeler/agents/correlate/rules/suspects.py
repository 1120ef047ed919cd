"""Suspect a node on the evidence of several jobs. A job's own faults never count."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from heeler.agents.correlate.enriched_finding import EnrichedFinding, SharedCause, grouped
from heeler.agents.correlate.rule_context import RuleContext
from heeler.agents.correlate.rules.shared_parts import attribute_to
from heeler.events.component import node_component
from heeler.topology.jobs import Run

_SUSPECT = "suspect_node"
_FEWEST_TENANTS = 3  # where all that is known of a node is that it was in their jobs
_BY_CHANCE = 0.2  # the most nodes that may be expected to be in as many failed jobs by accident


def attribute_to_suspects(findings: list[EnrichedFinding], context: RuleContext) -> None:
    failed = [
        finding
        for finding in findings
        if (finding.failure or finding.raw.kind in ("watchdog", "nccl"))
        and finding.fault.effect == "crash"
        and finding.fault.origin in ("hardware", "unknown")
        and not (finding.caused_by or finding.shared_cause or finding.planned)
    ]
    on_nodes = [finding for finding in failed if finding.failure and finding.node]
    for own in grouped(on_nodes, lambda finding: finding.node):
        _judge_culprit(own, context)
    _judge_members([one for one in failed if one.runs and not one.shared_cause and not one.node], context)


def _judge_culprit(own: list[EnrichedFinding], context: RuleContext) -> None:
    """The node was the culprit in each of these failures."""
    node = own[0].node or ""
    for alike in grouped((one for one in own if one.fault.in_several_jobs), lambda one: _spell(one, context)):
        if len({one.failure and one.failure.job for one in alike}) > 1:
            _attribute(alike, node, alike[0].fault.in_several_jobs or "", "", context)
    for rest in grouped((one for one in own if not one.shared_cause), lambda one: _spell(one, context)):
        if len(tenants := _tenants(run for one in rest for run in one.runs)) > 1:
            doubt = f"{node} was the culprit in the jobs of {len(tenants)} tenants."
            _attribute(rest, node, _SUSPECT, doubt, context)


def _judge_members(failed: list[EnrichedFinding], context: RuleContext) -> None:
    """These failures name no culprit. One node may be in more of them than their sizes explain."""
    by_run: dict[Run, list[EnrichedFinding]] = defaultdict(list)
    for finding in failed:
        by_run[finding.runs[0]].append(finding)
    # One tenant's jobs are often one program on the same nodes, so each tenant counts once.
    held: dict[str | None, set[str]] = defaultdict(set)
    for run in by_run:
        held[run.job.tenant].update(run.nodes)
    if len(held) < _FEWEST_TENANTS:
        return
    counts = Counter(node for nodes in held.values() for node in nodes)
    (node, most), (_, next_most) = [*counts.most_common(2), ("", 0)][:2]
    fleet = max(len(context.fleet.machines), len(counts))
    expected = fleet * _chance_of_at_least(most, [len(nodes) / fleet for nodes in held.values()])
    if most >= _FEWEST_TENANTS and most > next_most and expected <= _BY_CHANCE:
        own = [finding for run, findings in by_run.items() if node in run.members for finding in findings]
        doubt = (
            f"{node} is the only node in the failed jobs of {most} tenants. Were jobs placed at random, "
            f"{expected:.2g} nodes would be in as many."
        )
        _attribute(own, context.fleet.machines.name(node), _SUSPECT, doubt, context)


def _chance_of_at_least(count: int, chances: list[float]) -> float:
    """The chance that at least `count` of some independent events happen."""
    exactly = [1.0] + [0.0] * (count - 1)
    for chance in chances:
        exactly = [
            now * (1 - chance) + fewer * chance for now, fewer in zip(exactly, [0, *exactly], strict=False)
        ]
    return max(1 - sum(exactly), 0)


def _spell(finding: EnrichedFinding, context: RuleContext) -> int:
    """A remedy that has cured the node starts the count again."""
    attempts = context.recoveries.attempts_on(finding.node)
    return sum(one.result == "cured" and one.remedied < finding.raw.last for one in attempts)


def _tenants(runs: Iterable[Run]) -> set[str]:
    return {run.job.tenant for run in runs if run.job.tenant}


def _attribute(
    findings: list[EnrichedFinding], node: str, fault: str, doubt: str, context: RuleContext
) -> None:
    attribute_to(findings, SharedCause(node_component(node), fault, doubt), context.policy)
    for finding in findings:
        finding.move_to(node_component(node))
        context.recoveries.clear(finding)

"""Blame the file system, or the package, that the log lines of several nodes name."""

from collections import Counter, defaultdict

from heeler.agents.correlate.enriched_finding import EnrichedFinding, SharedCause, grouped
from heeler.agents.correlate.rule_context import RuleContext
from heeler.agents.correlate.rules.shared_parts import attribute_to, episodes
from heeler.events.component import Component
from heeler.policies.catalogue import SERVICES
from heeler.policies.rules.engine import shared_name

# Two nodes may have one broken installation by accident. They seldom lose one server together by accident.
_FEWEST_NODES = {"file_system": 2, "package": 3}


def attribute_to_shared_services(findings: list[EnrichedFinding], context: RuleContext) -> None:
    policy = context.policy
    for service in SERVICES:
        # A line that a fault of the node's own explains, such as a port that is down, does not count.
        suspects = [
            finding
            for finding in findings
            if service in finding.fault.wider
            and finding.node
            and not (finding.caused_by or finding.shared_cause)
        ]
        # An installation stays broken, so its lines need not come together.
        window = policy.correlation.follow if service == "file_system" else policy.correlation.quiet
        for episode in episodes(suspects, window, policy):
            for name, members in _by_name(episode).items():
                if len({finding.node for finding in members}) >= _FEWEST_NODES[service]:
                    gravest = max(members, key=lambda finding: finding.fault.severity)
                    cause = SharedCause(Component(type=service, id=name), gravest.fault.wider[service])
                    attribute_to(members, cause, policy)


def _by_name(episode: list[EnrichedFinding]) -> dict[str, list[EnrichedFinding]]:
    """One outage has many names: the file system's, its servers' and their addresses.

    All of a node's findings go under the name, of those that it logged, that the most nodes logged.
    """
    by_node = list(grouped(episode, lambda finding: finding.node))
    named = [{_name(finding) for finding in findings} for findings in by_node]
    nodes = Counter(name for names in named for name in names)
    members: dict[str, list[EnrichedFinding]] = defaultdict(list)
    for findings, names in zip(by_node, named, strict=True):
        members[min(names, key=lambda name: (-nodes[name], name[0] == "(", name[0].isdigit(), name))] += (
            findings
        )
    return members


def _name(finding: EnrichedFinding) -> str:
    name = shared_name(finding.raw.sensor)
    is_named = name and name != finding.raw.component.id
    return name if is_named else f"({finding.name.replace('_', ' ')})"

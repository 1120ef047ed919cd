"""A failed part that many nodes depend on, such as an NVLink switch tray, is one repair."""

from collections.abc import Iterable

from heeler.agents.correlate.enriched_finding import EnrichedFinding, grouped


def shared_parts(findings: Iterable[EnrichedFinding]) -> dict[str, str]:
    """For each node whose only repair is that of a part outside it, that part."""
    shared = {}
    needed = (finding for finding in findings if finding.fault.remedy == "repair")
    for own in grouped(needed, lambda finding: finding.node):
        part, *others = {finding.part for finding in own}
        if own[0].node and part.node is None and not others:
            shared[own[0].node] = f"{part.type}/{part.id}"
    return shared


def count_repairs(findings: Iterable[EnrichedFinding]) -> int | None:
    """How many repairs some nodes' findings come to. None if each node is a repair of its own."""
    needed = [finding for finding in findings if finding.node and finding.fault.remedy == "repair"]
    shared = shared_parts(needed)
    return len({shared.get(finding.node or "", finding.node) for finding in needed}) if shared else None

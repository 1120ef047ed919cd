"""Put lost cables down to the switch that explains them. Both ends report one, unless an end is down."""

from collections import defaultdict

from heeler.agents.correlate.enriched_finding import EnrichedFinding, SharedCause, grouped
from heeler.agents.correlate.rule_context import RuleContext
from heeler.agents.correlate.rules.shared_parts import attribute_to, episodes
from heeler.events.component import switch_component
from heeler.events.record import amended
from heeler.policies.policy import Policy
from heeler.topology import blast
from heeler.topology.cabling import Cabling


def attribute_to_switches(findings: list[EnrichedFinding], context: RuleContext) -> None:
    fleet, policy = context.fleet, context.policy
    ends = [finding for finding in findings if finding.component.type == "switch"]
    _clear_both_ends(ends)
    for episode in episodes(ends, policy.correlation.follow, policy):
        losses = _Losses(episode, fleet.fabric.cabling)
        for members in grouped(episode, losses.culprit):
            first = members[0]
            switch = switch_component(losses.culprit(first))
            if losses.is_down(switch.id, members):
                kind = first.fault.wider.get("switch", first.name)
                runs = blast.runs_behind(fleet, switch, first.time)
            else:
                _excuse([finding for finding in members if not losses.is_real(finding)], policy)
                members = [finding for finding in members if losses.is_real(finding)]
                kind, runs = first.name, blast.runs_crossing(fleet, switch.id, first.time)
            attribute_to(members, SharedCause(switch, kind), policy)
            for finding in members:
                finding.runs = runs


def _clear_both_ends(ends: list[EnrichedFinding]) -> None:
    """Clear a lost cable at both ends when one end sees it back.

    A switch that has been replaced never takes back what it reported, but its peer does.
    """
    mended = {
        (finding.raw.sensor, finding.component.id): finding.cleared for finding in ends if finding.cleared
    }
    for finding in ends:
        time = mended.get((finding.component.id, finding.raw.sensor))
        if not finding.cleared and time and time > finding.raw.last:
            finding.cleared = time


def _excuse(findings: list[EnrichedFinding], policy: Policy) -> None:
    """The far switch is up and has missed nothing, so its end of the cable now leads somewhere else."""
    for finding in findings:
        finding.fault = amended(finding.fault, effect="none", remedy="none")


class _Losses:
    def __init__(self, ends: list[EnrichedFinding], cabling: Cabling) -> None:
        self._cabling = cabling
        self._peers: dict[str, set[str]] = defaultdict(set)
        self.reporting = {finding.component.id for finding in ends}
        for finding in ends:
            self._peers[finding.component.id].add(finding.raw.sensor)
            self._peers[finding.raw.sensor].add(finding.component.id)
        self._share = {
            name: len(lost) / len(lost.union(cabling.peers.get(name, ())))
            for name, lost in self._peers.items()
        }

    def culprit(self, finding: EnrichedFinding) -> str:
        """The lower switch, unless the upper is down or has lost most of its peers."""
        cabling, ends = self._cabling, (finding.component.id, finding.raw.sensor)
        lower, upper = sorted(ends, key=lambda name: (cabling.levels.get(name, 1), name))
        for end in (lower, upper):
            if end in cabling.down or (end not in self.reporting and self._share[end] == 1):
                return end
        if finding.raw.sensor in cabling.unreached:
            return finding.component.id
        mostly_gone = len(self._peers[upper]) > 1 and self._share[upper] > max(self._share[lower], 0.5)
        return upper if mostly_gone else lower

    def is_real(self, finding: EnrichedFinding) -> bool:
        """Whether the switch at the far end has lost the cable too, or could not be asked."""
        return finding.raw.sensor in self.reporting or finding.raw.sensor in self._cabling.unreached

    def is_down(self, switch: str, findings: list[EnrichedFinding]) -> bool:
        """Whether the switch is down, or was: all its peers missed it, and it has come back."""
        missed = switch not in self.reporting and self._share[switch] == 1
        return switch in self._cabling.down or (missed and all(finding.cleared for finding in findings))

"""When a fault ended: by a boot, by its source taking it back, or by a remedy."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping
from datetime import datetime

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.state.rows import Attempt
from heeler.agents.state.store import State
from heeler.policies.remedies import NEEDS_EMPTY_NODE, is_enough
from heeler.topology.fleet import Fleet
from heeler.topology.nodes import short_name

_Times = dict[tuple[str, str, str], list[datetime]]  # in order, by fault, sensor and source


class Recoveries:
    """One tick's. A node's past is looked up when it is first wanted."""

    def __init__(self, state: State, under_way: Mapping[str, Attempt], fleet: Fleet) -> None:
        self._state, self._under_way, self._name = state, under_way, fleet.machines.name
        self._attempts: dict[str | None, list[Attempt]] = {}
        self._times: dict[str | None, _Times] = {None: {}}

    def attempts_on(self, node: str | None) -> list[Attempt]:
        if node not in self._attempts:
            attempts = self._attempts[node] = self._state.attempts_on[node]
            if node is not None and node in self._under_way:
                attempts.append(self._under_way[node])
            attempts.sort(key=lambda one: (one.ended, one.remedied, one.action))
        return self._attempts[node]

    def has_been_answered(self, node: str, finding: str) -> bool:
        """Whether a plan has taken the node for that finding."""
        remediation = self._state.remediations.get(node)
        if remediation and finding in remediation.findings:
            return True
        return any(finding in attempt.findings for attempt in self.attempts_on(node))

    def boot_after(self, node: str | None, time: datetime, source: str = "kernel") -> datetime | None:
        if not (times := self._times_on(node)):
            return None
        lists = (times.get(("", "", only), []) for only in ("", source))
        return min((boot for boots in lists for boot in boots[bisect_right(boots, time) :][:1]), default=None)

    def booted_between(self, node: str | None, one: datetime, other: datetime) -> bool:
        boot = self.boot_after(node, min(one, other))
        return boot is not None and boot <= max(one, other)

    def clear(self, finding: EnrichedFinding) -> None:
        """Say when it ended, if it has. Once Heeler treats a node, only a remedy that works ends a fault."""
        raw, attempts = finding.raw, self.attempts_on(finding.node)
        ended = self._ended(finding, raw.last)
        finding.well = bool(ended or finding.replaced)
        finding.cure = next((one for one in attempts if _cures(one, finding)), None)
        if tried := [one for one in attempts if raw.id in one.findings and one.result != "cured"]:
            under_way = tried[-1].result == "under_way"
            ended = None if under_way else self._ended(finding, max(raw.last, tried[-1].ended))
        worked = self._state.evidence[raw.id].worked
        worked = worked if worked and worked > raw.last and finding.fault.cleared_by_boot else None
        ends = (ended, worked, finding.replaced, finding.cure.remedied if finding.cure else None)
        finding.cleared = min(filter(None, ends), default=None)

    def _ended(self, finding: EnrichedFinding, since: datetime) -> datetime | None:
        raw = finding.raw
        # A sensor's clock is coarse: it can raise a fault and take it back within one second.
        sender = self._name(raw.component.node or raw.component.id)
        withdrawals = self._times_on(sender).get((raw.fault, raw.sensor, ""), [])
        times = withdrawals[bisect_left(withdrawals, since) :][:1]
        if finding.fault.cleared_by_boot and (boot := self.boot_after(finding.node, since, raw.source)):
            times.append(boot)
        return min(times, default=None)

    def _times_on(self, node: str | None) -> _Times:
        if node not in self._times:
            times = self._times[node] = {}
            for one in self._state.recoveries_on[short_name(node or "")]:
                if self._name(one.node) == node:
                    insort(times.setdefault((one.fault, one.sensor, one.source), []), one.time)
        return self._times[node]


def _cures(attempt: Attempt, finding: EnrichedFinding) -> bool:
    if attempt.result != "cured" or finding.raw.last > attempt.remedied:
        return False
    needs = finding.fault.remedy
    answered = needs in ("watch", *NEEDS_EMPTY_NODE) and is_enough(attempt.remedy, needs)
    return finding.raw.id in attempt.findings or (answered and not finding.is_rechecked)

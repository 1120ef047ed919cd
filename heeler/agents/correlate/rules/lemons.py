"""A part that keeps failing in one way is a lemon, and needs a repair whatever the catalogue says."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from heeler.agents.correlate.enriched_finding import EnrichedFinding, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.correlate.rule_context import RuleContext
from heeler.agents.state.rows import PastFault
from heeler.agents.state.store import State
from heeler.events.component import Component
from heeler.events.record import amended
from heeler.policies.policy import Policy
from heeler.policies.pricing.probability import more_than
from heeler.topology.fleet import Fleet
from heeler.topology.identity import identity

_Name = Component | str  # a GPU's identity where it is known, and else its place
_Entry = tuple[PastFault, EnrichedFinding | None]  # the finding, while its incident is still held


def is_past_fault(finding: EnrichedFinding) -> bool:
    own = finding.caused_by is None and finding.raw.dated and finding.cohort is None and not finding.planned
    return own and finding.fault.origin == "hardware" and finding.fault.effect == "dead"


def is_hazard_fault(finding: EnrichedFinding) -> bool:
    """Whether a node's own part stopped work, or spoiled it."""
    own = finding.caused_by is None and finding.node is not None and finding.part.node == finding.node
    is_serious = finding.fault.effect in ("crash", "unsafe", "dead") and finding.fault.lasts
    return own and is_serious and finding.cohort is None and not finding.planned


def lone_crashes(findings: Iterable[EnrichedFinding]) -> Iterator[EnrichedFinding]:
    """The first application fault of each job that had them on just one GPU. A bug strikes where it likes."""
    crashes = (
        finding
        for finding in findings
        if (finding.fault.origin, finding.fault.effect, finding.component.type)
        == ("application", "crash", "gpu")
        and finding.caused_by is None
        and len(finding.runs) == 1
        and not finding.planned
    )
    for alike in grouped(crashes, lambda finding: finding.runs[0].id):
        if len({finding.component for finding in alike}) == 1 and alike[0].raw.dated:
            yield alike[0]


def as_history(finding: EnrichedFinding) -> PastFault:
    """What is kept of a closed incident's cause."""
    part = finding.component if finding.cohort else finding.part
    job = finding.runs[0].job if finding.fault.origin == "application" and finding.runs else None
    changes = {
        "component": part,
        "fault": finding.kind,
        "identity": finding.identity if part.type == "gpu" else None,
        "hazard_fault": is_hazard_fault(finding),
        "ended": max(
            finding.cleared or finding.raw.last, finding.cure.ended if finding.cure else finding.time
        ),
        "under": job and (f"tenant {job.tenant}" if job.tenant else f"job {job.id}"),
    }
    return PastFault(**{**vars(finding.raw), **changes})


def mark_lemons(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """Each earlier incident has left one past fault. A GPU's record goes where it goes."""
    state, fleet, policy, recoveries = context.state, context.fleet, context.policy, context.recoveries
    slots = dict(_failing_slots(findings, state, fleet, policy))
    for finding, repeats in (
        *_failing(findings, state, recoveries, fleet, policy),
        *_misblamed(findings, state, recoveries, fleet, policy),
        *slots.items(),
    ):
        finding.repeats, finding.in_slot = repeats, finding in slots
        finding.fault = amended(finding.fault, remedy="repair", origin="hardware")
        recoveries.clear(finding)


def _failing(
    findings: list[EnrichedFinding], state: State, recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> Iterator[tuple[EnrichedFinding, int]]:
    risk = policy.risk
    for own in grouped(filter(is_past_fault, findings), lambda finding: (finding.kind, _name(finding))):
        name = _name(own[0])
        closed = [
            past_fault for past_fault in _strikes_of(name, state, fleet) if past_fault.fault == own[0].kind
        ]
        if len(own) + len(closed) >= risk.lemon_strikes:
            failures: list[datetime] = []
            last, place = None, None
            for past_fault, finding in _record(own, closed):
                time, node = past_fault.time, past_fault.component.node
                apart = (
                    not last or time - last > risk.strike_gap or recoveries.booted_between(node, last, time)
                )
                if apart or node != place:
                    since = _clean_slate(name, past_fault, recoveries, risk.longest_lemon_window)
                    failures = [*(earlier for earlier in failures if earlier >= since), time]
                last, place = max(past_fault.last, last or time), node
                lately = sum(failures[-1] - earlier <= risk.lemon_window for earlier in failures)
                if finding and (lately >= risk.lemon_strikes or len(failures) > risk.lemon_strikes):
                    yield finding, len(failures)


def _failing_slots(
    findings: list[EnrichedFinding], state: State, fleet: Fleet, policy: Policy
) -> Iterator[tuple[EnrichedFinding, int]]:
    """One GPU after another has failed in the same way in one place."""
    on_gpus = (
        finding
        for finding in findings
        if is_past_fault(finding) and finding.part.type == "gpu" and finding.identity
    )
    for own in grouped(on_gpus, lambda finding: (finding.kind, finding.part)):
        place = own[0].kind, own[0].part
        closed = [one for one in state.past_faults_on[own[0].node] if (one.fault, one.component) == place]
        record = _record(own, closed) if len(own) + len(closed) >= policy.risk.lemon_strikes else []
        for past_fault, finding in record:
            since = past_fault.time - policy.risk.longest_lemon_window
            names = (name_of(other, fleet) for other, _ in record if since <= other.time <= past_fault.time)
            gpus = len({name for name in names if isinstance(name, str)})
            if finding and gpus >= policy.risk.lemon_strikes:
                yield finding, gpus


def _misblamed(
    findings: list[EnrichedFinding], state: State, recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> Iterator[tuple[EnrichedFinding, int]]:
    """One tenant's jobs may share a bug. And where many jobs crash, some GPU is bound to be under a few."""
    suspects = list(lone_crashes(findings))
    for held in grouped(suspects, _name):
        name = _name(held[0])
        closed = [past_fault for past_fault in _strikes_of(name, state, fleet) if past_fault.under]
        if len(held) + len(closed) < policy.risk.lemon_jobs:
            continue
        record = _record(held, closed)
        times = [
            *(one.time for one in state.past_faults.values() if one.under),
            *(one.time for one in suspects),
        ]
        for past_fault, finding in record:
            since = _clean_slate(name, past_fault, recoveries, policy.risk.lemon_window)
            own = [other.under for other, _ in record if since <= other.time <= past_fault.time]
            if finding and len(set(own)) >= policy.risk.lemon_jobs:
                gpus = max(sum(fleet.gpus(m.name, policy.jobs.gpus_per_node) for m in fleet.machines), 1)
                elsewhere = sum(since <= time <= past_fault.time for time in times) - len(own)
                if gpus * more_than(len(set(own)) - 1, elsewhere / gpus) < policy.correlation.cohort_chance:
                    yield finding, len(set(own))


def _name(finding: EnrichedFinding) -> _Name:
    return finding.part if finding.shared_cause else finding.identity or finding.part


def _strikes_of(name: _Name, state: State, fleet: Fleet) -> list[PastFault]:
    if isinstance(name, Component):
        failures = state.past_faults_on[name.node]
    else:  # a GPU may have been named only after it failed
        failures = [*state.past_faults_of_part[name], *state.past_faults_of_part["gpu"]]
    return [past_fault for past_fault in failures if past_fault.dated and name_of(past_fault, fleet) == name]


def _record(held: list[EnrichedFinding], closed: list[PastFault]) -> list[_Entry]:
    entries = [
        *((as_history(finding), finding) for finding in held),
        *((past_fault, None) for past_fault in closed),
    ]
    return sorted(entries, key=lambda entry: (entry[0].time, entry[0].id))


def name_of(past_fault: PastFault, fleet: Fleet) -> _Name:
    part = past_fault.component
    if past_fault.identity or part.type != "gpu":
        return past_fault.identity or part
    gpu = fleet.identities.find(part.node or "", part.id, past_fault.time)
    return (gpu and identity(gpu)) or part


def _clean_slate(name: _Name, past_fault: PastFault, recoveries: Recoveries, window: timedelta) -> datetime:
    """Earlier failures do not count. A part known only by its place is taken to be new after a repair."""
    attempts = recoveries.attempts_on(past_fault.component.node) if isinstance(name, Component) else []
    repairs = [
        one.remedied for one in attempts if one.remedy in ("repair", "replace") and one.result == "cured"
    ]
    return max([past_fault.time - window, *(time for time in repairs if time < past_fault.time)])

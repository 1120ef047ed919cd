"""Put what is known of some nodes and their work in the terms that pricing needs."""

from math import inf

from heeler.agents.clues import Clue
from heeler.agents.diagnosis import Diagnosis
from heeler.agents.sharing import need
from heeler.agents.work import Load, slowdown
from heeler.events.duration import hours
from heeler.policies.catalogue import EFFECTS, HANDS_ON, REMEDIES
from heeler.policies.odds import still_passing
from heeler.policies.policy import Policy
from heeler.policies.situation import Situation
from heeler.topology.fleet import Fleet


def situation_of(
    diagnosis: Diagnosis,
    standing: list[Clue],
    nodes: tuple[str, ...],
    load: Load,
    spared: bool,
    fleet: Fleet,
    policy: Policy,
) -> Situation:
    # A measured slowdown prices the job. What explains it says what the node needs.
    standing = [clue for clue in standing if not (clue.is_measured and clue.leader)] or standing
    faults = [clue.fault for clue in standing]
    slowest = max(standing, key=lambda clue: slowdown(clue, policy.jobs.pcie_share), default=None)
    gravest, strongest = need(standing)
    effect, least = EFFECTS[gravest], REMEDIES[strongest]
    if least in HANDS_ON and not nodes:  # a job's report that names no node: someone must find which
        effect, least = "notice", "notify"
    if diagnosis.cohort and diagnosis.status == "open" and not standing:
        effect, least = "notice", "notify"
    eased_by = slowest.fault.eased_by if slowest and least not in HANDS_ON else None
    slowed = (
        [slowdown(slowest, policy.jobs.pcie_share), *(w.slowdown or 0 for w in load.work)] if slowest else []
    )
    fades = hours(slowest.fault.fades) if slowest and slowest.fault.fades else 0
    models = {fleet.roster[node].model for node in nodes or diagnosis.blast.nodes[:1]}
    return Situation(
        effect=effect,
        least=least,
        nodes=len(nodes),
        gpus=sum(fleet.gpus(node, policy.jobs.gpus_per_node) for node in nodes),
        work=tuple(load.work),
        spared=spared,
        crash_chance=max((fault.crash_chance for fault in faults), default=0),
        slowdown=max(slowed, default=0),
        fades=fades,
        passes=still_passing(slowest.fault.passes, fades, _age(slowest, diagnosis))
        if slowest and fades
        else 1,
        eased_by=eased_by,
        eased=_eased(slowest, policy) if slowest else 0,
        cohort=bool(standing) and all(clue.cohort for clue in standing),
        application=bool(faults) and all(fault.origin == "application" for fault in faults),
        lemon=any(clue.strikes for clue in standing),
        status=diagnosis.status,
        gpu_hour=max(map(policy.prices.of, models), default=None),
    )


def _age(clue: Clue, diagnosis: Diagnosis) -> float:
    """A reading that someone saved has no known start, and a brief spell is seldom caught by one."""
    return inf if clue.finding.as_of and not clue.is_measured else hours(diagnosis.minute - clue.time)


def _eased(clue: Clue, policy: Policy) -> float:
    capped = clue.fault.eased_by == "power_cap"
    return clue.fault.capped_slowdown if capped else slowdown(clue, policy.jobs.tolerant_pcie_share)

"""Put what is known of some nodes and their work in the terms that pricing needs."""

from math import inf

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.decide.grouping import need
from heeler.agents.decide.job_impact import Load, slowdown
from heeler.agents.decide.shared_repairs import count_repairs
from heeler.agents.state.node_access import Conduct
from heeler.events.duration import hours
from heeler.policies.catalogue import EFFECTS, HANDS_ON, REMEDIES
from heeler.policies.policy import Policy
from heeler.policies.pricing.inputs import Situation


def situation_of(
    diagnosis: Diagnosis, standing: list[Clue], nodes: tuple[str, ...], load: Load, conduct: Conduct
) -> Situation:
    fleet, policy = conduct.fleet, conduct.policy
    holds_rollout = diagnosis.cohort is not None and diagnosis.status == "open"
    situation, slowest = diagnosis.recall(_of_faults, standing, len(nodes), holds_rollout, policy)
    models = {fleet.roster[node].model for node in nodes or diagnosis.blast.nodes[:1]}
    situation = situation._replace(
        gpus=sum(fleet.gpus(node, policy.jobs.gpus_per_node) for node in nodes),
        work=tuple(load.work),
        slowdown=max([situation.slowdown, *(work.slowdown or 0 for work in load.work if slowest)]),
        status=diagnosis.status,
        gpu_hour=max(map(policy.prices.of, models), default=None),
    )
    return situation.aged(_age(slowest, diagnosis, conduct)) if slowest and situation.fades else situation


def _of_faults(
    standing: list[Clue], nodes: int, holds_rollout: bool, policy: Policy
) -> tuple[Situation, Clue | None]:
    """What the faults alone say, and the one that slows work most."""
    # A measured slowdown prices the job. What explains it says what the node needs.
    standing = [clue for clue in standing if not (clue.is_measured and clue.leader)] or standing
    faults = [clue.fault for clue in standing]
    slowest = max(standing, key=lambda clue: slowdown(clue, policy.jobs.pcie_share), default=None)
    gravest, strongest = need(standing)
    effect, least = EFFECTS[gravest], REMEDIES[strongest]
    if least in HANDS_ON and not nodes:  # a job's report that names no node: someone must find which
        effect, least = "notice", "notify"
    if holds_rollout and not standing:
        effect, least = "notice", "notify"
    fades = hours(slowest.fault.fades) if slowest and slowest.fault.fades else 0
    return Situation(
        effect=effect,
        least=least,
        nodes=nodes,
        gpus=0,
        crash_chance=max((fault.crash_chance for fault in faults), default=0),
        slowdown=slowdown(slowest, policy.jobs.pcie_share) if slowest else 0,
        fades=fades,
        passes=slowest.fault.passes if slowest and fades else 1,
        eased_by=slowest.fault.eased_by if slowest and least not in HANDS_ON else None,
        eased=_eased(slowest, policy) if slowest else 0,
        cohort=bool(standing) and all(clue.cohort for clue in standing),
        application=bool(faults) and all(fault.origin == "application" for fault in faults),
        repairs=count_repairs(standing),
        lemon=any(clue.strikes for clue in standing),
    ), slowest


def _age(clue: Clue, diagnosis: Diagnosis, conduct: Conduct) -> float:
    """How long it is known to have lasted. A cap hides heat, so the time under one tells nothing."""
    if clue.finding.as_of and not clue.is_measured:
        return inf  # a reading that someone saved has no known start, and seldom catches a brief spell
    hidden = clue.well and f"power_cap/{clue.node}" in conduct.state.marks
    return hours((clue.finding.last if hidden else diagnosis.minute) - clue.time)


def _eased(clue: Clue, policy: Policy) -> float:
    capped = clue.fault.eased_by == "power_cap"
    return clue.fault.capped_slowdown if capped else slowdown(clue, policy.jobs.tolerant_pcie_share)

"""Put what is known of some nodes and their work in the terms that pricing needs."""

from math import inf

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.decide.grouping import deadline, need
from heeler.agents.decide.job_impact import Load, slowdown
from heeler.agents.decide.shared_repairs import count_repairs
from heeler.agents.state.tick_context import TickContext
from heeler.events.duration import hours
from heeler.policies.catalogue import EFFECTS
from heeler.policies.policy import Policy
from heeler.policies.pricing.inputs import PricingInputs
from heeler.policies.remedies import NEEDS_EMPTY_NODE, enough_for


def pricing_inputs(
    diagnosis: Diagnosis,
    unresolved: list[EnrichedFinding],
    nodes: tuple[str, ...],
    load: Load,
    context: TickContext,
) -> PricingInputs:
    fleet, policy = context.fleet, context.policy
    holds_rollout = diagnosis.root.version_to_blame and diagnosis.status == "open"
    inputs, slowest = _of_faults(unresolved, len(nodes), holds_rollout, policy)
    models = {fleet.machines[node].model for node in nodes or diagnosis.blast.nodes[:1]}
    due = deadline(unresolved) if nodes else None
    hung = {run for finding in unresolved if finding.raw.kind == "no_progress" for run in finding.runs}
    inputs = inputs._replace(
        hung_gpus=sum(fleet.run_gpus(run, policy.jobs.gpus_per_node) for run in hung),
        gpus=sum(fleet.gpus(node, policy.jobs.gpus_per_node) for node in nodes),
        work=tuple(load.work),
        slowdown=max([inputs.slowdown, *(work.slowdown or 0 for work in load.work if slowest)]),
        status=diagnosis.status,
        rented=bool(nodes) and all(fleet.machines[node].instance for node in nodes),
        due=max(hours(due - diagnosis.as_of - policy.execution.move_margin), 0) if due else None,
        gpu_hour=max(map(policy.prices.of, models), default=None),
    )
    return inputs.aged(_age(slowest, diagnosis, context)) if slowest and inputs.fades else inputs


def _of_faults(
    unresolved: list[EnrichedFinding], nodes: int, holds_rollout: bool, policy: Policy
) -> tuple[PricingInputs, EnrichedFinding | None]:
    """What the faults alone say, and the one that slows work most."""
    # A measured slowdown prices the job. What explains it says what the node needs.
    unresolved = [
        finding for finding in unresolved if not (finding.is_measured and finding.caused_by)
    ] or unresolved
    faults = [finding.fault for finding in unresolved]
    slowest = max(unresolved, key=lambda finding: slowdown(finding, policy.jobs.pcie_share), default=None)
    gravest, _ = need(unresolved)
    effect, least = EFFECTS[gravest], enough_for(finding.fault.remedy for finding in unresolved)
    if least in NEEDS_EMPTY_NODE and not nodes:  # a job's report that names no node: someone must find which
        effect, least = "notice", "notify"
    if holds_rollout and not unresolved:
        effect, least = "notice", "notify"
    fades = hours(slowest.fault.fades) if slowest and slowest.fault.fades else 0
    return PricingInputs(
        effect=effect,
        min_remedy=least,
        nodes=nodes,
        gpus=0,
        crash_chance=max((fault.crash_chance for fault in faults), default=0),
        slowdown=slowdown(slowest, policy.jobs.pcie_share) if slowest else 0,
        fades=fades,
        passes=slowest.fault.passes if slowest and fades else 1,
        eased_by=slowest.fault.eased_by if slowest and least not in NEEDS_EMPTY_NODE else None,
        eased=_eased(slowest, policy) if slowest else 0,
        cohort=bool(unresolved) and all(finding.version_to_blame for finding in unresolved),
        application=bool(faults) and all(fault.origin == "application" for fault in faults),
        repairs=count_repairs(unresolved),
        lemon=any(finding.repeats for finding in unresolved),
    ), slowest


def _age(finding: EnrichedFinding, diagnosis: Diagnosis, context: TickContext) -> float:
    """How long it is known to have lasted. A cap hides heat, so the time under one tells nothing."""
    if finding.raw.as_of and not finding.is_measured:
        return inf  # a reading that someone saved has no known start, and seldom catches a brief spell
    hidden = finding.well and f"power_cap/{finding.node}" in context.state.marks
    return hours((finding.raw.last if hidden else diagnosis.minute) - finding.time)


def _eased(finding: EnrichedFinding, policy: Policy) -> float:
    capped = finding.fault.eased_by == "power_cap"
    return finding.fault.capped_slowdown if capped else slowdown(finding, policy.jobs.tolerant_pcie_share)

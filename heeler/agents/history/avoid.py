"""The nodes that a job of a given size should stay off: those on which it is expected to lose too much."""

from collections import defaultdict
from collections.abc import Iterator
from math import exp

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.history.fault_history import FaultHistory, ages
from heeler.agents.state.tick_context import TickContext
from heeler.events.duration import hours
from heeler.events.record import Model
from heeler.policies.pricing import job_losses
from heeler.policies.pricing.inputs import PricingInputs, Work
from heeler.policies.remedies import NEEDS_EMPTY_NODE


class Avoided(Model):
    node: str
    why: str
    usd: float | None  # what the job is expected to lose by it; None if it cannot run there at all


def avoid(gpus: int, run_hours: float, diagnoses: list[Diagnosis], context: TickContext) -> list[Avoided]:
    """Nodes that are cordoned or leased are left out, since no job gets them."""
    sick: dict[str, list[EnrichedFinding]] = defaultdict(list)
    for finding in (
        one for diagnosis in diagnoses if diagnosis.status == "open" for one in diagnosis.unresolved
    ):
        if finding.node and (finding.fault.remedy in ("watch", *NEEDS_EMPTY_NODE) or finding.fault.slowdown):
            sick[finding.node].append(finding)
    past = FaultHistory(context.state, diagnoses, context.fleet).by_node()
    defaults = context.policy.jobs
    work = Work(gpus, run_hours, hours(defaults.restart), min(hours(defaults.checkpoint_every), run_hours))
    return [
        avoided
        for node in sorted(sick.keys() | past.keys())
        if context.fleet.machines[node].cordon_reason is None
        and not (context.fleet.machines.has_left(node) or context.access.is_leased(node))
        for avoided in _judge(node, sick[node], ages(past.get(node, []), context.now), work, context)
    ]


def _judge(
    node: str, findings: list[EnrichedFinding], earlier: tuple[float, ...], work: Work, context: TickContext
) -> Iterator[Avoided]:
    policy, gravest = context.policy, max(findings, key=lambda one: one.fault.severity, default=None)
    if gravest and (gravest.fault.leaves_unfit or gravest.due):
        yield Avoided(node=node, why=f"{gravest.fault.title}.", usd=None)
        return
    warned = max((one.fault.crash_chance for one in findings), default=0)
    inputs = PricingInputs("risk", "watch", 1, 0, crash_chance=warned, earlier=earlier)
    chance = job_losses.crash_chance(inputs, work.left, policy)
    slowdown = max((_slowdown(one, work, context) for one in findings), default=0)
    lost = chance * job_losses.crash(work, policy) + slowdown * work.gpus
    usd = lost * policy.prices.of(context.fleet.machines[node].model)
    if usd > policy.jobs.avoid_above_usd:
        history = f"It has had {len(earlier)} fault{'s' * (len(earlier) != 1)} lately."
        why = f"{gravest.fault.title}." if gravest else history
        yield Avoided(
            node=node, why=f"{why} Its chance of crashing the job is {chance:.0%}.", usd=round(usd, 2)
        )


def _slowdown(finding: EnrichedFinding, work: Work, context: TickContext) -> float:
    """The hours that the job loses to it."""
    fault, loss = finding.fault, finding.raw.loss or 0
    share = {"measured": loss, "pcie": job_losses.starved(loss, context.policy.jobs.pcie_share)}
    life = hours(fault.fades) if fault.fades else 0
    lasts = (
        (1 - fault.passes) * work.left + fault.passes * life * (1 - exp(-work.left / life))
        if life
        else work.left
    )
    return share.get(fault.bottleneck or "", fault.slowdown) * lasts

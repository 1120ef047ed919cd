"""Cache a decision's prices: for 4 hours if the decision is to wait, and otherwise for 30 seconds.

A change in the facts that the prices rest on ends the entry. The cache spares a busy owner most pricing.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.decide.job_impact import Load
from heeler.agents.decide.spares import Placement
from heeler.agents.state.rows import CachedPrice, PlanRecord
from heeler.agents.state.store import ONLY
from heeler.agents.state.tick_context import TickContext
from heeler.events.incidents import Decision
from heeler.events.plan_state import PlanState
from heeler.events.record import digest
from heeler.policies.pricing.inputs import PricingInputs

_LONG, _BRIEF = timedelta(hours=4), timedelta(seconds=30)


def basis(
    nodes: Sequence[str],
    unresolved: Iterable[EnrichedFinding],
    load: Load,
    inputs: PricingInputs,
    context: TickContext,
) -> str | None:
    """A digest of those facts. None where time alone may soon turn the decision."""
    if (
        inputs.status != "open"
        or inputs.may_pass
        or inputs.due is not None
        or any(work.hung for work in load.work)
    ):
        return None
    evidence = [(c.raw.id, c.raw.count, c.raw.loss, c.kind, c.fault.severity) for c in unresolved]
    work = [(work.gpus, work.interval, work.stopped, work.slowdown) for work in load.work]
    configuration = context.state.configuration.get(ONLY)
    heard = [(run, seen.timestamp()) for run, seen in load.heard]
    return digest(configuration and configuration.time.timestamp(), nodes, evidence, heard, work)


def narrowed(basis: str | None, placement: Placement, load: Load, inputs: PricingInputs) -> str | None:
    """The digest with what else a briefly cached price rests on: the spares, and the jobs' checkpoints."""
    saved = [time.timestamp() for time in load.saved]
    return basis and digest(basis, placement.found, placement.spares, saved, inputs.missed_checkpoint)


def new_entry(
    basis: str | None, narrow: str | None, decision: Decision, inputs: PricingInputs, context: TickContext
) -> CachedPrice | None:
    """The cache entry for a decision.

    It is brief if the work moves, or stays only for want of a spare. None under Heeler's own power cap.
    """
    if basis is None or narrow is None or inputs.under_cap:
        return None
    stranded = bool(inputs.work) and not inputs.spared and inputs.min_remedy not in ("none", "notify")
    if decision.when in ("never", "after_job") and not stranded:
        return CachedPrice(basis=basis, until=context.now + _LONG)
    return CachedPrice(basis=narrow, until=context.now + _BRIEF, lasts=False)


def cached_decision(
    action: str, nodes: tuple[str, ...], basis: str | None, plan_record: PlanRecord, context: TickContext
) -> Decision | None:
    """The published decision, while its cached price holds and no one is being asked about its price."""
    cached, published = plan_record.cached_price, context.state.incidents.get(action)
    if (
        not (cached and published)
        or cached.basis != basis
        or context.now >= cached.until
        or plan_record.waiting
    ):
        return None
    decision = published.incident.decision
    is_whole = (decision.nodes or decision.targets or nodes) == nodes  # a long list is cut to be published
    return decision if is_whole and published.incident.action == action else None


def covers(state: PlanState, plan_record: PlanRecord) -> bool:
    """Whether a cached price will do for a plan in this state.

    No question is put on a cached price, and no plan starts on a briefly cached one.
    """
    starts = state == PlanState.READY and not plan_record.begun
    return bool(
        plan_record.cached_price
        and not plan_record.waiting
        and (plan_record.cached_price.lasts or not starts)
    )

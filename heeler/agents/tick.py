"""One tick: correlate, decide, execute and publish, and then drop what is no longer needed."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from heeler.agents import departures, quarantine, retention
from heeler.agents.correlate import evidence
from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.pipeline import correlate
from heeler.agents.decide import approval_records
from heeler.agents.decide.planner import Plan, decide
from heeler.agents.execute.reconciler import Reconciler
from heeler.agents.execute.step_context import nodes_in_remedy, remedies_in_progress
from heeler.agents.history import returned_hosts
from heeler.agents.history.success_rates import learn_from_remedies
from heeler.agents.publish import own_incidents
from heeler.agents.publish.incidents import IncidentPublisher
from heeler.agents.state.tick_context import TickContext
from heeler.events.commands import Reply
from heeler.events.effects import Effect, Treatment
from heeler.events.inbox import Finding
from heeler.events.incidents import Action, Incident
from heeler.events.plan_state import IDLE

Conclusion = Finding | Incident | Action | Effect | Treatment | Reply

# Between ticks, unless `correlation.review` is longer still.
_SLOWEST = timedelta(hours=1)
_AT_REST = timedelta(hours=2)  # with no decision that time alone may turn
_TOGETHER = timedelta(milliseconds=50)  # faults that arrive within this time are decided in one tick


class TickResult(NamedTuple):
    outputs: list[Conclusion]
    findings: list[Finding]  # what Heeler has found by itself
    fleet_is_stale: bool  # nodes have been forgotten, so the fleet must be built again


def run(cluster: str, context: TickContext) -> TickResult:
    state, fleet, policy, now = context.state, context.fleet, context.policy, context.now
    last_tick = state.last_tick
    state.update_progress(now=now, due=None)

    diagnoses, loose = _correlate(context)
    publisher = IncidentPublisher(cluster, context)
    settled = publisher.identify(_settled(diagnoses, publisher, context))
    loose = [finding for finding in loose if context.has_come(_settles([finding], context))]

    learn_from_remedies(state, diagnoses, policy)
    in_remedy = nodes_in_remedy(state)
    plans = list(decide(settled, context, in_remedy, publisher.at_rest(settled, fleet, last_tick)))
    approval_records.record(plans, context)

    reconciler = Reconciler(cluster, context, diagnoses, plans)
    plans, progress = reconciler.reconcile(settled)
    approval_records.record_finished(plans, state)
    _attend(plans, settled, context)

    outputs: list[Conclusion] = [*_publish(publisher, settled, loose, plans, context), *progress]
    quarantine.expire(state, now, policy.correlation.quiet)
    outputs += own_incidents.publish(state, cluster, now)

    fleet_is_stale = False
    if now >= (state.current_progress.forgets_from or now):
        retention.forget(state, settled, loose, fleet, policy, now, last_tick)
        fleet_is_stale = departures.forget_departed(state, fleet, now - policy.correlation.memory)
    if state.evidence or state.incidents or state.remediations or state.tasks or state.quarantined:
        context.wake_at(now + _next_review(context, in_remedy))
    return TickResult(
        outputs, [*reconciler.findings, *returned_hosts.come_back(cluster, context)], fleet_is_stale
    )


def _correlate(context: TickContext) -> tuple[list[Diagnosis], list[EnrichedFinding]]:
    state, fleet, policy, now = context.state, context.fleet, context.policy, context.now
    evidence.classify_new(context)
    in_progress = remedies_in_progress(state, now)
    diagnoses, loose = correlate(state, fleet, policy, now, in_progress)
    if evidence.disprove((finding for one in diagnoses for finding in one.unresolved), context):
        return correlate(state, fleet, policy, now, in_progress)
    return diagnoses, loose


def _settled(
    diagnoses: list[Diagnosis], publisher: IncidentPublisher, context: TickContext
) -> list[Diagnosis]:
    """The published diagnoses, and the new ones whose evidence has had time to arrive.

    Faults that arrive together wait for each other, so that their order does not decide the spares. A live
    fault waits only for those that came a moment after it, since its job is waiting too.
    """
    settled: list[Diagnosis] = []
    new: list[Diagnosis] = []
    for diagnosis in diagnoses:
        (settled if publisher.is_published(diagnosis) else new).append(diagnosis)
    times = [_settles(diagnosis.findings, context) for diagnosis in new]
    in_order = sorted(times)
    for diagnosis, own in zip(new, times, strict=True):
        is_import = all(finding.raw.as_of for finding in diagnosis.findings)
        patience = context.policy.correlation.settle if is_import else _TOGETHER
        last_together = in_order[bisect_right(in_order, own + patience) - 1]
        if diagnosis.danger or context.has_come(last_together):
            settled.append(diagnosis)
    return settled


def _settles(findings: Iterable[EnrichedFinding], context: TickContext) -> datetime:
    arrived = min(context.state.evidence[finding.raw.id].arrived for finding in findings)
    return arrived + context.policy.correlation.settle


def _attend(plans: Iterable[Plan], diagnoses: Mapping[str, Diagnosis], context: TickContext) -> None:
    for plan in (plan for plan in plans if plan.state):
        for id in plan.incidents:
            evidence.attend(diagnoses[id].findings, plan.state not in IDLE, context)


def _publish(
    publisher: IncidentPublisher,
    diagnoses: Mapping[str, Diagnosis],
    loose: list[EnrichedFinding],
    plans: list[Plan],
    context: TickContext,
) -> Iterator[Conclusion]:
    yield from publisher.findings(loose, None)
    for id, diagnosis in diagnoses.items():
        yield from publisher.findings(diagnosis.findings, id)
    for plan in plans:
        yield from publisher.incidents(plan, diagnoses, context.fleet)
    yield from publisher.absorbed(diagnoses)
    yield from publisher.actions(plans)


def _next_review(context: TickContext, in_remedy: frozenset[str]) -> timedelta:
    """How soon to decide again with no news. The younger a decision, the sooner time alone may turn it.

    Time does not turn a notice, a cached price or a remedy that has begun.
    """
    state, ages = context.state, []
    for published in state.incidents.values():
        decision = published.incident.decision
        under_way = decision.nodes and in_remedy.issuperset(decision.nodes)
        plan_record = state.plan_records.get(published.incident.action or "")
        cached = plan_record and plan_record.cached_price and plan_record.cached_price.lasts
        settled = decision.remedy == "notify" or under_way or cached
        if published.incident.status == "open" and not settled:
            ages.append(context.now - published.since)
    return max(context.policy.correlation.review, min(_SLOWEST, min(ages) / 4) if ages else _AT_REST)

"""One priced decision, and one plan, for each set of incidents that share a node."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from functools import cache
from typing import NamedTuple, cast

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.decide import price_cache
from heeler.agents.decide.approval import ApprovalCheck, ApprovalResult
from heeler.agents.decide.budget import Budget
from heeler.agents.decide.explain import summary as explain_summary
from heeler.agents.decide.explain import why as explain_why
from heeler.agents.decide.explain.assumptions import assumptions
from heeler.agents.decide.explain.unknowns import unknowns
from heeler.agents.decide.fleet_inputs import FleetInputs
from heeler.agents.decide.grouping import IncidentGroup, group_incidents
from heeler.agents.decide.job_impact import Load, load_on
from heeler.agents.decide.pricing_inputs import pricing_inputs
from heeler.agents.decide.spares import Placement, SpareAllocator
from heeler.agents.state.rows import PlanRecord, Spend, StartedPlan, Tally
from heeler.agents.state.tick_context import TickContext
from heeler.events.incidents import Decision, Option, PlanStep
from heeler.events.plan_state import IDLE, TRANSITIONS, PlanEvent, PlanState
from heeler.events.record import amended
from heeler.policies.guardrails import refusal
from heeler.policies.pricing.costs import caps_first, waiting
from heeler.policies.pricing.inputs import PricingInputs, When
from heeler.policies.pricing.options import options, ranked
from heeler.policies.remedies import NEEDS_EMPTY_NODE, Remedy

_MOST_ASSUMPTIONS = 8  # of the evidence and the jobs
_GOING = (PlanState.READY, *IDLE)
_SILENCED = (
    "It began during maintenance, or while a person had the node drained. It is decided when that ends."
)

_Choice = tuple[
    ApprovalResult | None, Decision, Placement
]  # an incident that has closed has no approval result


class Plan(NamedTuple):
    incidents: tuple[str, ...]  # the first gives the plan its id
    decision: Decision
    steps: tuple[PlanStep, ...]
    jobs: tuple[str, ...]
    state: PlanState | None  # None once there is nothing left to do
    detail: str = ""
    plan_record: PlanRecord | None = None
    nodes: frozenset[str] = frozenset()  # those that it may take now
    blocked: frozenset[str] = frozenset()  # the others that it still has to answer for
    spend: Spend | None = None  # what it takes without asking

    @property
    def id(self) -> str:
        return self.incidents[0]

    def after(self, event: PlanEvent, detail: str) -> "Plan":
        """The plan in the state that the event leads to. If the event leads to none, the plan as it is."""
        state = TRANSITIONS[self.state].get(event) if self.state else None
        return self._replace(state=state, detail=detail) if state else self


class _PlanFacts(NamedTuple):
    """One plan's facts."""

    incidents: tuple[str, ...]
    group: list[Diagnosis]
    nodes: tuple[str, ...]
    unresolved: list[EnrichedFinding]
    load: Load
    inputs: PricingInputs
    tallies: Mapping[str, Tally] = {}


def decide(
    diagnoses: Mapping[str, Diagnosis],
    context: TickContext,
    in_remedy: frozenset[str],
    resting: Container[str],
) -> Iterator[Plan]:
    """Yield a plan for each group of incidents.

    `diagnoses` are by incident id, in the order in which they opened. `in_remedy` has nodes whose remedy has
    begun.

    `resting` incidents are closed and need no plan. They count only as history.
    """
    sick: dict[str, list[EnrichedFinding]] = defaultdict(list)
    for diagnosis in (diagnosis for diagnosis in diagnoses.values() if diagnosis.claims_nodes):
        for finding in diagnosis.unresolved:
            sick[finding.node or ""].append(finding)
    reserving = {id for id, diagnosis in diagnoses.items() if _reserves(id, diagnosis, context)}
    incidents = context.state.incidents
    promised = {
        spare: id
        for id in diagnoses
        if id in reserving and id in incidents
        for spare in incidents[id].incident.decision.spares
    }
    budget, spares = Budget(context), SpareAllocator(context, diagnoses.values(), promised)
    fleet_inputs = FleetInputs(context, diagnoses.values(), spares)
    # A plan whose reservation has lapsed has the spares that the others leave.
    shares = group_incidents({id: diagnosis for id, diagnosis in diagnoses.items() if id not in resting})
    for share in sorted(shares, key=lambda share: reserving.isdisjoint(share.incidents)):
        facts = _plan_facts(share, diagnoses, sick, context)
        plan, placement = _plan(facts, budget, spares, fleet_inputs, context, in_remedy)
        # A plan that has begun keeps its list of nodes, but for those that another plan has taken since.
        if lost := {node for node in plan.decision.nodes if node in sick} - share.nodes:
            kept = tuple(node for node in plan.decision.nodes if node not in lost)
            plan = plan._replace(decision=plan.decision.model_copy(update={"nodes": kept}))
        if not reserving.isdisjoint(share.incidents) and plan.state not in (
            PlanState.REJECTED,
            PlanState.CANCELLED,
        ):
            budget.take(plan.nodes | plan.blocked)
            fleet_inputs.take(plan.decision, facts.inputs)
            if plan.spend:
                budget.spend(plan.spend.nodes, plan.spend.usd)
        spares.take(plan.decision.nodes, placement)
        yield plan


def _reserves(id: str, diagnosis: Diagnosis, context: TickContext) -> bool:
    """Whether an incident's plan holds spares and budget.

    An observed plan never runs, so it would otherwise hold its spares for good.
    """
    published, policy = context.state.incidents.get(id), context.policy
    observed = (
        published.incident.action_state == PlanState.OBSERVED if published else policy.mode == "observe"
    )
    lapsed = observed and diagnosis.clock - diagnosis.opened_at > policy.approval.reservation
    return diagnosis.status == "open" and not lapsed


def _plan_facts(
    share: IncidentGroup,
    diagnoses: Mapping[str, Diagnosis],
    sick: Mapping[str, list[EnrichedFinding]],
    context: TickContext,
) -> _PlanFacts:
    incidents = tuple(share.incidents)
    group = [diagnoses[incident] for incident in incidents]
    unresolved, nodes = group[0].unresolved, tuple(sorted(share.nodes))
    if nodes and group[0].claims_nodes:
        unresolved = [finding for node in nodes for finding in sick.get(node, ())]
    elif any(finding.fault.eased_by for finding in unresolved):
        # It must not cap a node that another plan holds.
        nodes = tuple(node for node in nodes if node not in sick) or nodes
    as_of = max(diagnosis.as_of for diagnosis in group)
    job_symptoms = [
        c for diagnosis in group for c in diagnosis.findings if c.caused_by and c.component.type == "job"
    ]
    load = load_on(nodes, [*unresolved, *job_symptoms], as_of, context)
    inputs = pricing_inputs(group[0], unresolved, nodes, load, context)
    if (plan_record := context.state.plan_records.get(incidents[0])) and plan_record.missed_checkpoint:
        inputs = inputs._replace(missed_checkpoint=True)
    return _PlanFacts(incidents, group, nodes, unresolved, load, inputs)


def _plan(
    facts: _PlanFacts,
    budget: Budget,
    spares: SpareAllocator,
    fleet_inputs: FleetInputs,
    context: TickContext,
    in_remedy: frozenset[str],
) -> tuple[Plan, Placement]:
    check = ApprovalCheck(facts.incidents[0], facts.nodes, facts.unresolved, facts.load.lost, budget, context)
    if (begun := check.plan_record.begun) and _stands(begun, facts, check, in_remedy):
        going = check.going_on(begun.decision.options[0], check.plan_record)
        hourly = round(waiting(facts.inputs, context.policy), 2)  # it falls once the work has left
        decision = amended(begun.decision, waiting_usd_per_hour=hourly)
        plan = _ruled(facts, check, going, decision, begun.steps, begun.jobs)
        return plan, Placement(begun.decision.spares, found=True)

    result, decision, placement = _choose(facts, check, spares, fleet_inputs, context)
    chosen, inputs, jobs = decision.options[0], facts.inputs, _hurt(facts, decision.options[0])
    if result is None:
        return Plan(facts.incidents, decision, (), jobs, None), placement
    holds = ["hold_rollout"] if any(diagnosis.root.version_to_blame for diagnosis in facts.group) else []
    steps = (*holds, *_steps(chosen, inputs, _moves(facts, chosen), check.danger))
    starts = result.state == PlanState.READY and bool(decision.nodes)
    begun = (
        StartedPlan(
            time=context.now,
            decision=decision,
            steps=steps,
            jobs=jobs,
            leased=check.leased,
            lost=check.loses(chosen),
        )
        if starts
        else None
    )
    result = result._replace(plan_record=amended(result.plan_record, begun=begun))
    silenced = all(diagnosis.silenced for diagnosis in facts.group)
    if silenced and (state := TRANSITIONS[result.state].get(PlanEvent.SILENCED)):
        result = result._replace(state=state, detail=_SILENCED)
    plan = _ruled(facts, check, result, decision, steps, jobs)
    whole = result.state in _GOING and not decision.needs_approval and result.plan_record.option is None
    if whole or result.may_contain:
        owed = chosen.stake_usd if whole and not check.is_paid(chosen) else 0
        if (drains := budget.drains(plan.nodes)) or owed:
            plan = plan._replace(spend=Spend(time=context.now, action=plan.id, nodes=drains, usd=owed))
    return plan, placement


def _choose(
    facts: _PlanFacts,
    check: ApprovalCheck,
    spares: SpareAllocator,
    fleet_inputs: FleetInputs,
    context: TickContext,
) -> _Choice:
    basis = price_cache.basis(facts.nodes, facts.unresolved, facts.load, facts.inputs, context)
    if cached := _from_cache(facts, basis, Placement(), check, context):
        return cached
    as_of, takes = max(diagnosis.as_of for diagnosis in facts.group), facts.group[0].claims_nodes
    placement = spares.choose(facts.load.busy, facts.incidents, as_of) if takes else Placement()
    narrow = price_cache.narrowed(basis, placement, facts.load, facts.inputs)
    if cached := _from_cache(facts, narrow, placement, check, context):
        return cached
    inputs = facts.inputs._replace(spared=placement.found)
    inputs, tallies = fleet_inputs.of(inputs, facts.group, facts.nodes, facts.unresolved, placement)
    facts, menu = facts._replace(inputs=inputs, tallies=tallies), options(inputs, context.policy)
    result = check.rule(menu, sorted(facts.load.jobs)) if inputs.status == "open" else None
    chosen = result.option if result else menu[0]
    placement = placement if _moves(facts, chosen) else Placement()
    decision = _decision(facts, chosen, menu, placement, _hurt(facts, chosen), check, context)
    if result:
        cached_price = price_cache.new_entry(basis, narrow, decision, inputs, context)
        result = result._replace(plan_record=amended(result.plan_record, cached_price=cached_price))
    return result, decision, placement


def _from_cache(
    facts: _PlanFacts, basis: str | None, placement: Placement, check: ApprovalCheck, context: TickContext
) -> _Choice | None:
    """The decision from cached prices, if they still hold. Approval is checked afresh."""
    decision = price_cache.cached_decision(facts.incidents[0], facts.nodes, basis, check.plan_record, context)
    if decision is None:
        return None
    result = check.rule(ranked(decision.options), sorted(facts.load.jobs))
    same = (
        result.option is decision.options[0] and bool(check.doubt(result.option)) == decision.needs_approval
    )
    placement = placement if _moves(facts, result.option) else Placement()
    stands = (
        same and placement.spares == decision.spares and price_cache.covers(result.state, result.plan_record)
    )
    return (result, decision, placement) if stands else None


def _moves(facts: _PlanFacts, chosen: Option) -> bool:
    return bool(facts.load.work) and chosen.when in ("now", "at_checkpoint")


def _hurt(facts: _PlanFacts, chosen: Option) -> tuple[str, ...]:
    jobs = facts.load.jobs if chosen.when != "never" else {job for one in facts.group for job in one.jobs}
    return tuple(sorted(jobs))


def _stands(begun: StartedPlan, facts: _PlanFacts, check: ApprovalCheck, in_remedy: frozenset[str]) -> bool:
    """Whether a plan that has begun stays as it is.

    Once work is leaving, a plan changes the facts that it was priced on. That must not undo it.
    """
    inputs, chosen = facts.inputs, begun.decision.options[0]
    if inputs.status != "open" or not set(facts.nodes) <= set(begun.decision.nodes):
        return False
    if not set(begun.cured).isdisjoint(facts.nodes):
        return False
    if check.danger and "power_off" not in begun.steps:
        return False
    if in_remedy.issuperset(facts.nodes):  # a node that is rebooting shows faults that mean nothing
        return True
    if not set(check.leased) <= set(begun.leased) or check.would_take_back(check.plan_record, begun.time):
        return False
    if not set(check.loses(chosen)) <= set(begun.lost) or check.is_stale(check.plan_record):
        return False
    waits = bool(facts.load.jobs) and not begun.committed
    blocker = check.blocks_all(check.plan_record)
    if waits or (blocker and blocker.about) or not facts.load.jobs <= set(begun.jobs):
        return False
    when = cast(When, chosen.when) if facts.load.jobs else "now"
    return refusal(inputs, when, cast(Remedy, chosen.remedy)) is None


def _ruled(
    facts: _PlanFacts,
    check: ApprovalCheck,
    result: ApprovalResult,
    decision: Decision,
    kinds: tuple[str, ...],
    jobs: tuple[str, ...],
) -> Plan:
    asks = result.state not in _GOING or (result.state == PlanState.OBSERVED and decision.needs_approval)
    free = {"watch", *(["contain"] if result.may_contain else [])}
    steps = tuple(_step(kind, asks and kind not in free) for kind in kinds)
    nodes = frozenset(facts.nodes if decision.nodes else ())
    blocked = nodes.intersection(check.blocked(result.plan_record))
    state, detail, plan_record = result.state, result.detail, result.plan_record
    return Plan(facts.incidents, decision, steps, jobs, state, detail, plan_record, nodes - blocked, blocked)


@cache
def _step(kind: str, needs_approval: bool) -> PlanStep:
    return PlanStep(kind=kind, needs_approval=needs_approval)


def _decision(
    facts: _PlanFacts,
    chosen: Option,
    menu: list[Option],
    placement: Placement,
    jobs: tuple[str, ...],
    check: ApprovalCheck,
    context: TickContext,
) -> Decision:
    fleet, policy, group, inputs = context.fleet, context.policy, facts.group, facts.inputs
    taken = () if chosen.when == "never" else facts.nodes
    menu = [chosen, *(option for option in menu if option is not chosen)]
    unknown = [doubt for one in group[:2] for doubt in unknowns(one, placement.spares, fleet, policy)]
    assumed = list(dict.fromkeys([*unknown, *facts.load.assumptions]))[:_MOST_ASSUMPTIONS]
    question = check.doubt(chosen)
    summary = explain_summary.summary(chosen, inputs, group, facts.nodes, placement, jobs)
    if all(diagnosis.silenced for diagnosis in group):
        summary, why = explain_summary.SILENCED, _SILENCED
    else:
        why = explain_why.why(menu, inputs, group, facts.unresolved, policy)
    return Decision(
        when=chosen.when,
        remedy=chosen.remedy,
        nodes=taken,
        spares=placement.spares,
        targets=facts.nodes if not taken and chosen.remedy == inputs.eased_by else (),
        needs_approval=question is not None,
        approval_reason=question and question.reason,
        waiting_usd_per_hour=round(waiting(inputs, policy), 2),
        summary=explain_summary.with_warnings(summary, taken if check.danger else (), check.loses(chosen)),
        why=why,
        assumptions=(*assumed, *assumptions(chosen, inputs, facts.tallies, policy)),
        options=tuple(menu),
    )


def _steps(chosen: Option, inputs: PricingInputs, moves: bool, danger: bool) -> list[str]:
    if chosen.when == "never":
        tells = chosen.remedy == "power_cap" or (
            chosen.remedy == "restrict" and inputs.min_remedy == "notify"
        )
        return [] if chosen.remedy == "none" else [chosen.remedy, *(["notify"] if tells else [])]
    caps = ["power_cap"] if caps_first(inputs, chosen.when, chosen.remedy) else []
    waits = {"after_job": ["await_job"], "at_checkpoint": ["await_checkpoint"]}.get(chosen.when, [])
    checks = ["validate"] if chosen.remedy in NEEDS_EMPTY_NODE else []
    stops = [*(["power_off"] if danger else []), *(["move_job"] if moves else [])]
    return ["contain", *caps, *waits, *stops, chosen.remedy, *checks, "release"]

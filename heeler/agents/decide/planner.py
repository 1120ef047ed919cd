"""One priced decision, and one plan, for each set of incidents that share a node."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from functools import cache
from typing import NamedTuple, cast

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.decide import price_cache
from heeler.agents.decide.approval import Gate, Ruling
from heeler.agents.decide.budget import Budget
from heeler.agents.decide.explain import summary as explain_summary
from heeler.agents.decide.explain import why as explain_why
from heeler.agents.decide.explain.assumptions import assumptions
from heeler.agents.decide.explain.unknowns import doubts
from heeler.agents.decide.fleet_inputs import Outlook
from heeler.agents.decide.grouping import Share, sharing
from heeler.agents.decide.job_impact import Load, load_on
from heeler.agents.decide.pricing_inputs import situation_of
from heeler.agents.decide.spares import Placement, Spares
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Begun, Mandate, Spend, Tally
from heeler.events.incidents import Decision, Option, PlanStep
from heeler.events.record import amended
from heeler.policies.catalogue import HANDS_ON, Remedy
from heeler.policies.guardrails import refusal
from heeler.policies.pricing.costs import caps_first, waiting
from heeler.policies.pricing.inputs import Situation, When
from heeler.policies.pricing.options import options, ranked

_MOST_ASSUMPTIONS = 8  # of the evidence and the jobs
_GOING = ("ready", "observed", "paused")
_SILENCED = (
    "It began during maintenance, or while a person had the node drained. It is decided when that ends."
)

_Choice = tuple[Ruling | None, Decision, Placement]  # an incident that has closed has no ruling


class Plan(NamedTuple):
    incidents: tuple[str, ...]  # the first gives the plan its id
    decision: Decision
    steps: tuple[PlanStep, ...]
    jobs: tuple[str, ...]
    state: str | None  # None once there is nothing left to do
    detail: str = ""
    mandate: Mandate | None = None
    nodes: frozenset[str] = frozenset()  # those that it may take now
    barred: frozenset[str] = frozenset()  # the others that it still has to answer for
    spend: Spend | None = None  # what it takes without asking

    @property
    def id(self) -> str:
        return self.incidents[0]


class _Brief(NamedTuple):
    """One plan's facts."""

    incidents: tuple[str, ...]
    group: list[Diagnosis]
    nodes: tuple[str, ...]
    standing: list[Clue]
    load: Load
    situation: Situation
    tallies: Mapping[str, Tally] = {}


def decide(
    diagnoses: Mapping[str, Diagnosis], conduct: Conduct, treated: frozenset[str], resting: Container[str]
) -> Iterator[Plan]:
    """`diagnoses` are by incident id, in the order in which they opened. `treated` nodes are mid-remedy.

    `resting` incidents are closed and need no plan. They count only as history.
    """
    sick: dict[str, list[Clue]] = defaultdict(list)
    for diagnosis in (diagnosis for diagnosis in diagnoses.values() if diagnosis.claims_nodes):
        for clue in diagnosis.standing:
            sick[clue.node or ""].append(clue)
    reserving = {id for id, diagnosis in diagnoses.items() if _reserves(id, diagnosis, conduct)}
    cases = conduct.state.cases
    promised = {
        spare: id
        for id in diagnoses
        if id in reserving and id in cases
        for spare in cases[id].incident.decision.spares
    }
    budget, spares = Budget(conduct), Spares(conduct, diagnoses.values(), promised)
    outlook = Outlook(conduct, diagnoses.values(), spares)
    # A plan whose reservation has lapsed has the spares that the others leave.
    shares = sharing({id: diagnosis for id, diagnosis in diagnoses.items() if id not in resting})
    for share in sorted(shares, key=lambda share: reserving.isdisjoint(share.incidents)):
        brief = _brief(share, diagnoses, sick, conduct)
        plan, placement = _plan(brief, budget, spares, outlook, conduct, treated)
        # A plan that has begun keeps its list of nodes, but for those that another plan has taken since.
        if lost := {node for node in plan.decision.nodes if node in sick} - share.nodes:
            kept = tuple(node for node in plan.decision.nodes if node not in lost)
            plan = plan._replace(decision=plan.decision.model_copy(update={"nodes": kept}))
        if not reserving.isdisjoint(share.incidents) and plan.state not in ("rejected", "cancelled"):
            budget.take(plan.nodes | plan.barred)
            outlook.take(plan.decision, brief.situation)
            if plan.spend:
                budget.spend(plan.spend.nodes, plan.spend.usd)
        spares.take(plan.decision.nodes, placement)
        yield plan


def _reserves(id: str, diagnosis: Diagnosis, conduct: Conduct) -> bool:
    """An observed plan never runs, so it would otherwise hold its spares for good."""
    case, policy = conduct.state.cases.get(id), conduct.policy
    observed = case.incident.action_state == "observed" if case else policy.mode == "observe"
    lapsed = observed and diagnosis.clock - diagnosis.opened_at > policy.approval.reservation
    return diagnosis.status == "open" and not lapsed


def _brief(
    share: Share, diagnoses: Mapping[str, Diagnosis], sick: Mapping[str, list[Clue]], conduct: Conduct
) -> _Brief:
    incidents = tuple(share.incidents)
    group = [diagnoses[incident] for incident in incidents]
    standing, nodes = group[0].standing, tuple(sorted(share.nodes))
    if nodes and group[0].claims_nodes:
        standing = [clue for node in nodes for clue in sick.get(node, ())]
    elif any(clue.fault.eased_by for clue in standing):  # it must not cap a node that another plan holds
        nodes = tuple(node for node in nodes if node not in sick) or nodes
    as_of = max(diagnosis.as_of for diagnosis in group)
    cries = [c for diagnosis in group for c in diagnosis.clues if c.leader and c.component.type == "job"]
    load = load_on(nodes, [*standing, *cries], as_of, conduct)
    situation = situation_of(group[0], standing, nodes, load, conduct)
    if (mandate := conduct.state.mandates.get(incidents[0])) and mandate.missed_checkpoint:
        situation = situation._replace(missed_checkpoint=True)
    return _Brief(incidents, group, nodes, standing, load, situation)


def _plan(
    brief: _Brief, budget: Budget, spares: Spares, outlook: Outlook, conduct: Conduct, treated: frozenset[str]
) -> tuple[Plan, Placement]:
    gate = Gate(brief.incidents[0], brief.nodes, brief.standing, brief.load.lost, budget, conduct)
    if (begun := gate.mandate.begun) and _stands(begun, brief, gate, treated):
        going = gate.going_on(begun.decision.options[0], gate.mandate)
        hourly = round(waiting(brief.situation, conduct.policy), 2)  # it falls once the work has left
        decision = amended(begun.decision, waiting_usd_per_hour=hourly)
        plan = _ruled(brief, gate, going, decision, begun.steps, begun.jobs)
        return plan, Placement(begun.decision.spares, found=True)

    ruling, decision, placement = _choose(brief, gate, spares, outlook, conduct)
    chosen, situation, jobs = decision.options[0], brief.situation, _hurt(brief, decision.options[0])
    if ruling is None:
        return Plan(brief.incidents, decision, (), jobs, None), placement
    holds = ["hold_rollout"] if any(diagnosis.cohort for diagnosis in brief.group) else []
    steps = (*holds, *_steps(chosen, situation, _moves(brief, chosen), gate.danger))
    starts = ruling.state == "ready" and bool(decision.nodes)
    begun = (
        Begun(
            time=conduct.now,
            decision=decision,
            steps=steps,
            jobs=jobs,
            leased=gate.leased,
            lost=gate.loses(chosen),
        )
        if starts
        else None
    )
    ruling = ruling._replace(mandate=amended(ruling.mandate, begun=begun))
    if ruling.state == "ready" and all(diagnosis.silenced for diagnosis in brief.group):
        ruling = ruling._replace(state="held", detail=_SILENCED)
    plan = _ruled(brief, gate, ruling, decision, steps, jobs)
    whole = ruling.state in _GOING and not decision.needs_approval and ruling.mandate.option is None
    if whole or ruling.may_contain:
        owed = chosen.stake_usd if whole and not gate.is_paid(chosen) else 0
        if (drains := budget.drains(plan.nodes)) or owed:
            plan = plan._replace(spend=Spend(time=conduct.now, action=plan.id, nodes=drains, usd=owed))
    return plan, placement


def _choose(brief: _Brief, gate: Gate, spares: Spares, outlook: Outlook, conduct: Conduct) -> _Choice:
    basis = price_cache.basis(brief.nodes, brief.standing, brief.load, brief.situation, conduct)
    if quoted := _as_quoted(brief, basis, Placement(), gate, conduct):
        return quoted
    as_of, takes = max(diagnosis.as_of for diagnosis in brief.group), brief.group[0].claims_nodes
    placement = spares.choose(brief.load.busy, brief.incidents, as_of) if takes else Placement()
    narrow = price_cache.narrowed(basis, placement, brief.load, brief.situation)
    if quoted := _as_quoted(brief, narrow, placement, gate, conduct):
        return quoted
    situation = brief.situation._replace(spared=placement.found)
    situation, tallies = outlook.of(situation, brief.group, brief.nodes, brief.standing, placement)
    brief, menu = brief._replace(situation=situation, tallies=tallies), options(situation, conduct.policy)
    ruling = gate.rule(menu, sorted(brief.load.jobs)) if situation.status == "open" else None
    chosen = ruling.option if ruling else menu[0]
    placement = placement if _moves(brief, chosen) else Placement()
    decision = _decision(brief, chosen, menu, placement, _hurt(brief, chosen), gate, conduct)
    if ruling:
        quote = price_cache.quote(basis, narrow, decision, situation, conduct)
        ruling = ruling._replace(mandate=amended(ruling.mandate, quote=quote))
    return ruling, decision, placement


def _as_quoted(
    brief: _Brief, basis: str | None, placement: Placement, gate: Gate, conduct: Conduct
) -> _Choice | None:
    """The gate has its say again, though the prices do not."""
    decision = price_cache.standing(brief.incidents[0], brief.nodes, basis, gate.mandate, conduct)
    if decision is None:
        return None
    ruling = gate.rule(ranked(decision.options), sorted(brief.load.jobs))
    same = ruling.option is decision.options[0] and bool(gate.doubt(ruling.option)) == decision.needs_approval
    placement = placement if _moves(brief, ruling.option) else Placement()
    stands = same and placement.spares == decision.spares and price_cache.covers(ruling.state, ruling.mandate)
    return (ruling, decision, placement) if stands else None


def _moves(brief: _Brief, chosen: Option) -> bool:
    return bool(brief.load.work) and chosen.when in ("now", "at_checkpoint")


def _hurt(brief: _Brief, chosen: Option) -> tuple[str, ...]:
    jobs = brief.load.jobs if chosen.when != "never" else {job for one in brief.group for job in one.jobs}
    return tuple(sorted(jobs))


def _stands(begun: Begun, brief: _Brief, gate: Gate, treated: frozenset[str]) -> bool:
    """Once work is leaving, a plan changes the facts that it was priced on. That must not undo it."""
    situation, chosen = brief.situation, begun.decision.options[0]
    if situation.status != "open" or not set(brief.nodes) <= set(begun.decision.nodes):
        return False
    if not set(begun.cured).isdisjoint(brief.nodes):
        return False
    if gate.danger and "power_off" not in begun.steps:
        return False
    if treated.issuperset(brief.nodes):  # a node that is rebooting shows faults that mean nothing
        return True
    if not set(gate.leased) <= set(begun.leased) or gate.would_take_back(gate.mandate, begun.time):
        return False
    if not set(gate.loses(chosen)) <= set(begun.lost) or gate.is_stale(gate.mandate):
        return False
    waits = bool(brief.load.jobs) and not begun.committed
    bar = gate.closed_to_us(gate.mandate)
    if waits or (bar and bar.about) or not brief.load.jobs <= set(begun.jobs):
        return False
    when = cast(When, chosen.when) if brief.load.jobs else "now"
    return refusal(situation, when, cast(Remedy, chosen.remedy)) is None


def _ruled(
    brief: _Brief,
    gate: Gate,
    ruling: Ruling,
    decision: Decision,
    kinds: tuple[str, ...],
    jobs: tuple[str, ...],
) -> Plan:
    asks = ruling.state not in _GOING or (ruling.state == "observed" and decision.needs_approval)
    free = {"watch", *(["contain"] if ruling.may_contain else [])}
    steps = tuple(_step(kind, asks and kind not in free) for kind in kinds)
    nodes = frozenset(brief.nodes if decision.nodes else ())
    barred = nodes.intersection(gate.barred(ruling.mandate))
    state, detail, mandate = ruling.state, ruling.detail, ruling.mandate
    return Plan(brief.incidents, decision, steps, jobs, state, detail, mandate, nodes - barred, barred)


@cache
def _step(kind: str, needs_approval: bool) -> PlanStep:
    return PlanStep(kind=kind, needs_approval=needs_approval)


def _decision(
    brief: _Brief,
    chosen: Option,
    menu: list[Option],
    placement: Placement,
    jobs: tuple[str, ...],
    gate: Gate,
    conduct: Conduct,
) -> Decision:
    fleet, policy, group, situation = conduct.fleet, conduct.policy, brief.group, brief.situation
    taken = () if chosen.when == "never" else brief.nodes
    menu = [chosen, *(option for option in menu if option is not chosen)]
    unknown = [doubt for one in group[:2] for doubt in doubts(one, placement.spares, fleet, policy)]
    assumed = list(dict.fromkeys([*unknown, *brief.load.assumptions]))[:_MOST_ASSUMPTIONS]
    question = gate.doubt(chosen)
    summary = explain_summary.summary(chosen, situation, group, brief.nodes, placement, jobs)
    if all(diagnosis.silenced for diagnosis in group):
        summary, why = explain_summary.SILENCED, _SILENCED
    else:
        why = explain_why.why(menu, situation, group, brief.standing, policy)
    return Decision(
        when=chosen.when,
        remedy=chosen.remedy,
        nodes=taken,
        spares=placement.spares,
        targets=brief.nodes if not taken and chosen.remedy == situation.eased_by else (),
        needs_approval=question is not None,
        approval_reason=question and question.reason,
        waiting_usd_per_hour=round(waiting(situation, policy), 2),
        summary=explain_summary.with_warnings(summary, taken if gate.danger else (), gate.loses(chosen)),
        why=why,
        assumptions=(*assumed, *assumptions(chosen, situation, brief.tallies, policy)),
        options=tuple(menu),
    )


def _steps(chosen: Option, situation: Situation, moves: bool, danger: bool) -> list[str]:
    if chosen.when == "never":
        tells = chosen.remedy == "power_cap" or (chosen.remedy == "restrict" and situation.least == "notify")
        return [] if chosen.remedy == "none" else [chosen.remedy, *(["notify"] if tells else [])]
    caps = ["power_cap"] if caps_first(situation, chosen.when, chosen.remedy) else []
    waits = {"after_job": ["await_job"], "at_checkpoint": ["await_checkpoint"]}.get(chosen.when, [])
    checks = ["validate"] if chosen.remedy in HANDS_ON else []
    stops = [*(["power_off"] if danger else []), *(["move_job"] if moves else [])]
    return ["contain", *caps, *waits, *stops, chosen.remedy, *checks, "release"]

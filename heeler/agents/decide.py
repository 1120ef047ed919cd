"""One priced decision, and one plan, for each set of incidents that share a node."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from heeler.agents import orders, reasons
from heeler.agents.budget import Budget
from heeler.agents.clues import Clue
from heeler.agents.diagnosis import Diagnosis
from heeler.agents.doubts import doubts
from heeler.agents.sharing import Share, claims_nodes, need, sharing
from heeler.agents.situations import situation_of
from heeler.agents.spares import Placement, Spares
from heeler.agents.work import load_on
from heeler.events.incidents import Decision, Option, PlanStep
from heeler.policies.catalogue import HANDS_ON
from heeler.policies.costs import caps_first
from heeler.policies.options import options
from heeler.policies.policy import Policy
from heeler.policies.situation import Situation
from heeler.topology import wording
from heeler.topology.fleet import Fleet

_MOST_ASSUMPTIONS = 8


@dataclass(frozen=True)
class Plan:
    incidents: tuple[str, ...]  # the first gives the plan its id
    decision: Decision
    steps: tuple[PlanStep, ...]
    jobs: tuple[str, ...]
    placement: Placement
    state: str | None  # None once there is nothing left to do


def decide(
    diagnoses: Mapping[str, Diagnosis], held: Mapping[str, tuple[str, ...]], fleet: Fleet, policy: Policy
) -> Iterator[Plan]:
    """`diagnoses` are by incident id, in the order in which they opened; `held` has their spares so far."""
    sick: dict[str, list[Clue]] = defaultdict(list)
    for diagnosis in filter(claims_nodes, diagnoses.values()):
        for clue in diagnosis.standing:
            sick[clue.node or ""].append(clue)
    promised = {
        spare: incident
        for incident, diagnosis in diagnoses.items()
        if _reserves(diagnosis, policy)
        for spare in held.get(incident, ())
    }
    budget, spares = Budget(fleet, policy), Spares(fleet, diagnoses.values(), promised)
    # A plan whose reservation has lapsed has the spares that the others leave.
    for share in sorted(
        sharing(diagnoses), key=lambda s: not any(_reserves(diagnoses[i], policy) for i in s.incidents)
    ):
        group = [diagnoses[incident] for incident in share.incidents]
        standing = group[0].standing
        if share.nodes and claims_nodes(group[0]):
            standing = [clue for node in sorted(share.nodes) for clue in sick[node]]
        elif any(clue.fault.eased_by for clue in standing):  # it must not cap a node that another plan holds
            share.nodes = share.nodes - sick.keys() or share.nodes
        plan = _plan(share, group, standing, budget, spares, fleet, policy)
        if any(_reserves(diagnosis, policy) for diagnosis in group):
            budget.take(plan.decision.nodes)
        spares.take(plan.decision.nodes, plan.placement)
        yield plan


def _reserves(diagnosis: Diagnosis, policy: Policy) -> bool:
    """An observed plan never runs, so it would otherwise hold its spares for good."""
    lapsed = policy.mode == "observe" and diagnosis.clock - diagnosis.opened_at > policy.approval.reservation
    return diagnosis.status == "open" and not lapsed


def _is_live(standing: list[Clue]) -> bool:
    """Whether live evidence alone would ask as much of every node."""
    on: dict[str | None, list[Clue]] = defaultdict(list)
    for clue in standing:
        on[clue.node].append(clue)
    return all(need(clue for clue in clues if clue.finding.live) == need(clues) for clues in on.values())


def _plan(
    share: Share,
    group: list[Diagnosis],
    standing: list[Clue],
    budget: Budget,
    pool: Spares,
    fleet: Fleet,
    policy: Policy,
) -> Plan:
    as_of = max(diagnosis.as_of for diagnosis in group)
    incidents, nodes = tuple(share.incidents), tuple(sorted(share.nodes))
    cries = [c for diagnosis in group for c in diagnosis.clues if c.leader and c.component.type == "job"]
    load = load_on(nodes, [*standing, *cries], as_of, fleet, policy)
    placement = pool.choose(load.busy, incidents, as_of) if claims_nodes(group[0]) else Placement()
    situation = situation_of(group[0], standing, nodes, load, placement.found, fleet, policy)
    menu = options(situation, policy)
    chosen = menu[0]
    taken = () if chosen.when == "never" else nodes
    moves = bool(load.work) and chosen.when in ("now", "at_checkpoint")
    placement = placement if moves else Placement()
    spares = placement.spares
    jobs = tuple(sorted(load.jobs if taken else {job for diagnosis in group for job in diagnosis.jobs}))

    over_budget = budget.out_with(taken)
    reason = _approval_reason(chosen, over_budget, budget.nodes, policy)
    unknown = [doubt for diagnosis in group[:2] for doubt in doubts(diagnosis, spares, fleet, policy)]
    assumptions = [*unknown, *reasons.chance_of_failure(chosen, situation, policy), *load.assumptions]
    decision = Decision(
        when=chosen.when,
        remedy=chosen.remedy,
        nodes=taken,
        spares=spares,
        targets=nodes if not taken and chosen.remedy == situation.eased_by else (),
        needs_approval=reason is not None,
        approval_reason=reason,
        summary=orders.summary(chosen, situation, group, nodes, placement, jobs),
        why=reasons.why(menu, situation, group, standing, policy),
        assumptions=tuple(dict.fromkeys(assumptions))[:_MOST_ASSUMPTIONS],
        options=tuple(menu),
    )
    if situation.status != "open":
        return Plan(incidents, decision, (), jobs, placement, None)
    live = _is_live(standing)
    asks = reason is not None or policy.mode == "approve" or not live
    unasked = {"watch"}
    if situation.effect == "dead" and live and over_budget is None and policy.mode != "approve":
        unasked.add("contain")  # closing a dead GPU's node to new work loses nothing
    kinds = [*(["hold_rollout"] if any(d.cohort for d in group) else []), *_steps(chosen, situation, moves)]
    steps = tuple(PlanStep(kind=kind, needs_approval=asks and kind not in unasked) for kind in kinds)
    return Plan(incidents, decision, steps, jobs, placement, _state(steps, live, policy))


def _approval_reason(chosen: Option, over_budget: int | None, budget: int, policy: Policy) -> str | None:
    threshold = policy.approval.threshold_usd
    if over_budget:
        return f"It would leave {over_budget} nodes out of service, and the budget is {budget}."
    if chosen.own_usd > threshold:
        cost, limit = wording.usd(chosen.own_usd), wording.usd(threshold)
        return f"The plan itself costs {cost}, and the threshold is {limit}."
    return None


def _steps(chosen: Option, situation: Situation, moves: bool) -> list[str]:
    if chosen.when == "never":
        tells = chosen.remedy == "power_cap" or (chosen.remedy == "restrict" and situation.least == "notify")
        return [] if chosen.remedy == "none" else [chosen.remedy, *(["notify"] if tells else [])]
    caps = ["power_cap"] if caps_first(situation, chosen.when, chosen.remedy) else []
    waits = {"after_job": ["await_job"], "at_checkpoint": ["await_checkpoint"]}.get(chosen.when, [])
    checks = ["validate"] if chosen.remedy in HANDS_ON else []
    return ["contain", *caps, *waits, *(["move_job"] if moves else []), chosen.remedy, *checks, "release"]


def _state(steps: tuple[PlanStep, ...], live: bool, policy: Policy) -> str:
    if policy.mode == "observe":
        return "observed"
    if not any(step.needs_approval for step in steps):
        return "ready"
    return "awaiting_approval" if live else "held"

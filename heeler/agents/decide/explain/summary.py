"""What a decision says to do, as an order. Programs must not depend on the wording."""

from collections.abc import Sequence

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.decide.spares import Placement
from heeler.events.component import Component
from heeler.events.hardware import BUILD
from heeler.events.incidents import Cohort, Option
from heeler.policies.pricing.costs import caps_first
from heeler.policies.pricing.inputs import PricingInputs
from heeler.policies.remedies import REMEDIES, row_of
from heeler.wording import WHENS, named_jobs, named_nodes, named_part

SILENCED = "Nothing, while the maintenance goes on."


def summary(
    chosen: Option,
    inputs: PricingInputs,
    group: Sequence[Diagnosis],
    nodes: Sequence[str],
    placement: Placement,
    jobs: Sequence[str],
) -> str:
    """What to do, as an order."""
    part = group[0].cause.component
    shared = named_part(part) if part.node is None and part.type not in ("job", "cohort") else None
    cohorts = [diagnosis for diagnosis in group if diagnosis.cohort and diagnosis.status == "open"]
    hold = "".join(_hold(d.cause.component, d.cohort) for d in cohorts[:1] if d.cohort)
    if chosen.when != "never":
        shared = shared if group[0].root.shared_cause else None
        return hold + _move(chosen, inputs, shared, nodes, placement, named_jobs(jobs))
    if (due := group[0].due) and nodes and chosen.remedy == "notify":
        move = "its work will be moved at its last checkpoint before then"
        return f"Leave {named_nodes(nodes)} in service until {due:%Y-%m-%d %H:%M} UTC; {move}."
    if hold and not group[0].unresolved:
        return hold.strip()
    return hold + _leave(chosen, inputs, shared, nodes, named_jobs(jobs))


def with_warnings(summary: str, powered_off: Sequence[str], lost: Sequence[str]) -> str:
    first = f"Power off {named_nodes(powered_off)} at once. " if powered_off else ""
    last = f" Nothing will restart {named_jobs(lost)}: its owner must submit it again." if lost else ""
    return first + summary + last


def _hold(part: Component, cohort: Cohort) -> str:
    exposed = f"; still exposed: {named_nodes(cohort.exposed)}" if cohort.exposed else ""
    if set(BUILD).issuperset(cohort.versions):
        return f"Have someone look at what the nodes of {part.id} share{exposed}. "
    return f"Hold the rollout of {part.id}{exposed}. "


def _leave(chosen: Option, inputs: PricingInputs, shared: str | None, nodes: Sequence[str], work: str) -> str:
    where, it = named_nodes(nodes), "them" if len(nodes) > 1 else "it"
    if chosen.remedy == "none":
        return "Nothing."
    if chosen.remedy == "watch":
        return f"Leave {shared or where or 'it'} in service and watch."
    if chosen.remedy == "restrict":
        nodes_noun = "the nodes" if len(nodes) > 1 else "the node"
        leave = f"Leave {work} on {where}" if inputs.work else f"Leave {where} in service"
        return f"{leave}, and {REMEDIES['restrict'].order.format(it=nodes_noun)}."
    if chosen.remedy == "power_cap":
        return f"Cap the power of {where} and have someone look at {shared or it}; drain nothing."
    if not shared and (inputs.application or not nodes):
        return f"Tell the owner of {work}; drain nothing."
    return f"Have someone look at {shared or where}; drain nothing."


def _move(
    chosen: Option,
    inputs: PricingInputs,
    shared: str | None,
    nodes: Sequence[str],
    placement: Placement,
    work: str,
) -> str:
    where, several = named_nodes(nodes), len(nodes) > 1
    it = shared if shared and chosen.remedy == "repair" else "them" if several else "it"
    remedy = row_of(chosen.remedy).order.format(it=it, s="s" if several else "")
    cap = "Cap the power. " if caps_first(inputs, chosen.when, chosen.remedy) else ""
    if chosen.when == "after_job":
        return f"{cap}Cordon {where}, let {work} finish, then {remedy}."
    drain = f"{cap}Drain {where}{WHENS[chosen.when]} and {remedy}"
    if not inputs.work:
        return f"{drain}."
    spares = placement.spares
    if placement.found and not spares:
        return f"{drain}; another plan moves {work} to another NVLink domain."
    if placement.moved:
        return f"{drain}; restart {work} in another NVLink domain, on {named_nodes(spares)}."
    if spares:
        return f"{drain}; restart {work} with {named_nodes(spares)} in {'their' if several else 'its'} place."
    return f"{drain}, then restart {work}{' elsewhere' if chosen.remedy == 'restrict' else ''}."

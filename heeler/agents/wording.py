"""A decision in words. None of this is a contract."""

from collections.abc import Sequence
from datetime import timedelta

from heeler.agents.clues import Clue
from heeler.agents.diagnosis import Diagnosis
from heeler.agents.spares import Placement
from heeler.events.component import Component
from heeler.events.incidents import Cohort, Option
from heeler.events.record import UNKNOWN, plain
from heeler.policies.catalogue import HANDS_ON
from heeler.policies.costs import caps_first
from heeler.policies.policy import Effort, Policy
from heeler.policies.situation import Situation
from heeler.topology import hostlist

_ORDERS = {
    "restrict": "keep {it} for work that barely uses PCIe",
    "reset_gpu": "reset the GPU{s}",
    "reboot": "reboot {it}",
    "diagnose": "run diagnostics on {it}",
    "repair": "send {it} for repair",
}
_REMEDIES = {
    "none": "doing nothing",
    "watch": "watching",
    "notify": "telling someone",
    "power_cap": "a power cap",
    "reset_gpu": "a GPU reset",
    "reboot": "a reboot",
    "diagnose": "a diagnosis",
    "repair": "a repair",
}
_PARTS = {
    "gpu": "GPU",
    "nic": "NIC",
    "nvswitch": "NVSwitch",
    "nvlink_domain": "NVLink domain",
    "pcie_link": "PCIe link",
    "pcie_switch": "PCIe switch",
    "root_port": "root port",
    "dpu": "DPU",
}
_WHENS = {"never": "", "after_job": " after the job", "at_checkpoint": " at the checkpoint", "now": " now"}


def usd(amount: float) -> str:
    return f"${amount:,.2f}" if 0 < abs(amount) < 10 else f"${amount:,.0f}"


def span(duration: timedelta) -> str:
    minutes = duration.total_seconds() / 60
    if minutes < 120:
        return f"{minutes:.0f} min"
    return f"{minutes / 60:.0f} h" if minutes < 48 * 60 else f"{minutes / 1440:.0f} days"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def named_nodes(nodes: Sequence[str]) -> str:
    if tuple(nodes) == (UNKNOWN,):
        return "the node"
    names = hostlist.compress(nodes)
    return names if len(names) <= 60 or len(nodes) == 1 else f"{len(nodes):,} nodes"


def named_jobs(jobs: Sequence[str]) -> str:
    if len(jobs) > 3:
        return f"{len(jobs):,} jobs"
    return f"job{'s' * (len(jobs) > 1)} {listed(jobs)}" if jobs else "the job"


def named_part(component: Component) -> str:
    node = "unnamed node" if component.node == UNKNOWN else component.node
    if component.type == "node":
        return node or component.id
    if component.type == "fleet":
        return "the fleet"
    kind = _PARTS.get(component.type, component.type)
    name = component.id if component.id.startswith(kind) else f"{kind} {component.id}"
    return f"{node}, {name}" if node else name


def summary(
    chosen: Option,
    situation: Situation,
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
        shared = shared if group[0].root.blame else None
        return hold + _move(chosen, situation, shared, nodes, placement, named_jobs(jobs))
    if hold and not group[0].standing:
        return hold.strip()
    return hold + _leave(chosen, situation, shared, nodes, named_jobs(jobs))


def _hold(part: Component, cohort: Cohort) -> str:
    exposed = f"; still exposed: {named_nodes(cohort.exposed)}" if cohort.exposed else ""
    return f"Hold the rollout of {part.id}{exposed}. "


def _leave(chosen: Option, situation: Situation, shared: str | None, nodes: Sequence[str], work: str) -> str:
    where, it = named_nodes(nodes), "them" if len(nodes) > 1 else "it"
    if chosen.remedy == "none":
        return "Nothing."
    if chosen.remedy == "watch":
        return f"Leave {shared or where or 'it'} in service and watch."
    if chosen.remedy == "restrict":
        leave = f"Leave {work} on {where}" if situation.work else f"Leave {where} in service"
        return f"{leave}, and {_ORDERS['restrict'].format(it='the nodes' if len(nodes) > 1 else 'the node')}."
    if chosen.remedy == "power_cap":
        return f"Cap the power of {where} and have someone look at {shared or it}; drain nothing."
    if not shared and (situation.application or not nodes):
        return f"Tell the owner of {work}; drain nothing."
    return f"Have someone look at {shared or where}; drain nothing."


def _move(
    chosen: Option,
    situation: Situation,
    shared: str | None,
    nodes: Sequence[str],
    placement: Placement,
    work: str,
) -> str:
    where, several = named_nodes(nodes), len(nodes) > 1
    it = shared if shared and chosen.remedy == "repair" else "them" if several else "it"
    remedy = _ORDERS[chosen.remedy].format(it=it, s="s" * several)
    cap = "Cap the power. " * caps_first(situation, chosen.when, chosen.remedy)
    if chosen.when == "after_job":
        return f"{cap}Close {where} to new work, let {work} finish, then {remedy}."
    drain = f"{cap}Drain {where}{_WHENS[chosen.when]} and {remedy}"
    if not situation.work:
        return f"{drain}."
    spares = placement.spares
    if placement.found and not spares:
        return f"{drain}; another plan moves {work} to another NVLink domain."
    if placement.moved:
        return f"{drain}; restart {work} in another NVLink domain, on {named_nodes(spares)}."
    if spares:
        return f"{drain}; restart {work} with {named_nodes(spares)} in {'their' if several else 'its'} place."
    return f"{drain}, then restart {work}{' elsewhere' * (chosen.remedy == 'restrict')}."


def why(
    menu: Sequence[Option],
    situation: Situation,
    group: Sequence[Diagnosis],
    standing: Sequence[Clue],
    policy: Policy,
) -> str:
    """What forces our hand, then what the nearest rival would cost."""
    chosen, *rivals = (option for option in menu if option.allowed)
    reason = _constraint(situation, group, standing, policy)
    rivals = [rival for rival in rivals if rival.when != "never" or chosen.when != "never"]
    if rivals:
        rival = next((other for other in rivals if other.when != chosen.when), rivals[0])
        saving = rival.total_usd - chosen.total_usd
        comparison = f"{usd(saving)} less than" if saving else "no more than"
        reason += f" {_capital(_label(chosen))} costs {comparison} {_label(rival)}."
    return plain(reason, 1000)


def chance_of_failure(chosen: Option, situation: Situation, policy: Policy) -> list[str]:
    """Why a remedy of minutes can cost hundreds of dollars."""
    success = policy.remedies.get(situation.least, Effort()).success
    if chosen.remedy != situation.least or not situation.escalates or success == 1:
        return []
    remedy = _capital(_REMEDIES[chosen.remedy])
    return [f"{remedy} is enough {success:.0%} of the time; its price includes what follows if it is not."]


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _label(option: Option) -> str:
    if option.remedy == "restrict":
        return "leaving the work there" if option.when == "never" else f"moving the work{_WHENS[option.when]}"
    return _REMEDIES[option.remedy] + _WHENS[option.when]


def _constraint(
    situation: Situation, group: Sequence[Diagnosis], standing: Sequence[Clue], policy: Policy
) -> str:
    if situation.status == "resolved":
        cleared = max(clue.cleared for clue in group[0].clues if clue.cleared)
        root = group[0].root
        how = "Its sensor cleared it or the node rebooted" if root.finding.sensor else "The node rebooted"
        if root.finding.polled or root.cleared == root.replaced:
            how = "It was seen to be well" if root.cleared != root.replaced else "The GPU was replaced"
        return f"{how} at {cleared:%Y-%m-%d %H:%M} UTC, and the fault has not come back."
    if situation.status == "expired":
        return f"Nothing more has been reported for {span(policy.correlation.quiet)}."
    if situation.lemon:
        strikes = max(clue.strikes for clue in standing)
        return (
            f"It has failed this way {strikes} times in {span(policy.risk.lemon_window)}, so it is a lemon."
        )
    if cohort := group[0].cohort:
        return (
            f"It struck {cohort.affected:,} of the {cohort.members:,} nodes that share this version. "
            f"The chance of that by accident is {cohort.chance:.0e}, so no part is sent for repair."
        )
    if situation.least not in HANDS_ON:
        return _passive(situation, group[0], policy)
    subject = f"{len(group)} incidents share this node. It" if len(group) > 1 else "It"
    needs = f"needs at least {_REMEDIES[situation.least]}"
    if situation.effect == "dead":
        return f"{subject} cannot run work and {needs}."
    if situation.effect == "unsafe":
        return f"{subject} may give wrong results, so it cannot stay in service and {needs}."
    return f"{subject} still works, but {needs}."


def _passive(situation: Situation, diagnosis: Diagnosis, policy: Policy) -> str:
    if situation.application:
        return "The job's own code raises this, and nothing points at the hardware."
    slowed = [(situation.slowdown if w.slowdown is None else w.slowdown, w.gpus) for w in situation.work]
    loss = policy.prices.gpu_hour * sum(share * gpus for share, gpus in slowed)
    measured = any(clue.is_measured for clue in diagnosis.standing)
    slows = "slows" if measured or situation.eased_by == "restrict" else "is taken to slow"
    cost = f"It {slows} the work by {max(slowed)[0]:.0%}, which is {usd(loss)} an hour." if loss else ""
    if diagnosis.root.blame:
        return f"The nodes are not at fault, so draining them would mend nothing. {cost}".strip()
    if situation.eased_by or (measured and situation.work):
        return cost or "It slows no work now, but would slow the work to come."
    if situation.least == "watch":
        return f"It still works, and is given a {situation.crash_chance:.0%} chance of crashing a job."
    if diagnosis.cause.origin == "unknown":
        return "Nothing points at any one part, so taking a node out would be a guess."
    return "It has stopped no work, and a reset or a reboot would not mend it."

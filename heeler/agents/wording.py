"""A decision in words. None of this is a contract."""

from collections.abc import Sequence
from datetime import timedelta

from heeler.agents.clues import Clue
from heeler.agents.diagnosis import Diagnosis
from heeler.events.incidents import Option
from heeler.events.record import UNKNOWN, plain
from heeler.policies.catalogue import HANDS_ON
from heeler.policies.policy import Effort, Policy
from heeler.policies.situation import Situation
from heeler.topology import hostlist

_ORDERS = {
    "reset_gpu": "reset the GPU{s}",
    "reboot": "reboot {it}",
    "diagnose": "run diagnostics on {it}",
    "repair": "send {it} for repair",
}
_REMEDIES = {
    "none": "doing nothing",
    "watch": "watching",
    "notify": "telling someone",
    "reset_gpu": "a GPU reset",
    "reboot": "a reboot",
    "diagnose": "a diagnosis",
    "repair": "a repair",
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


def summary(
    chosen: Option, situation: Situation, nodes: Sequence[str], spares: Sequence[str], jobs: Sequence[str]
) -> str:
    """What to do, as an order."""
    where, work = named_nodes(nodes), named_jobs(jobs)
    if chosen.remedy == "none":
        return "Nothing."
    if chosen.remedy == "watch":
        return f"Leave {where or 'it'} in service and watch."
    if chosen.remedy == "notify":
        tenants = situation.application or not nodes
        return (
            f"Tell the owner of {work}; drain nothing."
            if tenants
            else f"Have someone look at {where}; drain nothing."
        )
    remedy = _ORDERS[chosen.remedy].format(it="them" if len(nodes) > 1 else "it", s="s" * (len(nodes) > 1))
    if chosen.when == "after_job":
        return f"Close {where} to new work, let {work} finish, then {remedy}."
    drain = f"Drain {where}{_WHENS[chosen.when]}"
    if not situation.work:
        return f"{drain} and {remedy}."
    if spares:
        place = "its place" if len(nodes) == 1 else "their place"
        return f"{drain} and {remedy}; restart {work} with {named_nodes(spares)} in {place}."
    return f"{drain} and {remedy}, then restart {work}."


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
    return _REMEDIES[option.remedy] + _WHENS[option.when]


def _constraint(
    situation: Situation, group: Sequence[Diagnosis], standing: Sequence[Clue], policy: Policy
) -> str:
    if situation.status == "resolved":
        cleared = max(clue.cleared for clue in group[0].clues if clue.cleared)
        how = (
            "Its sensor cleared it or the node rebooted"
            if group[0].root.finding.sensor
            else "The node rebooted"
        )
        return f"{how} at {cleared:%Y-%m-%d %H:%M} UTC, and the fault has not come back."
    if situation.status == "expired":
        return f"Nothing more has been reported for {span(policy.correlation.quiet)}."
    if situation.lemon:
        strikes = max(clue.strikes for clue in standing)
        return (
            f"It has failed this way {strikes} times in {span(policy.risk.lemon_window)}, so it is a lemon."
        )
    if situation.least not in HANDS_ON:
        return _passive(situation, group[0])
    subject = f"{len(group)} incidents share this node. It" if len(group) > 1 else "It"
    needs = f"needs at least {_REMEDIES[situation.least]}"
    if situation.effect == "dead":
        return f"{subject} cannot run work and {needs}."
    if situation.effect == "unsafe":
        return f"{subject} may give wrong results, so it cannot stay in service and {needs}."
    return f"{subject} still works, but {needs}."


def _passive(situation: Situation, diagnosis: Diagnosis) -> str:
    if situation.application:
        return "The job's own code raises this, and nothing points at the hardware."
    if situation.least == "watch":
        return f"It still works, and is given a {situation.crash_chance:.0%} chance of crashing a job."
    if diagnosis.cause.origin == "unknown":
        return "Nothing points at any one part, so taking a node out would be a guess."
    return "It has stopped no work, and a reset or a reboot would not mend it."

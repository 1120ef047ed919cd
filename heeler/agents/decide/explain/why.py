"""Why a decision is as it is. None of this is a contract."""

from collections.abc import Sequence

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.events.incidents import Cohort, Option
from heeler.events.record import plain
from heeler.policies.policy import Policy
from heeler.policies.pricing.inputs import PricingInputs
from heeler.policies.remedies import NEEDS_EMPTY_NODE, row_of
from heeler.wording import WHENS, shown_cents, span, usd


def why(
    menu: Sequence[Option],
    inputs: PricingInputs,
    group: Sequence[Diagnosis],
    unresolved: Sequence[EnrichedFinding],
    policy: Policy,
) -> str:
    """What forces our hand, then what the nearest rival would cost."""
    chosen, *rivals = (option for option in menu if option.allowed)
    reason = _constraint(inputs, group, unresolved, policy)
    rivals = [rival for rival in rivals if rival.when != "never" or chosen.when != "never"]
    if rivals and rivals[0].total_usd < chosen.total_usd:  # a person chose it, or no one answered
        extra = _difference(chosen, rivals[0])
        reason += f" {capital(_label(chosen))} costs {extra} more than {_label(rivals[0])}."
    elif rivals:
        rival = next((other for other in rivals if other.when != chosen.when), rivals[0])
        saves = shown_cents(rival.total_usd) > shown_cents(chosen.total_usd)
        comparison = f"{_difference(rival, chosen)} less than" if saves else "no more than"
        reason += f" {capital(_label(chosen))} costs {comparison} {_label(rival)}."
    return plain(reason, 1000)


def over_threshold(option: Option, threshold: float) -> str:
    """Why an option's cost needs approval."""
    cost, limit = usd(option.own_usd), usd(threshold)
    if option.own_usd > threshold:
        return f"The plan itself costs {cost}, and the threshold is {limit}."
    return f"The plan itself is priced at {cost}, but could cost more than the threshold of {limit}."


def _difference(dearer: Option, cheaper: Option) -> str:
    """The difference between two options' totals, as they are shown."""
    return usd((shown_cents(dearer.total_usd) - shown_cents(cheaper.total_usd)) / 100)


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _label(option: Option) -> str:
    if option.remedy == "restrict":
        return "leaving the work there" if option.when == "never" else f"moving the work{WHENS[option.when]}"
    return row_of(option.remedy).noun + WHENS[option.when]


def _constraint(
    inputs: PricingInputs, group: Sequence[Diagnosis], unresolved: Sequence[EnrichedFinding], policy: Policy
) -> str:
    if inputs.status == "resolved":
        cleared = max(finding.cleared for finding in group[0].findings if finding.cleared)
        root = group[0].root
        if cure := root.cure:
            remedy = row_of(cure.remedy).noun
            return f"It had {remedy} at {cure.remedied:%Y-%m-%d %H:%M} UTC, which cleared the fault."
        how = "Its sensor cleared it or the node rebooted" if root.raw.sensor else "The node rebooted"
        if root.raw.polled or root.cleared == root.replaced:
            how = "It was seen to be well" if root.cleared != root.replaced else "The GPU was replaced"
        return f"{how} at {cleared:%Y-%m-%d %H:%M} UTC, which ended the incident."
    if inputs.status == "expired":
        return f"Nothing more has been reported for {span(policy.correlation.quiet)}."
    if inputs.lemon:
        return _why_a_lemon(max(unresolved, key=lambda finding: finding.repeats), policy)
    if failed := next((finding.outlived for finding in unresolved if finding.outlived), None):
        tried = capital(row_of(failed.remedy).noun)
        came_to = "could not be tried" if failed.result == "untried" else "did not cure it"
        return f"{tried} {came_to}, so it needs {row_of(inputs.min_remedy).noun}."
    if cohort := group[0].cohort:
        return _why_a_cohort(cohort, group[0].root.version_to_blame)
    if due := group[0].due:
        nodes = "The node" if inputs.nodes == 1 else "Its nodes"
        return f"{nodes} may stop from {due:%Y-%m-%d %H:%M} UTC, whatever Heeler does."
    if inputs.min_remedy not in NEEDS_EMPTY_NODE:
        return _passive(inputs, group[0], policy)
    subject = f"{len(group)} incidents share this node. It" if len(group) > 1 else "It"
    needs = f"needs at least {row_of(inputs.min_remedy).noun}"
    if inputs.effect == "dead":
        return f"{subject} cannot run work and {needs}."
    if inputs.effect == "unsafe":
        return f"{subject} may give wrong results, so it cannot stay in service and {needs}."
    return f"{subject} can still run work, but {needs}."


def _why_a_cohort(cohort: Cohort, is_version: bool) -> str:
    so = ", so no part is sent for repair" if is_version else ""
    shared = "version" if is_version else " and ".join(cohort.versions)
    return (
        f"It struck {cohort.affected:,} of the {cohort.members:,} nodes that share this {shared}. "
        f"The chance of that by accident is {cohort.chance:.0e}{so}."
    )


def _why_a_lemon(finding: EnrichedFinding, policy: Policy) -> str:
    risk, repeats = policy.risk, finding.repeats
    if finding.fault.effect != "dead":
        return f"{repeats} unrelated jobs have crashed on this one GPU, so it is a lemon."
    if finding.in_slot:
        return f"{repeats} different GPUs have failed this way in this slot, so repair the slot or its board."
    window = risk.longest_lemon_window if repeats > risk.lemon_strikes else risk.lemon_window
    return f"It has failed this way {repeats} times in {span(window)}, so it is a lemon."


def _passive(inputs: PricingInputs, diagnosis: Diagnosis, policy: Policy) -> str:
    if inputs.application:
        return "The job's own code raises this, and nothing points at the hardware."
    slowed = [(inputs.slowdown if w.slowdown is None else w.slowdown, w.gpus) for w in inputs.work]
    loss = inputs.rate(policy.prices) * sum(share * gpus for share, gpus in slowed)
    measured = any(finding.is_measured for finding in diagnosis.unresolved)
    slows = "slows" if measured or inputs.eased_by == "restrict" else "is taken to slow"
    cost = f"It {slows} the work by {max(slowed)[0]:.0%}, which is {usd(loss)} an hour." if loss else ""
    if diagnosis.root.shared_cause:
        return f"The nodes are not at fault, so draining them would mend nothing. {cost}".strip()
    if inputs.eased_by or (measured and inputs.work):
        return cost or "It slows no work now, but would slow the work to come."
    if inputs.min_remedy == "watch":
        return f"It still works, and is given a {inputs.crash_chance:.0%} chance of crashing a job."
    if measured and diagnosis.blast.gpus:
        share = diagnosis.root.raw.loss or 0
        hourly = usd(share * diagnosis.blast.gpus * inputs.rate(policy.prices))
        return (
            f"It has lost {share:.0%} of its pace, or {hourly} an hour, and no part is known to be at fault."
        )
    if diagnosis.cause.origin == "unknown":
        return "Nothing points at any one part, so taking a node out would be a guess."
    return "It has stopped no work, and a reset or a reboot would not mend it."

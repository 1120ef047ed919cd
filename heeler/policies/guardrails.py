"""The options that no price can justify. Each refusal is a sentence, and the first that applies is given."""

from collections.abc import Callable

from heeler.policies.pricing.inputs import PricingInputs, When
from heeler.policies.pricing.job_losses import delay
from heeler.policies.remedies import MENDS_ALL, NEEDS_EMPTY_NODE, RESTARTS, Remedy, is_enough

_Guardrail = tuple[str, Callable[[PricingInputs, When, Remedy], bool]]

_GUARDRAILS: tuple[_Guardrail, ...] = (
    (
        "The fault has cleared.",
        lambda s, when, remedy: s.status == "resolved" and remedy != "none",
    ),
    (
        "The fault has gone quiet.",
        lambda s, when, remedy: s.status == "expired" and when != "never",
    ),
    (
        "Hardware is not blamed for an application's fault.",
        lambda s, when, remedy: s.application and when != "never",
    ),
    (
        "Taking a node out would not answer this.",
        lambda s, when, remedy: s.min_remedy in ("none", "notify") and when != "never",
    ),
    (
        "A power cap makes any node lag, and this one's has yet to be lifted.",
        lambda s, when, remedy: s.under_cap and s.min_remedy not in NEEDS_EMPTY_NODE and when != "never",
    ),
    (
        "Dead hardware cannot stay in service.",
        lambda s, when, remedy: s.effect == "dead" and when != "now",
    ),
    (
        "Hardware that may give wrong results cannot stay in service.",
        lambda s, when, remedy: s.effect == "unsafe" and when != "now",
    ),
    (
        "The version is at fault, and no repair would mend that.",
        lambda s, when, remedy: s.cohort and remedy in MENDS_ALL,
    ),
    (
        "A lemon does not return to service without a repair.",
        lambda s, when, remedy: s.lemon and not is_enough(remedy, "repair"),
    ),
    (
        "A rented node is replaced, and not repaired.",
        lambda s, when, remedy: s.rented and remedy == "repair",
    ),
    (
        "The nodes will stop before the work could leave in this way.",
        lambda s, when, remedy: s.due is not None and any(delay(work, when) > s.due for work in s.work),
    ),
    (
        "The fault needs more than this.",
        lambda s, when, remedy: not is_enough(remedy, s.min_remedy),
    ),
    (
        "A reset or a reboot would hide the warning, not answer it.",
        lambda s, when, remedy: s.min_remedy not in NEEDS_EMPTY_NODE and remedy in RESTARTS,
    ),
    (
        "The fault is already found, and a diagnosis would not mend it.",
        lambda s, when, remedy: s.eased_by is not None and not s.may_pass and remedy == "diagnose",
    ),
    (
        "No running job has a checkpoint to wait for.",
        lambda s, when, remedy: (
            when == "at_checkpoint" and not any(w.interval and not w.stopped for w in s.work)
        ),
    ),
    (
        "The checkpoint that it waited for did not come.",
        lambda s, when, remedy: when == "at_checkpoint" and s.missed_checkpoint,
    ),
)


def refusal(inputs: PricingInputs, when: When, remedy: Remedy) -> str | None:
    for reason, applies in _GUARDRAILS:
        if applies(inputs, when, remedy):
            return reason
    return None

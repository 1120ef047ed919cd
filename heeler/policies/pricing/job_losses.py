"""What a job loses to a fault, or by being moved away from it. Results are in GPU-hours."""

from math import exp, expm1

from heeler.events.duration import hours
from heeler.policies.policy import Policy
from heeler.policies.pricing.inputs import PricingInputs, When, Work


def starved(loss: float, share: float) -> float:
    """The throughput that a job loses if `share` of its step crosses a link that has lost some bandwidth."""
    return share * loss / (1 - loss + share * loss) if share else 0


def unserved(replicas: int, load: float) -> float:
    """The share of one replica's requests that the others have no room for."""
    return max(replicas * load - (replicas - 1), 0) / load


def staying(inputs: PricingInputs, work: Work, policy: Policy) -> float:
    """By running to its end on these nodes."""
    if inputs.effect == "dead":
        return work.gpus * max(work.left, work.restart)
    crashes = crash_chance(inputs, work.left, policy) * crash(work, policy)
    hangs = work.gpus * hours(policy.jobs.notice_crash)  # until it times out, if no one requeues it
    restarts = hangs + moving(inputs, work, "now", policy) if work.stopped else 0
    return restarts + slowed(inputs, work, work.left) + crashes


def delay(work: Work, when: When) -> float:
    """How long it runs on before it leaves."""
    if when == "after_job":
        return work.left
    waits = when == "at_checkpoint" and not work.stopped and not work.saves_on_request
    return min(work.until_checkpoint, work.left) if waits else 0


def meanwhile(inputs: PricingInputs, work: Work, time: float, policy: Policy) -> float:
    """By running on for a time in which it saves nothing."""
    rollback = hours(policy.jobs.notice_crash) + (work.unsaved + time / 2 if work.interval else 0)
    return slowed(inputs, work, time) + work.gpus * crash_chance(inputs, time, policy) * rollback


def moving(inputs: PricingInputs, work: Work, when: When, policy: Policy) -> float:
    """By the move itself. What is dead, or may be corrupt, cannot be snapshotted."""
    if work.stopped:  # a plan that waits for its checkpoint waits for its timeout
        return work.gpus * (
            work.unserved * work.restart + (hours(policy.jobs.notice_crash) if when != "now" else 0)
        )
    if work.snapshot is not None and not inputs.escalates:
        return work.gpus * work.unserved * work.snapshot
    asking = hours(policy.jobs.checkpoint_takes) * work.saves_on_request
    return work.gpus * (work.unserved * work.restart + (work.unsaved if when == "now" else asking))


def next_job(inputs: PricingInputs, policy: Policy) -> Work:
    """The fleet's typical job if that is known, else one like the present one."""
    defaults = policy.jobs
    own = Work(inputs.gpus, 0, hours(defaults.restart), hours(defaults.checkpoint_every))
    return inputs.capacity.next_job or max(inputs.work, key=lambda work: work.gpus, default=own)


def later_crashes(inputs: PricingInputs, since: float, policy: Policy) -> float:
    """What the jobs after a given time lose to crashes, if the fault is left in service."""
    end = since + hours(policy.jobs.look_ahead)
    chance = crash_chance(inputs, end, policy) - crash_chance(inputs, since, policy)
    return chance * crash(next_job(inputs, policy), policy)


def later_slowed(inputs: PricingInputs, gpus: int, since: float, policy: Policy) -> float:
    end = since + hours(policy.jobs.look_ahead)
    return gpus * inputs.slowdown * (lasting(inputs, end) - lasting(inputs, since))


def crash(work: Work, policy: Policy) -> float:
    return work.gpus * (hours(policy.jobs.notice_crash) + work.unserved * work.restart + work.interval / 2)


def crash_chance(inputs: PricingInputs, within: float, policy: Policy) -> float:
    """The chance that these nodes crash a job, beyond a replacement's chance."""
    warned = inputs.crash_chance * -expm1(-within / hours(policy.risk.crash_after))
    return 1 - (1 - warned) * exp(-policy.hazard.excess(inputs.earlier, within))


def slowdown(inputs: PricingInputs, work: Work) -> float:
    return inputs.slowdown if work.slowdown is None else work.slowdown


def slowed(inputs: PricingInputs, work: Work, within: float) -> float:
    return work.gpus * slowdown(inputs, work) * lasting(inputs, within)


def lasting(inputs: PricingInputs, within: float) -> float:
    """How many of the next hours the slowdown is expected to last."""
    if not inputs.fades:
        return within
    return within * (1 - inputs.passes * within / (within + inputs.fades))


def remains(inputs: PricingInputs, after: float) -> float:
    """The chance that the fault is still there after some time."""
    return 1 - inputs.passes * (1 - (1 + after / inputs.fades) ** -2) if inputs.fades else 1

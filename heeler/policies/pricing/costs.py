"""The three-ledger cost model; docs/decisions.md gives the formulas. Each GPU-hour is in one ledger."""

from math import exp
from typing import NamedTuple

from heeler.events.duration import hours
from heeler.policies.policy import Policy, Weights
from heeler.policies.pricing import job_losses
from heeler.policies.pricing.escalation import Rung, ladder, outage, shortage, unwanted
from heeler.policies.pricing.inputs import PricingInputs, When
from heeler.policies.remedies import NEEDS_EMPTY_NODE, Remedy

_TERCILES = (0.19, 0.71, 2.1)  # the mean of each third of an exponential distribution whose mean is one
_SELDOM = 5  # a job that would have to run this many times as long to meet another fault is taken not to


class Cost(NamedTuple):
    scheduler: float
    cfo: float
    operator: float
    own: float  # the most that the plan itself causes: not the fault's damage, nor a later plan's
    # The part of each ledger that the plan causes, with the discounts that the ledger has.
    own_scheduler: float = 0
    own_cfo: float = 0
    own_operator: float = 0

    def weighted(self, weights: Weights) -> tuple[float, float, float]:
        return self.scheduler * weights.scheduler, self.cfo * weights.cfo, self.operator * weights.operator

    def caused(self, weights: Weights) -> float:
        """The part of the weighted total that the plan causes."""
        own = Cost(self.own_scheduler, self.own_cfo, self.own_operator, 0).weighted(weights)
        return sum(map(min, own, self.weighted(weights)))


def price(inputs: PricingInputs, when: When, remedy: Remedy, policy: Policy) -> Cost:
    """The expected cost, from now on, of taking the nodes at `when` and giving them `remedy`."""
    if hung := max((work.hung for work in inputs.work), default=0):
        dead, alive = (price(_settled(inputs, stopped), when, remedy, policy) for stopped in (True, False))
        return mixed((hung, dead), (1 - hung, alive))
    rungs = ladder(inputs, remedy, policy)
    if caps_first(inputs, when, remedy):
        capped = (
            work._replace(slowdown=min(job_losses.slowdown(inputs, work), inputs.eased))
            for work in inputs.work
        )
        # A cap that is on until a drain slows the work even once the heat has passed.
        fades = inputs.fades if when == "never" else 0
        inputs = inputs._replace(work=tuple(capped), slowdown=inputs.eased, fades=fades)
    if when == "never":
        return _leaving(inputs, rungs[0], policy)
    crowding = _crowding(inputs, when, rungs, policy)
    if when == "after_job" and any(work.stops_after < _SELDOM * work.left for work in inputs.work):
        cut_short = (_stopping(inputs, share) for share in _TERCILES)
        return mixed(*((1 / 3, _taking(one, when, rungs, crowding, policy)) for one in cut_short))
    return _taking(inputs, when, rungs, crowding, policy)


def mixed(*outcomes: tuple[float, Cost]) -> Cost:
    """The expected cost of several outcomes, each with its chance."""
    shares = ([chance * usd for usd in cost] for chance, cost in outcomes)
    return Cost(*map(sum, zip(*shares, strict=True)))


def waiting(inputs: PricingInputs, policy: Policy) -> float:
    """What the next hour costs if nothing is done in it."""
    if inputs.status != "open":
        return 0
    rate = inputs.rate(policy.prices)
    if inputs.escalates:
        return rate * max(inputs.gpus, sum(work.gpus for work in inputs.work))
    crashes = sum(job_losses.crash(work, policy) for work in inputs.work)
    slowed = sum(job_losses.slowed(inputs, work, 1) for work in inputs.work)
    return rate * (slowed + crashes * job_losses.crash_chance(inputs, 1, policy))


def caps_first(inputs: PricingInputs, when: str, remedy: str) -> bool:
    """Work that waits on a hot node to be moved is capped in the meantime."""
    waits = remedy in NEEDS_EMPTY_NODE and when in ("after_job", "at_checkpoint")
    return inputs.eased_by == "power_cap" and (remedy == "power_cap" or waits)


def _stopping(inputs: PricingInputs, share: float) -> PricingInputs:
    """A job that restarts for another reason leaves a closed node at no cost."""
    work = (work._replace(left=min(work.left, share * work.stops_after)) for work in inputs.work)
    return inputs._replace(work=tuple(work))


def _settled(inputs: PricingInputs, stopped: bool) -> PricingInputs:
    """As it would be if it were known whether the jobs that may be hung are."""
    work = (one._replace(stopped=stopped, hung=0) if one.hung else one for one in inputs.work)
    return inputs._replace(work=tuple(work))


def _leaving(inputs: PricingInputs, rung: Rung, policy: Policy) -> Cost:
    rate, labour = inputs.rate(policy.prices), policy.prices.labour_hour * rung.labour
    idle = inputs.gpus * hours(policy.jobs.look_ahead) if inputs.effect == "dead" else 0
    lost = sum(job_losses.staying(inputs, work, policy) for work in inputs.work)
    lost += _untreated(inputs, rung.remedy, _longest(inputs, "after_job"), policy)
    if inputs.min_remedy != "watch" or not inputs.nodes:
        return Cost(rate * lost, rate * idle, labour, own=labour, own_operator=labour)
    # A part that really is sick will be looked at anyway, once it has crashed.
    sick, (look,) = inputs.crash_chance * inputs.nodes, ladder(inputs, "diagnose", policy)[:1]
    hardware = rate * inputs.gpus / inputs.nodes * (look.takes - unwanted(inputs, [look], policy))
    looking = sick * look.labour * policy.prices.labour_hour
    return Cost(rate * lost, rate * idle + sick * hardware, labour + looking, own=labour, own_operator=labour)


def _taking(inputs: PricingInputs, when: When, rungs: list[Rung], crowding: float, policy: Policy) -> Cost:
    rate, first = inputs.rate(policy.prices), rungs[0]
    moves = bool(inputs.work) and when != "after_job"
    # A job with no spare waits for its node, whose GPUs are then on the scheduler's ledger.
    patience = hours(policy.jobs.replacement_wait) if moves and not inputs.spared else 0
    (out, wait), (first_out, first_wait) = outage(rungs, patience), outage([first], patience)
    if first.remedy == "restrict":  # the node will be no better, so the job waits for another
        out = wait = first_out = first_wait = patience
    leaves = _longest(inputs, when)
    needed = job_losses.remains(inputs, leaves)  # a fault that passes first takes its plan with it

    lost = _left_over(inputs, when, rungs, policy) + needed * crowding
    caused = likely_caused = 0.0
    for work in inputs.work:
        if when == "after_job":
            lost += job_losses.staying(inputs, work, policy)
            continue
        delay, move = job_losses.delay(work, when), job_losses.moving(inputs, work, when, policy)
        lost += job_losses.meanwhile(inputs, work, delay, policy)
        lost += job_losses.remains(inputs, delay) * (move + work.gpus * work.unserved * wait)
        stops = 0 if work.stopped else move + work.gpus * work.unserved * first_wait
        caused += stops
        likely_caused += job_losses.remains(inputs, delay) * stops

    # One notice covers any number of nodes.
    times = [inputs.count(rung.remedy) if first.remedy in NEEDS_EMPTY_NODE else 1 for rung in rungs]
    wage, first_parts = policy.prices.labour_hour * times[0], inputs.count(first.remedy) * first.parts_usd
    idle = inputs.gpus * max(out - wait - unwanted(inputs, rungs, policy), 0)
    parts = sum(inputs.count(rung.remedy) * rung.chance * rung.parts_usd for rung in rungs)
    worked = sum(count * rung.chance * rung.labour for count, rung in zip(times, rungs, strict=True))
    labour = policy.prices.labour_hour * worked
    # What is put to an approver does not count on a lull.
    own = rate * (caused + inputs.gpus * (first_out - first_wait))
    own += first_parts + wage * first.labour
    first_idle = inputs.gpus * max(first_out - first_wait - unwanted(inputs, [first], policy), 0)
    return Cost(
        scheduler=rate * lost,
        cfo=needed * (rate * idle + parts),
        operator=needed * labour,
        own=own,
        own_scheduler=rate * likely_caused,
        own_cfo=needed * (rate * first_idle + first_parts),
        own_operator=needed * wage * first.labour,
    )


# From here on, results are in GPU-hours.


def _crowding(inputs: PricingInputs, when: When, rungs: list[Rung], policy: Policy) -> float:
    """What jobs wait for the spare that this takes. A job that another fault stops needs one for that too."""
    capacity = inputs.capacity
    if when != "after_job" or capacity.spares_left is None:
        return shortage(inputs, rungs, policy) if inputs.work else 0
    stops, gpus = max((1 - exp(-work.left / work.stops_after), work.gpus) for work in inputs.work)
    if capacity.spares_left <= 0:
        return stops * gpus * outage(rungs, hours(policy.jobs.replacement_wait))[1]
    fewer = inputs._replace(capacity=capacity._replace(spares_left=capacity.spares_left - 1))
    return stops * shortage(fewer, rungs, policy)


def _left_over(inputs: PricingInputs, when: When, rungs: list[Rung], policy: Policy) -> float:
    """What later jobs lose to a fault that outlives the remedy."""
    remedy, leaves = rungs[0].remedy, _longest(inputs, when)
    if remedy == "restrict":
        left = _longest(inputs, "after_job")
        successor = inputs.gpus * inputs.eased * job_losses.lasting(inputs, left)
        return successor + _untreated(inputs, remedy, left, policy)
    if remedy == "repair":
        return 0
    if inputs.escalates:
        uncured = sum(rung.chance for rung in rungs if rung.remedy == "repair")
        relapse = job_losses.crash(job_losses.next_job(inputs, policy), policy)
        return inputs.nodes * uncured * (1 - policy.risk.validation_finds) * relapse
    # A reset or a reboot answers its own fault, and does nothing for the nodes' record.
    missed = 1 - policy.risk.diagnosis_finds if remedy == "diagnose" else 1
    unanswered = inputs if inputs.min_remedy == "watch" else inputs._replace(crash_chance=0)
    return missed * job_losses.later_crashes(unanswered, leaves, policy)


def _untreated(inputs: PricingInputs, remedy: Remedy, since: float, policy: Policy) -> float:
    """What later jobs lose to a fault that stays. A restricted node is kept for small, tolerant ones."""
    if remedy == "restrict":
        return job_losses.later_slowed(inputs._replace(slowdown=inputs.eased), inputs.gpus, since, policy)
    slowed = job_losses.later_slowed(inputs, job_losses.next_job(inputs, policy).gpus, since, policy)
    return slowed + job_losses.later_crashes(inputs, since, policy)


def _longest(inputs: PricingInputs, when: When) -> float:
    return max((job_losses.delay(work, when) for work in inputs.work), default=0)

"""The three-ledger cost model; docs/pricing.md gives the formulas. Each GPU-hour is in one ledger."""

from math import exp
from typing import NamedTuple

from heeler.events.duration import hours
from heeler.policies.policy import Policy, Weights
from heeler.policies.pricing import job_losses
from heeler.policies.pricing.escalation import Rung, ladder, outage, shortage, unwanted
from heeler.policies.pricing.inputs import PricingInputs, When
from heeler.policies.remedies import MENDS_ALL, NEEDS_EMPTY_NODE, Remedy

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
    return rate * (inputs.hung_gpus + slowed + crashes * job_losses.crash_chance(inputs, 1, policy))


def caps_first(inputs: PricingInputs, when: str, remedy: str) -> bool:
    """Whether a hot node is capped under this option. Work that waits to be drained is capped meanwhile."""
    waits = remedy in NEEDS_EMPTY_NODE and when in ("after_job", "at_checkpoint")
    return inputs.eased_by == "power_cap" and (remedy == "power_cap" or waits)


def _stopping(inputs: PricingInputs, share: float) -> PricingInputs:
    """A job that restarts for another reason leaves a cordoned node at no cost."""
    work = (work._replace(left=min(work.left, share * work.stops_after)) for work in inputs.work)
    return inputs._replace(work=tuple(work))


def _settled(inputs: PricingInputs, stopped: bool) -> PricingInputs:
    """The inputs as they would be if it were known whether the jobs that may be hung are."""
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
    """The price of taking the nodes out: for the whole escalation, and for its first remedy alone."""
    gpu_hour, first = inputs.rate(policy.prices), rungs[0]
    whole = _downtime(inputs, when, rungs, policy)
    own = _downtime(inputs, when, [first], policy)
    # A fault that passes before the work leaves takes its plan with it.
    still_needed = job_losses.remains(inputs, _longest(inputs, when))

    later_jobs = _left_over(inputs, when, rungs, policy) + still_needed * crowding
    jobs = _job_time(inputs, when, whole.waited, own.waited, policy)

    # One notice covers any number of nodes.
    visits = [inputs.count(rung.remedy) if first.remedy in NEEDS_EMPTY_NODE else 1 for rung in rungs]
    hours_worked = sum(count * rung.chance * rung.labour for count, rung in zip(visits, rungs, strict=True))
    labour_usd = policy.prices.labour_hour * hours_worked
    own_labour_usd = policy.prices.labour_hour * visits[0] * first.labour
    parts_usd = sum(inputs.count(rung.remedy) * rung.chance * rung.parts_usd for rung in rungs)
    own_parts_usd = inputs.count(first.remedy) * first.parts_usd

    # What is put to an approver counts neither on the fault passing nor on a lull in the queue.
    most_own_gpu_hours = jobs.most_caused + inputs.gpus * (own.out - own.waited)
    return Cost(
        scheduler=gpu_hour * (later_jobs + jobs.lost),
        cfo=still_needed * (gpu_hour * inputs.gpus * whole.idle + parts_usd),
        operator=still_needed * labour_usd,
        own=gpu_hour * most_own_gpu_hours + own_parts_usd + own_labour_usd,
        own_scheduler=gpu_hour * jobs.caused,
        own_cfo=still_needed * (gpu_hour * inputs.gpus * own.idle + own_parts_usd),
        own_operator=still_needed * own_labour_usd,
    )


class _Downtime(NamedTuple):
    """Expected hours, for each node."""

    out: float  # of service
    waited: float  # by a job that has no spare; these hours are lost job time, and not idle hardware
    idle: float  # the rest, once work is queued for the node


def _downtime(inputs: PricingInputs, when: When, rungs: list[Rung], policy: Policy) -> _Downtime:
    job_waits = bool(inputs.work) and when != "after_job" and not inputs.spared
    patience = hours(policy.jobs.replacement_wait) if job_waits else 0
    # A restricted node will be no better, so the job waits for another.
    out, waited = (patience, patience) if rungs[0].remedy == "restrict" else outage(rungs, patience)
    return _Downtime(out, waited, idle=max(out - waited - unwanted(inputs, rungs, policy), 0))


class _JobTime(NamedTuple):
    """GPU-hours of the jobs that are on the nodes now."""

    lost: float  # in all, to the fault and to the plan
    caused: float  # by the plan's first remedy
    most_caused: float  # the same, if the fault is sure to last until then


def _job_time(
    inputs: PricingInputs, when: When, waited: float, first_waited: float, policy: Policy
) -> _JobTime:
    if when == "after_job":
        return _JobTime(sum(job_losses.staying(inputs, work, policy) for work in inputs.work), 0, 0)
    lost = caused = most_caused = 0.0
    for work in inputs.work:
        delay = job_losses.delay(work, when)
        still_needed, restart = (
            job_losses.remains(inputs, delay),
            job_losses.moving(inputs, work, when, policy),
        )
        waiting_gpus = work.gpus * work.unserved
        lost += job_losses.meanwhile(inputs, work, delay, policy) + still_needed * (
            restart + waiting_gpus * waited
        )
        interruption = 0 if work.stopped else restart + waiting_gpus * first_waited
        caused += still_needed * interruption
        most_caused += interruption
    return _JobTime(lost, caused, most_caused)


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
    if remedy in (*MENDS_ALL, "stand_by"):
        return 0
    if inputs.escalates:
        uncured = sum(rung.chance for rung in rungs if rung.remedy in MENDS_ALL)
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

"""What an incident says of each job that failed, hung or slowed in it, and what that job lost."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.events.duration import hours
from heeler.events.job_failures import FailedJob, Failure, RankPicture
from heeler.events.rank_ranges import unpack
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.topology.jobs import Run

_MOST_JOBS = 16  # the latest, so that an incident fits in a record
_MOST_RANKS = 512
_MOST_RANGES = 2000  # characters
_OUTCOMES = {"no_progress": "hung", "slow_job": "slow"}


def job_accounts(findings: Iterable[EnrichedFinding], fleet: Fleet, policy: Policy) -> tuple[FailedJob, ...]:
    """One for each job. Its failure says more than its silence, and its silence more than its pace."""
    told = [
        one for one in findings if one.failure or (one.raw.kind in _OUTCOMES and one.component.type == "job")
    ]
    told.sort(key=lambda one: (one.failure is not None, one.raw.kind == "no_progress", one.time))
    latest = {one.failure.job if one.failure else one.component.id: one for one in told}
    return tuple(account(finding, fleet, policy) for finding in list(latest.values())[-_MOST_JOBS:])


def account(finding: EnrichedFinding, fleet: Fleet, policy: Policy) -> FailedJob:
    run, failure = finding.runs[0] if finding.runs else None, finding.failure
    if failure is None:
        is_hung, last = finding.raw.kind == "no_progress", finding.raw.last
        return FailedJob(
            job=finding.component.id,
            outcome=_OUTCOMES[finding.raw.kind],
            time=finding.time,
            summary=finding.raw.text,
            resumed=finding.cleared if finding.well else None,
            lost_usd=lost_usd(run, last, last - finding.time, fleet, policy) if run and is_hung else None,
        )
    idle = timedelta(seconds=failure.waited)
    return FailedJob(
        job=failure.job,
        outcome=failure.outcome,
        time=finding.time,
        ranks=tuple(sorted(unpack(failure.ranks))[:_MOST_RANKS]),
        nodes=failure.hosts,
        gpus=failure.gpus,
        picture=_picture(failure),
        summary=failure.summary,
        evidence=failure.evidence,
        resumed=failure.resumed,
        lost_usd=lost_usd(run, finding.time, idle, fleet, policy)
        if run and failure.outcome != "slow"
        else None,
    )


def _picture(failure: Failure) -> RankPicture | None:
    """None if no rank is known, or if the ranks that waited are too scattered to fit in a record."""
    lasts = (
        int(ranks.replace("-", ",").split(",")[-1]) for ranks in (failure.ranks, failure.waiting) if ranks
    )
    size = max(failure.roll.size if failure.roll else 0, max(lasts, default=-1) + 1)
    if not size or len(failure.waiting) > _MOST_RANGES:
        return None
    return RankPicture(
        size=size, per_host=failure.roll.per_host if failure.roll else 0, waiting=failure.waiting
    )


def lost_usd(run: Run, failed: datetime, idle: timedelta, fleet: Fleet, policy: Policy) -> float:
    """The work since the last checkpoint, the time for which it hung, and its restart.

    A job that fails young has lost no more than it ran.
    """
    job, defaults = run.job, policy.jobs
    saved = fleet.schedule.checkpoints(run, failed)
    interval = (
        timedelta()
        if job.hints.kind == "inference"
        else job.hints.checkpoint_every or defaults.checkpoint_every
    )
    unsaved = failed - saved[-1] if saved else interval / 2 + idle
    restart = defaults.restart if job.hints.restart is None else job.hints.restart
    lost = min(unsaved + restart, max((job.ended or failed) - job.started, timedelta()))
    rate = policy.prices.of(fleet.machines[run.nodes[0]].model)
    return round(hours(lost) * fleet.run_gpus(run, defaults.gpus_per_node) * rate, 2)

"""The jobs that the owner knows, and all that a job's page shows."""

from collections.abc import Sequence
from datetime import datetime

from heeler.agents.owner import Owner
from heeler.agents.state.rows import StepTime
from heeler.events.incidents import Incident
from heeler.events.job_failures import RankPicture
from heeler.events.record import Model, Time
from heeler.topology.jobs import Run
from heeler.views.why import Why, run_state


class JobSummary(Model):
    id: str
    tenant: str | None
    state: str  # by the scheduler's word
    nodes: str  # a host list
    node_count: int
    gpus: int
    started: Time
    ended: Time | None
    incident: str | None  # an open one that has it in its blast radius
    trouble: str | None  # that incident's title


class JobPage(Model):
    why: Why
    run: JobSummary | None  # None if no scheduler has named the job
    steps: tuple[StepTime, ...]  # its step time at the start, and at each change
    ranks: RankPicture | None


def listed_runs(owner: Owner, tenant: str | None, words: str) -> list[Run]:
    """Those with an open incident first, and then the latest to start."""
    troubled, sought = _troubled(owner), words.casefold().removeprefix("job ").strip()
    runs = [
        run
        for run in owner.fleet.schedule.latest_runs()
        if tenant in (None, run.job.tenant)
        and sought in f"{run.job.id} {run.job.alias or ''} {run.job.tenant or ''}".casefold()
    ]
    return sorted(runs, key=lambda run: (run.job.id in troubled, run.job.started, run.job.id), reverse=True)


def summaries(runs: Sequence[Run], owner: Owner, now: datetime) -> list[JobSummary]:
    troubled, schedule = _troubled(owner), owner.fleet.schedule
    return [
        JobSummary(
            id=run.job.id,
            tenant=run.job.tenant,
            state=run_state(run, now) if run.job.ended or schedule.is_running(run, now) else "unknown",
            nodes=run.job.nodes,
            node_count=len(run.nodes),
            gpus=owner.fleet.run_gpus(run, owner.policy.jobs.gpus_per_node),
            started=run.job.started,
            ended=run.job.ended,
            incident=troubled[run.job.id].id if run.job.id in troubled else None,
            trouble=troubled[run.job.id].cause.title if run.job.id in troubled else None,
        )
        for run in runs
    ]


def job_page(answer: Why, incidents: Sequence[Incident], owner: Owner, now: datetime) -> JobPage:
    runs = owner.fleet.schedule.runs_of(answer.job, now)
    names = {answer.job, *(name for run in runs for name in (run.job.id, run.job.alias))}
    told = (own for one in incidents if one.id == answer.incident for own in one.jobs if own.job in names)
    return JobPage(
        why=answer,
        run=next(iter(summaries(runs, owner, now)), None),
        steps=tuple(one for run in runs for one in owner.step_times(run.job)),
        ranks=next((own.picture for own in told), None),
    )


def _troubled(owner: Owner) -> dict[str, Incident]:
    open = (one for one in owner.incidents() if one.status == "open")
    ordered = sorted(open, key=lambda one: owner.policy.catalogue[one.cause.kind].severity)
    return {job: incident for incident in ordered for job in incident.blast_radius.jobs}

"""Why a job failed: the incidents that name it and the scheduler's record, as one answer for its owner."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from pydantic import ConfigDict, Field

from heeler.agents.correlate.job_accounts import lost_usd
from heeler.events.incidents import Incident
from heeler.events.job_failures import EvidenceLine, FailedJob
from heeler.events.record import Model
from heeler.policies.catalogue import Fault
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.topology.jobs import Run
from heeler.wording import named_nodes, named_part

_FAILED = ("crashed", "hung")
_SAYS = {
    "running": "It is running, and Heeler has seen nothing wrong with it.",
    "completed": "It completed.",
    "cancelled": "It was cancelled.",
    "timed_out": "It reached its time limit.",
    "preempted": "The scheduler preempted it.",
    "crashed": "The scheduler says that it failed, and nothing that Heeler has read says why.",
    "unknown": "Nothing that Heeler has read says how it ended, or whether it has.",
}
_ADVICE = {
    "timed_out": "Ask for more time, or let it resume from a checkpoint.",
    "preempted": "Submit it again.",
    "crashed": "Give Heeler the job's output, and any flight recorder dumps.",
    "unknown": "Give Heeler the job's output, and `scontrol show job` or `sacct` for it.",
}
_AT_RISK = "The scheduler still lists the job as running, but this fault may stop or slow it."
_SETUP = timedelta(minutes=2)  # how long before its run's start a job's line may be dated


class JobCause(Model):
    kind: str = "none"
    origin: str = "unknown"
    confidence: float = 0
    ranks: tuple[int, ...] = ()  # where it began, and never the victims
    nodes: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    summary: str


class Why(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    version: Literal[1] = Field(default=1, serialization_alias="schema", validation_alias="schema")
    job: str
    outcome: str
    cause: JobCause
    evidence: tuple[EvidenceLine, ...] = ()
    retry: bool = True  # false if the same job would fail in the same way
    exclude: tuple[str, ...] = ()  # the nodes that a retry should avoid
    advice: str = ""
    lost_usd: float | None = None
    incident: str | None = None


def why(
    job: str,
    incidents: Sequence[Incident],
    ending: FailedJob | None,
    fleet: Fleet,
    policy: Policy,
    at: datetime,
) -> Why:
    """`ending` is what its output shows where that opened no incident, such as its time limit."""
    run = next(iter(fleet.schedule.runs_of(job, at)), None)
    names = {job, *(filter(None, (run.job.id, run.job.alias)) if run else ())}
    state = run_state(run, at)
    current = [one for one in incidents if one.status not in ("merged", "dismissed")]
    told = [
        (own, one)
        for one in current
        for own in one.jobs
        if own.job in names and _stands(own, one, run, state)
    ]
    if told:
        own, incident = max(
            told, key=lambda pair: (pair[0].outcome != "slow", bool(pair[0].evidence), pair[0].time)
        )
        if run and own.time < run.job.started - _SETUP:
            own = own.model_copy(update={"summary": f"{own.summary} That was before its present run."})
        if own.outcome == "slow" and state not in ("running", "unknown"):
            own = own.model_copy(update={"outcome": state})
        return _explained(job, own, incident, policy)
    hit = [one for one in current if not names.isdisjoint(one.blast_radius.jobs)]
    stopping = [one for one in hit if _stops_work(one, policy)]
    if stopping and state in ("crashed", "unknown"):
        incident = max(stopping, key=lambda one: one.opened_at)
        lost = lost_usd(run, run.job.ended or at, timedelta(), fleet, policy) if run else None
        own = FailedJob(job=job, outcome="crashed", time=incident.opened_at, summary="", lost_usd=lost)
        return _explained(job, own, incident, policy)
    unresolved = [one for one in hit if one.status == "open" and one.cause.component.type != "job"]
    if unresolved and state == "running":
        incident = max(unresolved, key=lambda one: policy.catalogue[one.cause.kind].severity)
        own = FailedJob(job=job, outcome="running", time=incident.opened_at, summary=_AT_RISK)
        return _explained(job, own, incident, policy)
    is_logged = ending is not None and ending.outcome in ("cancelled", "timed_out", "preempted")
    outcome = (
        ending.outcome if ending and is_logged and state in ("unknown", "cancelled", "crashed") else state
    )
    return Why(
        job=job,
        outcome=outcome,
        cause=JobCause(
            kind="unknown" if outcome in ("crashed", "unknown") else "none", summary=_SAYS[outcome]
        ),
        evidence=ending.evidence if ending and outcome not in ("running", "completed") else (),
        advice=_ADVICE.get(outcome, ""),
    )


def for_its_owner(answer: Why) -> Why:
    """Without the price and the nodes' own logs, which may name another tenant's work."""
    evidence = tuple(line for line in answer.evidence if not line.path.startswith("source "))
    return answer.model_copy(update={"evidence": evidence, "lost_usd": None})


def run_state(run: Run | None, at: datetime) -> str:
    if run is None:
        return "unknown"
    if run.job.ended is None or run.job.ended > at:
        return "running"
    return run.job.ending or "unknown"


def _stands(own: FailedJob, incident: Incident, run: Run | None, state: str) -> bool:
    """Whether it is how the job is, or how it ended. A job may fail, restart and go on."""
    is_over = state not in ("running", "unknown") or incident.status != "open"
    # Dumps name a slow rank even once its job has completed.
    if own.resumed or (own.outcome == "slow" and is_over and not (own.ranks and state == "completed")):
        return False
    is_earlier_runs = run is not None and own.time < run.job.started - _SETUP
    return not (is_earlier_runs and state == "completed") and (bool(own.evidence) or state != "completed")


def _stops_work(incident: Incident, policy: Policy) -> bool:
    return policy.catalogue[incident.cause.kind].effect in ("crash", "dead")


def _explained(job: str, own: FailedJob, incident: Incident, policy: Policy) -> Why:
    cause, fault = incident.cause, policy.catalogue[incident.cause.kind]
    part = cause.component
    is_shared = part.node is None and part.type != "job"
    nodes = (part.node,) if part.node else () if is_shared else own.nodes
    first = incident.symptoms[0] if incident.symptoms else None
    is_the_jobs_word = first is None or "tenant" in first.sources
    is_its_own = (
        is_the_jobs_word and bool(own.evidence or part.type == "job") and cause.kind != "suspect_node"
    )
    below = "" if is_its_own else f"{cause.title}: {named_part(part)}."
    logged = (
        ()
        if first is None or is_the_jobs_word
        else (EvidenceLine(path=f"source {first.sources[0]}", text=first.text),)
    )
    retry = fault.origin != "application" if fault.retry is None else fault.retry
    exclude = nodes if cause.origin != "application" and own.outcome in _FAILED else ()
    is_elsewhere = bool(part.node and own.nodes and part.node not in own.nodes)
    return Why(
        job=job,
        outcome=own.outcome,
        cause=JobCause(
            kind=cause.kind,
            origin=cause.origin,
            confidence=cause.confidence,
            ranks=() if is_shared or is_elsewhere else own.ranks,
            nodes=nodes,
            gpus=(part.id,) if part.type == "gpu" else () if is_shared or is_elsewhere else own.gpus,
            summary=f"{below} {own.summary}".strip(),
        ),
        evidence=(*logged, *own.evidence),
        retry=retry,
        exclude=exclude if retry else (),
        advice=_advice(fault, retry, exclude, own.outcome),
        lost_usd=own.lost_usd,
        incident=incident.id,
    )


def _advice(fault: Fault, retry: bool, exclude: Sequence[str], outcome: str) -> str:
    if not retry:
        return fault.advice or "Mend the job before you submit it again: it would fail in the same way."
    if outcome not in _FAILED:
        return fault.advice
    again = f"Submit it again without {named_nodes(exclude)}." if exclude else "Submit it again."
    return f"{again} {fault.advice}".strip()

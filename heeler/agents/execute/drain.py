"""Get work off a node: when it ends, when it has saved itself, or at once."""

from datetime import timedelta
from typing import Any

from heeler.agents.decide.grouping import deadline
from heeler.agents.execute.step_context import POLL_TAKES, StepContext, StepResult
from heeler.agents.execute.task_queue import task_id
from heeler.agents.state.rows import NodeRemediation
from heeler.agents.state.writers import plan_records
from heeler.topology.jobs import Run
from heeler.wording import named_jobs, span

_WORST_FIRST = ("overruled", "stuck", "running", "waiting", "done")
_OVERTIME = timedelta(hours=1)  # a scheduler takes a while to end a job that has reached its limit


def await_job(remediation: NodeRemediation, context: StepContext) -> StepResult:
    runs = context.fleet.schedule.runs_on(remediation.node, context.now)
    if not runs or remediation.handed:
        return _emptied(remediation, context)
    if remediation.scheduled:
        return StepResult("superseded", "A job got there first.")
    jobs = named_jobs(sorted(run.job.id for run in runs))
    # The plan was priced on the jobs' time limits, so a wait within them needs no person.
    limits = (run.job.deadline + _OVERTIME for run in runs if run.job.deadline)
    due = max([remediation.since + context.policy.execution.deadline_of("await_job"), *limits])
    if context.has_come(due):
        return StepResult("stuck", f"It has waited {span(due - remediation.since)} for {jobs} to end.")
    return StepResult("waiting", f"It waits for {jobs} to end.")


def move_job(remediation: NodeRemediation, context: StepContext) -> StepResult:
    """Each job goes when it is ready. One that the plan has not priced stays, and holds up the remedy."""
    runs = context.fleet.schedule.runs_on(remediation.node, context.now)
    results = [_move(remediation, run, context) for run in runs if run.job.id in remediation.jobs]
    worst = min(
        results, key=lambda result: _WORST_FIRST.index(result.state), default=_emptied(remediation, context)
    )
    changes = {key: value for one in results for key, value in one.changes.items()}
    return worst._replace(
        changes={**changes, "moved": tuple(sorted({*remediation.moved, *remediation.jobs}))}
    )


def await_restart(remediation: NodeRemediation, context: StepContext) -> StepResult:
    """Wait for the node's jobs to start elsewhere.

    If the node were uncordoned first, they might start on it again.
    """
    runs = {job: context.fleet.schedule.runs_of(job, context.now) for job in remediation.moved}
    waiting = [job for job in runs if not any(_has_restarted(run, remediation) for run in runs[job])]
    if not waiting or context.has_come(remediation.since + context.policy.execution.deadline_of("move_job")):
        return StepResult("done")
    return StepResult("waiting", f"It waits for {named_jobs(waiting)} to start elsewhere.")


def _has_restarted(run: Run, remediation: NodeRemediation) -> bool:
    """Whether the job has started again off this node.

    A job of pods keeps its start when only some of them are replaced.
    """
    return run.job.started > remediation.started or (
        run.job.ended is None and remediation.node not in run.members
    )


def _emptied(remediation: NodeRemediation, context: StepContext) -> StepResult:
    """The step's result for a node with no known job.

    On a leased node, a person must say that the work is safe.
    """
    node = remediation.node
    if (
        remediation.when != "now"
        and not remediation.handed
        and context.access.is_leased(node)
        and context.fleet.hides_work(node)
    ):
        return StepResult(
            "stuck", f"No scheduler shows its tenant's work. Once that is safe, say `heeler done {node}`."
        )
    return StepResult("done")


def _move(remediation: NodeRemediation, run: Run, context: StepContext) -> StepResult:
    job = run.job
    id = task_id("move_job", run.id)
    asked = context.state.tasks.get(id)
    if (
        asked
        and asked.succeeded
        and asked.task.node != remediation.node
        and run.seen > asked.changed + POLL_TAKES
    ):
        # Only the other node's pods were evicted, so that the job would survive.
        id = task_id("move_job", run.id, remediation.node)
        asked = context.state.tasks.get(id)
    changes: dict[str, object] = {}
    if not (leaving := asked and (asked.wanted or asked.touched)):
        if job.id in context.uncontained:  # or it could restart on another sick node
            return StepResult("waiting", f"It waits for the other nodes of job {job.id} to be cordoned.")
        if remediation.when == "at_checkpoint" and (waiting := _unsaved(remediation, run, context)):
            return waiting
    freed = [  # even if another plan has asked for the move, since the job needs these too
        context.task_queue.ensure(
            task_id("free_spare", remediation.action, spare),
            "free_spare",
            remediation.action,
            node=spare,
            replaces=remediation.node,
        )
        for spare in remediation.spares
    ]
    if freed:
        changes["replaced_by"] = remediation.spares[-1]
    if not leaving and not all(one.result for one in freed):
        return StepResult("running", changes=changes)
    if any(one.result == "done" for one in freed):
        changes["took_spare"] = True
    plan_records.mark_committed(context.state, remediation.action)
    plan_record = context.state.plan_records.get(remediation.action)
    may_lose = remediation.danger or bool(
        plan_record and plan_record.begun and job.id in plan_record.begun.lost
    )
    moving = context.ask_as(
        id, remediation, "move_job", may_lose_work=may_lose, **_about(remediation, run, context)
    )
    result = context.judge(remediation, moving)
    return result._replace(changes={**result.changes, **changes})


def _unsaved(remediation: NodeRemediation, run: Run, context: StepContext) -> StepResult | None:
    """None once the job can be moved without losing work."""
    job = run.job
    grace = context.policy.execution.checkpoint_grace
    saved = context.fleet.schedule.checkpoints(run, context.now)
    if job.hints.kind == "inference" or (saved and saved[-1] >= max(remediation.since, context.now - grace)):
        return None
    due = deadline(context.findings(remediation.node))
    if due and context.has_come(due - context.policy.execution.move_margin):
        return None
    if job.hints.checkpoint_signal:
        id, signal = task_id("checkpoint", run.id, remediation.action), job.hints.checkpoint_signal
        asking = context.ask_as(
            id, remediation, "checkpoint", signal=signal, **_about(remediation, run, context)
        )
        if asking.result in ("overruled", "rebooted"):
            return context.judge(remediation, asking)
        # A job that never reports its checkpoints is taken at its word.
        if asking.result == "done" and not saved and context.has_come(asking.changed + grace):
            return None
    interval = context.fleet.schedule.checkpoint_interval(
        run, context.now, context.policy.jobs.checkpoint_every
    )
    overdue = context.has_come(remediation.since + interval + grace)
    if overdue and plan_records.mark_checkpoint_missed(context.state, remediation.action):
        context.wake_at(context.now)
    return StepResult("waiting", f"It waits for job {job.id} to checkpoint.")


def _about(remediation: NodeRemediation, run: Run, context: StepContext) -> dict[str, Any]:
    """Which run is meant and, where a boot would cure every fault, when the last one showed."""
    findings = context.findings(remediation.node)
    curable = all(
        finding.fault.cleared_by_boot and finding.raw.dated and not finding.outlived for finding in findings
    )
    faulted = max((finding.raw.last for finding in findings), default=None) if curable else None
    return {
        "job": run.job.id,
        "started": run.job.started,
        "faulted": faulted,
        "boot": faulted and remediation.boot,
    }

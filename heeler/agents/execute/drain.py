"""Get work off a node: when it ends, when it has saved itself, or at once."""

from datetime import timedelta
from typing import Any

from heeler.agents.execute.step_context import POLL_TAKES, Verdict, Ward
from heeler.agents.execute.task_queue import task_id
from heeler.agents.state.rows import Chart
from heeler.topology.jobs import Run
from heeler.wording import named_jobs, span

_WORST_FIRST = ("overruled", "stuck", "running", "waiting", "done")
_OVERTIME = timedelta(hours=1)  # a scheduler takes a while to end a job that has reached its limit


def await_job(chart: Chart, ward: Ward) -> Verdict:
    conduct = ward.conduct
    runs = conduct.fleet.schedule.runs_on(chart.node, conduct.now)
    if not runs or chart.handed:
        return _emptied(chart, ward)
    if chart.scheduled:
        return Verdict("superseded", "A job got there first.")
    jobs = named_jobs(sorted(run.job.id for run in runs))
    # The plan was priced on the jobs' time limits, so a wait within them needs no person.
    limits = (run.job.deadline + _OVERTIME for run in runs if run.job.deadline)
    due = max([chart.since + conduct.policy.execution.deadline_of("await_job"), *limits])
    if ward.has_come(due):
        return Verdict("stuck", f"It has waited {span(due - chart.since)} for {jobs} to end.")
    return Verdict("waiting", f"It waits for {jobs} to end.")


def move_job(chart: Chart, ward: Ward) -> Verdict:
    """Each job goes when it is ready. One that the plan has not priced stays, and holds up the remedy."""
    runs = ward.conduct.fleet.schedule.runs_on(chart.node, ward.conduct.now)
    verdicts = [_move(chart, run, ward) for run in runs if run.job.id in chart.jobs]
    worst = min(
        verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.state), default=_emptied(chart, ward)
    )
    changes = {key: value for one in verdicts for key, value in one.changes.items()}
    return worst._replace(changes={**changes, "moved": tuple(sorted({*chart.moved, *chart.jobs}))})


def await_restart(chart: Chart, ward: Ward) -> Verdict:
    """A node that has not been mended stays closed for a while, or its job would start there again."""
    conduct = ward.conduct
    runs = {job: conduct.fleet.schedule.runs_of(job, conduct.now) for job in chart.moved}
    waiting = [job for job in runs if not any(_has_restarted(run, chart) for run in runs[job])]
    if not waiting or ward.has_come(chart.since + conduct.policy.execution.deadline_of("move_job")):
        return Verdict("done")
    return Verdict("waiting", f"It waits for {named_jobs(waiting)} to start elsewhere.")


def _has_restarted(run: Run, chart: Chart) -> bool:
    """A job of pods keeps its start when only some of them are replaced."""
    return run.job.started > chart.started or (run.job.ended is None and chart.node not in run.members)


def _emptied(chart: Chart, ward: Ward) -> Verdict:
    """A node has no job that is known. But a plan that promised a tenant to wait needs someone to say so."""
    conduct, node = ward.conduct, chart.node
    if (
        chart.when != "now"
        and not chart.handed
        and conduct.is_leased(node)
        and conduct.fleet.hides_work(node)
    ):
        return Verdict(
            "stuck", f"No scheduler shows its tenant's work. Once that is safe, say `heeler done {node}`."
        )
    return Verdict("done")


def _move(chart: Chart, run: Run, ward: Ward) -> Verdict:
    conduct, job = ward.conduct, run.job
    id = task_id("move_job", run.id)
    asked = conduct.state.tasks.get(id)
    if asked and asked.succeeded and asked.task.node != chart.node and run.seen > asked.changed + POLL_TAKES:
        # Only the other node's pods were evicted, so that the job would survive.
        id = task_id("move_job", run.id, chart.node)
        asked = conduct.state.tasks.get(id)
    changes: dict[str, object] = {}
    if not (leaving := asked and (asked.wanted or asked.touched)):
        if job.id in ward.uncontained:  # or it could restart on another sick node
            return Verdict("waiting", f"It waits for the other nodes of job {job.id} to be closed.")
        if chart.when == "at_checkpoint" and (waiting := _unsaved(chart, run, ward)):
            return waiting
    freed = [  # even if another plan has asked for the move, since the job needs these too
        ward.board.want(
            task_id("free_spare", chart.action, spare),
            "free_spare",
            chart.action,
            node=spare,
            replaces=chart.node,
        )
        for spare in chart.spares
    ]
    if not leaving and not all(one.result for one in freed):
        return Verdict("running")
    if any(one.result == "done" for one in freed):
        changes["took_spare"] = True
    _commit(chart, ward)
    mandate = conduct.state.mandates.get(chart.action)
    may_lose = chart.danger or bool(mandate and mandate.begun and job.id in mandate.begun.lost)
    moving = ward.ask_as(id, chart, "move_job", may_lose_work=may_lose, **_about(chart, run, ward))
    verdict = ward.judge(chart, moving)
    return verdict._replace(changes={**verdict.changes, **changes})


def _unsaved(chart: Chart, run: Run, ward: Ward) -> Verdict | None:
    """None once the job can be moved without losing work."""
    conduct, job = ward.conduct, run.job
    grace = conduct.policy.execution.checkpoint_grace
    saved = conduct.fleet.schedule.checkpoints(run, conduct.now)
    if job.hints.kind == "inference" or (saved and saved[-1] >= max(chart.since, conduct.now - grace)):
        return None
    if job.hints.checkpoint_signal:
        id, signal = task_id("checkpoint", run.id, chart.action), job.hints.checkpoint_signal
        asking = ward.ask_as(id, chart, "checkpoint", signal=signal, **_about(chart, run, ward))
        if asking.result in ("overruled", "rebooted"):
            return ward.judge(chart, asking)
        # A job that never reports its checkpoints is taken at its word.
        if asking.result == "done" and not saved and ward.has_come(asking.changed + grace):
            return None
    reported = saved[-1] - saved[-2] if len(saved) > 1 else None
    interval = job.hints.checkpoint_every or reported or conduct.policy.jobs.checkpoint_every
    mandate = conduct.state.mandates.get(chart.action)
    if ward.has_come(chart.since + interval + grace) and mandate and not mandate.missed_checkpoint:
        conduct.state.mandates[chart.action] = mandate.model_copy(update={"missed_checkpoint": True})
        ward.wakes.append(conduct.now)
    return Verdict("waiting", f"It waits for job {job.id} to checkpoint.")


def _about(chart: Chart, run: Run, ward: Ward) -> dict[str, Any]:
    """Which run is meant and, where a boot would cure every fault, when the last one showed."""
    clues = ward.clues(chart.node)
    curable = all(clue.fault.cleared_by_boot and clue.finding.dated and not clue.outlived for clue in clues)
    faulted = max((clue.finding.last for clue in clues), default=None) if curable else None
    return {"job": run.job.id, "started": run.job.started, "faulted": faulted, "boot": faulted and chart.boot}


def _commit(chart: Chart, ward: Ward) -> None:
    mandates = ward.conduct.state.mandates
    if (mandate := mandates.get(chart.action)) and mandate.begun and not mandate.begun.committed:
        begun = mandate.begun.model_copy(update={"committed": True})
        mandates[chart.action] = mandate.model_copy(update={"begun": begun})

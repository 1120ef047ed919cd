"""Free spares for a pending job, in place of those of its nodes that are out of service.

A plan frees the spares of a job that it moves. This is for a job that stopped in some other way.
"""

from collections.abc import Collection, Iterable
from datetime import timedelta

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.decide.planner import Plan
from heeler.agents.decide.spares import SpareAllocator
from heeler.agents.execute.step_context import POLL_TAKES, StepContext
from heeler.agents.execute.task_queue import task_id
from heeler.agents.state import silences
from heeler.events.record import digest
from heeler.topology.jobs import Run

_SECOND = timedelta(seconds=1)


def free_spares(diagnoses: Collection[Diagnosis], plans: Iterable[Plan], context: StepContext) -> None:
    _refill(context)
    if context.state.pause:
        return
    now, spares = context.now, None
    for run in context.fleet.schedule.awaiting_nodes(now - context.policy.correlation.fresh, now):
        if now - run.seen > context.policy.jobs.replacement_wait:
            # The job is no longer waiting only for the nodes that it lost.
            continue
        if lost := sorted(node for node in run.nodes if _needs_a_spare(node, run, context)):
            spares = spares or _allocator(diagnoses, plans, context)
            spares.taken.update(run.nodes)  # the job has these anyway
            last_ran = min(run.seen, run.job.ended - _SECOND) if run.job.ended else run.seen
            chosen = spares.choose(lost, (), last_ran)
            spares.take(lost, chosen)
            for node, spare in zip(lost, chosen.spares, strict=False):
                _free(spare, node, run, context)


def _free(spare: str, node: str, run: Run, context: StepContext) -> None:
    """The scheduler needs no help with a node that is not reserved."""
    if context.fleet.machines[spare].spare:
        remediation = context.state.remediations.get(node)
        action = remediation.action if remediation else f"spare-{digest(run.id)[:10]}"
        context.task_queue.ensure(
            _id(node, run), "free_spare", action, detached=True, node=spare, replaces=node, job=run.job.id
        )


def _id(node: str, run: Run) -> str:
    return task_id("free_spare", run.id, node)


def _needs_a_spare(node: str, run: Run, context: StepContext) -> bool:
    """Whether the job has lost the node, and Heeler may make that good unasked."""
    machine, remediation = context.fleet.machines[node], context.state.remediations.get(node)
    if machine.state != "out" or machine.spare:
        return False
    if (asked := context.state.tasks.get(_id(node, run))) and (asked.wanted or asked.result):
        return False
    if context.access.off_limits(node) or context.access.is_leased(node) or _is_silenced(node, context):
        return False
    if remediation and remediation.cordoned_at:
        mode = context.access.mode([node], remediation.faults, remediation.remedy)
        return remediation.replaced_by is None and mode != "observe"
    return context.access.mode([node], (), "none") == "auto"


def _is_silenced(node: str, context: StepContext) -> bool:
    holding = (
        one for one in context.state.silences.values() if one.stops != "notices" and one.holds_at(context.now)
    )
    machine = context.fleet.machines[node]
    return any(silences.names_nodes(one) and silences.covers(one, machine, context.policy) for one in holding)


def _allocator(
    diagnoses: Collection[Diagnosis], plans: Iterable[Plan], context: StepContext
) -> SpareAllocator:
    spares = SpareAllocator(
        context, diagnoses, {one: plan.id for plan in plans for one in plan.decision.spares}
    )
    # A node that has just been freed is still listed as a spare.
    freed = (one for one in context.state.tasks.values() if one.task.kind == "free_spare")
    spares.taken.update(
        one.task.node or "" for one in freed if not one.result or context.now - one.changed < POLL_TAKES
    )
    return spares


def _refill(context: StepContext) -> None:
    """The lost node takes the spare's place, and is a spare once it is back in service."""
    lately = context.now - context.policy.correlation.fresh
    for one in list(context.state.tasks.values()):
        task = one.task
        is_for_a_job = task.kind == "free_spare" and task.job is not None
        if is_for_a_job and one.result == "done" and one.changed > lately:
            id = task_id("keep_spare", task.id)
            context.task_queue.ensure(id, "keep_spare", task.action, detached=True, node=task.replaces)

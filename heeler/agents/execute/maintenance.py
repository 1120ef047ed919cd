"""Reserve the nodes of each maintenance window. Short jobs then run until it begins, as under no drain."""

from heeler.agents.execute.step_context import StepContext
from heeler.agents.execute.task_queue import task_id
from heeler.agents.state import silences
from heeler.events.commands import Silence


def follow(context: StepContext) -> None:
    """It also asks for a tick when a silence begins or ends."""
    for silence in context.state.silences.values():
        context.has_come(silence.start or silence.time)
        is_over = context.has_come(silence.end)
        if silence.maintenance and silence.reserve and context.policy.mode != "observe":
            _reserve(silence, is_over, context)


def _reserve(silence: Silence, is_over: bool, context: StepContext) -> None:
    """A window that has been ended early has its reservation deleted."""
    action, ensure = f"maintenance-{task_id('window', silence.id)[-12:]}", context.task_queue.ensure
    asked = context.state.tasks.get(id := task_id("reserve", silence.id))
    if is_over:
        if asked and asked.touched and asked.task.until and asked.task.until > silence.end:
            ensure(task_id("unreserve", silence.id), "unreserve", action)
        return
    machines = context.fleet.machines if asked is None or not (asked.wanted or asked.result) else ()
    nodes = tuple(
        sorted(one.name for one in machines if one.seen and silences.covers(silence, one, context.policy))
    )
    if nodes or asked:
        ensure(id, "reserve", action, nodes=nodes, started=silence.start or silence.time, until=silence.end)

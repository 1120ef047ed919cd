"""The tasks that stand. Each is claimed before it is done, has a deadline, and is tried only so often."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from heeler.agents.execute.clearance import objection
from heeler.agents.state.rows import TaskState
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext
from heeler.events.effects import Claim, Effect, Kind, Outcome, Task
from heeler.events.record import digest, plain
from heeler.policies.execution import Execution


@lru_cache(maxsize=4096)  # each tick asks again for every task that stands
def task_id(kind: str, *target: str | float) -> str:
    return f"{kind}-{digest(*target)}"


def may_claim(task_state: TaskState, context: TickContext) -> bool:
    """Whether a worker may claim the task now.

    A claim with no outcome is taken over once its holder can no longer begin.
    """
    if task_state.result or not task_state.wanted:
        return False
    time, limits = context.now, context.policy.execution
    free = task_state.claimed + limits.claim if task_state.claim and task_state.claimed else None
    return time >= (free or task_state.not_before or time) and objection(task_state, context) is None


class TaskQueue:
    """One record's dealings with the tasks. `effects` are the turns that it has to publish."""

    def __init__(self, state: State, cluster: str, limits: Execution, now: datetime) -> None:
        self.effects: list[Effect] = []
        self._state, self._tasks = state, state.tasks
        self.cluster, self._limits, self._now = cluster, limits, now
        self._wanted: set[str] = set()

    def ensure(self, id: str, kind: Kind, action: str, detached: bool = False, **fields: Any) -> TaskState:
        """Ask for a task, or go on asking. One that is not asked for in a tick is withdrawn."""
        self._wanted.add(id)
        old, deadline = self._tasks.get(id), self._now + self._limits.deadline_of(kind)
        if old and (old.wanted or old.result):
            return old
        task = Task(id=id, kind=kind, action=action, deadline=deadline, **fields)
        if old is None:
            new = TaskState(task=task, detached=detached, patience=deadline, changed=self._now)
            return self._change(new, "requested", detail=task.reason if task.nodes else "")
        task = task.model_copy(update={"unsettled": old.task.unsettled})
        return self._change(old, "requested", task=task, wanted=True, patience=deadline)

    def claim(self, claim: Claim, context: TickContext) -> None:
        old = self._tasks.get(claim.task)
        if not old or claim.turn != old.turn + 1:
            return
        if may_claim(old, context):
            task = self._renewed(old, unsettled=old.task.unsettled or old.claim is not None)
            changes = {"turn": claim.turn, "claim": claim.id, "claimed": claim.time}
            self._change(old, "claimed", worker=claim.worker, task=task, detail="", **changes)

    def report(self, outcome: Outcome) -> bool:
        """False if it is a repeat, or comes from a claim that has been taken over."""
        old, result, detail = self._tasks.get(outcome.task), outcome.result, plain(outcome.detail)
        if old is None or old.claim != outcome.claim:
            return False
        changes: dict[str, Any] = {"claim": None, "detail": detail, "boot": outcome.boot}
        if result == "error":
            changes |= {"errors": old.errors + 1, "task": self._renewed(old, unsettled=False)}
        if result == "blocked" and self._now >= old.patience and old.wanted and not self._state.pause:
            self._change(old, "timed_out", result="timed_out", **changes)
        elif result == "blocked" or (result == "error" and old.errors + 1 < self._limits.attempts):
            self._change(old, result, not_before=self._now + self._limits.retry_after, **changes)
        else:
            self._change(old, result, result=result, **changes)
        return True

    def finish(self, id: str, by: str) -> None:
        self._change(self._tasks[id], "done", result="done", claim=None, detail=f"{by} did it.")

    def reopen(self, id: str) -> None:
        """The next tick that wants it sets it afresh."""
        old = self._tasks[id]
        fresh = {"result": None, "claim": None, "errors": 0, "not_before": None, "wanted": False}
        self._tasks[id] = old.model_copy(update={**fresh, "task": self._renewed(old, unsettled=False)})

    def withdraw(self, action: str | None = None) -> None:
        """Withdraw the queued tasks. The next tick asks again for those that are still wanted."""
        for old in list(self._tasks.values()):
            queued = old.wanted and not (old.claim or old.result or old.detached)
            if queued and action in (None, old.task.action):
                self._change(old, "cancelled", wanted=False)

    def sweep(self, memory: timedelta) -> datetime | None:
        """End a tick. Returns the next deadline."""
        deadlines = []
        for id, old in list(self._tasks.items()):
            wanted = id in self._wanted or (old.detached and not old.result)
            if old.wanted and not wanted and not old.result:
                self._change(old, "cancelled", wanted=False)
            elif not wanted and self._now - old.changed > memory:
                node = old.task.node or ""  # a long pause or quarantine must not forget its remedy
                if node not in self._state.remediations and not self._state.quarantine_of(node):
                    del self._tasks[id]
            elif wanted and not old.result and not self._state.pause:
                due = old.task.deadline + self._limits.claim
                deadlines.append(due if due > self._now else self._overdue(old).task.deadline)
        return min(deadlines, default=None)

    def _overdue(self, old: TaskState) -> TaskState:
        """Time out a task that no worker has reported on.

        Heeler may have been stopped, so this counts as one attempt.
        """
        last = old.errors + 1 >= self._limits.attempts
        return self._change(
            old,
            "timed_out",
            task=self._renewed(old, unsettled=old.task.unsettled or old.claim is not None),
            claim=None,
            errors=old.errors + 1,
            result="timed_out" if last else None,
            detail="No worker reported on it in time.",
        )

    def _renewed(self, old: TaskState, unsettled: bool) -> Task:
        deadline = self._now + self._limits.deadline_of(old.task.kind)
        return old.task.model_copy(update={"deadline": deadline, "unsettled": unsettled})

    def _change(self, old: TaskState, state: str, worker: str | None = None, **changes: Any) -> TaskState:
        new = self._tasks[old.task.id] = old.model_copy(update={**changes, "changed": self._now})
        task = new.task
        self.effects.append(
            Effect(
                cluster=self.cluster,
                time=self._now,
                id=task.id,
                kind=task.kind,
                state=state,
                action=task.action,
                node=task.node,
                job=task.job,
                worker=worker,
                detail=changes.get("detail", ""),
            )
        )
        return new


def trouble(task_state: TaskState) -> str:
    """Why a person is needed, as a sentence."""
    kind = task_state.task.kind.replace("_", " ")
    opening = {
        "unsupported": f"No connector can do the step '{kind}'.",
        "unknown": f"It cannot be told whether the step '{kind}' was done.",
        "timed_out": f"The step '{kind}' ran out of time.",
    }.get(task_state.result or "", f"The step '{kind}' failed.")
    return f"{opening} {task_state.detail}".strip()

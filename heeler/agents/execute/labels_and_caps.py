"""Labels and power caps. Each stays while a plan wants it or until its time is up, and is then taken off."""

from collections.abc import Container
from datetime import datetime, timedelta
from typing import Any, Literal

from heeler.agents.execute.task_queue import TaskQueue, task_id
from heeler.agents.state.rows import NodeMark, TaskState
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext

MarkKind = Literal["restricted", "probation", "power_cap"]
KINDS: dict[str, MarkKind] = {"restrict": "restricted", "power_cap": "power_cap"}


def forget(state: State, nodes: Container[str]) -> None:
    """Drop the marks of nodes that have left the cluster, without taking them off."""
    state.marks.drop(lambda _, mark: mark.node in nodes)


class LabelsAndCaps:
    def __init__(self, context: TickContext, task_queue: TaskQueue) -> None:
        self._context, self._task_queue = context, task_queue
        self._marks, self._now = context.state.marks, context.now
        self._wanted: set[str] = set()
        modes = (context.policy.mode, *(rule.mode for rule in context.policy.modes))
        self._only_observes = all(mode == "observe" for mode in modes)

    def ensure(
        self,
        node: str,
        kind: MarkKind,
        action: str,
        until: datetime | None = None,
        gpus: tuple[str, ...] = (),
    ) -> TaskState:
        key = f"{kind}/{node}"
        self._wanted.add(key)
        mark = self._marks.get(key)
        if mark is None or (mark.until and mark.until <= self._now):  # it may be coming off already
            mark = self._marks[key] = NodeMark(
                node=node, kind=kind, action=action, since=self._now, until=until, gpus=gpus
            )
        elif (mark.until, mark.action) != (until, action):
            mark = self._marks[key] = mark.model_copy(update={"until": until, "action": action})
        return self._put_on(key, mark)

    def keep(self, node: str, kind: MarkKind) -> None:
        """Its plan is waiting, and has not ended."""
        self._wanted.add(f"{kind}/{node}")

    def lift(self, node: str, kind: MarkKind) -> TaskState | None:
        """None if there is no such mark."""
        key = f"{kind}/{node}"
        if (mark := self._marks.get(key)) is None:
            return None
        if mark.until is None or mark.until > self._now:
            mark = self._marks[key] = mark.model_copy(update={"until": self._now})
        return self._take_off(mark)

    def sweep(self) -> None:
        """End a tick: take off the marks that have run out, and ask for a tick when the others do."""
        context = self._context
        for key, mark in list(self._marks.items()):
            if mark.until is None and key not in self._wanted:
                # A cap hides the heat that it answers, so lifting it at once would bring that back.
                lingers = context.policy.execution.cap_lingers if mark.kind == "power_cap" else timedelta()
                mark = self._marks[key] = mark.model_copy(update={"until": self._now + lingers})
            if mark.until is None or context.state.pause or self._is_untouchable(mark):
                continue
            if mark.until > self._now:
                if mark.kind == "probation" and not self._is_on(mark):
                    self._put_on(key, mark)
                context.wake_at(mark.until)
            elif not self._is_placed(mark) or self._take_off(mark).result:
                del self._marks[key]

    def _is_untouchable(self, mark: NodeMark) -> bool:
        return self._only_observes or self._context.access.off_limits(mark.node) is not None

    def _is_placed(self, mark: NodeMark) -> bool:
        task_state = self._context.state.tasks.get(self._id(mark))
        return mark.placed or (task_state is not None and task_state.touched)

    def _is_on(self, mark: NodeMark) -> bool:
        task_state = self._context.state.tasks.get(self._id(mark))
        return mark.placed and (task_state is None or task_state.result is not None)

    def _put_on(self, key: str, mark: NodeMark) -> TaskState:
        if mark.kind == "power_cap":
            task_state = self._task_queue.ensure(
                self._id(mark), "power_cap", mark.action, **self._about(mark)
            )
        else:
            task_state = self._task_queue.ensure(
                self._id(mark), "mark", mark.action, node=mark.node, mark=mark.kind, gpus=mark.gpus
            )
        if task_state.touched and not mark.placed:
            self._marks[key] = mark.model_copy(update={"placed": True})
        return task_state

    def _take_off(self, mark: NodeMark) -> TaskState:
        id = task_id("unmark", self._id(mark))
        if mark.kind == "power_cap":
            return self._task_queue.ensure(id, "uncap", mark.action, **self._about(mark))
        return self._task_queue.ensure(id, "unmark", mark.action, node=mark.node, mark=mark.kind)

    def _about(self, mark: NodeMark) -> dict[str, Any]:
        return {"node": mark.node, "vendor": self._context.fleet.vendor(mark.node)}

    def _id(self, mark: NodeMark) -> str:
        return task_id("mark", mark.node, mark.kind, mark.since.timestamp())

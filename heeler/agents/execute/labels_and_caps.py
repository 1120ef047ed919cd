"""Labels and power caps. Each stays while a plan wants it or until its time is up, and is then taken off."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from heeler.agents.execute.task_queue import Board, task_id
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Assignment, Mark

_Kind = Literal["restricted", "probation", "power_cap"]
KINDS: dict[str, _Kind] = {"restrict": "restricted", "power_cap": "power_cap"}


class Marks:
    def __init__(self, conduct: Conduct, board: Board) -> None:
        self._conduct, self._board = conduct, board
        self._marks, self._now = conduct.state.marks, conduct.now
        self._wanted: set[str] = set()
        modes = (conduct.policy.mode, *(rule.mode for rule in conduct.policy.modes))
        self._only_observes = all(mode == "observe" for mode in modes)

    def want(self, node: str, kind: _Kind, action: str, until: datetime | None = None) -> Assignment:
        key = f"{kind}/{node}"
        self._wanted.add(key)
        mark = self._marks.get(key)
        if mark is None or (mark.until and mark.until <= self._now):  # it may be coming off already
            mark = self._marks[key] = Mark(node=node, kind=kind, action=action, since=self._now, until=until)
        elif (mark.until, mark.action) != (until, action):
            mark = self._marks[key] = mark.model_copy(update={"until": until, "action": action})
        return self._put_on(key, mark)

    def keep(self, node: str, kind: _Kind) -> None:
        """Its plan is waiting, and has not ended."""
        self._wanted.add(f"{kind}/{node}")

    def lift(self, node: str, kind: _Kind) -> Assignment | None:
        """None if there is no such mark."""
        key = f"{kind}/{node}"
        if (mark := self._marks.get(key)) is None:
            return None
        if mark.until is None or mark.until > self._now:
            mark = self._marks[key] = mark.model_copy(update={"until": self._now})
        return self._take_off(mark)

    def sweep(self) -> Iterator[datetime]:
        """End a tick. Yields the times at which marks run out."""
        conduct = self._conduct
        for key, mark in list(self._marks.items()):
            if mark.until is None and key not in self._wanted:
                # A cap hides the heat that it answers, so lifting it at once would bring that back.
                lingers = conduct.policy.execution.cap_lingers * (mark.kind == "power_cap")
                mark = self._marks[key] = mark.model_copy(update={"until": self._now + lingers})
            if mark.until is None or conduct.state.pause or self._is_untouchable(mark):
                continue
            if mark.until > self._now:
                if mark.kind == "probation" and not self._is_on(mark):
                    self._put_on(key, mark)
                yield mark.until
            elif not self._is_placed(mark) or self._take_off(mark).result:
                del self._marks[key]

    def _is_untouchable(self, mark: Mark) -> bool:
        return self._only_observes or self._conduct.off_limits(mark.node) is not None

    def _is_placed(self, mark: Mark) -> bool:
        assignment = self._conduct.state.tasks.get(self._id(mark))
        return mark.placed or (assignment is not None and assignment.touched)

    def _is_on(self, mark: Mark) -> bool:
        assignment = self._conduct.state.tasks.get(self._id(mark))
        return mark.placed and (assignment is None or assignment.result is not None)

    def _put_on(self, key: str, mark: Mark) -> Assignment:
        if mark.kind == "power_cap":
            assignment = self._board.want(self._id(mark), "power_cap", mark.action, node=mark.node)
        else:
            assignment = self._board.want(self._id(mark), "mark", mark.action, node=mark.node, mark=mark.kind)
        if assignment.touched and not mark.placed:
            self._marks[key] = mark.model_copy(update={"placed": True})
        return assignment

    def _take_off(self, mark: Mark) -> Assignment:
        id = task_id("unmark", self._id(mark))
        if mark.kind == "power_cap":
            return self._board.want(id, "uncap", mark.action, node=mark.node)
        return self._board.want(id, "unmark", mark.action, node=mark.node, mark=mark.kind)

    def _id(self, mark: Mark) -> str:
        return task_id("mark", mark.node, mark.kind, mark.since.timestamp())

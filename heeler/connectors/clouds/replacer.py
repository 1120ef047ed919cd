"""Drive a replacement to its end, from wherever an earlier attempt left it.

Each cloud keeps how far a replacement has got on the instance itself. So it is safe to look and go on after a
call whose answer was lost, and on another worker.
"""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Protocol

from heeler.clients.cloud_sdks import Refused, explained
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.scheduler import STOPPED
from heeler.errors import Unanswered
from heeler.events.effects import Task
from heeler.events.record import plain

MARK = "heeler-replace"  # the tag that holds the task's id and how far it has got
Change = Callable[[], object]
_BUSY = (409, 412, 429)
_LAST_WORD = timedelta(seconds=30)  # before the deadline, to report in time
_MOST_FAILURES = 8  # in a row
_AGAIN = 0.2  # seconds after a change, before the next look


class Cloud(Protocol):
    name: str

    def has(self, instance: str) -> bool:
        """Whether the id is one of this cloud's."""

    def next_step(self, task: Task, instance: str) -> Change | Report | None:
        """Look at the instance: the one change to make now, the end, or None to wait."""

    def check(self) -> str: ...


class Replacer:
    kinds = frozenset(("replace",))

    def __init__(self, cloud: Cloud, look_every: timedelta) -> None:
        self._cloud, self._look_every = cloud, look_every.total_seconds()

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        """Once it has begun it goes on, even if Heeler is paused, so that no node is left stopped."""
        instance, failures, has_begun = task.instance or "", 0, False
        if not self._cloud.has(instance):
            return Report("unsupported", f"{task.node} is not known to be an instance of {self._cloud.name}")
        end = time.monotonic() + (task.deadline - _LAST_WORD - datetime.now(UTC)).total_seconds()
        while True:
            try:
                step = await asyncio.to_thread(self._call, lambda: self._cloud.next_step(task, instance))
                if isinstance(step, Report):
                    return step
                if callable(step):
                    if not (has_begun := has_begun or await may_act()):
                        return STOPPED
                    await asyncio.to_thread(self._call, step)
                failures = 0
            except (Refused, Unanswered) as error:
                step, failures = None, failures + 1
                if failures > _MOST_FAILURES or (isinstance(error, Refused) and error.status not in _BUSY):
                    raise
            if time.monotonic() >= end:
                return Report("error", f"{self._cloud.name} has not finished replacing {task.node}")
            await asyncio.sleep(min(_AGAIN, self._look_every) if step else self._look_every * (1 + failures))

    async def check(self) -> str:
        return str(await asyncio.to_thread(self._call, self._cloud.check))

    async def close(self) -> None:
        pass

    def _call(self, call: Change) -> object:
        with explained(self._cloud.name):
            return call()


def evidence(task: Task) -> str:
    """What the cloud is told of the fault."""
    if task.dossier is None:
        return "Heeler found the host faulty."
    cause, serial = task.dossier.cause, task.dossier.location and task.dossier.location.serial
    lines = (one.text for one in task.dossier.symptoms[:3] if "tenant" not in one.sources)
    return plain(
        f"{cause.title}: {cause.component.id}{f', serial {serial}' if serial else ''}. {' | '.join(lines)}",
        1000,
    )


def is_announced(task: Task) -> bool:
    """Whether the cloud itself has asked for the replacement, and so needs no report."""
    return task.dossier is not None and task.dossier.cause.kind.startswith("cloud_")

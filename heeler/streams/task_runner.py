"""Carry out the owner's tasks: claim one in the inbox, read up to the claim, act, and report."""

import asyncio
import logging
import os
import socket
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TypeVar

from heeler.agents.owner import Owner
from heeler.agents.state.rows import TaskState
from heeler.connectors.dispatcher import ConnectorDispatcher, Report
from heeler.events.effects import Claim, Outcome, Task
from heeler.events.signals import Delivery
from heeler.sources import task_outputs
from heeler.sources.reading import Context
from heeler.streams.runtime import Runtime, Unavailable, retry_until_available

T = TypeVar("T")

_log = logging.getLogger(__name__)
_LOOK_EVERY = 0.2  # seconds
_MOST_OF_A_KIND = 64  # at once, so that a rack's worth of validation cannot hold up a drain
_TESTS = ("validate", "diagnose", "test_pairs")  # these take hours, and can be broken off with no harm
_NOTICES = ("notify", "hold_rollout")  # these do not touch the node that they are about
_AT_ONCE = ("power_off",)  # this waits for no other task on its node


@dataclass
class _RunningTask:
    task: Task
    turn: int
    claim: str = field(default_factory=lambda: uuid.uuid4().hex)
    doing: asyncio.Task[Report] | None = None
    begun: bool = False

    @property
    def node(self) -> str | None:
        return None if self.task.kind in (*_NOTICES, *_AT_ONCE) else self.task.node


class TaskRunner:
    """It works only on the worker that owns the cluster, and does one thing at a time to a node."""

    def __init__(self, runtime: Runtime, connectors: ConnectorDispatcher, context: Context) -> None:
        self._runtime, self._connectors, self._context = runtime, connectors, context
        self._name = f"{socket.gethostname()[:200]}/{os.getpid()}"
        self._running: dict[str, _RunningTask] = {}
        self._freed = asyncio.Event()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    self._freed.clear()
                    with suppress(Unavailable):
                        await self._break_off_tests()
                        for running in self._admitted(
                            await self._runtime.consult(
                                lambda owner: owner.claimable_tasks(datetime.now(UTC))
                            )
                            or []
                        ):
                            group.create_task(self._see_through(running))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_LOOK_EVERY):
                            await self._freed.wait()
        finally:
            await self._connectors.close()

    def _admitted(self, unclaimed: list[TaskState]) -> list[_RunningTask]:
        busy = {running.node for running in self._running.values()}
        kinds = Counter(running.task.kind for running in self._running.values())
        admitted = []
        for running in (_RunningTask(one.task, one.turn + 1) for one in unclaimed):
            task = running.task
            free = running.node is None or running.node not in busy
            if free and task.id not in self._running and kinds[task.kind] < _MOST_OF_A_KIND:
                self._running[task.id] = running
                busy.add(running.node)
                kinds[task.kind] += 1
                admitted.append(running)
        return admitted

    async def _break_off_tests(self) -> None:
        tests = [one for one in self._running.values() if one.doing and one.task.kind in _TESTS]
        if not tests:
            return
        wanted = await self._runtime.consult(lambda owner: [_expiry(one, owner) for one in tests])
        for running, holding in zip(tests, wanted or [None] * len(tests), strict=True):
            if running.doing and holding is None:
                running.doing.cancel()

    async def _see_through(self, running: _RunningTask) -> None:
        try:
            if task := await self._claim(running):
                await self._report(running, await self._perform(running, task))
                self._freed.set()
        finally:
            del self._running[running.task.id]

    async def _claim(self, running: _RunningTask) -> Task | None:
        """The task as it stands, if this claim was the first on its turn."""
        runtime = self._runtime
        claim = Claim(
            cluster=runtime.cluster,
            time=datetime.now(UTC),
            id=running.claim,
            task=running.task.id,
            turn=running.turn,
            worker=self._name,
        )
        await retry_until_available(lambda: runtime.tell_owner(claim))
        held = await retry_until_available(
            lambda: runtime.consult(lambda owner: owner.task(claim.task), up_to_date=True)
        )
        return held.task if held and held.claim == claim.id else None

    async def _perform(self, running: _RunningTask, task: Task) -> Report:
        running.doing = asyncio.create_task(self._connectors.perform(task, lambda: self._may_act(running)))
        try:
            await asyncio.wait([running.doing])
        finally:
            running.doing.cancel()
            await asyncio.wait([running.doing])
        return Report("blocked", "it was broken off") if running.doing.cancelled() else running.doing.result()

    async def _may_act(self, running: _RunningTask) -> bool:
        """The first change must come within the claim's time, after which another worker may take over."""
        try:
            until = await self._runtime.consult(
                lambda owner: _expiry(running, owner),
                up_to_date=True,
            )
        except Unavailable:
            return False
        allowed = until is not None and (running.begun or datetime.now(UTC) < until)
        running.begun |= allowed
        return allowed

    async def _report(self, running: _RunningTask, report: Report) -> None:
        runtime, task = self._runtime, running.task
        if report.outputs:
            delivery = await asyncio.to_thread(self._read, task, report.outputs)
            await retry_until_available(lambda: runtime.accept(delivery))
        outcome = Outcome(
            cluster=runtime.cluster,
            time=datetime.now(UTC),
            task=task.id,
            claim=running.claim,
            result=report.result,
            detail=report.detail,
            boot=report.boot,
        )
        await retry_until_available(lambda: runtime.tell_owner(outcome))
        about = f" on {task.node}" if task.node else ""
        _log.info("%s: %s%s: %s %s", task.action, task.kind, about, report.result, report.detail)

    def _read(self, task: Task, outputs: tuple[bytes, ...]) -> Delivery:
        context = replace(self._context, now=datetime.now(UTC))
        return task_outputs.read(task, outputs, self._runtime.cluster, context)


def _expiry(running: _RunningTask, owner: Owner) -> datetime | None:
    return owner.claim_expiry(running.task.id, running.claim, running.begun, datetime.now(UTC))

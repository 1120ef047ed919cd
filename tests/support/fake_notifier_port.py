"""A desk that a test fills by hand, and a notifier running against it."""

import asyncio
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import cache

from heeler.connectors.notifier_port import IncidentStatus
from heeler.errors import HeelerError
from heeler.events.commands import Reply
from heeler.events.incidents import Approval
from tests.support.log_builder import at, cascade
from tests.support.needs import until


@cache
def _fallen_gpu():
    one = cascade().incident()
    decision = one.decision.model_copy(update={"waiting_usd_per_hour": 384})
    return one.model_copy(update={"decision": decision, "revision": 1, "action_detail": "", "approval": None})


def incident(id="inc-1", **changes):
    usual = {"id": id, "action": f"plan-{id}", "action_state": "running"}
    return _fallen_gpu().model_copy(update=usual | changes)


def asking(id="inc-1", about="cost", overdue=False, asked=0, **changes):
    approval = Approval(about=about, reason="It costs over $1,000.", asked_at=at(asked), overdue=overdue)
    return incident(id, **{"action_state": "awaiting_approval", "approval": approval} | changes)


class FakeNotifierPort:
    cluster = "default"

    def __init__(self, *incidents):
        self.standing, self.memos, self.answers = {}, defaultdict(dict), []
        self.owns, self.failing, self.looks, self.replies = True, set(), 0, threading.Event()
        self.replies.set()
        self.show(*incidents)

    def show(self, *incidents):
        sequence = 1 + max((one.sequence for one in self.standing.values()), default=0)
        self.standing = self.standing | {i.id: i.model_copy(update={"sequence": sequence}) for i in incidents}

    def is_looked_at(self, times=5):
        """For showing that something does not happen."""
        enough = self.looks + times
        until(lambda: self.looks >= enough)

    async def incidents(self):
        self.looks += 1
        self._may_fail("incidents")
        return (
            [IncidentStatus(one, dict(self.memos[id])) for id, one in self.standing.items()]
            if self.owns
            else None
        )

    async def remember(self, incident, keeper, text):
        self._may_fail("remember")
        self.memos[incident][keeper] = text

    async def answer(self, answer):
        self._may_fail("answer")
        self.answers.append(answer)
        await asyncio.to_thread(self.replies.wait, 30)
        heard = answer.model_dump(include={"cluster", "time", "id", "by", "via"})
        return Reply(
            **heard,
            command=answer.type,
            accepted=not getattr(answer, "refusal", None),
            text="The owner's <reply>.",
        )

    def _may_fail(self, call):
        if call in self.failing:
            raise HeelerError("the disk is away")


@contextmanager
def in_background(work):
    """Run a coroutine on a loop of its own, which is yielded. It must still be running at the end."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run():
        with asyncio.Runner(loop_factory=lambda: loop), suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield loop
        assert not task.done()
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join(30)
    assert not thread.is_alive()

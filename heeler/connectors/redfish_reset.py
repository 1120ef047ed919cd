"""Ask a BMC for one kind of reset, and follow it if the BMC makes it a task."""

import asyncio
import re
import time
from contextlib import suppress

from heeler.clients.http import HttpResponse
from heeler.clients.redfish import RedfishSession, Resource, link, path_of
from heeler.errors import HeelerError, Unanswered
from heeler.events.record import plain
from heeler.settings.limits import Limits

_REFUSED = (400, 405, 501)  # a BMC may list a kind of reset that it cannot do
_NOT_NOW = re.compile(r"SystemState|InUse|InStandby|Busy|Unavailable|InProgress")
_TASK_FAILED = ("Exception", "Killed", "Cancelled")
_TASK_SECONDS = 120  # after which the node itself is watched


async def reset(session: RedfishSession, target: str, kind: str, pause: float) -> str | None:
    """Why the BMC cannot do that kind, or None once it has done it.

    Raises Unanswered if the reset may have been made, and HeelerError if it was not and may be tried later.
    """
    answer = await session.post(target, {"ResetType": kind})
    if answer.status >= 500 and answer.status not in _REFUSED:
        raise Unanswered(f"its BMC answered {answer.status} to {kind}")
    if answer.status in _REFUSED:
        refusal = f"{kind} was answered {answer.status} {_message_ids(_body(answer))}".strip()
        if _NOT_NOW.search(refusal):
            raise HeelerError(f"its BMC cannot reset it just now: {refusal}")
        return refusal
    answer.checked()
    if answer.status == 202 and (monitor := answer.headers.get("Location") or link(_body(answer))):
        await _follow(session, path_of(monitor), kind, pause)
    return None


async def _follow(session: RedfishSession, monitor: str, kind: str, pause: float) -> None:
    """A task's monitor answers 202 until the task ends. Some BMCs give the task itself in its place."""
    end = time.monotonic() + _TASK_SECONDS
    while time.monotonic() < end:
        try:
            answer = await session.ask(monitor)
        except HeelerError as error:
            raise Unanswered(f"its BMC made a task of {kind}, and then: {error}") from None
        state = (task := _body(answer)).get("TaskState")
        if state in _TASK_FAILED or answer.status == 400:
            raise HeelerError(
                f"its BMC's task for {kind} failed: {state or 400} {_message_ids(task)}".strip()
            )
        if answer.status >= 400:
            raise Unanswered(f"its BMC answered {answer.status} about its task for {kind}")
        if answer.status != 202 and state in (None, "Completed"):
            return
        await asyncio.sleep(pause)
    raise Unanswered(f"its BMC's task for {kind} has not ended")


def _body(answer: HttpResponse) -> Resource:
    with suppress(HeelerError):
        return answer._replace(status=200).object(Limits())
    return {}


def _message_ids(body: Resource) -> str:
    """The message ids in an error.

    Only ids are quoted, since a BMC's free text may echo the request's credentials.
    """
    error = body["error"] if isinstance(body.get("error"), dict) else {}
    messages = error.get("@Message.ExtendedInfo") or body.get("Messages")
    listed = (
        [one.get("MessageId") for one in messages if isinstance(one, dict)]
        if isinstance(messages, list)
        else []
    )
    return plain(", ".join(str(id) for id in listed or [error.get("code")] if id), 200)

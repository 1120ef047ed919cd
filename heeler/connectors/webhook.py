"""Send tickets and notices to the site's own system, signed, and keyed so that it can drop repeats."""

import hmac
import time
from urllib.parse import quote

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from heeler.clients.http import Endpoint
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.handoff import Handoff
from heeler.connectors.scheduler import STOPPED
from heeler.connectors.settings import WebhookSettings
from heeler.errors import HeelerError, Unanswered
from heeler.events.effects import Task
from heeler.settings.limits import Limits

_ATTEMPTS = 4
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 60


class _Busy(Unanswered):
    def __init__(self, status: int, retry_after: str) -> None:
        super().__init__(f"the webhook answered {status}")
        self.status = status
        self.seconds = int(retry_after[:9]) if retry_after.isdecimal() else None


class Webhook:
    def __init__(self, settings: WebhookSettings, limits: Limits, cluster: str) -> None:
        self.kinds: frozenset[str] = settings.kinds
        self._settings, self._cluster = settings, cluster
        self._endpoint = Endpoint(settings.url, settings, settings.tls(), limits, settings.token)
        # Many services put a webhook's secret in its path.
        self._endpoint.shown = f"the webhook at {self._endpoint.url.netloc.decode()}"

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        body = Handoff.of(task, self._cluster).model_dump_json().encode()
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Unanswered),
            wait=_wait,
            stop=lambda state: stop_after_attempt(_ATTEMPTS)(state) or _wait(state) > _LONGEST_WAIT,
            reraise=True,
        )
        try:
            return await retrying(self._send, task, body, may_act)
        except _Busy as busy:
            return Report("blocked" if busy.status == 429 else "error", str(busy))

    async def check(self) -> str:
        self._settings.secret.read()
        await self._endpoint.request("HEAD", self._settings.url)
        return f"{self._endpoint.url.host} answers; nothing was sent to it"

    async def close(self) -> None:
        await self._endpoint.close()

    async def _send(self, task: Task, body: bytes, may_act: MayAct) -> Report:
        if not await may_act():
            return STOPPED
        stamp = f"{time.time():.0f}"
        signature = hmac.new(self._settings.secret.read().encode(), f"{stamp}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": quote(task.id, safe="/:@"),
            "Heeler-Timestamp": stamp,
            "Heeler-Signature": f"v1={signature.hexdigest()}",
        }
        answer = await self._endpoint.request("POST", self._settings.url, headers, body)
        if answer.status in (408, 429) or answer.status >= 500:
            raise _Busy(answer.status, answer.headers.get("Retry-After", ""))
        if answer.status >= 300:
            raise HeelerError(f"the webhook answered {answer.status}")
        return Report("done", "the webhook took it")


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, _Busy) and error.seconds is not None:
        return error.seconds
    return _FIRST_WAIT * 2.0 ** (state.attempt_number - 1)

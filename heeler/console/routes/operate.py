"""The routes by which operators answer plans, pause Heeler, and hand nodes back."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from heeler.console import requests, uploads
from heeler.console.auth import caller
from heeler.console.command_sender import CommandSender
from heeler.console.requests import ApprovalRequest, CommandReceipt, Rejection, Request, Validation
from heeler.console.responses import answer
from heeler.events.commands import Answer, Handback, Inspection, Pause, Removal
from heeler.events.inbox import OperatorCommand

_UNANSWERED = "It is stored, and the cluster's owner has not yet replied."


class OperatorRoutes:
    def __init__(self, sender: CommandSender) -> None:
        self._sender = sender

    def routes(self) -> list[web.RouteDef]:
        handlers: dict[str, Handler] = {
            "/v1/incidents/{id}/approve": partial(self._answer, ApprovalRequest),
            "/v1/incidents/{id}/reject": partial(self._answer, Rejection),
            "/v1/pause": partial(self._pause, True),
            "/v1/resume": partial(self._pause, False),
            "/v1/nodes/{node}/done": partial(self._hand_back, True),
            "/v1/nodes/{node}/retry": partial(self._hand_back, False),
            "/v1/validations": self._test,
            "/v1/removals": self._remove,
        }
        return [web.post(path, handler) for path, handler in handlers.items()]

    async def _answer(self, body: type[Rejection], request: web.Request) -> web.Response:
        about = {"incident": request.match_info["id"], "approve": body is ApprovalRequest}
        return await self.give(request, body, Answer, **about)

    async def _pause(self, paused: bool, request: web.Request) -> web.Response:
        return await self.give(request, Request, Pause, paused=paused)

    async def _hand_back(self, done: bool, request: web.Request) -> web.Response:
        return await self.give(request, Request, Handback, node=request.match_info["node"], done=done)

    async def _test(self, request: web.Request) -> web.Response:
        return await self.give(request, Validation, Inspection)

    async def _remove(self, request: web.Request) -> web.Response:
        return await self.give(request, requests.RemovalRequest, Removal)

    async def give(
        self, request: web.Request, body: type[Request], order: type[OperatorCommand], **fields: Any
    ) -> web.Response:
        asked, who = body.model_validate_json(await uploads.body(request) or b"{}"), caller(request)
        by = who.name if who.role else asked.by or who.name
        stamp = {"cluster": self._sender.cluster, "time": datetime.now(UTC), "by": by, "via": "api"}
        reply, start = await self._sender.order(order.model_validate(asked.model_dump() | fields | stamp))
        accepted, text = (reply.accepted, reply.text) if reply else (None, _UNANSWERED)
        return answer(CommandReceipt(id=asked.id, accepted=accepted, text=text, outcomes_from=start), 202)

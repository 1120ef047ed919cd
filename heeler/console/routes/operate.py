"""The routes by which operators answer plans, pause Heeler, make silences and follow repairs."""

from datetime import UTC, datetime
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from heeler.console import requests, uploads
from heeler.console.auth import caller
from heeler.console.command_sender import CommandSender
from heeler.console.requests import CommandReceipt, Request
from heeler.console.responses import answer
from heeler.events.commands import (
    Answer,
    Handback,
    Inspection,
    Pause,
    Removal,
    RepairOrder,
    RepairUpdate,
    Silence,
    Unsilence,
)
from heeler.events.inbox import OperatorCommand

_UNANSWERED = "It is stored, and the cluster's owner has not yet replied."
_FIELDS = {"id": "incident"}  # of a command, where the path has another name for one


class OperatorRoutes:
    def __init__(self, sender: CommandSender) -> None:
        self._sender = sender

    def routes(self) -> list[web.RouteDef]:
        def giving(body: type[Request], command: type[OperatorCommand], **fields: Any) -> Handler:
            async def handler(request: web.Request) -> web.Response:
                named = {_FIELDS.get(name, name): value for name, value in request.match_info.items()}
                return await self.give(request, body, command, **named, **fields)

            return handler

        handlers = {
            "/v1/incidents/{id}/approve": giving(requests.ApprovalRequest, Answer, approve=True),
            "/v1/incidents/{id}/reject": giving(requests.Rejection, Answer, approve=False),
            "/v1/pause": giving(Request, Pause, paused=True),
            "/v1/resume": giving(Request, Pause, paused=False),
            "/v1/nodes/{node}/done": giving(Request, Handback, done=True),
            "/v1/nodes/{node}/retry": giving(Request, Handback, done=False),
            "/v1/nodes/{node}/repair": giving(requests.RepairRequest, RepairOrder),
            "/v1/nodes/{node}/repair/details": giving(requests.RepairDetails, RepairUpdate),
            "/v1/nodes/{node}/repair/done": giving(Request, Handback, done=True, repair=True),
            "/v1/validations": giving(requests.Validation, Inspection),
            "/v1/removals": giving(requests.RemovalRequest, Removal),
            "/v1/silences": giving(requests.SilenceRequest, Silence),
            "/v1/silences/{silence}/end": giving(Request, Unsilence),
        }
        return [web.post(path, handler) for path, handler in handlers.items()]

    async def give(
        self, request: web.Request, body: type[Request], order: type[OperatorCommand], **fields: Any
    ) -> web.Response:
        asked, who = body.model_validate_json(await uploads.body(request) or b"{}"), caller(request)
        by = who.name if who.role else asked.by or who.name
        now = datetime.now(UTC)
        stamp = {"cluster": self._sender.cluster, "time": now, "by": by, "via": "api"}
        reply, start = await self._sender.order(order.model_validate(asked.as_command(now) | fields | stamp))
        accepted, text = (reply.accepted, reply.text) if reply else (None, _UNANSWERED)
        return answer(CommandReceipt(id=asked.id, accepted=accepted, text=text, outcomes_from=start), 202)

"""Repairs, the evidence for a vendor, and each GPU's history."""

from aiohttp import web

from heeler.agents.owner import Owner
from heeler.console.errors import refusal
from heeler.console.queries import ReportQuery, parse
from heeler.console.responses import Repairs, answer, document
from heeler.console.service import Service
from heeler.events.incidents import Incident
from heeler.events.record import plain
from heeler.views.gpu_history import gpu_history
from heeler.views.incident_index import Filter
from heeler.views.repairs import evidence, wanted_repairs

_MOST_CLOSED = 500  # repairs
_MOST_INCIDENTS = 50  # in one node's evidence


class RepairRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/repairs", self._repairs),
            web.get("/v1/nodes/{node}/evidence", self._evidence),
            web.get("/v1/gpus/{gpu}", self._gpu),
        ]

    async def _repairs(self, _: web.Request) -> web.Response:
        return answer(await self._service.study(_repairs))

    async def _evidence(self, request: web.Request) -> web.Response:
        asked, given = parse(request, ReportQuery), plain(request.match_info["node"], 253)
        node, is_known = await self._service.ask_owner(
            lambda owner: (name := owner.fleet.machines.name(given), name in owner.fleet.machines)
        )
        found = await self._service.ask(
            lambda views: views.register.find(Filter(node=node), None, _MOST_INCIDENTS, newest=True)
        )
        if not (is_known or found.values):
            return refusal(404, f"nothing is known of a node {node!r}")
        incidents = list(map(Incident.model_validate_json, found.values))
        paper = await self._service.ask_owner(lambda owner: evidence(node, incidents, owner))
        return document(paper, asked.format)

    async def _gpu(self, request: web.Request) -> web.Response:
        name = plain(request.match_info["gpu"], 253)
        found = await self._service.ask_owner(lambda owner: gpu_history(name, owner))
        return answer(found) if found else refusal(404, f"no GPU has the serial number or UUID {name!r}")


def _repairs(owner: Owner) -> Repairs:
    every = owner.repairs()
    closed = [one for one in every if one.closed]
    return Repairs(
        repairs=[*(one for one in every if not one.closed), *closed[:_MOST_CLOSED]],
        wanted=wanted_repairs(owner.incidents()),
        mean_hours=owner.repair_hours(),
    )

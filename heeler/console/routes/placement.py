"""Where work should not go, and what a part would take with it."""

from datetime import UTC, datetime

from aiohttp import web

from heeler.agents.owner import Owner
from heeler.console.auth import caller
from heeler.console.errors import refusal
from heeler.console.queries import JobSize, PartQuery, parse
from heeler.console.responses import Avoid, NodeHealth, answer
from heeler.console.service import Service
from heeler.errors import HeelerError
from heeler.events.incidents import Incident
from heeler.events.plan_state import PlanState
from heeler.events.record import plain
from heeler.sources.reading import Context
from heeler.topology import hostlist, lookup
from heeler.views.blast_worth import blast_worth
from heeler.views.incident_index import Filter

_MOST_INCIDENTS = 100  # that are open on one node
_MOST_OFFENDERS = 200
_ACTING = (PlanState.AWAITING_APPROVAL, PlanState.READY, PlanState.RUNNING, PlanState.STUCK)


class PlacementRoutes:
    def __init__(self, service: Service, context: Context) -> None:
        self._service, self._context = service, context

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/avoid", self._avoid),
            web.get("/v1/nodes/{node}/health", self._health),
            web.get("/v1/lemons", self._lemons),
            web.get("/v1/blast", self._blast),
        ]

    async def _avoid(self, request: web.Request) -> web.Response:
        size = parse(request, JobSize)
        found = await self._service.study(lambda owner: owner.avoid(size.gpus, size.hours, datetime.now(UTC)))
        exclude = hostlist.compress(one.node for one in found)
        return answer(Avoid(exclude=exclude, nodes=[] if caller(request).tenant else found))

    async def _health(self, request: web.Request) -> web.Response:
        """From the views, so that any worker answers, and a busy owner keeps no prolog waiting."""
        node, catalogue = plain(request.match_info["node"], 253), self._context.catalogue()
        found = await self._service.ask(
            lambda views: views.register.find(Filter(status="open", node=node), None, _MOST_INCIDENTS)
        )
        unfit = [
            one
            for one in map(Incident.model_validate_json, found.values)
            if node in one.decision.nodes
            and one.decision.when == "now"
            and catalogue[one.cause.kind].leaves_unfit
        ]
        if not unfit:
            return answer(NodeHealth(refuse=False, fit=True))
        refuse = any(one.action_state in _ACTING for one in unfit)
        return answer(NodeHealth(refuse=refuse, fit=False, why=unfit[0].cause.title, incident=unfit[0].id))

    async def _lemons(self, _: web.Request) -> web.Response:
        found = await self._service.study(lambda owner: owner.ranking(datetime.now(UTC)))
        firsts = {"nodes": found.nodes[:_MOST_OFFENDERS], "gpus": found.gpus[:_MOST_OFFENDERS]}
        return answer(found.model_copy(update=firsts))

    async def _blast(self, request: web.Request) -> web.Response:
        name, now = plain(parse(request, PartQuery).part, 600), datetime.now(UTC)

        def respond(owner: Owner) -> web.Response:
            try:
                part = lookup.find(owner.fleet, name)
            except HeelerError as error:
                return refusal(404, str(error))
            return answer(blast_worth(part, owner.fleet, owner.policy, now))

        return await self._service.study(respond)

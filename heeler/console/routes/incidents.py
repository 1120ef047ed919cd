"""The routes that show incidents. A tenant gets only its own part of those on its jobs."""

from collections.abc import Callable

from aiohttp import web

from heeler.console.auth import caller
from heeler.console.errors import refusal
from heeler.console.queries import PageQuery, Search, parse
from heeler.console.responses import Moments, answer, listing
from heeler.console.service import Service
from heeler.errors import BadInput
from heeler.events.incidents import Incident
from heeler.events.record import plain
from heeler.streams.topics import Topic
from heeler.views.database import Views
from heeler.views.incident_index import Filter, summarise
from heeler.views.redaction import for_tenant


class IncidentRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/incidents", self._incidents),
            web.get("/v1/summaries", self._summaries),
            web.get("/v1/incidents/{id}", self._incident),
            web.get("/v1/incidents/{id}/timeline", self._timeline),
        ]

    async def _incidents(self, request: web.Request) -> web.Response:
        return await self._search(request, "incidents", str)

    async def _summaries(self, request: web.Request) -> web.Response:
        return await self._search(
            request,
            "summaries",
            lambda value: summarise(Incident.model_validate_json(value)).model_dump_json(),
        )

    async def _search(self, request: web.Request, name: str, shape: Callable[[str], str]) -> web.Response:
        search, tenant = parse(request, Search), caller(request).tenant
        if tenant and (search.node or search.asking):
            raise BadInput(f"{'node' if search.node else 'asking'}: a tenant cannot filter by it")
        wanted = Filter(
            search.status, search.origin, search.node, search.asking, search.q or "", tenant, search.state
        )

        def page(views: Views) -> web.Response:
            found = views.register.find(wanted, search.start, search.limit, search.order == "newest")
            shown = filter(None, (as_seen(value, tenant) for value in found.values))
            return listing(name, map(shape, shown), found.next)

        return await self._service.ask(page)

    async def _incident(self, request: web.Request) -> web.Response:
        id = incident_id(request)
        value = await self._service.ask(lambda views: views.get(Topic.INCIDENTS, id))
        shown = value and as_seen(value, caller(request).tenant)
        return web.json_response(text=shown) if shown else no_such_incident(id)

    async def _timeline(self, request: web.Request) -> web.Response:
        id, paging = incident_id(request), parse(request, PageQuery)
        start, most = paging.start or 0, paging.limit
        known, moments = await self._service.ask(
            lambda views: (views.get(Topic.INCIDENTS, id), views.timeline.of(id, start, most + 1))
        )
        following = start + most if len(moments) > most else None
        return answer(Moments(moments=moments[:most], next=following)) if known else no_such_incident(id)


def incident_id(request: web.Request) -> str:
    return plain(request.match_info["id"], 100)


def no_such_incident(id: str) -> web.Response:
    return refusal(404, f"there is no incident {id!r}")


def as_seen(value: str, tenant: str | None) -> str | None:
    if tenant is None:
        return value
    own = for_tenant(Incident.model_validate_json(value), tenant)
    return own.model_dump_json() if own else None

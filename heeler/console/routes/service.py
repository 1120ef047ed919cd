"""The routes about the service itself, and its topics. `operations` lists all the routes."""

import json

from aiohttp import web

from heeler import __version__
from heeler.console import metrics, openapi
from heeler.console.auth import caller
from heeler.console.errors import refusal
from heeler.console.queries import PageQuery, parse
from heeler.console.responses import Health, Session, answer, listing
from heeler.console.service import Service
from heeler.streams.topics import PUBLIC, Topic


class ServiceRoutes:
    def __init__(self, service: Service) -> None:
        self._service, self._runtime = service, service.runtime

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/healthz", self._health),
            web.get("/readyz", self._readiness),
            web.get("/metrics", self._metrics),
            web.get("/openapi.json", self._description),
            web.get("/v1/session", self._session),
            web.get("/v1/topics/{topic}", self._topic),
        ]

    async def _health(self, _: web.Request) -> web.Response:
        return answer(Health(status="ok"))

    async def _readiness(self, _: web.Request) -> web.Response:
        trouble = self._service.trouble
        return refusal(503, trouble) if trouble else answer(Health(status="ready"))

    async def _metrics(self, _: web.Request) -> web.Response:
        body = await metrics.page(self._service)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def _description(self, _: web.Request) -> web.Response:
        return web.json_response(openapi.document())

    async def _session(self, request: web.Request) -> web.Response:
        return answer(
            Session(cluster=self._runtime.cluster, release=__version__, **caller(request)._asdict())
        )

    async def _topic(self, request: web.Request) -> web.Response:
        name = request.match_info["topic"]
        if name not in PUBLIC:
            return refusal(404, f"there is no topic {name!r:.60}; try {', '.join(PUBLIC)}")
        paging = parse(request, PageQuery)
        page = await self._runtime.read(Topic(name), paging.start or 0, paging.limit)
        records = (
            f'{{"offset":{offset},"key":{json.dumps(key)},"value":{value}}}'
            for offset, key, value in page.records
        )
        return listing("records", records, page.next)

"""The HTTP API; docs/service.md describes it."""

import asyncio
import io
import json
import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime

from aiohttp import web
from aiohttp.typedefs import Handler

from heeler.console import loopback, metrics
from heeler.console.retry import retry
from heeler.console.service import Service
from heeler.errors import BadInput, explain
from heeler.events.record import plain
from heeler.events.signals import DeadLetter, Delivery
from heeler.sources import formats
from heeler.sources.delivery import Stamping
from heeler.sources.reading import Context, Reading
from heeler.streams.runtime import Unavailable
from heeler.streams.topics import PUBLIC, Topic

_log = logging.getLogger(__name__)
_PAGE, _LARGEST_PAGE = 100, 1000


class Api:
    def __init__(self, service: Service, context: Context) -> None:
        self._service, self._runtime = service, service.runtime
        self._context, self._limits = context, context.limits

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._answer_in_json], client_max_size=self._limits.request_bytes)
        app.add_routes(
            [
                web.get("/healthz", self._health),
                web.get("/readyz", self._readiness),
                web.get("/metrics", self._metrics),
                web.post("/v1/ingest", self._ingest),
                web.get("/v1/incidents", self._incidents),
                web.get("/v1/incidents/{id}", self._incident),
                web.get("/v1/dead-letters", self._dead_letters),
                web.post("/v1/dead-letters/{id}/retry", self._retry),
                web.get("/v1/topics/{topic}", self._topic),
                web.post("/private/deliveries", self._delivery),
            ]
        )
        return app

    @web.middleware
    async def _answer_in_json(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if loopback.from_a_web_page(request):
            return _error(
                403, "requests must name a loopback host, and may not come from another site's page"
            )
        try:
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            return _error(
                413, f"the request is over {self._limits.request_bytes:,} bytes (limits.request_bytes)"
            )
        except web.HTTPException as error:
            return _error(error.status, f"{error.reason}: {request.method} {plain(request.path, 100)}")
        except (web.RequestPayloadError, ConnectionError):
            return _error(400, "the request's body is cut short or wrongly encoded")
        except ValueError as error:
            return _error(400, explain(error))
        except Unavailable as error:
            return _error(503, f"{error}; try again")
        except Exception as error:
            _log.error("%s %s failed: %r", request.method, plain(request.path), error)
            return _error(500, "Heeler failed on this request; its log has the reason")

    async def _health(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _readiness(self, _: web.Request) -> web.Response:
        trouble = self._service.trouble
        return _error(503, trouble) if trouble else web.json_response({"status": "ready"})

    async def _metrics(self, _: web.Request) -> web.Response:
        body = await metrics.page(self._service)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def _ingest(self, request: web.Request) -> web.Response:
        """Live input, in any format that `triage` reads."""
        body, now = await request.read(), datetime.now(UTC)
        node, job = (plain(request.query.get(name, ""), 253) or None for name in ("node", "job"))
        context = replace(self._context, now=now, node=node, job=job)
        reading = Reading(f"POST {plain(request.path_qs, 300)}", context)

        def read() -> Delivery:
            formats.read(io.BytesIO(body), reading, keep_start=True)
            return Stamping(self._runtime.cluster, at=now, received=now, imported=False).deliver([reading])

        receipt = await self._runtime.accept(await asyncio.to_thread(read))
        if reading.format is None:
            return _error(422, f"the body was not read: {reading.problem}")
        counts = {"format": reading.format, "records": reading.records, "skipped": reading.skipped}
        return web.json_response({**counts, **receipt.model_dump()}, status=202)

    async def _delivery(self, request: web.Request) -> web.Response:
        """What `heeler send` has already read. Its format is private."""
        delivery = await asyncio.to_thread(Delivery.model_validate_json, await request.read())
        return web.json_response((await self._runtime.accept(delivery)).model_dump(), status=202)

    async def _incidents(self, request: web.Request) -> web.Response:
        return await self._list(request, "incidents", Topic.INCIDENTS)

    async def _incident(self, request: web.Request) -> web.Response:
        id = plain(request.match_info["id"], 100)
        value = await self._service.ask(lambda views: views.get(Topic.INCIDENTS, id))
        return web.json_response(text=value) if value else _error(404, f"there is no incident {id!r}")

    async def _dead_letters(self, request: web.Request) -> web.Response:
        return await self._list(request, "dead_letters", Topic.DEAD_LETTERS)

    async def _retry(self, request: web.Request) -> web.Response:
        id = plain(request.match_info["id"], 100)
        value = await self._service.ask(lambda views: views.get(Topic.DEAD_LETTERS, id))
        if value is None:
            return _error(404, f"there is no dead letter {id!r}")
        try:
            await retry(DeadLetter.model_validate_json(value), self._runtime, self._context)
        except ValueError as error:
            return _error(422, explain(error))
        return web.json_response({"id": id}, status=202)

    async def _list(self, request: web.Request, name: str, topic: Topic) -> web.Response:
        start, most = _paging(request)
        page = await self._service.ask(lambda views: views.page(topic, start, most + 1))
        return _listing(
            name, (value for _, value in page[:most]), page[most][0] if len(page) > most else None
        )

    async def _topic(self, request: web.Request) -> web.Response:
        name = request.match_info["topic"]
        if name not in PUBLIC:
            return _error(404, f"there is no topic {name!r:.60}; try {', '.join(PUBLIC)}")
        start, most = _paging(request)
        page = await self._runtime.read(Topic(name), start, most)
        records = (
            f'{{"offset":{offset},"key":{json.dumps(key)},"value":{value}}}'
            for offset, key, value in page.records
        )
        return _listing("records", records, page.next)


def _paging(request: web.Request) -> tuple[int, int]:
    return _number(request, "from", 0, range(2**62)), _number(
        request, "limit", _PAGE, range(1, _LARGEST_PAGE + 1)
    )


def _number(request: web.Request, name: str, default: int, allowed: range) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 20 and int(text) in allowed):
        raise BadInput(f"{name}: {text!r:.60} is not a whole number from {allowed[0]} to {allowed[-1]}")
    return int(text)


def _listing(name: str, values: Iterable[str], following: int | None) -> web.Response:
    """Records are stored as JSON, and are passed on byte for byte."""
    return web.json_response(text=f'{{"{name}":[{",".join(values)}],"next":{json.dumps(following)}}}')


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)

"""The routes that take input, and those for the input that could not be used."""

import asyncio
import io
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from aiohttp import web

from heeler.console import uploads
from heeler.console.auth import caller
from heeler.console.dead_letter_retry import retry
from heeler.console.errors import refusal
from heeler.console.queries import InputOwnerQuery, PageQuery, parse
from heeler.console.responses import Ingested, answer, listing
from heeler.console.service import Service
from heeler.errors import explain
from heeler.events.record import digest, plain
from heeler.events.signals import TELEMETRY_HEADER, DeadLetter, Delivery, Receipt
from heeler.sources import registry
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping
from heeler.streams.topics import Topic


class IngestRoutes:
    def __init__(self, service: Service, context: Context) -> None:
        self._service, self._runtime, self._context = service, service.runtime, context
        self._shedder = service.shedder

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/ingest", self._ingest),
            web.post("/v1/reports", self._reports),
            web.post("/private/deliveries", self._delivery),
            web.get("/v1/dead-letters", self._dead_letters),
            web.post("/v1/dead-letters/{id}/retry", self._retry),
        ]

    async def _ingest(self, request: web.Request) -> web.Response:
        whose = parse(request, InputOwnerQuery)
        node, job = (plain(name or "", 253) or None for name in (whose.node, whose.job))
        context = replace(self._context, node=node, job=job)
        return await self._take(request, f"POST {plain(request.path_qs, 300)}", context)

    async def _reports(self, request: web.Request) -> web.Response:
        """The API knows no jobs, so it says whose word each report is, and the owner weighs it."""
        tenant = caller(request).name
        context = replace(self._context, tenant=tenant)
        return await self._take(request, f"POST /v1/reports by {tenant}", context)

    async def _take(self, request: web.Request, origin: str, context: Context) -> web.Response:
        now = datetime.now(UTC)
        reading = Reading(origin, replace(context, now=now))

        def read(body: bytes) -> Delivery:
            # A small body that is gzipped may not unpack to more than a large one.
            registry.read(
                io.BytesIO(body), reading, keep_start=True, size_limit="request_bytes", may_be_pasted=True
            )
            return Stamping(self._runtime.cluster, at=now, received=now, imported=False).deliver([reading])

        receipt = await self._store(request, read)
        if reading.format is None:
            return refusal(422, f"the body was not read: {reading.problem}")
        counts = {"records": reading.records, "skipped": reading.skipped, **receipt.model_dump()}
        return answer(Ingested(format=reading.format, **counts), 202)

    async def _delivery(self, request: web.Request) -> web.Response:
        """What `heeler send` or a collector has already read. Its format is private."""
        return answer(await self._store(request, Delivery.model_validate_json), 202)

    async def _store(self, request: web.Request, read: Callable[[bytes], Delivery]) -> Receipt:
        """Read and store a request's body.

        It is turned away unread where that can be done, since reading is much of the cost.
        """
        self._shedder.admit("telemetry" if TELEMETRY_HEADER in request.headers else "events")
        body = await uploads.body(request)
        with self._shedder.holding(len(body)) as held:
            delivery = await asyncio.to_thread(read, body)
            self._shedder.admit("telemetry" if delivery.is_telemetry else "events", held)
            return await self._runtime.accept(_anonymous(delivery) if caller(request).anonymous else delivery)

    async def _dead_letters(self, request: web.Request) -> web.Response:
        paging = parse(request, PageQuery)
        start, most = paging.start or 0, paging.limit
        page = await self._service.ask(lambda views: views.page(Topic.DEAD_LETTERS, start, most + 1))
        following = page[most][0] if len(page) > most else None
        return listing("dead_letters", (value for _, value in page[:most]), following)

    async def _retry(self, request: web.Request) -> web.Response:
        id = plain(request.match_info["id"], 100)
        value = await self._service.ask(lambda views: views.get(Topic.DEAD_LETTERS, id))
        if value is None:
            return refusal(404, f"there is no dead letter {id!r}")
        try:
            await retry(DeadLetter.model_validate_json(value), self._runtime, self._context)
        except ValueError as error:
            return refusal(422, explain(error))
        return web.json_response({"id": id}, status=202)


def _anonymous(delivery: Delivery) -> Delivery:
    """The signals get ids of their own, so that the same lines still count when they come with a token."""
    signals = tuple(
        signal.model_copy(update={"anonymous": True, "id": digest(signal.id, "anonymous")})
        for signal in delivery.signals
    )
    return delivery.model_copy(update={"signals": signals})

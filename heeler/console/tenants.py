"""Tenants' reports. The API knows no jobs, so it says whose word each is, and the owner weighs it."""

import asyncio
import io
from dataclasses import replace
from datetime import UTC, datetime

from aiohttp import web

from heeler.console.tokens import Tenant, Tokens
from heeler.events.signals import Delivery
from heeler.sources import formats
from heeler.sources.delivery import Stamping
from heeler.sources.reading import Context, Reading
from heeler.streams.runtime import Runtime


class Reports:
    def __init__(self, tokens: Tokens[Tenant], runtime: Runtime, context: Context) -> None:
        self._tokens, self._runtime = tokens, runtime
        # A small body that is gzipped may not unpack to more than a large one.
        most = min(context.limits.request_bytes, context.limits.file_bytes)
        self._context = replace(context, limits=context.limits.model_copy(update={"file_bytes": most}))

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/reports", self._take)]

    async def _take(self, request: web.Request) -> web.Response:
        tenant = self._tokens.bearer(request.headers.get("Authorization", ""))
        if tenant is None:
            refusal = {"error": "it needs a tenant's token, as Authorization: Bearer TOKEN"}
            return web.json_response(refusal, status=401, headers={"WWW-Authenticate": "Bearer"})
        body, now = await request.read(), datetime.now(UTC)
        context = replace(self._context, now=now, tenant=tenant.name)
        reading = Reading(f"POST /v1/reports by {tenant.name}", context)

        def read() -> Delivery:
            formats.read(io.BytesIO(body), reading, keep_start=True)
            return Stamping(self._runtime.cluster, at=now, received=now, imported=False).deliver([reading])

        receipt = await self._runtime.accept(await asyncio.to_thread(read))
        if reading.format is None:
            return web.json_response({"error": f"the body was not read: {reading.problem}"}, status=422)
        counts = {"format": reading.format, "records": reading.records, "skipped": reading.skipped}
        return web.json_response({**counts, **receipt.model_dump()}, status=202)

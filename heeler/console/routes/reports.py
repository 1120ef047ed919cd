"""Reviews and reports, each from no more of the audit topic than it needs."""

import asyncio
import threading
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from operator import methodcaller
from typing import Literal, NamedTuple, TypeVar

from aiohttp import web

from heeler.console import queries
from heeler.console.auth import caller
from heeler.console.errors import refusal
from heeler.console.requests import Request, Verdict
from heeler.console.responses import answer, document
from heeler.console.routes.incidents import incident_id, no_such_incident
from heeler.console.routes.operate import OperatorRoutes
from heeler.console.service import Service
from heeler.events.commands import Opinion
from heeler.events.incidents import Incident
from heeler.streams.audit import reader
from heeler.streams.audit.reader import Leaf, Pager
from heeler.streams.audit.verify import ChainVerifier
from heeler.streams.runtime import Runtime, Unavailable
from heeler.streams.topics import Topic
from heeler.views.fleet_report import fleet_report
from heeler.views.past.history import History
from heeler.views.past.spans import month_span
from heeler.views.review import review
from heeler.views.shadow import shadow
from heeler.views.tenant_report import tenant_report
from heeler.views.trends import trends
from heeler.views.writeups import Subject, write_up

T = TypeVar("T")

_KEPT_FOR = 10  # times as long as it took to read, so that one page left open cannot keep the service busy
_QUICK = 1  # second; what is read faster than this is always read afresh
_PATIENCE = 60  # seconds for one page


class ReportRoutes:
    def __init__(self, service: Service, operating: OperatorRoutes) -> None:
        self._service, self._operating = service, operating
        # Apart, so that a review does not wait for a month.
        self._incidents, self._months = _Reader(service.runtime), _Reader(service.runtime)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/incidents/{id}/review", self._review),
            web.get("/v1/report", self._report),
            web.get("/v1/report/tenants/{tenant}", self._statement),
            web.get("/v1/shadow", self._shadow),
            web.get("/v1/trends", self._trends),
            web.post("/v1/incidents/{id}/verdict", partial(self._judge, Verdict, {})),
            web.post("/v1/incidents/{id}/dismiss", partial(self._judge, Request, {"right": False})),
        ]

    async def _review(self, request: web.Request) -> web.Response:
        asked, id = queries.parse(request, queries.ReportQuery), incident_id(request)
        opened = await self._opened(id)
        if opened is None:
            return no_such_incident(id)
        found = await self._incidents.ask(
            id, lambda pager: History(_from(pager, opened), about=id), lambda history: review(history, id)
        )
        return _written(found, asked.format)

    async def _report(self, request: web.Request) -> web.Response:
        return await self._monthly(request, fleet_report)

    async def _statement(self, request: web.Request) -> web.Response:
        tenant = request.match_info["tenant"]
        if caller(request).tenant not in (None, tenant):
            return refusal(404, "a tenant has only its own report")
        return await self._monthly(request, lambda history, month: tenant_report(history, tenant, month))

    async def _shadow(self, request: web.Request) -> web.Response:
        asked = queries.parse(request, queries.Monthly)
        since = month_span(asked.month).start if asked.month else None
        found = await self._months.ask(
            f"since {since}",  # to the end, since a mark can come at any time
            lambda pager: History(_from(pager, since)),
            lambda history: shadow(history, asked.month),
        )
        return _written(found, asked.format)

    async def _judge(
        self, body: type[Request], fields: dict[str, bool], request: web.Request
    ) -> web.Response:
        """The owner cannot check the id, since it has forgotten all but the latest incidents."""
        id = incident_id(request)
        if await self._opened(id) is None:
            return no_such_incident(id)
        return await self._operating.give(request, body, Opinion, incident=id, **fields)

    async def _monthly(
        self, request: web.Request, make: Callable[[History, str | None], Subject]
    ) -> web.Response:
        asked = queries.parse(request, queries.Monthly)
        return _written(await self._of_a_month(asked.month, make), asked.format)

    async def _trends(self, request: web.Request) -> web.Response:
        return answer(await self._of_a_month(queries.parse(request, queries.MonthQuery).month, trends))

    async def _of_a_month(self, asked: str | None, make: Callable[[History, str | None], T]) -> T:
        def read(pager: Pager) -> History:
            month = asked or ((newest := reader.newest(pager)) and f"{newest:%Y-%m}")
            if not month:
                raise Unavailable("the audit trail has no records yet")
            span = month_span(month)
            return History(_from(pager, span.start), until=span.end)

        return await self._months.ask(asked, read, lambda history: make(history, asked))

    async def _opened(self, id: str) -> datetime | None:
        """When it, or the incident that absorbed it, had its first sign."""
        times: dict[str, datetime] = {}
        while id not in times and (
            value := await self._service.ask(methodcaller("get", Topic.INCIDENTS, id))
        ):
            incident = Incident.model_validate_json(value)
            times[id], id = incident.opened_at, incident.merged_into or id
        return min(times.values(), default=None)


class _CachedReport(NamedTuple):
    key: str | None
    until: float
    history: History


class _Reader:
    """It reads for one request at a time, in a thread."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._turn = runtime, asyncio.Lock()
        self._kept: _CachedReport | None = None

    async def ask(self, key: str | None, read: Callable[[Pager], History], make: Callable[[History], T]) -> T:
        loop, given_up = asyncio.get_running_loop(), threading.Event()

        def pager(start: int, most: int) -> Leaf:
            if given_up.is_set():
                raise Unavailable("the service is stopping")
            page = asyncio.run_coroutine_threadsafe(self._runtime.read(Topic.AUDIT, start, most), loop)
            return reader.leaf(page.result(_PATIENCE))

        async with self._turn:
            try:
                return await asyncio.to_thread(lambda: make(self._history(key, lambda: read(pager))))
            finally:
                given_up.set()

    def _history(self, key: str | None, read: Callable[[], History]) -> History:
        began = time.monotonic()
        if self._kept and self._kept.key == key and began < self._kept.until:
            return self._kept.history
        self._kept = None
        history = read()
        if (took := time.monotonic() - began) > _QUICK:
            self._kept = _CachedReport(key, time.monotonic() + _KEPT_FOR * took, history)
        return history


def _from(pager: Pager, since: datetime | None) -> ChainVerifier:
    return ChainVerifier(reader.links(pager, reader.seek_state(pager, since) if since else 0))


def _written(subject: Subject, format: Literal["json", "markdown", "html", "paper"]) -> web.Response:
    return answer(subject) if format == "json" else document(write_up(subject), format)

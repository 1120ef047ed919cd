"""Reviews and reports, each from no more of the audit topic than it needs."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from operator import methodcaller
from typing import Literal, TypeVar

from aiohttp import web

from heeler.console import queries
from heeler.console.auth import caller
from heeler.console.errors import refusal
from heeler.console.histories import PastReader, from_state_before
from heeler.console.requests import Request, Verdict
from heeler.console.responses import answer, document
from heeler.console.routes.incidents import incident_id, no_such_incident
from heeler.console.routes.operate import OperatorRoutes
from heeler.console.service import Service
from heeler.events.commands import Opinion
from heeler.events.incidents import Incident
from heeler.streams.audit.reader import Pager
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


class ReportRoutes:
    def __init__(self, service: Service, operating: OperatorRoutes) -> None:
        self._service, self._operating = service, operating
        # Apart, so that a review does not wait for a month.
        self._incidents, self._months = PastReader(service.runtime), PastReader(service.runtime)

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
        make, present = partial(review, id=id), self._service.present_month
        if opened >= month_span(present.month).start:
            found = await present.ask(make)
        else:
            found = await self._incidents.ask(
                id, lambda pager: History(from_state_before(pager, opened), about=id), make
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
            lambda pager: History(from_state_before(pager, since)),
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
        present = self._service.present_month
        if asked is None or asked == present.month:
            return await present.ask(lambda history: make(history, asked))

        def read(pager: Pager) -> History:
            span = month_span(asked)
            return History(from_state_before(pager, span.start), until=span.end)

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


def _written(subject: Subject, format: Literal["json", "markdown", "html", "paper"]) -> web.Response:
    return answer(subject) if format == "json" else document(write_up(subject), format)

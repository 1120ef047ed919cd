"""One search over incidents, jobs, nodes, GPUs and log text."""

from contextlib import suppress
from datetime import UTC, datetime
from heapq import nsmallest

from aiohttp import web

from heeler.agents.owner import Owner
from heeler.console.auth import caller
from heeler.console.errors import NotTheOwner
from heeler.console.fleet.profile import RECENT
from heeler.console.queries import Words, parse
from heeler.console.responses import Matches, answer
from heeler.console.routes.incidents import as_seen
from heeler.console.service import Service
from heeler.events.incidents import Incident
from heeler.views.incident_index import Filter, summarise
from heeler.views.jobs import listed_runs, summaries

_MOST = 20  # of each kind but log lines


class SearchRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/search", self._search)]

    async def _search(self, request: web.Request) -> web.Response:
        text, tenant = parse(request, Words).q.strip(), caller(request).tenant
        matches = Matches(incidents=[], jobs=[], nodes=[], gpus=[], lines=[])
        if not text:
            return answer(matches)
        with suppress(NotTheOwner):
            matches = await self._service.study(lambda owner: _known_to(owner, text, tenant))
        found = await self._service.ask(
            lambda views: views.register.find(Filter(words=text, tenant=tenant), None, _MOST, newest=True)
        )
        shown = filter(None, (as_seen(value, tenant) for value in found.values))
        incidents = [summarise(Incident.model_validate_json(value)) for value in shown]
        return answer(matches.model_copy(update={"incidents": incidents}))


def _known_to(owner: Owner, text: str, tenant: str | None) -> Matches:
    now, folded = datetime.now(UTC), text.casefold()
    jobs = summaries(listed_runs(owner, tenant, text)[:_MOST], owner, now)
    if tenant:
        return Matches(incidents=[], jobs=jobs, nodes=[], gpus=[], lines=[])
    nodes = (one.name for one in owner.fleet.machines if folded in one.name.casefold())
    lines = [one for one in owner.unexplained(now - RECENT) if folded in one.sample.casefold()]
    return Matches(
        incidents=[],
        jobs=jobs,
        nodes=nsmallest(_MOST, nodes, key=lambda name: (len(name), name)),
        gpus=owner.fleet.identities.known_as(text, _MOST),
        lines=lines,
    )

"""The routes that show the fleet."""

from collections import Counter
from datetime import UTC, datetime
from itertools import islice

from aiohttp import web

from heeler.agents.history.blind_spots import blind_spots
from heeler.console.errors import NotTheOwner, refusal
from heeler.console.fleet.overview import HEALTHS, FleetOverview
from heeler.console.fleet.profile import RECENT, profile
from heeler.console.fleet.radius import radius
from heeler.console.queries import DraftQuery, RackSearch, parse
from heeler.console.responses import DraftedRule, FleetResponse, Rack, Racks, Unknowns, answer
from heeler.console.routes.incidents import incident_id, no_such_incident
from heeler.console.service import Service
from heeler.events.incidents import Incident
from heeler.events.record import plain
from heeler.sources.host.rule_drafts import drafted_rule
from heeler.streams.topics import Topic

_DEAREST = 8


class FleetRoutes:
    def __init__(self, service: Service) -> None:
        self._service, self._runtime = service, service.runtime

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/fleet", self._fleet),
            web.get("/v1/racks", self._racks),
            web.get("/v1/nodes/{node}", self._node),
            web.get("/v1/unexplained", self._unexplained),
            web.get("/v1/rules/draft", self._draft),
            web.get("/v1/incidents/{id}/radius", self._radius),
        ]

    async def _fleet(self, _: web.Request) -> web.Response:
        self._service.present_month.keep_warm()  # every page of the console asks for this
        totals, dearest, quarantined = await self._service.ask(
            lambda v: (v.register.totals(), v.register.dearest(_DEAREST), v.register.quarantined()[:_DEAREST])
        )
        survey = await self._service.overview_cache.latest()
        return answer(
            FleetResponse(
                **totals._asdict(),
                dearest=dearest,
                quarantined=quarantined,
                standing=survey.standing if survey else None,
            )
        )

    async def _racks(self, request: web.Request) -> web.Response:
        search = parse(request, RackSearch)
        if (survey := await self._service.overview_cache.latest()) is None:
            raise NotTheOwner
        names = [name for name in survey.racks if search.name in (None, name)]
        start = search.start or 0
        end = start + search.limit
        racks = [_rack(name, survey, search.nodes) for name in islice(names, start, end)]
        return answer(Racks(racks=racks, next=end if end < len(names) else None))

    async def _node(self, request: web.Request) -> web.Response:
        node, survey = plain(request.match_info["node"], 253), await self._service.overview_cache.latest()
        health, now = survey.health.get(node, "unknown") if survey else "unknown", datetime.now(UTC)
        found = await self._service.ask_owner(lambda owner: profile(owner, node, health, now))
        if survey and node not in survey.health and not found.unexplained:
            return refusal(404, f"nothing is known of a node {node!r}")
        return answer(found)

    async def _unexplained(self, _: web.Request) -> web.Response:
        now = datetime.now(UTC)
        found = await self._service.study(
            lambda owner: Unknowns(
                unexplained=tuple(owner.unexplained(now - RECENT)),
                blind_spots=tuple(blind_spots(owner.fleet, owner.policy, now)),
            )
        )
        return answer(found)

    async def _draft(self, request: web.Request) -> web.Response:
        asked = parse(request, DraftQuery)
        return answer(DraftedRule(toml=drafted_rule(asked.line, asked.log)))

    async def _radius(self, request: web.Request) -> web.Response:
        id = incident_id(request)
        if (value := await self._service.ask(lambda views: views.get(Topic.INCIDENTS, id))) is None:
            return no_such_incident(id)
        incident, survey = Incident.model_validate_json(value), await self._service.overview_cache.latest()
        racks = survey.racks if survey else {}
        drawn = await self._runtime.consult(lambda owner: radius(incident, owner.fleet, racks))
        return answer(drawn or radius(incident, None, {}))


def _rack(name: str, survey: FleetOverview, with_nodes: bool) -> Rack:
    nodes = {node: survey.health[node] for node in survey.racks[name]}
    counts = Counter(nodes.values())
    worst = min(counts, key=HEALTHS.index)
    return Rack(name=name, health=worst, counts=dict(counts.items()), nodes=nodes if with_nodes else None)

"""What the next person on call must know: the silences, and what has happened since a given time."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from aiohttp import web

from heeler.agents.state.rows import Repair
from heeler.console.errors import NotTheOwner
from heeler.console.queries import Since, parse
from heeler.console.responses import Handover, Silences, answer
from heeler.console.service import Service
from heeler.events.commands import Silence
from heeler.views.database import Views

_SHIFT = timedelta(hours=12)


class HandoverRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/silences", self._silences), web.get("/v1/handover", self._handover)]

    async def _silences(self, _: web.Request) -> web.Response:
        return answer(Silences(silences=await self._service.ask_owner(lambda owner: owner.silences())))

    async def _handover(self, request: web.Request) -> web.Response:
        now = datetime.now(UTC)
        asked = parse(request, Since)
        since = asked.since or now - _SHIFT
        repairs, silences = list[Repair](), list[Silence]()
        with suppress(NotTheOwner):
            repairs, silences = await self._service.ask_owner(
                lambda owner: (owner.repairs(), owner.silences())
            )

        def handover(views: Views) -> Handover:
            return Handover(
                since=since,
                needing_people=views.register.needing_people(asked.limit),
                repairs=[one for one in repairs if one.state == "in_repair"],
                silences=[one for one in silences if one.end > now],
                opened=views.register.opened_since(since, asked.limit),
                closed=views.register.closed_since(since, asked.limit),
                commands=views.replies.since(since, asked.limit),
            )

        return answer(await self._service.ask(handover))

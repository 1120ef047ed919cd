"""Take people's commands to the owner, and bring back what it says."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

from heeler.agents.owner import Owner
from heeler.connectors.notifier_port import IncidentStatus
from heeler.events.commands import Answer, Memo, Opinion, Reply, Silence
from heeler.events.inbox import OperatorCommand
from heeler.streams.runtime import Runtime, Unavailable
from heeler.streams.topics import Topic, outcome_key

_PATIENCE, _LOOK_EVERY = 5, 0.05  # seconds
_BEYOND = 2**62  # any topic's end


class CommandSender:
    def __init__(self, runtime: Runtime) -> None:
        self.cluster, self._runtime = runtime.cluster, runtime

    async def order(self, command: OperatorCommand) -> tuple[Reply | None, int]:
        """The reply, if one came in time, and where the outcomes stood before. It works on any worker."""
        start = (await self._runtime.read(Topic.OUTCOMES, _BEYOND, 1)).end
        await self._runtime.tell_owner(command)
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(_PATIENCE):
                return await self._reply(outcome_key(self.cluster, "reply", command.id), start), start
        return None, start

    async def answer(self, answer: Answer | Opinion | Silence) -> Reply | None:
        reply, _ = await self.order(answer)
        return reply

    async def incidents(self) -> list[IncidentStatus] | None:
        return await self._runtime.consult(_statuses)

    async def remember(self, incident: str, keeper: str, text: str) -> None:
        memo = Memo(cluster=self.cluster, time=datetime.now(UTC), incident=incident, keeper=keeper, text=text)
        await self._runtime.tell_owner(memo)
        await self._runtime.consult(lambda _: None, up_to_date=True)

    async def _reply(self, key: str, start: int) -> Reply:
        while True:
            page = await self._runtime.read(Topic.OUTCOMES, start, 500)
            if found := next((stored for stored in page.records if stored.key == key), None):
                return Reply.model_validate_json(found.value)
            start = page.next
            await asyncio.sleep(_LOOK_EVERY if start >= page.end else 0)


def _statuses(owner: Owner) -> list[IncidentStatus]:
    memos: dict[str, dict[str, str]] = defaultdict(dict)
    for memo in owner.memos():
        memos[memo.incident][memo.keeper] = memo.text
    return [IncidentStatus(incident, memos.get(incident.id, {})) for incident in owner.incidents()]

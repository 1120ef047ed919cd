"""Keep one message in the channel for each incident, at the pace that Slack allows."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from heeler.connectors.notifier import Trouble, askers, plan_of, question
from heeler.connectors.notifier_port import IncidentStatus, NotifierPort
from heeler.connectors.slack import message
from heeler.connectors.slack.api import SlackApi, SlackRefused, Throttled
from heeler.errors import HeelerError
from heeler.events.incidents import Incident, is_muted
from heeler.events.record import Model, digest

KEEPER = "slack"
_GONE = {"message_not_found", "cant_update_message", "edit_window_closed", "channel_not_found", "is_archived"}
_LONGEST_REST = 25  # paces, for a message that keeps failing
_INERT: dict[str, Any] = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


class _Place(Model):
    """The memo."""

    version: Literal[1] = 1
    channel: str
    ts: str
    reminded: str = ""  # the last question that its thread was reminded of


@dataclass
class _Card:
    """What this worker knows of an incident's message."""

    place: _Place | None
    remembered: _Place | None
    drawn: tuple[int, str | None] | None = None  # from this sequence and asker
    content: str = ""  # a digest
    has_buttons: bool = False
    tried: float = 0
    rest: float = 0  # seconds from then, after a failure


class _Update(NamedTuple):
    rank: int
    incident: Incident
    asker: str | None
    card: _Card


class SlackChannel:
    def __init__(self, api: SlackApi, port: NotifierPort, pace: float) -> None:
        self._api, self._port, self._pace = api, port, pace
        self._cards: dict[str, _Card] = {}
        self._calm_at = 0.0  # when Slack will take calls again
        self._trouble, self._desk_trouble = Trouble("slack"), Trouble("slack's memos")

    async def run(self) -> None:
        while True:
            with self._desk_trouble.caught():
                await self._round()
                self._desk_trouble.over()
            await asyncio.sleep(max(self._pace, self._calm_at - time.monotonic()))

    async def _round(self) -> None:
        """Make the most urgent update.

        It makes one call at most, and then looks again, so that a question never queues behind a storm.
        """
        statuses = await self._port.incidents() or []
        self._cards = {one.incident.id: self._cards.get(one.incident.id) or _card(one) for one in statuses}
        await self._remember()
        updates = self._updates([one.incident for one in statuses])
        for update in sorted(updates, key=lambda c: (c.rank, c.card.tried, -c.incident.blast_radius.gpus)):
            with self._trouble.caught():
                if not await self._attempt(update):
                    continue
                if not any(card.rest for card in self._cards.values()):
                    self._trouble.over()
            break
        await self._remember()

    async def _remember(self) -> None:
        """Store where each new message is.

        While this fails nothing more is posted, so a crash can forget one message at most.
        """
        for id, card in self._cards.items():
            if card.place and card.place != card.remembered:
                await self._port.remember(id, KEEPER, card.place.model_dump_json())
                card.remembered = card.place

    def _updates(self, incidents: Sequence[Incident]) -> Iterator[_Update]:
        asking, now = askers(incidents), time.monotonic()
        reminded = {card.place.reminded for card in self._cards.values() if card.place}
        for incident in incidents:
            card, asker = self._cards[incident.id], asking.get(plan_of(incident))
            stale, asks = card.drawn != (incident.sequence, asker), asker == incident.id
            late = _overdue(incident) if asks and not is_muted(incident) else None
            if not (stale or (late and late not in reminded)):
                card.rest = 0
            elif now >= card.tried + card.rest:
                # Questions, then buttons that must go, new incidents, changes, and what may be unchanged.
                pressing = asks and incident.action_state not in ("held", "cancelled")
                ranks = [pressing, card.has_buttons, not card.place, bool(card.drawn), True]
                yield _Update(ranks.index(True), incident, asker, card)

    async def _attempt(self, update: _Update) -> bool:
        """Whether it called Slack."""
        card = update.card
        try:
            stale = card.drawn != (update.incident.sequence, update.asker)
            called = await (self._draw(update) if stale else self._remind(update))
        except Throttled as error:
            self._calm_at = time.monotonic() + error.seconds
            raise
        except Exception:
            card.rest = min(2 * card.rest or 2 * self._pace, _LONGEST_REST * self._pace)
            raise
        finally:
            card.tried = time.monotonic()
        card.rest = 0
        return called

    async def _draw(self, update: _Update) -> bool:
        _, incident, asker, card = update
        body = message.render(incident, asker, answerable=bool(self._api.settings.approvers))
        wanted = digest(body) != card.content if card.place else _deserves_a_post(incident)
        if wanted and card.place:
            card.drawn, card.content = None, ""  # a call that fails may yet have arrived
            try:
                await self._api.call("chat.update", channel=card.place.channel, ts=card.place.ts, **body)
            except SlackRefused as error:
                if error.code not in _GONE:
                    raise
                card.place = None  # it is posted again in the next round
                return True
        elif wanted:
            reminded = card.remembered.reminded if card.remembered else ""
            card.place = await self._post(self._api.settings.channel, reminded, body)
        card.drawn, card.content = (incident.sequence, asker), digest(body)
        card.has_buttons = asker == incident.id
        return wanted

    async def _remind(self, update: _Update) -> bool:
        if place := update.card.place:
            text = message.reminder(update.incident, self._api.settings.approvers)
            await self._api.call(
                "chat.postMessage", channel=place.channel, thread_ts=place.ts, reply_broadcast=True, text=text
            )
            update.card.place = place.model_copy(update={"reminded": _overdue(update.incident)})
        return bool(place)

    async def _post(self, channel: str, reminded: str, body: dict[str, Any]) -> _Place:
        answer = await self._api.call("chat.postMessage", channel=channel, **body, **_INERT)
        ts: object = answer.get("ts")
        if not isinstance(ts, str) or not 0 < len(ts) < 100:
            raise HeelerError("Slack took a message, and did not say where it is")
        return _Place(channel=channel, ts=ts, reminded=reminded)


def _deserves_a_post(incident: Incident) -> bool:
    return incident.status == "open" and not (incident.own_fault or is_muted(incident))


def _overdue(incident: Incident) -> str | None:
    """A name for its plan's question, once that needs a reminder."""
    approval = question(incident)
    return digest(plan_of(incident), approval.asked_at.timestamp()) if approval and approval.overdue else None


def _card(statuses: IncidentStatus) -> _Card:
    try:
        place = _Place.model_validate_json(statuses.memos.get(KEEPER, ""))
    except ValidationError:
        place = None
    return _Card(place, place)

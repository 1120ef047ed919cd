"""Turn a click into an answer for the owner, and tell whoever clicked what came of it."""

import asyncio
import time
import uuid
from collections import deque
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, ValidationError
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from heeler.connectors.notifier import Trouble
from heeler.connectors.notifier_port import NotifierPort
from heeler.connectors.slack.api import SlackApi, Throttled
from heeler.connectors.slack.message import SILENCES, escaped
from heeler.errors import HeelerError
from heeler.events.commands import Answer, Opinion, Reply, Silence
from heeler.events.duration import parse_duration
from heeler.events.record import UNKNOWN, Model, digest, plain

_MOST_A_MINUTE = 10  # requests that are audited though nothing in them can be trusted
_MINUTE = 60
_ATTEMPTS = 4

_Id = Annotated[str, StringConstraints(pattern=r"^[A-Z0-9]{1,40}$")]


class _Known(Model):
    id: _Id


class _User(_Known):
    username: str = ""
    team_id: str | None = None  # in a shared channel, it is not the app's


class _Choice(Model):
    value: Annotated[str, StringConstraints(pattern=r"^([a-z_]{1,60} [a-z_]{1,60}|[0-9][hd])$")]


class _Action(Model):
    action_id: Literal["approve", "choose", "reject", "silence", "dismiss"]
    block_id: Annotated[str, StringConstraints(pattern=r"^v1 [!-~]{1,63} [!-~]{1,100} [0-9]{1,9} \w{1,40}$")]
    selected_option: _Choice | None = None
    action_ts: Annotated[str, StringConstraints(max_length=40)] = ""

    @property
    def choice(self) -> str:
        return self.selected_option.value if self.selected_option else ""

    @property
    def is_heelers(self) -> bool:
        """Whether its choice is one that its control offers."""
        if self.action_id == "silence":
            return self.choice in SILENCES
        return " " in self.choice if self.action_id == "choose" else not self.choice


class _Click(Model):
    type: Literal["block_actions"]
    team: _Known | None = None
    user: _User
    channel: _Known
    actions: Annotated[list[_Action], Field(min_length=1, max_length=1)]


class Clicks:
    """Its methods return at once, so that Slack has its acknowledgement within three seconds."""

    def __init__(self, api: SlackApi, port: NotifierPort, tasks: asyncio.TaskGroup, pace: float) -> None:
        self._api, self._port, self._tasks, self._pace = api, port, tasks, pace
        self._audited: deque[float] = deque(maxlen=_MOST_A_MINUTE)
        self._unaudited = 0
        self._trouble = Trouble("slack's answers")

    def take(self, payload: object) -> None:
        """Handle a click that is known to have come from Slack."""
        try:
            click = _Click.model_validate(payload)
        except ValidationError:
            click = None
        if click and click.actions[0].is_heelers:
            self._tasks.create_task(self._handle(click))
        else:
            self.turn_away("It came from Slack, but not from one of Heeler's buttons.")

    def turn_away(self, refusal: str) -> None:
        """Audit a request that was refused.

        Nothing of the request is kept, and a flood of them cannot fill the inbox.
        """
        if len(self._audited) == _MOST_A_MINUTE and time.monotonic() < self._audited[0] + _MINUTE:
            self._unaudited += 1
            return
        self._audited.append(time.monotonic())
        left_out, self._unaudited = self._unaudited, 0
        answer = Answer(
            cluster=self._port.cluster,
            time=datetime.now(UTC),
            id=uuid.uuid4().hex,
            by=UNKNOWN,
            via="slack",
            note=f"{left_out:,} more were turned away since the last that was recorded." if left_out else "",
            incident=UNKNOWN,
            revision=0,
            approve=False,
            refusal=refusal,
        )
        self._tasks.create_task(self._audit(answer))

    async def _audit(self, answer: Answer) -> None:
        with self._trouble.caught():
            await self._hand_in(answer)

    async def _handle(self, click: _Click) -> None:
        answer, stored = self._answer(click), False
        text = "Heeler cannot tell whether your answer was stored. Click again: it counts only once."
        with self._trouble.caught():
            reply, stored = await self._hand_in(answer), True
            text = reply.text if reply else "Your answer is stored. The message will show what comes of it."
        with self._trouble.caught():
            await self._whisper(click, self._refusal(click) or text)
            if stored:
                self._trouble.over()

    def _answer(self, click: _Click) -> Answer | Opinion | Silence:
        """A click that is refused is kept for the audit as a refused answer, whatever it asked for."""
        action, user, refusal, now = click.actions[0], click.user, self._refusal(click), datetime.now(UTC)
        _, _, incident, revision, _ = action.block_id.split(" ")
        common: dict[str, Any] = {
            "cluster": self._port.cluster,
            "time": now,
            "by": f"{plain(user.username, 80)} ({user.id})" if user.username.strip() else user.id,
            "via": "slack",
            "incident": incident,
        }
        if action.action_id in ("silence", "dismiss") and not refusal:
            id = digest("slack", user.id, action.block_id, action.action_id, action.choice, action.action_ts)
            if action.action_id == "dismiss":
                return Opinion(**common, id=id, right=False)
            return Silence(
                **common, id=id, note="Silenced in Slack.", end=now + parse_duration(action.choice)
            )
        when, remedy = action.choice.split(" ") if action.action_id == "choose" else (None, None)
        return Answer(
            **common,
            # Not from the time of the click, so that a second click is a repeat as much as a replay is.
            id=digest("slack", user.id, action.block_id, action.action_id, when, remedy, refusal),
            revision=int(revision),
            approve=action.action_id in ("approve", "choose"),
            when=when,
            remedy=remedy,
            refusal=refusal,
        )

    def _refusal(self, click: _Click) -> str | None:
        settings, cluster = self._api.settings, click.actions[0].block_id.split(" ")[1]
        teams = {click.team and click.team.id, click.user.team_id} - {None}
        if teams != {settings.team}:
            return "Only people of the workspace in slack.team may answer."
        if click.user.id not in settings.approvers:
            return "Only the people in slack.approvers may answer."
        if cluster != self._port.cluster:
            return (
                f"A click for {cluster} reached {self._port.cluster}: each cluster needs its own Slack app."
            )
        return None

    async def _hand_in(self, answer: Answer | Opinion | Silence) -> Reply | None:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(HeelerError),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_exponential(self._pace),
            reraise=True,
        )
        return await retrying(self._port.answer, answer)

    async def _whisper(self, click: _Click, text: str) -> None:
        """Tell whoever clicked what came of it.

        Not through the click's `response_url`: nothing in a request chooses where Heeler connects.
        """
        words = {"text": escaped(text, 2000), "parse": "none", "mrkdwn": False}
        whisper = partial(
            self._api.call, "chat.postEphemeral", None, channel=click.channel.id, user=click.user.id, **words
        )
        try:
            await whisper()
        except Throttled as error:
            await asyncio.sleep(error.seconds)
            await whisper()

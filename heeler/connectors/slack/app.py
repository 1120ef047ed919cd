"""The Slack notifier: the board of messages, and one way in for clicks."""

import asyncio

from heeler.connectors.notifier_port import NotifierPort
from heeler.connectors.slack import listener, socket_mode
from heeler.connectors.slack.api import SlackApi, header
from heeler.connectors.slack.channel import SlackChannel
from heeler.connectors.slack.clicks import Clicks
from heeler.connectors.slack.settings import SlackSettings
from heeler.errors import HeelerError
from heeler.events.record import plain

_PACE = 1.2  # seconds between calls: Slack takes about 50 updates a minute, and a post a second in a channel


class Slack:
    name = "slack"

    def __init__(self, settings: SlackSettings, pace: float = _PACE) -> None:
        self._settings, self._api, self._pace = settings, SlackApi(settings), pace

    async def run(self, port: NotifierPort) -> None:
        settings, api, pace = self._settings, self._api, self._pace
        async with asyncio.TaskGroup() as tasks:
            clicks = Clicks(api, port, tasks, pace)
            tasks.create_task(SlackChannel(api, port, pace).run())
            if settings.app_token:
                tasks.create_task(socket_mode.keep_open(api, settings.app_token, clicks, pace))
            if settings.listener:
                tasks.create_task(listener.Listener(settings.listener, clicks).run(pace))

    async def check(self) -> str:
        """Check the tokens and the workspace.

        It opens no socket, which would take clicks away from the service.
        """
        settings = self._settings
        who = await self._api.call("auth.test")
        if (team := who.get("team_id")) != settings.team:
            raise HeelerError(f"the bot_token is for the team {plain(str(team), 40)}, not {settings.team}")
        scopes = header(who, "x-oauth-scopes")
        if scopes is not None and "chat:write" not in map(str.strip, scopes.split(",")):
            raise HeelerError("the bot_token lacks the scope chat:write")
        way = "nobody can answer in Slack"
        if settings.app_token:
            await socket_mode.address(self._api, settings.app_token)
            way = "clicks come over Socket Mode"
        if listening := settings.listener:
            listening.signing_secret.read()
            scheme = "https" if listener.tls(listening) else "http"
            way = f"clicks come to {scheme}://{listening.host}:{listening.port}{listener.PATH}"
        return f"signed in to {settings.team}; approvers: {len(settings.approvers)}; {way}"

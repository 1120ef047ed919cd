"""Take clicks over a WebSocket that Heeler opens, so that nothing need reach it from outside."""

import asyncio
import time
from urllib.parse import urlsplit

from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from tenacity import AsyncRetrying, retry_if_not_result, wait_exponential

from heeler.connectors.notifier import Trouble
from heeler.connectors.slack.api import MUTED, SlackApi, Throttled
from heeler.connectors.slack.clicks import Clicks
from heeler.errors import HeelerError
from heeler.settings.servers import Secret, is_loopback

_PING = 4  # paces; a socket that has been silent for four of these is taken to be dead
_LONGEST_BACKOFF = 50  # paces


class _Socket(SocketModeClient):
    """One connection. The SDK's own reconnection keeps an old token and address, and hides its failures."""

    def __init__(self, api: SlackApi, address: str, clicks: Clicks, pace: float) -> None:
        super().__init__("", logger=MUTED, web_client=api.client, ping_interval=_PING * pace)
        self.wss_uri, self.proxy, self.lost, self._clicks = address, api.client.proxy, asyncio.Event(), clicks
        self.socket_mode_request_listeners.append(self._receive)

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        self.lost.set()

    async def _receive(self, _: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        if request.type == "interactive":
            self._clicks.take(request.payload)
        await self.send_socket_mode_response({"envelope_id": request.envelope_id})


async def address(api: SlackApi, token: Secret) -> str:
    """The socket's address. It holds a ticket, and so is a secret."""
    found = str((await api.call("apps.connections.open", token)).get("url"))
    parts = urlsplit(found)
    if parts.scheme != "wss" and not (parts.scheme == "ws" and is_loopback(parts.hostname)):
        raise HeelerError("Slack offered a socket that is not encrypted")
    return found


async def keep_open(api: SlackApi, token: Secret, clicks: Clicks, pace: float) -> None:
    """Connect again whenever the socket is lost: at once if it had lasted, and otherwise with backoff."""
    trouble, longest = Trouble("slack's socket"), _LONGEST_BACKOFF * pace

    async def lasts() -> bool:
        began, asked = time.monotonic(), 0
        with trouble.caught():
            try:
                await _listen(_Socket(api, await address(api, token), clicks, pace), trouble)
            except Throttled as error:
                asked = error.seconds
                raise
        lasted = time.monotonic() - began > longest
        await asyncio.sleep(asked)
        return lasted

    while True:  # Slack renews a connection every few hours, and that should leave no gap
        await AsyncRetrying(retry=retry_if_not_result(bool), wait=wait_exponential(pace, max=longest))(lasts)


async def _listen(socket: _Socket, trouble: Trouble) -> None:
    try:
        async with asyncio.timeout(socket.web_client.timeout):
            await socket.connect()  # type: ignore[no-untyped-call]
        trouble.over()
        await socket.lost.wait()
    except TimeoutError:
        raise HeelerError("Slack gave an address for the socket, but it cannot be opened") from None
    finally:
        await socket.close()  # type: ignore[no-untyped-call]

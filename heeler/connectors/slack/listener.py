"""Take clicks as signed HTTP requests. Nothing is parsed until its raw bytes have been verified."""

import asyncio
import json
import os
import ssl
from urllib.parse import parse_qs

from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from heeler.clients.tls import server_tls
from heeler.connectors.notifier import Trouble
from heeler.connectors.slack.api import MUTED
from heeler.connectors.slack.clicks import Clicks
from heeler.connectors.slack.settings import ListenerSettings
from heeler.errors import HeelerError

PATH = "/slack"
_MOST_BYTES = 256 * 1024  # a click repeats its whole message, encoded twice
_READ_SECONDS = 10


def tls(settings: ListenerSettings) -> ssl.SSLContext | None:
    return server_tls("slack.listener", settings.cert_file, settings.key_file)


class Listener:
    def __init__(self, settings: ListenerSettings, clicks: Clicks) -> None:
        self._settings, self._clicks, self._trouble = settings, clicks, Trouble("slack's listener")

    async def run(self, pace: float) -> None:
        """Listen for clicks.

        Of several workers on one machine, one has the port, and another takes it when that one stops.
        """
        while True:
            with self._trouble.caught():
                await self._serve()
            await asyncio.sleep(5 * pace)

    async def _serve(self) -> None:
        host, port, context = self._settings.host, self._settings.port, tls(self._settings)
        app = web.Application(client_max_size=_MOST_BYTES, handler_args={"auto_decompress": False})
        app.router.add_post(PATH, self._receive)
        runner = web.AppRunner(app, access_log=None, logger=MUTED, shutdown_timeout=2, auto_decompress=False)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port, ssl_context=context).start()
            self._trouble.over()
            await asyncio.Future()
        except OSError as error:
            raise HeelerError(f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}") from None
        finally:
            await runner.cleanup()

    async def _receive(self, request: web.Request) -> web.Response:
        try:
            body = await asyncio.wait_for(request.read(), _READ_SECONDS)
        except web.HTTPRequestEntityTooLarge:
            return self._turn_away(request, 413, f"is over {_MOST_BYTES:,} bytes")
        except TimeoutError:
            return web.Response(status=408)
        with self._trouble.caught():
            verifier = SignatureVerifier(self._settings.signing_secret.read())
            self._trouble.over()
            if not verifier.is_valid_request(body, request.headers):
                return self._turn_away(
                    request, 401, "is not signed by Slack, or not within five minutes of now"
                )
            self._clicks.take(_payload(body))
            return web.Response()
        return web.Response(status=503)

    def _turn_away(self, request: web.Request, status: int, fault: str) -> web.Response:
        self._clicks.turn_away(f"A request from {request.remote} {fault}.")
        return web.Response(status=status, text=f"The request {fault}.")


def _payload(body: bytes) -> object:
    try:
        return json.loads(parse_qs(body.decode())["payload"][0])
    except (KeyError, ValueError, RecursionError):
        return None

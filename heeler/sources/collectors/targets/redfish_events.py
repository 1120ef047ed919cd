"""Receive the events that BMCs push to /redfish/NODE."""

import hmac
import json
import os
from datetime import timedelta
from functools import partial

from aiohttp import web

from heeler.clients.json_text import parse_json
from heeler.clients.tls import server_tls
from heeler.errors import BadInput, HeelerError
from heeler.settings.limits import MIB
from heeler.sources.collectors.settings import RedfishEventSettings
from heeler.sources.collectors.target import TargetOutput


class RedfishEvents:
    def __init__(self, settings: RedfishEventSettings) -> None:
        self.name, self.every = "redfish events", timedelta(seconds=10)
        self._settings = settings
        self._tls = server_tls("collect.redfish_events", settings.cert_file, settings.key_file)
        self._runner: web.AppRunner | None = None

    async def poll(self, output: TargetOutput) -> None:
        """Start listening, if it is not yet. There is nothing to fetch."""
        if self._runner:
            return
        app = web.Application(client_max_size=MIB, handler_args={"auto_decompress": False})
        app.router.add_post(r"/redfish/{node:[A-Za-z0-9][\w.-]{0,252}}", partial(self._receive, output))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        host, port = self._settings.host, self._settings.port
        try:
            await web.TCPSite(runner, host, port, ssl_context=self._tls).start()
        except OSError as error:
            await runner.cleanup()
            raise HeelerError(f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}") from None
        self._runner = runner

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _receive(self, output: TargetOutput, request: web.Request) -> web.Response:
        try:
            event = parse_json((await request.read()).decode("utf-8-sig", "replace"), output.limits)
            if not isinstance(event, dict):
                raise BadInput("it is not a JSON object")
            token = self._settings.token.read()
            # Not every BMC can send a header, but each repeats its subscription's Context.
            offered = (request.headers.get("Authorization", "").removeprefix("Bearer "), _context(event))
            if not any(hmac.compare_digest(token.encode(), one.encode(errors="replace")) for one in offered):
                return _error(401, "the token must come as a bearer token, or as the subscription's Context")
            body = json.dumps(event).replace(json.dumps(token), '""').encode()
            reading = await output.read(f"POST {request.path}", body, request.match_info["node"])
            for observation in reading.observations:  # it has just happened, whatever the BMC's clock says
                observation.stamp, observation.time = str(observation.time or observation.stamp), None
            await output.keep_events([reading])
        except BadInput as error:
            return _error(400, f"the event was not read: {error}")
        except HeelerError:
            return _error(503, "the event cannot be stored now; send it again")
        return web.Response(status=204)


def _context(event: dict[str, object]) -> str:
    """The subscription's Context. Older BMCs give it with each record, and not once for all."""
    records = event.get("Events")
    holders = [event, *(records if isinstance(records, list) else ())]
    return next((str(one["Context"]) for one in holders if isinstance(one, dict) and one.get("Context")), "")


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)

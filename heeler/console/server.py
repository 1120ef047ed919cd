"""Serve the API until a signal says to stop."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import closing
from datetime import tzinfo

from aiohttp import web

from heeler.console.api import Api
from heeler.console.service import Service
from heeler.errors import HeelerError
from heeler.sources.document import Limits
from heeler.streams.embedded import Embedded


async def serve(
    runtime: Embedded, address: tuple[str, int], limits: Limits, zone: tzinfo, announce: Callable[[str], None]
) -> None:
    host, port = address
    with closing(Service(runtime)) as service:
        runner = web.AppRunner(Api(service, limits, zone).application(), access_log=None, shutdown_timeout=10)
        await runner.setup()
        pump = asyncio.create_task(service.pump())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, pump.cancel)
        try:
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                raise HeelerError(
                    f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}"
                ) from None
            announce(f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}")
            await asyncio.wait([pump])
            if not pump.cancelled():
                pump.result()
        finally:
            pump.cancel()
            await runner.cleanup()

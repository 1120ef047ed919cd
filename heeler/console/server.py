"""Serve the API until a signal says to stop."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterable
from contextlib import closing

from aiohttp import web

from heeler.console.api import Api
from heeler.console.service import Service
from heeler.errors import HeelerError
from heeler.sources.reading import Context


async def serve(
    service: Service,
    address: tuple[str, int],
    context: Context,
    announce: Callable[[str], None],
    routes: Iterable[web.RouteDef] = (),
) -> None:
    host, port = address
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with closing(service):
        app = Api(service, context).application()
        app.add_routes(routes)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=10)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise HeelerError(f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}") from None
        announce(f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}")
        tasks = [
            asyncio.ensure_future(work) for work in (service.runtime.run(), service.follow(), stop.wait())
        ]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await runner.cleanup()  # the requests in hand are answered while the runtime is still there
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            task.result()

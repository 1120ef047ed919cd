"""Serve the API until a signal says to stop."""

import asyncio
import os
import signal
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing

from aiohttp import web

from heeler.console import pages
from heeler.console.access import Door
from heeler.console.api import Api
from heeler.console.browsing import Browsing
from heeler.console.fleet.routes import Inspecting
from heeler.console.intake import Intake
from heeler.console.operations import operation
from heeler.console.refusals import in_json
from heeler.console.service import Service
from heeler.errors import HeelerError
from heeler.sources.reading import Context


def application(
    service: Service, door: Door, context: Context, routes: Iterable[web.RouteDef] = ()
) -> web.Application:
    app = web.Application(
        middlewares=[in_json, door.admit],
        client_max_size=context.limits.request_bytes,
        handler_args={"auto_decompress": False},  # see uploads.py
    )
    app.on_response_prepare.append(door.harden)
    for part in (Api(service), Intake(service, context), Browsing(service), Inspecting(service)):
        app.add_routes(part.routes())
    app.add_routes([*pages.routes(), *routes])
    for route in app.router.routes():
        if route.resource and operation(route.method, route.resource.canonical) is None:
            raise LookupError(f"{route.method} {route.resource.canonical} has no row in OPERATIONS")
    return app


async def serve(
    service: Service,
    address: tuple[str, int],
    door: Door,
    context: Context,
    announce: Callable[[str], None],
    routes: Iterable[web.RouteDef] = (),
    beside: Callable[[], Iterable[Awaitable[None]]] = tuple,
) -> None:
    host, port = address
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with closing(service):
        tls = door.settings.tls()
        app = application(service, door, context, routes)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=10)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
            raise HeelerError(f"cannot listen on {host}:{port}: {reason}") from None
        announce(door.settings.url(host, runner.addresses[0][1]))
        tasks = [asyncio.ensure_future(work) for work in (*service.work(), stop.wait(), *beside())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await runner.cleanup()  # the requests in hand are answered while the runtime is still there
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            task.result()

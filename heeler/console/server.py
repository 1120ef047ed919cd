"""Serve the API until a signal says to stop."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from aiohttp import web

from heeler.console import local_token, static_files
from heeler.console.auth import AuthMiddleware
from heeler.console.errors import in_json
from heeler.console.fleet.routes import FleetRoutes
from heeler.console.route_table import operation
from heeler.console.routes.handover import HandoverRoutes
from heeler.console.routes.incidents import IncidentRoutes
from heeler.console.routes.ingest import IngestRoutes
from heeler.console.routes.jobs import JobRoutes
from heeler.console.routes.placement import PlacementRoutes
from heeler.console.routes.repairs import RepairRoutes
from heeler.console.routes.search import SearchRoutes
from heeler.console.routes.service import ServiceRoutes
from heeler.console.service import Service
from heeler.errors import HeelerError
from heeler.sources.reading import Context

_log = logging.getLogger(__name__)


def application(
    service: Service, auth: AuthMiddleware, context: Context, routes: Iterable[web.RouteDef] = ()
) -> web.Application:
    app = web.Application(
        middlewares=[in_json, auth.admit],
        client_max_size=context.limits.request_bytes,
        handler_args={"auto_decompress": False},  # see uploads.py
    )
    app.on_response_prepare.append(auth.harden)
    for part in (
        ServiceRoutes(service),
        IngestRoutes(service, context),
        IncidentRoutes(service),
        JobRoutes(service),
        FleetRoutes(service),
        HandoverRoutes(service),
        PlacementRoutes(service, context),
        RepairRoutes(service),
        SearchRoutes(service),
    ):
        app.add_routes(part.routes())
    app.add_routes([*static_files.routes(), *routes])
    for route in app.router.routes():
        if route.resource and operation(route.method, route.resource.canonical) is None:
            raise LookupError(f"{route.method} {route.resource.canonical} has no row in OPERATIONS")
    return app


async def serve(
    service: Service,
    address: tuple[str, int],
    auth: AuthMiddleware,
    context: Context,
    announce: Callable[[str], None],
    routes: Iterable[web.RouteDef] = (),
    beside: Callable[[], Iterable[Awaitable[None]]] = tuple,
) -> None:
    host, port = address
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with closing(service), ExitStack() as stack:
        tls = auth.settings.tls()
        app = application(service, auth, context, routes)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=10)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
            raise HeelerError(f"cannot listen on {host}:{port}: {reason}") from None
        port = runner.addresses[0][1]
        if auth.local_token:
            stack.enter_context(_published(port, auth.local_token))
        announce(auth.settings.url(host, port))
        tasks = [asyncio.ensure_future(work) for work in (*service.work(), stop.wait(), *beside())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await runner.cleanup()  # the requests in hand are answered while the runtime is still there
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            task.result()


@contextmanager
def _published(port: int, token: str) -> Iterator[None]:
    """Keep the token in its file. With no file the service still runs, and refuses what needs a token."""
    try:
        path = local_token.publish(port, token)
    except HeelerError as error:
        _log.error("%s", error)
        yield
        return
    try:
        yield
    finally:
        if local_token.find(port) == token:  # the next service may have the port already
            path.unlink(missing_ok=True)

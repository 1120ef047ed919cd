"""A collector's targets, polled by hand, and the servers that they are pointed at."""

import asyncio
import json
import ssl
import subprocess
import threading
import tomllib
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from heeler.events.signals import Delivery
from heeler.sources.collectors import registry
from heeler.sources.collectors.settings import CollectSettings
from heeler.sources.collectors.spool import Spool
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.reading import Context

PAGE = 'DCGM_FI_DEV_XID_ERRORS{{gpu="0",pci_bus_id="00000000:1B:00.0",Hostname="{node}"}} {xid}\n'


class Watched(TargetOutput):
    async def read(self, origin, body, node=None):
        self.bodies.append(body.decode(errors="replace"))
        return await super().read(origin, body, node)


class Rig:
    """`settings` is what goes under [collect]. A new rig on the same spool is a restart."""

    def __init__(self, settings, spool_bytes=2**24):
        context = Context(datetime.now(UTC), fallback_node="gpu1")
        self.targets = registry.configured(
            CollectSettings.model_validate(tomllib.loads(settings)), "gpu1", context.limits
        )
        self.spool, self.runner, self.bodies = Spool(Path("spool"), spool_bytes), asyncio.Runner(), []
        self._outputs = [Watched(t.name, "default", context, self.spool, lambda: None) for t in self.targets]
        for output in self._outputs:
            output.bodies = self.bodies

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for target in self.targets:
            self.runner.run(target.close())
        self.runner.close()
        self.spool.close()

    def poll(self, *kinds):
        """The facts of those kinds that one poll of each target brings."""
        self.bodies.clear()
        for target, output in zip(self.targets, self._outputs, strict=True):
            self.runner.run(target.poll(output))
        return self.take(*kinds)

    def take(self, *kinds):
        parcels = self.spool.due(2**30)
        self.spool.remove([batch.id for batch in parcels])
        deliveries = [Delivery.model_validate_json(batch.body) for batch in parcels]
        self.signals = [signal for delivery in deliveries for signal in delivery.signals]
        self.letters = [letter for delivery in deliveries for letter in delivery.dead_letters]
        self.entries = [e for signal in self.signals for e in signal.entries if e.fact.type in kinds]
        return [entry.fact for entry in self.entries]

    def codes(self):
        return [message.code for message in self.poll("message")]


def certificate(folder):
    cert, key = Path(folder, "cert.pem"), Path(folder, "key.pem")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    return cert, key


@contextmanager
def serving(answer, tls=None):
    """Yields its URL. `answer` takes a request, and gives a status, a body and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = answer(self)
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(*tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def running(*command, log=None):
    with Path(log or f"{Path(command[0]).name}.log").open("a") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def append(path, text):
    with Path(path).open("a") as file:
        file.write(text)

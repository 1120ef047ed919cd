"""A stand-in for Slack, on loopback. It keeps a channel, and clicks what a message really offers."""

import asyncio
import hashlib
import hmac
import json
import socket
import time
import uuid
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import httpx
from aiohttp import web
from slack_sdk.models.blocks import Block

from tests.support.fake_notifier_port import in_background
from tests.support.needs import until
from tools.kafka import free_ports

TEAM, CHANNEL, ADA, EVE = "T0HOME", "C0FLEET", "U0ADA", "U0EVE"
SECRETS = {"bot": "xoxb-made-up", "app": "xapp-made-up", "signing": "made-up-signing-secret"}
TICKET = "made-up-ticket"


def signed(body, secret=SECRETS["signing"], age=0):
    stamp = str(int(time.time() - age))
    mac = hmac.new(secret.encode(), f"v0:{stamp}:".encode() + body, hashlib.sha256).hexdigest()
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={mac}"}


def form(payload):
    return urlencode({"payload": json.dumps(payload)}).encode()


def controls(message):
    """Those that answer a plan."""
    return {name: one for name, one in every_control(message).items() if name not in ("silence", "dismiss")}


def every_control(message):
    blocks = (block for block in message["blocks"] if block["type"] == "actions")
    return {
        one["action_id"]: one | {"block_id": block["block_id"]}
        for block in blocks
        for one in block["elements"]
    }


def words(message):
    return json.dumps(message["blocks"], ensure_ascii=False)


def press(message, action="approve", user=ADA, team=TEAM, choice=0):
    control = every_control(message)[action]
    pressed = {key: control[key] for key in ("type", "action_id", "block_id")} | {
        "action_ts": str(time.time())
    }
    if "options" in control:
        pressed["selected_option"] = control["options"][choice]
    return {
        "type": "block_actions",
        "team": {"id": TEAM},
        "user": {"id": user, "username": user[2:].lower(), "team_id": team},
        "channel": {"id": CHANNEL},
        "message": message,
        "actions": [pressed],
    }


class Workspace:
    def __init__(self, transport, port):
        self.transport, self.port, self.listener_port = transport, port, free_ports(1)[0]
        self.messages, self.thread, self.whispers, self.calls, self.acknowledged = {}, [], [], [], []
        self.mishaps = defaultdict(deque)  # by method: what happens in place of its next answers
        self.sockets, self.tickets, self.down, self.scopes = [], set(), False, "chat:write"
        self._open = []  # of the sockets

    def settings(self):
        for name, secret in SECRETS.items():
            Path(name).write_text(secret)
        clicks = {
            "socket": 'app_token = { file = "app" }',
            "http": f'listener = {{ port = {self.listener_port}, signing_secret = {{ file = "signing" }} }}',
        }
        return (
            f'[slack]\nurl = "http://127.0.0.1:{self.port}/api"\nteam = "{TEAM}"\nchannel = "{CHANNEL}"\n'
            f'approvers = ["{ADA}"]\nbot_token = {{ file = "bot" }}\n{clicks[self.transport]}\n'
        )

    def shows(self, text):
        """Wait for the one message that says this."""
        (message,) = until(lambda: [one for one in [*self.messages.values()] if text in words(one)])
        return message

    def click(self, payload):
        """It returns once it has been acknowledged. If its socket ends first, the user clicks again."""
        if self.transport == "http":
            assert self.request(form(payload), signed(form(payload))).status_code == 200
            return
        id = uuid.uuid4().hex
        frame = {"type": "interactive", "envelope_id": id, "payload": payload}

        def acknowledged():
            link = self.on_socket(lambda open: open.send_json(frame))
            until(lambda: id in self.acknowledged or link not in self._open)
            return id in self.acknowledged

        until(acknowledged)

    def request(self, body, headers, verify=None):
        def attempt():
            url = f"http{'s' * bool(verify)}://127.0.0.1:{self.listener_port}/slack"
            try:
                return [
                    httpx.post(url, content=body, headers=headers, trust_env=False, verify=verify or True)
                ]
            except httpx.ConnectError:
                return None

        return until(attempt)[0]

    def on_socket(self, act):
        """At the tests' pace, Heeler gives a socket up if the machine stalls for a second."""
        (newest,) = until(lambda: self._open[-1:])
        with suppress(ConnectionError):
            asyncio.run_coroutine_threadsafe(act(newest), self.loop).result(30)
        return newest

    async def serve(self, listening):
        app = web.Application()
        app.add_routes([web.post("/api/{method}", self._call), web.get("/link", self._link)])
        runner = web.AppRunner(app, shutdown_timeout=0.01)
        await runner.setup()
        try:
            await web.SockSite(runner, listening).start()
            await asyncio.Future()
        finally:
            await runner.cleanup()

    async def _link(self, request):
        self.tickets.remove(request.query["ticket"])  # each is good once
        link = web.WebSocketResponse()
        await link.prepare(request)
        await link.send_json({"type": "hello"})
        self._open.append(link)
        self.sockets.append(link)
        with suppress(ConnectionError):
            async for frame in link:
                self.acknowledged.append(frame.json()["envelope_id"])
        self._open.remove(link)
        return link

    async def _call(self, request):
        method, arguments = (
            request.match_info["method"],
            await request.json() if request.can_read_body else {},
        )
        self.calls.append((method, time.monotonic()))
        if self.down:
            return web.Response(status=503, text="<html>down</html>", content_type="text/html")
        if self.mishaps[method]:
            return await self.mishaps[method].popleft()(request)
        token = SECRETS["app" if method == "apps.connections.open" else "bot"]
        if request.headers["Authorization"] != f"Bearer {token}":
            return await refusal("invalid_auth")(request)
        for block in Block.parse_all(arguments.get("blocks", [])):
            block.to_dict()  # the SDK's models know Slack's limits
        result = getattr(self, "_" + method.replace(".", "_").lower())(**arguments)
        return web.json_response(
            {"ok": "error" not in result, **result}, headers={"X-OAuth-Scopes": self.scopes}
        )

    def _auth_test(self):
        return {"team_id": TEAM}

    def _apps_connections_open(self):
        self.tickets.add(ticket := f"{TICKET}-{len(self.calls)}")
        return {"url": f"ws://127.0.0.1:{self.port}/link?ticket={ticket}"}

    def _chat_postmessage(self, channel, **message):
        assert channel == CHANNEL
        message["ts"] = f"1772359200.{len(self.calls):06}"
        if "thread_ts" in message:
            self.thread.append(message)
        else:
            self.messages[message["ts"]] = message
        return {"channel": channel, "ts": message["ts"]}

    def _chat_update(self, channel, **message):
        if channel != CHANNEL or message["ts"] not in self.messages:
            return {"error": "message_not_found"}
        self.messages[message["ts"]] = message
        return {}

    def _chat_postephemeral(self, user, text, **_):
        self.whispers.append((user, text))
        return {}


def refusal(code, status=200, **headers):
    async def answer(_):
        return web.json_response({"ok": False, "error": code}, status=status, headers=headers)

    return answer


@contextmanager
def workspace(transport):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        made = Workspace(transport, listening.getsockname()[1])
        with in_background(made.serve(listening)) as made.loop:
            yield made

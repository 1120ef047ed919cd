"""Run a command for the console, in a process of its own, so that it never holds up the owner."""

import asyncio
import os
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from aiohttp import web

from heeler.clients import subprocesses
from heeler.console import uploads
from heeler.console.errors import refusal
from heeler.console.requests import ToolRequest, Upload
from heeler.console.responses import Printed, Tools, answer
from heeler.console.service import Service
from heeler.console.tools import TOOLS, Tool
from heeler.errors import BadInput, Busy, HeelerError
from heeler.events.signals import Delivery
from heeler.streams.runtime import Unavailable

_HEELER = ("nice", sys.executable, "-P", "-m", "heeler")
_LONGEST = timedelta(minutes=30)
_MOST_OUTPUT = 4 * 1024 * 1024
_AGAIN = 10  # seconds

# From a folder and the options of `heeler send`: what it would deliver, and what it would warn of.
FileReader = Callable[[Path, dict[str, str]], tuple[Sequence[Delivery], Sequence[str]]]


class Installation(NamedTuple):
    """What a command must be told, to work as the service does."""

    config: str  # the option that names its settings
    trail: str  # the option that names its data directory or its broker
    read_files: FileReader


class ToolRoutes:
    def __init__(self, service: Service, installation: Installation) -> None:
        self._service, self._installation = service, installation
        self._running: set[str] = set()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/tools", self._list), web.post("/v1/tools/{tool}", self._use)]

    async def _list(self, _: web.Request) -> web.Response:
        return answer(Tools(tools=TOOLS))

    async def _use(self, request: web.Request) -> web.Response:
        if (tool := TOOLS.get(request.match_info["tool"])) is None:
            return refusal(404, f"there is no such tool: the tools are {', '.join(TOOLS)}")
        asked = await asyncio.to_thread(ToolRequest.model_validate_json, await uploads.body(request))
        if tool.reads == "files" and not asked.files:
            raise BadInput("files: choose some files, or paste some text")
        if tool.name in self._running:
            raise Busy(f"{tool.command} is running already", _AGAIN)
        self._running.add(tool.name)
        try:
            with TemporaryDirectory(prefix="heeler-") as scratch:
                return await self._use_in(Path(scratch), tool, asked)
        except (BadInput, Busy, Unavailable):
            raise
        except HeelerError as error:
            return refusal(422, str(error))
        finally:
            self._running.remove(tool.name)

    async def _use_in(self, scratch: Path, tool: Tool, asked: ToolRequest) -> web.Response:
        options, arguments = tool.words(asked.options)
        config, trail, _ = self._installation
        files, result = scratch / "files", scratch / "result"
        if tool.reads in ("files", "files_if_any") and asked.files:
            await asyncio.to_thread(_save, asked.files, files)
            arguments.append(str(files))
        if tool.command == "send":
            return answer(await self._send(files, asked.options))
        if tool.reads == "export":  # given settings, `replay` would decide by them and not as recorded
            (await _run(["audit", "export", config, trail, f"--output={result}"], asked.columns)).checked()
            arguments.append(str(result))
        else:
            options += [config, trail] if tool.reads == "trail" else [config]
        if tool.writes == "file":
            (await _run([*tool.command.split(), *options, f"--output={result}"], asked.columns)).checked()
            return web.Response(body=result.open("rb"), content_type="application/octet-stream")
        finished = await _run([*tool.command.split(), *options, "--", *arguments], asked.columns)
        output, messages = (one.decode(errors="replace") for one in (finished.output, finished.complaint))
        if len(finished.output) == _MOST_OUTPUT:
            messages += f"Only the first {_MOST_OUTPUT:,} bytes are shown.\n"
        return answer(Printed(succeeded=finished.status == 0, output=output, messages=messages))

    async def _send(self, files: Path, options: dict[str, str]) -> Printed:
        """It is done here, since a command would need a token to reach the service."""
        self._service.shedder.admit("events")
        deliveries, warnings = await asyncio.to_thread(self._installation.read_files, files, options)
        receipts = [await self._service.runtime.accept(delivery) for delivery in deliveries]
        stored, repeated = sum(one.stored for one in receipts), sum(one.repeated for one in receipts)
        output = f"Signals: {stored:,} stored, {repeated:,} already known."
        return Printed(succeeded=stored + repeated > 0, output=output, messages="\n".join(warnings))


async def _run(words: Sequence[str], columns: int) -> subprocesses.Finished:
    environment = {**os.environ, "HEELER_COLUMNS": str(columns), "TERM": "dumb", "PYTHONUTF8": "1"}
    finished = await subprocesses.run([*_HEELER, *words], _LONGEST, _MOST_OUTPUT, environment)
    return finished._replace(name=f"heeler {words[0]}")


def _save(files: Sequence[Upload], folder: Path) -> None:
    """Each keeps its folders and its time, since those say whose it is and which year its lines mean."""
    for upload in files:
        name = PurePosixPath(upload.name)
        if name.is_absolute() or ".." in name.parts or not name.parts:
            raise BadInput(f"files: {upload.name!r:.100} is not a name inside a folder")
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(upload.content)
            if upload.modified:
                os.utime(path, (upload.modified.timestamp(),) * 2)
        except OSError as error:
            raise BadInput(f"files: cannot keep {upload.name!r:.100}: {error.strerror}") from None

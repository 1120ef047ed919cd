"""The console's files. They are the same for everyone, and hold no data."""

import json
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

from heeler.policies.remedies import REMEDIES
from heeler.wording import WHENS

_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def routes() -> list[web.RouteDef]:
    shipped = files(__package__).joinpath("static").iterdir()
    contents = {file.name: file.read_bytes() for file in shipped if PurePath(file.name).suffix in _TYPES}
    contents["remedies.js"] = _remedies().encode()

    async def file(request: web.Request) -> web.Response:
        name = request.match_info.get("name", "index.html")
        if name not in contents:
            raise web.HTTPNotFound(reason="No such file")
        return web.Response(body=contents[name], content_type=_TYPES[PurePath(name).suffix], charset="utf-8")

    return [web.get("/", file), web.get("/static/{name}", file)]


def _remedies() -> str:
    """The words for options, so that the console says what the commands and Slack say."""
    rows = {name: {"label": row.label, "meaning": row.meaning} for name, row in REMEDIES.items()}
    return f"export const REMEDIES = {json.dumps(rows)};\nexport const WHENS = {json.dumps(WHENS)};\n"

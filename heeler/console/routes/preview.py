"""What would run at this moment under another mode, or other settings."""

import asyncio
import tomllib
from collections.abc import Collection
from datetime import UTC, datetime

from aiohttp import web

from heeler.console import uploads
from heeler.console.queries import ModeQuery, parse
from heeler.console.responses import answer
from heeler.console.service import Service
from heeler.errors import BadInput
from heeler.policies.policy import Policy, load_policy
from heeler.views.preview import preview


class PreviewRoutes:
    def __init__(self, service: Service, site_keys: Collection[str]) -> None:
        """`site_keys` are those of heeler.toml that are not policy, and so change no plan."""
        self._service, self._site_keys = service, site_keys

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/preview", self._of_a_mode), web.post("/v1/preview", self._of_settings)]

    async def _of_a_mode(self, request: web.Request) -> web.Response:
        return await self._preview(request, await self._service.ask_owner(lambda owner: owner.policy))

    async def _of_settings(self, request: web.Request) -> web.Response:
        return await self._preview(
            request, await asyncio.to_thread(self._policy, await uploads.body(request))
        )

    async def _preview(self, request: web.Request, policy: Policy) -> web.Response:
        tried = policy.model_copy(update={"mode": parse(request, ModeQuery).mode or policy.mode})
        return answer(await self._service.study(lambda owner: preview(owner, tried, datetime.now(UTC))))

    def _policy(self, content: bytes) -> Policy:
        try:
            table = tomllib.loads(content.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise BadInput(f"the settings are not valid TOML: {error}") from None
        return load_policy({key: value for key, value in table.items() if key not in self._site_keys})

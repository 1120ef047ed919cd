"""A conversation with one BMC: logging in, following links and turning pages."""

import base64
import re
import time
from contextlib import suppress
from typing import Any

from heeler.clients.http import Endpoint, HttpResponse
from heeler.errors import HeelerError
from heeler.settings.servers import Secret

Resource = dict[str, Any]

ROOT = "/redfish/v1/"
_SESSIONS = "/redfish/v1/SessionService/Sessions"
_NOT_OFFERED = (404, 405, 501)
_MOST_PAGES = 2000
_MOST_PROBLEMS = 10  # in one poll; each may have cost a timeout
_REST_SECONDS = 900  # before a refused password is tried again, since BMCs lock an account after a few


class _LoginRefused(HeelerError):
    pass


def link(value: object) -> str | None:
    target = value.get("@odata.id") if isinstance(value, dict) else None
    return target if isinstance(target, str) else None


def path_of(location: str) -> str:
    """The path of a link.

    A BMC may call itself by another name than Heeler does. Requests go only to the configured one.
    """
    return re.sub(r"^https?://[^/]*", "", location)


class RedfishSession:
    def __init__(self, endpoint: Endpoint, username: str, password: Secret) -> None:
        self._endpoint, self._username, self._password = endpoint, username, password
        self._credentials: dict[str, str] = {}
        self._location: str | None = None
        self._tried, self._rest_until = "", 0.0
        self.problems: list[HeelerError] = []  # for the caller to report and clear

    async def close(self) -> None:
        """Log out, since a BMC has room for only a few sessions."""
        with suppress(HeelerError):
            await self._log_out()
        await self._endpoint.close()

    async def get(self, path: str | None) -> Resource:
        """Empty if there is no such thing, or if it is broken: a sick baseboard must not hide the logs."""
        if path is None:
            return {}
        try:
            answer = await self.ask(path)
            return {} if answer.status in _NOT_OFFERED else answer.object(self._endpoint.limits)
        except HeelerError as error:
            if isinstance(error, _LoginRefused) or path == ROOT or len(self.problems) == _MOST_PROBLEMS:
                raise
            self.problems.append(error)
            return {}

    async def post(self, path: str, body: Resource) -> HttpResponse:
        return await self.ask(path, body)

    async def follow(self, resource: Resource, *names: str) -> Resource:
        for name in names:
            resource = await self.get(link(resource.get(name)))
        return resource

    async def members(self, collection: object) -> list[Resource]:
        """The resources in a linked collection, or in a list of links."""
        listed = await self._listed(collection)
        return [resource for member in listed if (resource := await self._whole(member))]

    async def _listed(self, collection: object) -> list[Resource]:
        """Every page's members as they are given, which may be as links."""
        members = list(collection) if isinstance(collection, list) else []
        path, visited = link(collection), set[str]()
        while isinstance(path, str) and path not in visited:
            if len(visited) == _MOST_PAGES:
                raise HeelerError(f"{link(collection)} has over {_MOST_PAGES:,} pages")
            visited.add(path)
            page = await self.get(path)
            if not isinstance(found := page.get("Members"), list) or not found:
                break
            members += found
            path = page.get("Members@odata.nextLink") or page.get("@odata.nextLink")
        return [member for member in members if isinstance(member, dict)]

    async def _whole(self, member: Resource) -> Resource:
        return await self.get(link(member)) if member.keys() == {"@odata.id"} else member

    async def ask(self, path: str, body: Resource | None = None) -> HttpResponse:
        method = "GET" if body is None else "POST"
        if self._credentials:
            answer = await self._endpoint.request(method, path, self._credentials, body)
            if answer.status != 401:
                return answer
        await self._log_in()  # for the first time, or because the session has expired
        answer = await self._endpoint.request(method, path, self._credentials, body)
        if answer.status == 401:
            with suppress(HeelerError):
                await self._log_out()
            raise self._refusal()
        return answer

    async def _log_in(self) -> None:
        self._credentials, self._location, password = {}, None, self._password.read()
        if password == self._tried and time.monotonic() < self._rest_until:
            raise self._refusal()
        self._tried, self._rest_until = password, 0
        login = {"UserName": self._username, "Password": password}
        answer = await self._endpoint.request("POST", _SESSIONS, json=login)
        refused = answer.status in (401, 403)
        if refused and await self._may_have_sessions():
            raise self._refusal()
        is_full = b"SessionLimitExceeded" in answer.body or b"CreateLimitReached" in answer.body
        if (
            not (refused or is_full)
            and answer.status not in _NOT_OFFERED
            and (token := answer.checked().headers.get("X-Auth-Token"))
        ):
            self._credentials, self._location = {"X-Auth-Token": token}, answer.headers.get("Location")
        else:
            pair = base64.b64encode(f"{self._username}:{password}".encode()).decode()
            self._credentials = {"Authorization": f"Basic {pair}"}

    async def _may_have_sessions(self) -> bool:
        """Whether the BMC offers sessions.

        A service with none may refuse a login as it would any stranger. Its public root tells.
        """
        root = await self._endpoint.request("GET", ROOT)
        return root.status != 200 or b"Session" in root.body

    async def _log_out(self) -> None:
        credentials, self._credentials = self._credentials, {}
        location, self._location = self._location, None
        if location:
            await self._endpoint.request("DELETE", path_of(location), credentials)

    def _refusal(self) -> HeelerError:
        self._rest_until = self._rest_until or time.monotonic() + _REST_SECONDS
        return _LoginRefused(
            f"it refused the password of {self._username}, which is not tried again for "
            f"{_REST_SECONDS // 60} minutes unless it changes"
        )

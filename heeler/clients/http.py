"""HTTP to one server, within a deadline and a size. Nothing that it says can send a request elsewhere."""

import asyncio
import ssl
from collections.abc import AsyncIterable, Mapping
from typing import Any, NamedTuple

import httpx

from heeler import __version__
from heeler.clients.json_text import parse_json
from heeler.errors import BadInput, HeelerError, Unanswered
from heeler.events.record import plain
from heeler.settings.limits import Limits
from heeler.settings.servers import Secret, Server

AGENT = {"User-Agent": f"heeler/{__version__}"}
_REDIRECTS = (301, 302, 307, 308)
_MOST_REDIRECTS = 3


class HttpResponse(NamedTuple):
    path: str
    status: int
    headers: Mapping[str, str]  # in any letter case
    body: bytes

    def checked(self) -> "HttpResponse":
        """The body of an error is not quoted, since a server may echo what it was sent."""
        if not httpx.codes.is_success(self.status):
            reason = httpx.codes.get_reason_phrase(self.status)
            raise HeelerError(f"{self.path} answered {self.status} {reason}".strip())
        return self

    def object(self, limits: Limits) -> dict[str, Any]:
        try:
            value = parse_json(self.checked().body.decode("utf-8-sig", "replace"), limits)
        except BadInput as error:
            raise HeelerError(f"the answer from {self.path} cannot be read: {error}") from None
        if not isinstance(value, dict):
            raise HeelerError(f"the answer from {self.path} is not a JSON object")
        return value


class Endpoint:
    def __init__(
        self, url: str, server: Server, tls: ssl.SSLContext, limits: Limits, token: Secret | None = None
    ) -> None:
        self.url, self.limits, self._token = httpx.URL(url), limits, token
        self.link = str(self.url)
        self.shown = self.link  # in errors, and so in logs
        self._seconds = server.timeout.total_seconds()
        self._tls = tls
        self._http: httpx.AsyncClient | None = None

    def _client(self) -> httpx.AsyncClient:
        # A proxy in the environment is meant for the internet, and not for the fleet.
        self._http = self._http or httpx.AsyncClient(
            verify=self._tls, timeout=None, trust_env=False, headers=AGENT
        )
        return self._http

    async def close(self) -> None:
        """Drop its connections. A later request makes new ones."""
        used, self._http = self._http, None
        if used:
            await used.aclose()

    async def get(self, path: str, query: Mapping[str, str], held: float = 0) -> HttpResponse:
        """Send a GET.

        `path` lies below the URL. `held` is how long the server has been asked to keep the answer open.
        """
        return await self.request("GET", self.below(path, query), held=held)

    def below(self, path: str, query: Mapping[str, str]) -> str:
        return str(self.url.copy_with(path=self.url.path.rstrip("/") + path, params=query))

    async def request(
        self,
        method: str,
        link: str,
        headers: Mapping[str, str] | None = None,
        json: object = None,
        held: float = 0,
    ) -> HttpResponse:
        """Send a request. `json` may be bytes, which are sent as they are."""
        headers = {**(headers or {})}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token.read()}"
        try:
            async with asyncio.timeout(self._seconds + held):
                for _ in range(_MOST_REDIRECTS + 1):
                    answer = await self._exchange(method, self._own(link), headers, json)
                    if answer.status not in _REDIRECTS or not (link := answer.headers.get("Location", "")):
                        break
                return answer
        except TimeoutError:
            raise Unanswered(f"{self.shown} did not answer in {self._seconds:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError) as error:
            hint = "; name its authority in ca_file" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            kind = HeelerError if isinstance(error, httpx.ConnectError | httpx.InvalidURL) else Unanswered
            raise kind(f"cannot reach {self.shown}: {str(error) or type(error).__name__}{hint}") from None

    def _own(self, link: str) -> httpx.URL:
        if link == self.link:
            return self.url
        url = self.url.join(link)
        if (url.scheme, url.host, url.port) != (self.url.scheme, self.url.host, self.url.port):
            elsewhere = plain(f"{url.scheme}://{url.netloc.decode()}", 100)
            raise HeelerError(f"it points to another server, {elsewhere}, which Heeler does not follow")
        return url

    async def _exchange(
        self, method: str, url: httpx.URL, headers: dict[str, str], json: object
    ) -> HttpResponse:
        content, json = (json, None) if isinstance(json, bytes) else (None, json)
        async with self._client().stream(
            method, url, headers=headers, content=content, json=json
        ) as response:
            body = await self._body(response.aiter_bytes())
        return HttpResponse(plain(url.path, 200), response.status_code, response.headers, body)

    async def _body(self, chunks: AsyncIterable[bytes]) -> bytes:
        kept, size, most = [], 0, self.limits.whole_file_bytes
        async for chunk in chunks:
            kept.append(chunk)
            if (size := size + len(chunk)) > most:
                raise HeelerError(f"its answer is over {most:,} bytes (limits.whole_file_bytes)")
        return b"".join(kept)

"""Scrape one node's GPU exporter."""

import asyncio
from datetime import timedelta
from functools import cached_property

import aiohttp
import httpx
import yarl

from heeler.clients.http import AGENT, Endpoint, HttpResponse
from heeler.events.record import plain
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.nvidia import dcgm_fast_parse

_IDLE = 300  # seconds for which a connection is kept between scrapes
_BUFFER = 256 * 1024  # more than a page


class PageEndpoint(Endpoint):
    """It asks through aiohttp: httpx would take more CPU over a page than all the rest of Heeler does."""

    _session: aiohttp.ClientSession | None = None

    @cached_property
    def _parsed(self) -> yarl.URL:
        return yarl.URL(self.link)

    async def close(self) -> None:
        used, self._session = self._session, None
        if used:
            await used.close()

    async def _exchange(
        self, method: str, url: httpx.URL, headers: dict[str, str], json: object
    ) -> HttpResponse:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, keepalive_timeout=_IDLE),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=AGENT,
            read_bufsize=_BUFFER,
            timeout=aiohttp.ClientTimeout(),
        )
        link = self._parsed if url is self.url else yarl.URL(str(url))
        try:
            async with self._session.request(
                method, link, headers=headers, allow_redirects=False
            ) as response:
                body = await self._body(response.content.iter_any())
        except aiohttp.ClientConnectorError as error:
            raise httpx.ConnectError(str(error.os_error)) from None
        except aiohttp.ClientError as error:  # its text may quote what the server sent
            raise httpx.TransportError(type(error).__name__) from None
        return HttpResponse(plain(url.path, 200), response.status, response.headers, body)


class Exporter:
    def __init__(self, name: str, endpoint: Endpoint, node: str, every: timedelta) -> None:
        self.name, self.every = name, every
        self._endpoint, self._node = endpoint, node
        self._layout: dcgm_fast_parse.PageLayout | None = None

    async def poll(self, output: TargetOutput) -> None:
        url = self._endpoint.link
        page = (await self._endpoint.request("GET", url)).checked().body
        reading = output.begin(url, self._node)
        if self._layout and self._layout.read(page, reading):
            await output.keep_plain_scrape(reading)
            return
        reading = await output.read_answer(url, page, self._node)
        self._layout = await asyncio.to_thread(dcgm_fast_parse.learn_layout, page, reading)
        await output.keep_scrape(reading)

    async def close(self) -> None:
        await self._endpoint.close()

"""Scrape one node's dcgm-exporter."""

from datetime import timedelta

from heeler.sources.collectors.inlet import Inlet
from heeler.sources.collectors.web import Endpoint


class Exporter:
    def __init__(self, endpoint: Endpoint, node: str, every: timedelta) -> None:
        self.name, self.every = f"dcgm {node}", every
        self._endpoint, self._node = endpoint, node

    async def poll(self, inlet: Inlet) -> None:
        url = str(self._endpoint.url)
        page = (await self._endpoint.request("GET", url)).checked()
        await inlet.keep_telemetry([await inlet.read_answer(url, page.body, self._node)])

    async def close(self) -> None:
        await self._endpoint.close()

"""GPUs' metrics from a Prometheus, written out again as their exporters' text.

It asks for the samples as they were scraped. A query in steps would repeat some, and miss a brief Xid.
"""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from time import time as now
from typing import TypeVar

from pydantic import ValidationError

from heeler.clients.http import Endpoint
from heeler.errors import HeelerError, explain
from heeler.events.record import Model, plain
from heeler.events.vendors import AMD, NVIDIA
from heeler.sources.amd import fields as amd_fields
from heeler.sources.collectors.settings import PrometheusSettings
from heeler.sources.collectors.target import TargetOutput

Result = TypeVar("Result", bound=Model)

_log = logging.getLogger(__name__)
_SLICE = 60_000  # milliseconds asked for at once, which bounds an answer
_FURTHEST_BACK = 3_600_000  # after a long absence, the present matters more
_CLOSE_ENOUGH = 30_000
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": " "})


class _Series(Model):
    metric: dict[str, str]
    values: tuple[tuple[float, str], ...] = ()


class _Matrix(Model):
    result: list[_Series]


class _Scalar(Model):
    result: tuple[float, str]


class _Place(Model):
    until: int  # in milliseconds, by Prometheus's clock


class Prometheus:
    def __init__(self, endpoint: Endpoint, settings: PrometheusSettings) -> None:
        self.name, self.every = "prometheus", settings.every
        self._endpoint, self._selector, self._lag = endpoint, settings.selector, settings.lag

    async def poll(self, output: TargetOutput) -> None:
        clock = round((await self._query(_Scalar, query="time()")).result[0] * 1000)
        skew, end = round(now() * 1000) - clock, clock - _milliseconds(self._lag)
        place = await output.cursor(_Place)
        # A place in the future was taken while its clock was wrong.
        start = place.until if place and place.until <= clock else end - _SLICE
        if start < end - _FURTHEST_BACK:
            _log.warning(
                "prometheus: skipping %d s, to read only the last hour", (end - start) // 1000 - 3600
            )
            start = end - _FURTHEST_BACK
        found = end - start < _SLICE  # a short span may fall between two scrapes
        async for until, pages in self.pages(start, end, skew if abs(skew) > _CLOSE_ENOUGH else 0):
            readings = [await output.read_answer(self.name, page) for page in pages.values()]
            await output.keep_telemetry(readings, _Place(until=until))
            found = found or bool(pages)
        if not found:
            _log.warning("prometheus: nothing recent matches %s", self._selector)

    async def close(self) -> None:
        await self._endpoint.close()

    async def pages(
        self, start: int, end: int, shift: int = 0
    ) -> AsyncIterator[tuple[int, dict[str, bytes]]]:
        """The samples after `start` and up to `end`, a slice at a time: its end, and each vendor's page."""
        for after in range(start, end, _SLICE):
            until = min(after + _SLICE, end)
            query = f"{self._selector}[{until - after}ms]"
            matrix = await self._query(_Matrix, query=query, time=f"{until / 1000:.3f}")
            yield until, await asyncio.to_thread(_pages, matrix, after, shift)

    async def _query(self, shape: type[Result], **query: str) -> Result:
        answer = await self._endpoint.get("/api/v1/query", query)
        if answer.status in (400, 422):
            raise HeelerError(f"it refused the query: {plain(answer.body.decode(errors='replace'), 300)}")
        value = await asyncio.to_thread(answer.object, self._endpoint.limits)
        try:
            return await asyncio.to_thread(shape.model_validate, value.get("data"))
        except ValidationError as error:
            raise HeelerError(f"its answer is not Prometheus's: {explain(error, 1)}") from None


def _pages(matrix: _Matrix, after: int, shift: int) -> dict[str, bytes]:
    lines: dict[str, list[str]] = defaultdict(list)
    for series in matrix.result:
        if vendor := _vendor(series):
            lines[vendor] += _lines(series, after, shift)
    return {vendor: "".join(page).encode(errors="replace") for vendor, page in lines.items() if page}


def _vendor(series: _Series) -> str | None:
    """None for a series of any other exporter."""
    name = series.metric.get("__name__", "")
    if name.startswith("DCGM_"):
        return NVIDIA.name
    return AMD.name if "gpu_id" in series.metric and amd_fields.filled_by(name) else None


def _lines(series: _Series, after: int, shift: int) -> Iterator[str]:
    labels = dict(series.metric)
    name = labels.pop("__name__")
    if "instance" in labels and not any(key.lower() == "hostname" for key in labels):
        labels["Hostname"] = re.sub(r":\d+$", "", labels["instance"])
    written = ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in labels.items())
    for seconds, value in series.values:
        if (stamp := round(seconds * 1000)) > after:  # before version 3, a range includes its start
            yield f"{name}{{{written}}} {value} {stamp + shift}\n"


def _milliseconds(duration: timedelta) -> int:
    return round(duration.total_seconds() * 1000)

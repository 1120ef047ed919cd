"""Ask a rented node's metadata service who the node is, and what is planned for it."""

import time
from http import HTTPStatus
from typing import Any

from heeler.clients.http import Endpoint
from heeler.clients.json_text import parse_json
from heeler.errors import HeelerError, explain
from heeler.events.facts import Node
from heeler.events.notices import Notice, Notices
from heeler.sources import cloud_notices
from heeler.sources.collectors.settings import CloudSettings
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.input import normalise
from heeler.sources.reading import Context

_REPEAT = 240  # seconds, after which an answer that has not changed is sent again
_AWS_TOKEN = "X-aws-ec2-metadata-token"
_GCP, _AZURE = {"Metadata-Flavor": "Google"}, {"Metadata": "true"}


class Metadata:
    def __init__(self, endpoint: Endpoint, settings: CloudSettings, node: str) -> None:
        self.name, self.every, self._endpoint, self._node = "cloud metadata", settings.every, endpoint, node
        self._ask = {"aws": self._aws, "gcp": self._gcp, "azure": self._azure}[settings.provider]
        self._sent: tuple[str, list[Notice]] | None = None
        self._repeat_at = 0.0

    async def poll(self, output: TargetOutput) -> None:
        reading = output.begin(self.name, self._node)
        try:
            answer = instance, notices = await self._ask(reading.context)
            listed = Notices(node=self._node, notices=tuple(notices))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise HeelerError(f"its answer cannot be read: {explain(error)}") from None
        if answer != self._sent or time.monotonic() >= self._repeat_at:
            reading.source, reading.records = "cloud", 1
            reading.observe(Node(source="cloud", name=self._node, instance=normalise.instance(instance)))
            reading.observe(listed)
            await output.keep_events([reading])
            self._sent, self._repeat_at = answer, time.monotonic() + _REPEAT

    async def close(self) -> None:
        await self._endpoint.close()

    async def _aws(self, context: Context) -> tuple[str, list[Notice]]:
        link, lasts = self._endpoint.below("/latest/api/token", {}), {f"{_AWS_TOKEN}-ttl-seconds": "60"}
        headers = {_AWS_TOKEN: (await self._endpoint.request("PUT", link, lasts)).checked().body.decode()}
        events = await self._json("/latest/meta-data/events/maintenance/scheduled", headers)
        notices = list(cloud_notices.aws_events(events or [], context))
        if action := await self._json("/latest/meta-data/spot/instance-action", headers):
            notices.append(cloud_notices.aws_spot(action, context))
        return await self._text("/latest/meta-data/instance-id", headers), notices

    async def _gcp(self, context: Context) -> tuple[str, list[Notice]]:
        own = "/computeMetadata/v1/instance"
        upcoming = await self._json(f"{own}/upcoming-maintenance", _GCP, alt="json")
        notices = list(cloud_notices.gcp_maintenance(upcoming or {}, context))
        if await self._text(f"{own}/preempted", _GCP) == "TRUE":
            notices.append(Notice(id="preempted", kind="preemption", due=None, text="It has been preempted."))
        project = await self._text("/computeMetadata/v1/project/project-id", _GCP)
        zone, name = [(await self._text(f"{own}/{key}", _GCP)).rpartition("/")[2] for key in ("zone", "name")]
        return f"gce://{project}/{zone}/{name}", notices

    async def _azure(self, context: Context) -> tuple[str, list[Notice]]:
        own = await self._json("/metadata/instance/compute", _AZURE, **{"api-version": "2021-02-01"})
        document = await self._json("/metadata/scheduledevents", _AZURE, **{"api-version": "2020-07-01"})
        events = cloud_notices.azure_events(document, context)
        return own["resourceId"], [notice for machines, notice in events if own["name"] in machines]

    async def _json(self, path: str, headers: dict[str, str], **query: str) -> Any:
        text = await self._text(path, headers, **query)
        return parse_json(text, self._endpoint.limits) if text else None

    async def _text(self, path: str, headers: dict[str, str], **query: str) -> str:
        """Empty if it has nothing there. Any other failure must not pass for a notice that is over."""
        answer = await self._endpoint.request("GET", self._endpoint.below(path, query), headers)
        return "" if answer.status == HTTPStatus.NOT_FOUND else answer.checked().body.decode().strip()

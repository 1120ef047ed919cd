"""List and watch a cluster's nodes or pods. Each poll is one short watch, from where the last one ended."""

import asyncio
import json
import time
from collections.abc import Collection
from datetime import UTC, datetime
from math import ceil
from typing import Any, Literal, NamedTuple

from heeler.clients.http import Endpoint
from heeler.clients.json_text import parse_json
from heeler.errors import HeelerError
from heeler.events.facts import Job, Queue
from heeler.events.listings import Listing
from heeler.events.record import plain
from heeler.sources.collectors.settings import KubernetesSettings
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.reading import Reading

Item = dict[str, Any]

_PAGE = "500"
_GONE = 410
_SPEC = (
    *("nodeName", "hostname", "activeDeadlineSeconds", "resourceClaims", "schedulingGates"),
    *("nodeSelector", "affinity", "tolerations"),
    *("unschedulable", "taints", "providerID"),
)
_CONTAINER = ("name", "resources", "restartPolicy")


class _View(NamedTuple):
    items: dict[str, Item]  # by uid
    deleted: dict[str, Item]  # as they last were
    version: str


class KubernetesTarget:
    def __init__(
        self, endpoint: Endpoint, kind: Literal["Node", "Pod"], settings: KubernetesSettings
    ) -> None:
        self.name, self.every = f"kubernetes {kind.lower()}s", settings.every
        self._endpoint, self._kind, self._path = endpoint, kind, f"/api/v1/{kind.lower()}s"
        self._list_every, self._list_due = settings.repeat_every.total_seconds(), 0.0
        self._items: dict[str, Item] = {}
        self._version = ""

    @property
    def items(self) -> Collection[Item]:
        """As the last poll found them."""
        return self._items.values()

    async def poll(self, output: TargetOutput) -> None:
        watched = await self._watch() if time.monotonic() < self._list_due else None
        view = watched or await self._list()
        changed = [item for uid, item in view.items.items() if not watched or item != self._items.get(uid)]
        news = self._pods(view, changed) if self._kind == "Pod" else changed
        if news or (self._kind == "Pod" and not watched):
            body = await asyncio.to_thread(json.dumps, {"kind": f"{self._kind}List", "items": news})
            reading = await output.read(self.name, body.encode())
            reading.lists_every_node = not watched
            if self._kind == "Pod":
                _add_what_is_absent(reading, is_whole=not watched)
            await output.keep_telemetry([reading])
        self._items, self._version = view.items, view.version
        if not watched:
            self._list_due = time.monotonic() + self._list_every

    async def close(self) -> None:
        await self._endpoint.close()

    def _pods(self, view: _View, changed: list[Item]) -> list[Item]:
        """The pods to read after a change.

        A job is all of its pods, so a change to one brings its namespace along, and the whole queue.
        """
        gone = [_deleted(item) for uid, item in (self._items | view.deleted).items() if uid not in view.items]
        touched = {item["metadata"].get("namespace") for item in (*changed, *gone)}
        return [
            item
            for item in (*view.items.values(), *gone)
            if item["metadata"].get("namespace") in touched or (touched and not item["spec"].get("nodeName"))
        ]

    async def _list(self) -> _View:
        items: dict[str, Item] = {}
        query = {"limit": _PAGE}
        while True:
            answer = await self._endpoint.get(self._path, query)
            page = await asyncio.to_thread(answer.object, self._endpoint.limits)
            if page.get("kind") != f"{self._kind}List":
                raise HeelerError(f"the answer from {self._path} is not a {self._kind}List")
            items |= {item["metadata"]["uid"]: self._trimmed(item) for item in page.get("items") or ()}
            if not (following := page["metadata"].get("continue")):
                return _View(items, {}, page["metadata"]["resourceVersion"])
            query["continue"] = following

    async def _watch(self) -> _View | None:
        """None if the server has forgotten where we were."""
        seconds, version = ceil(self.every.total_seconds()), self._version
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        due, self._list_due = self._list_due, 0  # after any failure, only a list can be trusted
        answer = await self._endpoint.get(self._path, {**query, "resourceVersion": version}, held=seconds)
        if answer.status == _GONE:
            return None
        items, deleted = dict(self._items), {}
        for line in answer.checked().body.splitlines():
            event = parse_json(line.decode(errors="replace"), self._endpoint.limits)
            happened, item = event["type"], event["object"]
            if happened == "ERROR":
                if item.get("code") == _GONE:
                    return None
                raise HeelerError(f"the watch failed: {plain(str(item.get('message')))}")
            version, uid = item["metadata"]["resourceVersion"], item["metadata"].get("uid")
            if happened == "DELETED":
                items.pop(uid, None)
                deleted[uid] = self._trimmed(item)
            elif happened != "BOOKMARK":
                items[uid] = self._trimmed(item)
        self._list_due = due
        return _View(items, deleted, version)

    def _trimmed(self, item: Item) -> Item:
        """The item with only the fields that Heeler reads.

        A pod's commands, environment and other annotations may hold secrets, so they go no further.
        """
        metadata = _without(item["metadata"], "managedFields", "resourceVersion")
        notes = metadata.get("annotations") or {}
        metadata["annotations"] = {key: text for key, text in notes.items() if key.startswith("heeler/")}
        given = item.get("spec") or {}
        spec = {key: given[key] for key in _SPEC if key in given}
        for key in given.keys() & {"containers", "initContainers"}:
            spec[key] = [{name: one[name] for name in _CONTAINER if name in one} for one in given[key]]
        status = _without(item.get("status") or {}, "images")
        return {"kind": self._kind, "metadata": metadata, "spec": spec, "status": status}


def _add_what_is_absent(reading: Reading, is_whole: bool) -> None:
    """Add the facts that no pod waits, and that the jobs which a whole list lacks have ended."""
    facts = [one.fact for one in reading.observations]
    if not any(isinstance(fact, Queue) for fact in facts):
        reading.observe(Queue(source="kubernetes"))
    if is_whole and not reading.skipped and not reading.problem:
        jobs = tuple(fact.id for fact in facts if isinstance(fact, Job))
        reading.observe(Listing(source="kubernetes", of="jobs", names=jobs, whole=True))


def _without(table: Item, *keys: str) -> Item:
    return {key: value for key, value in table.items() if key not in keys}


def _deleted(pod: Item) -> Item:
    return pod | {
        "metadata": {"deletionTimestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", **pod["metadata"]}
    }

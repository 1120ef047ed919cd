"""The few calls that acting on Kubernetes takes."""

import asyncio
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from heeler.clients.http import Endpoint, HttpResponse
from heeler.errors import HeelerError
from heeler.events.record import plain
from heeler.sources.kubernetes.pods import KubePod

Item = dict[str, Any]

_PAGE = "500"
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class KubernetesApi:
    MANAGER = "heeler"  # the server notes who last set each field

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def close(self) -> None:
        await self._endpoint.close()

    async def node(self, name: str) -> Item:
        return await self._object(await self._endpoint.get(f"/api/v1/nodes/{name}", {}))

    async def owner(self, group: str, resource: str, namespace: str, name: str) -> Item | None:
        """None if it has been deleted."""
        path = f"/apis/{group}/namespaces/{namespace}/{resource}/{quote(name, safe='')}"
        answer = await self._endpoint.get(path, {})
        return None if answer.status == 404 else await self._object(answer)

    async def listed(self, path: str, query: dict[str, str]) -> list[Item] | None:
        """None if the server has no such resource, or the token may not list it."""
        answer = await self._endpoint.get(path, query)
        return None if answer.status in (403, 404) else (await self._object(answer)).get("items") or []

    async def send(self, method: str, path: str, body: Item | None = None) -> None:
        await self._object(await self._endpoint.request(method, self._endpoint.below(path, {}), json=body))

    async def patch_node(self, name: str, patch: Item) -> bool:
        """False if the patch names a version and the node has changed since."""
        link = self._endpoint.below(f"/api/v1/nodes/{name}", {"fieldManager": self.MANAGER})
        answer = await self._endpoint.request(
            "PATCH", link, {"Content-Type": "application/merge-patch+json"}, patch
        )
        return answer.status != 409 and bool(await self._object(answer))

    async def pods(self, *, node: str | None = None, job: str | None = None) -> list[tuple[Item, KubePod]]:
        """The unfinished pods of a node, or of a job."""
        if job:
            path, selector = f"/api/v1/namespaces/{job.partition('/')[0]}/pods", _UNFINISHED
        else:
            path, selector = "/api/v1/pods", f"{_UNFINISHED},spec.nodeName={node}"
        query, found = {"limit": _PAGE, "fieldSelector": selector}, []
        while True:
            page = await self._object(await self._endpoint.get(path, query))
            if page.get("kind") != "PodList":
                raise HeelerError(f"the answer from {path} is not a PodList")
            pods = ((item, KubePod.model_validate(item)) for item in page.get("items") or ())
            found += [(item, pod) for item, pod in pods if job in (None, pod.job)]
            if not (following := page["metadata"].get("continue")):
                return found
            query["continue"] = following

    async def evict(self, pod: Item, rehearsal: bool) -> str | None:
        """Why it cannot be evicted yet, if so. A pod that has gone, or been replaced, counts as evicted."""
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        path = f"/api/v1/namespaces/{namespace}/pods/{name}/eviction"
        link = self._endpoint.below(path, {"dryRun": "All"} if rehearsal else {})
        answer = await self._endpoint.request("POST", link, json=eviction)
        # A budget that is being changed gives a 409 too.
        if answer.status == 404 or (answer.status == 409 and b"UID" in answer.body):
            return None
        if answer.status in (409, 429):
            return f"{namespace}/{name} cannot be evicted yet: {self._why(answer)}"
        await self._object(answer)
        return None

    async def may(self, verb: str, resource: str, subresource: str) -> bool:
        """The server answers the question and stores nothing."""
        link = self._endpoint.below("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {})
        group = "batch" if resource == "jobs" else ""
        attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        asked = {"resourceAttributes": attributes}
        review = await self._object(await self._endpoint.request("POST", link, json={"spec": asked}))
        return bool(review["status"]["allowed"])

    async def _object(self, answer: HttpResponse) -> Item:
        if answer.status >= 400:
            raise HeelerError(f"{answer.path} answered {answer.status}: {self._why(answer)}")
        return await asyncio.to_thread(answer.object, self._endpoint.limits)

    def _why(self, answer: HttpResponse) -> str:
        """The reason that the API server gave.

        Only a Status is quoted, since a proxy's page may echo the token.
        """
        with suppress(HeelerError):
            status = answer._replace(status=200).object(self._endpoint.limits)
            if status.get("kind") == "Status":
                causes = (status.get("details") or {}).get("causes") or [status]
                return plain(str(causes[0].get("message") or status.get("message")))
        return "it gave no reason"

"""Act on Kubernetes: cordon, taint and label nodes, and evict a job's pods."""

import asyncio
from datetime import UTC, datetime
from typing import Any

from heeler.connectors import safe_names, scheduler
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.kubernetes import device_taints
from heeler.connectors.kubernetes.api import Item, KubernetesApi
from heeler.connectors.kubernetes.eviction import MOVING, Eviction, evict_others, run_of
from heeler.connectors.scheduler import STOPPED, Occupant, SchedulerView
from heeler.errors import HeelerError
from heeler.events.effects import Task
from heeler.events.facts import MARKS
from heeler.sources.kubernetes.nodes import KubeNode

_REASON = "heeler/reason"
_CONTAINED = "heeler/contained"
_SPARE = "heeler/spare"
_MOST_CONFLICTS = 5
_NEEDED = (
    ("get", "nodes", ""),
    ("patch", "nodes", ""),
    ("list", "pods", ""),
    ("create", "pods", "eviction"),
    ("get", "jobs", ""),
)

Edit = tuple[Item, Report]  # a merge patch, which may be empty, and what to say once it is made


class KubernetesConnector:
    kinds = scheduler.KINDS

    def __init__(self, api: KubernetesApi) -> None:
        self._api = api

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        if task.kind == "move_job":
            return await Eviction(self._api, task, may_act).carry_out()
        gpus = await device_taints.sync(self._api, task, may_act) if task.mark == "restricted" else None
        if gpus is STOPPED:
            return STOPPED
        report = await self._edit_node(task, may_act)
        return gpus if gpus and report.result == "needless" else report

    async def _edit_node(self, task: Task, may_act: MayAct) -> Report:
        name = safe_names.node(task)
        for conflicts in range(_MOST_CONFLICTS):
            node = await self._api.node(name)
            patch, report = _edit(node, task)
            if not patch:
                return report
            if not await may_act():
                return STOPPED
            # A patch replaces the whole list of taints, so it must be of the version that was read.
            patch.setdefault("metadata", {})["resourceVersion"] = node["metadata"]["resourceVersion"]
            if await self._api.patch_node(name, patch):
                return report
            await asyncio.sleep(0.1 * conflicts)
        raise HeelerError(
            f"{name} was changed by another {_MOST_CONFLICTS} times while Heeler was editing it"
        )

    async def check(self) -> str:
        lacking = [need for need in _NEEDED if not await self._api.may(*need)]
        if lacking:
            listed = ", ".join(f"{verb} {resource}/{part}".rstrip("/") for verb, resource, part in lacking)
            raise HeelerError(f"its token may not {listed}: see act.enabled in the Helm chart")
        return "its token may change nodes and evict pods"

    async def close(self) -> None:
        await self._api.close()

    async def look(self, node: str) -> SchedulerView:
        return _look(await self._api.node(node))

    async def occupants(self, task: Task) -> list[Occupant]:
        """The pods that the step would stop.

        A reboot cuts off every pod. The other steps touch only the GPUs.
        """
        now = datetime.now(UTC)  # a deletionTimestamp is when the pod's grace period ends
        return [
            Occupant(pod.job, (pod.metadata.deletion_timestamp or now) < now)
            for _, pod in await self._api.pods(node=safe_names.node(task))
            if (pod.holds_gpus or task.kind == "reboot") and not pod.stays_on_node
        ]

    async def evict_others(self, task: Task, may_act: MayAct) -> Report | None:
        if task.unsettled or (await self.look(safe_names.node(task))).off_limits(task):
            return None
        return await evict_others(self._api, task, may_act)

    async def is_running(self, task: Task) -> bool:
        return bool(run_of(task, await self._api.pods(job=safe_names.job(task))))


def _look(item: Item) -> SchedulerView:
    node = KubeNode.model_validate(item)
    owners = {
        entry.get("manager")
        for entry in item["metadata"].get("managedFields") or ()
        if "f:unschedulable" in (entry.get("fieldsV1") or {}).get("f:spec", {})
    }
    if owners and KubernetesApi.MANAGER not in owners:
        # Opened and cordoned again, with our annotation left on it.
        node.metadata.annotations.pop(_REASON, None)
    boot = node.status.node_info.get("bootID") or None
    return SchedulerView(
        node.cordon_reason, "Ready" in node.conditions, boot, tuple(filter(node.is_marked, MARKS))
    )


def _edit(node: Item, task: Task) -> Edit:
    match task.kind:
        case "contain":
            return _contain(node, task)
        case "release":
            return _release(node, task)
        case "mark" | "unmark":
            key, wanted = f"heeler/{safe_names.mark(task)}", task.kind == "mark"
            taints = _tainted(node, key, wanted, "PreferNoSchedule")
        case _:
            key, wanted = _SPARE, task.kind == "keep_spare"
            taints = _tainted(node, _SPARE, wanted)
    patch: Item = {"spec": taints} if taints else {}
    if KubeNode.model_validate(node).is_marked(key.removeprefix("heeler/")) != wanted:
        patch["metadata"] = {"labels": {key: "true" if wanted else None}}
    return patch, Report("done" if patch else "needless", f"it is {'' if wanted else 'not '}marked {key}")


def _contain(node: Item, task: Task) -> Edit:
    if (look := _look(node)).cordon_reason is not None:
        return {}, look.foreign(task) or Report("needless", "Heeler has cordoned it already", look.boot)
    if refusal := look.off_limits(task):
        return {}, refusal
    patch = {
        "metadata": {"annotations": {_REASON: scheduler.reason(task)}},
        "spec": {"unschedulable": True, **_tainted(node, _CONTAINED, True)},
    }
    return patch, Report("done", "cordoned", look.boot)


def _release(node: Item, task: Task) -> Edit:
    """What Heeler left on a node is taken off even if the node is now another's, whose cordon stays."""
    look = _look(node)
    if refusal := look.off_limits(task):
        return {}, refusal
    notes = [key for key in node["metadata"].get("annotations") or () if key.startswith((_REASON, MOVING))]
    spec = _tainted(node, _CONTAINED, False) | ({"unschedulable": None} if look.is_ours(task) else {})
    patch = {"metadata": {"annotations": dict.fromkeys(notes)}, "spec": spec} if notes or spec else {}
    if look.is_ours(task):
        return patch, Report("done", "uncordoned", look.boot)
    return patch, look.foreign(task) or Report("needless", "it is not cordoned", look.boot)


def _tainted(node: Item, key: str, wanted: bool, effect: str = "NoSchedule") -> dict[str, Any]:
    """The change to its spec, if one is needed."""
    taints = node["spec"].get("taints") or []
    others = [taint for taint in taints if taint["key"] != key]
    if (len(others) < len(taints)) == wanted:
        return {}
    return {"taints": others + ([{"key": key, "effect": effect}] if wanted else [])}

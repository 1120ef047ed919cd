"""Restrict single GPUs with DRA's device taints, where the cluster has those."""

from contextlib import suppress

from heeler.connectors import safe_names
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.kubernetes.api import Item, KubernetesApi
from heeler.connectors.scheduler import STOPPED
from heeler.events.effects import Task
from heeler.events.record import digest

_GROUP = "resource.k8s.io"
_VERSIONS = ("v1", "v1beta2", "v1alpha3")
_LABEL = "heeler/restricts"


async def sync(api: KubernetesApi, task: Task, may_act: MayAct) -> Report | None:
    """Give the node the rules that the task wants, and no others. None if nothing was changed."""
    node = safe_names.node(task)
    for version in _VERSIONS:
        path = f"/apis/{_GROUP}/{version}/devicetaintrules"
        if (rules := await api.listed(path, {"labelSelector": f"{_LABEL}={digest(node)}"})) is not None:
            break
    else:
        return None
    selectors = await _selectors(api, node, task.gpus) if task.kind == "mark" else []
    wanted = {f"heeler-{digest(*one.values())}": one for one in selectors}
    present = {rule["metadata"]["name"] for rule in rules}
    for name in sorted(present ^ wanted.keys()):
        if not await may_act():
            return STOPPED
        if name in present:
            await api.send("DELETE", f"{path}/{name}")
        else:
            await api.send("POST", path, _rule(version, name, node, wanted[name]))
    return Report("done", f"{len(wanted)} of its GPUs are tainted") if present != wanted.keys() else None


async def _selectors(api: KubernetesApi, node: str, uuids: tuple[str, ...]) -> list[dict[str, str]]:
    """Each has all three keys, since a selector with none would match every device in the cluster."""
    query = {"fieldSelector": f"spec.nodeName={node}"}
    slices = await api.listed(f"/apis/{_GROUP}/v1/resourceslices", query) if uuids else None
    found = []
    for spec in (one["spec"] for one in slices or ()):
        for device in spec.get("devices") or ():
            with suppress(KeyError):
                if device["attributes"]["uuid"]["string"] in uuids:
                    found.append(
                        {"driver": spec["driver"], "pool": spec["pool"]["name"], "device": device["name"]}
                    )
    return found


def _rule(version: str, name: str, node: str, selector: dict[str, str]) -> Item:
    return {
        "apiVersion": f"{_GROUP}/{version}",
        "kind": "DeviceTaintRule",
        "metadata": {"name": name, "labels": {_LABEL: digest(node)}},
        "spec": {"deviceSelector": selector, "taint": {"key": "heeler/restricted", "effect": "NoSchedule"}},
    }

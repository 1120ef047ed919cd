"""Azure: report the host's impact, and redeploy the virtual machine.

A redeployment has no id, and leaves no trace once it is over. So the machine is tagged first.
"""

from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import Any

from heeler.clients import cloud_sdks
from heeler.clients.cloud_sdks import Refused
from heeler.connectors.clouds.replacer import MARK, Change, evidence, is_announced
from heeler.connectors.connector import Report
from heeler.events.effects import Task
from heeler.settings.clouds import AzureAccess

_COMPUTE, _TAGS, _IMPACT = "2024-07-01", "2021-04-01", "2023-02-01-preview"
_CATEGORIES = {
    "gpu_off_bus": "XID79FallenOffBus",
    "double_bit_ecc": "XID48DoubleBitECC",
    "uncontained_memory_error": "XID95UncontainedECCError",
    "gpu_missing": "HpcMissingGpu",
    "row_remap_failure": "HpcRowRemapFailure",
    "diagnostic_failed": "HpcGpuDcgmDiagFailure",
    "nvlink_error": "NvLink",
    "port_down": "IBPortDown",
    "port_flapping": "IBPortFlapping",
}


class Azure:
    name = "Azure"

    def __init__(self, settings: AzureAccess) -> None:
        self._settings = settings
        self.check()

    def has(self, instance: str) -> bool:
        return instance.startswith("/subscriptions/") and ".." not in instance

    def check(self) -> str:
        cloud_sdks.azure(self._settings, "none")
        return "its credentials can be read; they have not been tried"

    def next_step(self, task: Task, instance: str) -> Change | Report | None:
        machine = self._send("GET", instance, _COMPUTE)
        marked, _, stage = (machine.get("tags") or {}).get(MARK, "").partition(" ")
        is_busy = machine["properties"].get("provisioningState") == "Updating"
        if marked != task.id or stage == "refused":
            return (
                None
                if is_busy
                else partial(self._redeploy, task, instance, machine["properties"].get("vmId"))
            )
        if stage == "asking" and is_busy:
            return partial(self._mark, task, instance, "accepted")
        if stage == "asking":
            return Report(
                "unknown", "Azure did not answer the request to redeploy: see the machine's activity log"
            )
        if machine["properties"].get("provisioningState") == "Failed":
            return Report("error", "Azure could not redeploy it")
        return None if is_busy else Report("done", "it was redeployed")

    def _redeploy(self, task: Task, instance: str, unique_id: str | None) -> None:
        if self._settings.report and not is_announced(task):
            self._report(task, instance, unique_id)
        self._mark(task, instance, "asking")
        try:
            self._send("POST", f"{instance}/redeploy", _COMPUTE)
        except Refused:
            self._mark(task, instance, "refused")
            raise
        self._mark(task, instance, "accepted")

    def _report(self, task: Task, instance: str, unique_id: str | None) -> None:
        category = _CATEGORIES.get(task.dossier.cause.kind if task.dossier else "", "HpcGenericFailure")
        impact = {
            "startDateTime": (task.faulted or datetime.now(UTC)).isoformat(),
            "impactCategory": f"Resource.Hpc.Unhealthy.{category}",
            "impactDescription": evidence(task),
            "impactedResourceId": instance,
            "additionalProperties": {"VmUniqueId": unique_id},
        }
        path = f"/subscriptions/{instance.split('/')[2]}/providers/Microsoft.Impact/workloadImpacts/{task.id}"
        self._send("PUT", path, _IMPACT, {"properties": impact})

    def _mark(self, task: Task, instance: str, stage: str) -> None:
        merge = {"operation": "Merge", "properties": {"tags": {MARK: f"{task.id} {stage}"}}}
        self._send("PATCH", f"{instance}/providers/Microsoft.Resources/tags/default", _TAGS, merge)

    def _send(self, method: str, path: str, version: str, body: object = None) -> Any:
        """By its path, which serves a machine of its own and one in a scale set alike."""
        with cloud_sdks.explained(self.name), cloud_sdks.azure(self._settings, path.split("/")[2]) as client:
            request = import_module("azure.core.rest").HttpRequest(
                method, path, params={"api-version": version}, json=body
            )
            response = client.send_request(request)
            response.raise_for_status()
            return response.json() if response.content else None

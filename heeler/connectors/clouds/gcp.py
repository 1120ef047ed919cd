"""Google Cloud: report the host as faulty, which moves the instance to another at once."""

import uuid
from functools import partial

from heeler.clients import cloud_sdks
from heeler.connectors.clouds.replacer import Change, evidence
from heeler.connectors.connector import Report
from heeler.events.effects import Task
from heeler.events.record import plain
from heeler.settings.clouds import GcpAccess

_BEHAVIOURS = {
    "silent_corruption": "SILENT_DATA_CORRUPTION",
    "straggler": "PERFORMANCE",
    "low_bandwidth": "PERFORMANCE",
}


class Gcp:
    name = "Google Cloud"

    def __init__(self, settings: GcpAccess) -> None:
        self._settings, self._timeout = settings, settings.timeout.total_seconds()
        self.check()

    def has(self, instance: str) -> bool:
        return instance.startswith("gce://")

    def check(self) -> str:
        cloud_sdks.gcp(self._settings, "InstancesClient")
        return "its credentials can be read; they have not been tried"

    def next_step(self, task: Task, instance: str) -> Change | Report | None:
        """The request's id comes from the task's. Google does a request once, and lists it with that id."""
        project, zone, name = instance.removeprefix("gce://").split("/")
        place, id = {"project": project, "zone": zone}, str(uuid.uuid5(uuid.NAMESPACE_URL, task.id))
        instances = cloud_sdks.gcp(self._settings, "InstancesClient")
        asked = place | {"filter": f'clientOperationId = "{id}"'}
        operations = cloud_sdks.gcp(self._settings, "ZoneOperationsClient").list(asked, timeout=self._timeout)
        if (operation := next(iter(operations), None)) is None:
            reason = {"behavior": _behaviour(task), "description": evidence(task)}
            body = {"disruption_schedule": "IMMEDIATE", "fault_reasons": [reason]}
            request = place | {
                "instance": name,
                "request_id": id,
                "instances_report_host_as_faulty_request_resource": body,
            }
            return partial(instances.report_host_as_faulty_unary, request, timeout=self._timeout)
        if operation.error.errors:
            return Report("error", f"{self.name} could not do it: {plain(operation.error.errors[0].code)}")
        if operation.status.name != "DONE":
            return None
        is_back = instances.get(place | {"instance": name}, timeout=self._timeout).status == "RUNNING"
        return Report("done", f"the host of {name} was reported as faulty") if is_back else None


def _behaviour(task: Task) -> str:
    cause = task.dossier.cause if task.dossier else None
    usual = "UNRECOVERABLE_GPU_ERROR" if cause and cause.component.type == "gpu" else "BEHAVIOR_UNSPECIFIED"
    return _BEHAVIOURS.get(cause.kind, usual) if cause else usual

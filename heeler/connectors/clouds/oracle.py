"""Oracle Cloud: tag the host as unhealthy, and terminate the instance. Its pool launches another."""

from functools import partial

from heeler.clients import cloud_sdks
from heeler.connectors.clouds.replacer import Change, is_announced
from heeler.connectors.connector import Report
from heeler.events.effects import Task
from heeler.settings.clouds import OracleAccess

_NAMESPACE, _KEY = "ComputeInstanceHostActions", "CustomerReportedHostStatus"


class Oracle:
    name = "Oracle Cloud"

    def __init__(self, settings: OracleAccess) -> None:
        self._oci, self._compute = cloud_sdks.oracle(settings)

    def has(self, instance: str) -> bool:
        return instance.startswith("ocid1.instance.")

    def check(self) -> str:
        return "its key can be read; it has not been tried"

    def next_step(self, task: Task, instance: str) -> Change | Report | None:
        """An instance can be terminated only once. Its boot volume is kept."""
        answer = self._compute.get_instance(instance)
        if answer.data.lifecycle_state in ("TERMINATING", "TERMINATED"):
            return Report("given_back", "the instance has been terminated, and its boot volume kept")
        tags, version = answer.data.defined_tags or {}, answer.headers.get("etag")
        if is_announced(task) or tags.get(_NAMESPACE, {}).get(_KEY) == "unhealthy":
            return partial(
                self._compute.terminate_instance, instance, if_match=version, preserve_boot_volume=True
            )
        merged = tags | {_NAMESPACE: tags.get(_NAMESPACE, {}) | {_KEY: "unhealthy"}}
        details = self._oci.core.models.UpdateInstanceDetails(defined_tags=merged)
        return partial(self._compute.update_instance, instance, details, if_match=version)

"""Oracle Cloud's maintenance events. They come from its API, and a node has its instance's display name."""

import asyncio
from collections import defaultdict

from heeler.clients import cloud_sdks
from heeler.events.facts import Node
from heeler.events.notices import Notice, Notices
from heeler.events.record import plain
from heeler.sources import cloud_notices
from heeler.sources.collectors.settings import OracleSettings
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.reading import Reading


class OracleEvents:
    def __init__(self, settings: OracleSettings) -> None:
        self.name, self.every, self._compartment = "oracle", settings.every, settings.compartment
        self._oci, self._compute = cloud_sdks.oracle(settings)

    async def poll(self, output: TargetOutput) -> None:
        reading = output.begin(self.name, None)
        reading.source = "cloud"
        await asyncio.to_thread(self._read, reading)
        await output.keep_telemetry([reading])

    async def close(self) -> None:
        pass

    def _read(self, reading: Reading) -> None:
        """Every page must have come before anything is said, or a notice would seem to be over."""
        compute, listed = self._compute, self._oci.pagination.list_call_get_all_results
        with cloud_sdks.explained("Oracle Cloud"):
            events, instances = (
                listed(call, self._compartment).data
                for call in (compute.list_instance_maintenance_events, compute.list_instances)
            )
        notices: dict[str, list[Notice]] = defaultdict(list)
        for event in events:
            with reading.record(f"event {event.id}", event.id):
                notice = cloud_notices.oracle_event(self._oci.util.to_dict(event), reading.context)
                notices[event.instance_id] += filter(None, [notice])
        for instance in instances:
            if instance.lifecycle_state != "TERMINATED" and "GPU" in instance.shape:
                with reading.record(f"instance {instance.id}", instance.id):
                    node = plain(instance.display_name, 253)
                    reading.observe(Node(source="cloud", name=node, instance=instance.id))
                    reading.observe(Notices(node=node, notices=tuple(notices[instance.id])))

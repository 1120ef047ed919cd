"""Alertmanager's webhook. An alert is someone else's opinion: it joins an incident, and drains nothing."""

from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from heeler.events.component import Component, gpu_by_index, node_component
from heeler.events.facts import Message
from heeler.events.record import Model, digest, plain
from heeler.sources.input import timestamps
from heeler.sources.reading import Context, Reading

OWN_ALERT = "HeelerIncident"  # what Heeler pages with; as evidence it would feed the incident that it reports
_HOST_LABELS = ("node", "kubernetes_node", "nodename", "hostname", "host")


class _Alert(Model):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    status: str | None = None
    labels: dict[str, str]
    annotations: dict[str, str] = Field(default_factory=dict)
    starts_at: str = ""
    ends_at: str = ""


def recognises(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("alerts"), list) and "status" in value


def read(value: Any, reading: Reading) -> None:
    for number, raw in enumerate(value["alerts"], 1):
        with reading.record(f"alert {number}", raw):
            alert = _Alert.model_validate(raw)
            if alert.labels.get("alertname") == OWN_ALERT:
                continue
            resolved = (alert.status or value["status"]) == "resolved"
            stamp = alert.ends_at if resolved else alert.starts_at
            time = timestamps.iso(stamp, reading.context) if stamp and not stamp.startswith("0001") else None
            reading.saw(time)
            # It is dated on arrival: one that is sent again is still firing now.
            reading.observe(_message(alert, resolved, reading.context))


def _message(alert: _Alert, resolved: bool, context: Context) -> Message:
    labels = {key.lower(): value for key, value in alert.labels.items()}
    instance = labels.get("instance", "")
    node = context.host(
        next(filter(None, map(labels.get, _HOST_LABELS)), instance.rpartition(":")[0] or instance)
    )
    gpu = labels.get("gpu", "")
    indexed = gpu.isascii() and gpu.isdecimal() and len(gpu) < 4
    summary = alert.annotations.get("summary") or alert.annotations.get("description", "")
    return Message(
        kind="alert",
        component=Component(type="gpu", node=node, id=gpu_by_index(int(gpu)))
        if indexed
        else node_component(node),
        text=plain(f"[{labels.get('severity', 'alert')}] {labels.get('alertname', '')}: {summary}"),
        sensor=digest(*sorted(alert.labels.items())),
        withdrawn=resolved,
    )

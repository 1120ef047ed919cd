"""Write the JSON Schemas and the AsyncAPI and OpenAPI files in docs/schemas from the models."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from heeler import __version__
from heeler.connectors.handoff import Handoff
from heeler.console import openapi
from heeler.events.audit import AuditRecord
from heeler.events.commands import Reply
from heeler.events.effects import Effect, Treatment
from heeler.events.inbox import Finding
from heeler.events.incidents import Action, Incident
from heeler.events.signals import DeadLetter
from heeler.sources.workload.tenant_reports import JobReport
from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.topics import Topic

FOLDER = Path(__file__).parent.parent / "docs" / "schemas"
_DRAFT = "http://json-schema.org/draft-07/schema#"  # the draft that AsyncAPI builds on
_OUTCOME = Effect | Treatment | Reply


class Output(NamedTuple):
    name: str
    model: object
    key: str
    headers: tuple[str, ...]


OUTPUTS = {
    Topic.FINDINGS: Output("finding", Finding, "CLUSTER/ID", ("sequence", "kind")),
    Topic.INCIDENTS: Output("incident", Incident, "CLUSTER/ID", ("sequence", "kind", "origin", "status")),
    Topic.ACTIONS: Output("action", Action, "CLUSTER/ID", ("sequence", "remedy", "state")),
    Topic.OUTCOMES: Output(
        "outcome", _OUTCOME, "CLUSTER/TYPE/ID, or CLUSTER/treatment/NODE", ("sequence", "state")
    ),
    Topic.AUDIT: Output("audit", AuditRecord, "CLUSTER", ("sequence", "direction")),
    Topic.DEAD_LETTERS: Output("dead-letter", DeadLetter, "CLUSTER", ("id",)),
}


def files() -> dict[str, str]:
    documents = {f"{output.name}.json": _schema(output.model) for output in OUTPUTS.values()}
    documents |= {
        "report.json": _schema(JobReport),
        "handoff.json": _schema(Handoff),
        "asyncapi.json": _asyncapi(),
        "openapi.json": openapi.document(),
    }
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


def _schema(model: Any) -> dict[str, Any]:
    schema = TypeAdapter(model).json_schema(ref_template="#/definitions/{model}")
    definitions = schema.pop("$defs", None)
    return {"$schema": _DRAFT, **schema, **({"definitions": definitions} if definitions else {})}


def _asyncapi() -> dict[str, Any]:
    messages: dict[Topic, dict[str, Any]] = {
        topic: {
            "contentType": "application/json",
            "headers": _headers("cluster", "type", "version", *output.headers),
            "payload": {"$ref": f"{output.name}.json"},
            "bindings": {"kafka": {"key": {"type": "string", "description": output.key}}},
        }
        for topic, output in OUTPUTS.items()
    }
    messages[Topic.RAW_REPORTS] = {"contentType": "application/json", "payload": {"$ref": "report.json"}}
    messages[Topic.RAW_KERNEL] = {
        "contentType": "text/plain",
        "description": "A kernel line, as text or as a shipper's JSON.",
        "payload": {"type": "string"},
    }
    layout = TopicLayout("{prefix}", "{cluster}", partitions=1)
    defaults = {"prefix": "heeler", "cluster": "default"}
    channels = {
        topic.name.lower(): {
            "address": layout.name(topic),
            "parameters": {
                name: {"default": value}
                for name, value in defaults.items()
                if f"{{{name}}}" in layout.name(topic)
            },
            "messages": {"record": message},
        }
        for topic, message in messages.items()
    }
    operations = {
        topic.name.lower(): {
            "action": "send" if topic in OUTPUTS else "receive",
            "channel": {"$ref": f"#/channels/{topic.name.lower()}"},
        }
        for topic in messages
    }
    info = {"title": "Heeler", "version": __version__}
    return {"asyncapi": "3.0.0", "info": info, "channels": channels, "operations": operations}


def _headers(*names: str) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: {"type": "string"} for name in names},
        "required": list(names),
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in files().items():
        (FOLDER / name).write_text(text)

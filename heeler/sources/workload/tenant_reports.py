"""Tenants' reports: JSON Lines, or one JSON object or list."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from heeler.clients.json_text import parse_json
from heeler.errors import BadInput
from heeler.events.component import Component, gpu_by_index, job_component, node_component, pci_address
from heeler.events.facts import Checkpoint, Fact, Message, Step
from heeler.events.job_failures import AnnouncedPause, Followed
from heeler.events.record import Model, Name, plain
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Context, Reading, lines

_TYPES = ("step", "checkpoint", "corruption", "complaint", "pause", "alive")
_TYPE = re.compile(rf'"type"\s*:\s*"(?:{"|".join(_TYPES)})"', re.IGNORECASE)

_Seconds = Annotated[float, Field(ge=0)]


class JobReport(Model):
    model_config = ConfigDict(title="Report", coerce_numbers_to_str=True, str_strip_whitespace=True)

    type: Literal["step", "checkpoint", "corruption", "complaint", "pause", "alive"]
    time: float | str | None = None
    job: Name | None = None
    step: int | None = None
    seconds: _Seconds | None = None
    nodes: dict[Name, _Seconds] | None = None
    stages: dict[Name, Name] | None = None
    node: Name | None = None
    gpu: Annotated[int, Field(ge=0, lt=100)] | str | None = None
    detail: str | None = None


def recognises(text: str) -> bool:
    first = (line.strip(" \t") for line in text.split("\n", 200)[:200])
    objects = (line for line in first if line.startswith("{") and line.endswith("}"))
    return not text.lstrip().startswith("[\n") and any(map(_TYPE.search, objects))


def read(blocks: Iterable[Block], reading: Reading) -> None:
    for number, line in lines(blocks):
        with reading.record(number, line):
            _observe(parse_json(line, reading.context.limits), reading)


def recognises_json(value: Any) -> bool:
    return any(isinstance(report, dict) and report.get("type") in _TYPES for report in _listed(value))


def read_json(value: Any, reading: Reading) -> None:
    for number, report in enumerate(_listed(value), 1):
        with reading.record(f"report {number}", report):
            _observe(report, reading)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _observe(value: Any, reading: Reading) -> None:
    if not isinstance(value, dict):
        raise BadInput("a report must be a JSON object")
    fields = {key.lower(): item for key, item in value.items()}
    report = JobReport.model_validate({**fields, "type": str(fields.get("type")).strip().lower()})
    context = reading.context
    job = plain(report.job or context.job or "")
    if not job:
        raise BadInput("job: missing")
    observation = reading.observe(_fact(report, job, context), _time(report, context))
    observation.job = job if context.tenant else None


def _time(report: JobReport, context: Context) -> datetime | None:
    if isinstance(report.time, float):
        return timestamps.epoch(report.time)
    return None if report.time is None else timestamps.iso(report.time, context)


def _fact(report: JobReport, job: str, context: Context) -> Fact:
    if report.type == "checkpoint":
        return Checkpoint(job=job, tenant=context.tenant)
    if report.type == "pause":
        return AnnouncedPause(job=job)
    if report.type == "alive":
        return Followed(job=job)
    if report.type == "step":
        if report.step is None or report.seconds is None:
            raise BadInput("a step report needs both step and seconds")
        nodes = {plain(node): seconds for node, seconds in (report.nodes or {}).items()}
        return Step(
            job=job, step=report.step, seconds=report.seconds, nodes=nodes, stages=report.stages or {}
        )
    component = job_component(job)
    if report.type == "corruption" and (node := plain(report.node or context.node or "")):
        component = (
            node_component(node)
            if report.gpu is None
            else Component(type="gpu", node=node, id=_gpu(report.gpu))
        )
    return Message(
        kind=report.type, component=component, text=plain(f"Job {job}: {report.detail or report.type}")
    )


def _gpu(name: int | str) -> str:
    return gpu_by_index(int(name)) if isinstance(name, int) or name.isdecimal() else pci_address(name)

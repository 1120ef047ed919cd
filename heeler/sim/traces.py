"""Read a history: InfiniteHBD's faults, the jobs of Microsoft's ITP trace, or a site's own audit export."""

import csv
import io
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from math import ceil
from pathlib import Path
from typing import Annotated, Literal

import webencodings
from pydantic import Field, TypeAdapter

from heeler.errors import BadInput, HeelerError, explain
from heeler.events.audit import heard_at
from heeler.events.effects import Treatment
from heeler.events.facts import Job, Node
from heeler.events.inbox import Snapshot
from heeler.events.incidents import Incident
from heeler.events.record import Model
from heeler.sim.fault_types import FAULT_TYPES, Cure
from heeler.sim.history import Recorded, RecordedHistory, Submitted
from heeler.sim.worlds import DAY, GPUS, HOUR, MINUTE
from heeler.streams.audit.export import Export

_MOST_BYTES = 256 * 1024**2
_A_REBOOT = 2 * HOUR  # a shorter outage leaves no time for a repair
# The first of these words in a fault's class and description gives its fault type.
_BY_WORD = {
    "dbe": "double_bit",
    "width low": "narrow_link",
    "corruption": "corruption",
    "gpu": "off_bus",
    "cable": "cable",
    "nic:": "cable",
    "hardware": "host_hardware",
    "": "host_hang",
}
_BY_CAUSE = {
    "gpu_off_bus": "off_bus",
    "nvlink_error": "nvlink",
    "microcontroller_halt": "gpu_halt",
    "double_bit_ecc": "double_bit",
    "contained_memory_error": "contained_ecc",
    "uncontained_memory_error": "sram",
    "gsp_failure": "gsp",
    "port_down": "cable",
    "silent_corruption": "corruption",
    "cpu_error": "host_hardware",
    "node_not_responding": "host_hang",
    "page_fault": "bad_kernel",
    "graphics_exception": "bad_kernel",
    "thermal_slowdown": "hot_spell",
    "clock_stuck": "stuck_clock",
    "straggler": "busy_host",
    "pcie_link_degraded": "narrow_link",
    "pcie_errors": "stray_pcie_errors",
    "single_bit_ecc": "stray_ecc",
    "port_flapping": "stray_flaps",
    "row_remap_pending": "row_remapped",
    "power_supply_fault": "spare_supply",
}
_CURES = {"reset_gpu": Cure.RESET, "reboot": Cure.REBOOT, "diagnose": Cure.REBOOT, "repair": Cure.REPAIR}


class _Kind(Model):
    Level: str = ""
    Class: str = ""
    Desc: str = ""


class _Event(Model):
    node_id: str | int
    event_time: Annotated[float, Field(ge=0, le=36_500)]  # in days
    event_type: Literal["fault_start", "fault_end"]
    fault_type: _Kind = _Kind()


class _Row(Model):
    submission_time: float
    duration: Annotated[float, Field(ge=0, le=1e9)]
    num_gpu: Annotated[float, Field(ge=0, le=1e8)]


def read_faults(path: Path) -> RecordedHistory:
    """Read a trace of faults. An outage that has no end lasts as long as the world draws."""
    try:
        events = TypeAdapter(list[_Event]).validate_json(_text(path))
    except ValueError as error:
        raise BadInput(f"{path} is not a list of InfiniteHBD's fault events: {explain(error)}") from None
    recorded: list[Recorded] = []
    begun: dict[tuple[str, _Kind], list[int]] = defaultdict(list)
    for event in sorted(events, key=lambda event: (event.event_time, event.event_type == "fault_end")):
        node, kind, time = str(event.node_id), event.fault_type, event.event_time * DAY
        if event.event_type == "fault_start":
            words = f"{kind.Level}: {kind.Class}: {kind.Desc}".lower()
            begun[node, kind].append(len(recorded))
            recorded.append(Recorded(time, node, next(_BY_WORD[word] for word in _BY_WORD if word in words)))
        elif begun[node, kind]:
            start = recorded[place := begun[node, kind].pop(0)]
            repaired = start._replace(cure=Cure.REPAIR, outage=time - start.time)
            recorded[place] = repaired if time - start.time >= _A_REBOOT else start._replace(cure=Cure.REBOOT)
    if not recorded:
        raise BadInput(f"{path} has no fault_start event")
    return RecordedHistory(tuple(recorded), max(event.event_time for event in events) * DAY + HOUR)


def read_jobs(path: Path) -> tuple[Submitted, ...]:
    """Read a trace of jobs. A node runs one job, so those of less than a node are left out."""
    text = _text(path)
    reader = csv.DictReader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=text[:200].count))
    try:
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        rows = [
            _Row.model_validate(row)
            for row in reader
            if any(str(cell or "").strip() for cell in row.values())
        ]
    except (ValueError, csv.Error) as error:
        problem = explain(error) if isinstance(error, ValueError) else error
        raise BadInput(f"{path}, line {reader.line_num}, is not a job in ITP's format: {problem}") from None
    rows = sorted((row for row in rows if row.num_gpu >= GPUS), key=lambda row: row.submission_time)
    if not rows:
        raise BadInput(f"{path} has no job of {GPUS} GPUs or more")
    return tuple(Submitted(ceil(row.num_gpu / GPUS), max(row.duration, MINUTE)) for row in rows)


def read_audit(path: Path) -> RecordedHistory:
    site = _Site()
    for entry in Export(path):
        if heard := heard_at(entry):
            site.times = [site.times[0] if site.times else heard, heard]
        match entry.direction, entry.record.get("type"):
            case "in", "snapshot":
                site.learn(Snapshot.model_validate(entry.record))
            case "out", "incident":
                incident = Incident.model_validate(entry.record)
                site.incidents[incident.id] = incident
            case "out", "treatment":
                site.follow(Treatment.model_validate(entry.record))
    if not site.times or not any(map(site.fault_type, site.incidents.values())):
        raise BadInput(f"{path} has no incident of a kind that the simulator can play")
    return site.history()


class _Site:
    def __init__(self) -> None:
        self.times: list[datetime] = []  # the first and the last
        self.incidents: dict[str, Incident] = {}
        self._nodes: set[str] = set()
        self._jobs: dict[str, dict[str, Job]] = defaultdict(dict)
        self._remedies: dict[tuple[str, str], Cure] = {}  # the strongest, by action and node
        self._shop: dict[tuple[str, str], list[datetime]] = {}  # when a repair began and ended

    def learn(self, snapshot: Snapshot) -> None:
        for dated in snapshot.facts:
            if isinstance(fact := dated.fact, Node) and fact.gpus != 0 and not fact.tray:
                self._nodes.add(fact.name)
            elif isinstance(fact, Job) and fact.ended:
                self._jobs[fact.id][fact.run] = fact

    def follow(self, treatment: Treatment) -> None:
        key = treatment.action, treatment.node
        if treatment.step in _CURES:
            self._remedies[key] = max(_CURES[treatment.step], self._remedies.get(key, Cure.TIME))
        if treatment.step == "repair":
            self._shop[key] = self._shop.get(key, [treatment.time])[:1]
        elif len(self._shop.get(key, ())) == 1:
            self._shop[key].append(treatment.time)

    def fault_type(self, incident: Incident) -> str | None:
        cause = incident.cause
        if incident.merged_into or cause.component.node is None:
            return None
        stopped = incident.decision.when == "now" and cause.origin in ("hardware", "firmware")
        return _BY_CAUSE.get(cause.kind, "gpu_halt" if stopped else None)

    def history(self) -> RecordedHistory:
        start = min(self.times[0], *(incident.opened_at for incident in self.incidents.values()))
        recorded = tuple(
            filter(None, (self._recorded(incident, start) for incident in self.incidents.values()))
        )
        length = (self.times[1] - start).total_seconds() + HOUR
        history = RecordedHistory(recorded, length, len(self._nodes | {fault.node for fault in recorded}))
        return replace(history, jobs=tuple(filter(None, map(_submitted, self._jobs.values()))))

    def _recorded(self, incident: Incident, start: datetime) -> Recorded | None:
        name, node = self.fault_type(incident), incident.cause.component.node or ""
        if name is None:
            return None
        fault = Recorded((incident.opened_at - start).total_seconds(), node, name)
        key = incident.id, node
        if FAULT_TYPES[name].nature in ("noise", "bug") or key not in self._remedies:
            return fault
        shop = self._shop.get(key, ())
        outage = (shop[1] - shop[0]).total_seconds() if len(shop) == 2 else None
        return fault._replace(cure=self._remedies[key], outage=outage)


def _submitted(runs: dict[str, Job]) -> Submitted | None:
    gpus = max(run.gpus or 0 for run in runs.values())
    work = sum(((run.ended or run.started) - run.started).total_seconds() for run in runs.values())
    return Submitted(ceil(gpus / GPUS), max(work, MINUTE)) if gpus >= GPUS else None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise HeelerError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise HeelerError(f"{path} is larger than 256 MiB")
    return webencodings.decode(content, "utf-8")[0]

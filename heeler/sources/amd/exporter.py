"""Pages of AMD's device metrics exporter, in Prometheus's text format."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from math import isfinite

from heeler.errors import BadInput
from heeler.events.facts import Scrape
from heeler.events.hardware import Gpu, Versions
from heeler.events.vendors import AMD
from heeler.sources.amd import fields
from heeler.sources.input import metric_lines, normalise
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_ANY_SAMPLE = re.compile(r"^(?:\w+_)?gpu_\w+\{[^}\n]*\bgpu_id=", re.MULTILINE)
_WHOLE_GPU = ("", "0", "NA")  # on a partitioned GPU, only the first partition has its readings
_VERSIONS = {"driver": "driver_version", "vbios": "vbios_version"}
_BLANK = (2**16 - 1, 2**32 - 1, 2**64 - 1)  # amd-smi's marks for "no value"
_labels = lru_cache(maxsize=4096)(metric_lines.labels)


@dataclass
class _Page:
    gpus: dict[int, Gpu] = field(default_factory=dict)
    columns: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    versions: dict[str, set[str | None]] = field(default_factory=lambda: defaultdict(set))


def recognises(text: str) -> bool:
    return "gpu_id=" in text and "DCGM_" not in text and _ANY_SAMPLE.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    pages: dict[tuple[str, datetime | None], _Page] = defaultdict(_Page)
    for number, line in lines(blocks):
        if not (filled := fields.filled_by(line.partition("{")[0].strip())):
            continue
        with reading.record(number, line):
            _, text, value, time = metric_lines.sample(line)
            labels = _labels(text)
            if not re.fullmatch(r"[0-9]{1,2}", labels.get("gpu_id", "")):
                raise BadInput(f"the label gpu_id={labels.get('gpu_id', '')!r:.60} is not a GPU index")
            if labels.get("gpu_partition_id", "") in _WHOLE_GPU:
                page = pages[reading.context.host(labels.get("hostname")), time]
                reading.make_room(len(pages))
                _add(page, filled, labels, value)
    for (node, time), page in pages.items():
        rows = sorted(page.gpus)
        columns = {name: tuple(map(column.get, rows)) for name, column in page.columns.items()}
        gpus = normalise.distinct([page.gpus[row] for row in rows])
        reading.observe(Scrape(node=node, gpus=gpus, fields=columns, vendor=AMD.name), time)
        if versions := normalise.versions(page.versions):
            reading.observe(Versions(node=node, source=AMD.exporter, versions=versions), time)


def _add(page: _Page, filled: tuple[str, ...], labels: dict[str, str], value: float) -> None:
    index = int(labels["gpu_id"])
    if index not in page.gpus:
        serial, uuid = (normalise.mark(labels.get(key)) for key in ("serial_number", "gpu_uuid"))
        page.gpus[index] = Gpu(index, uuid, serial=serial)
        for name, key in _VERSIONS.items():
            page.versions[name].add(labels.get(key))
    # One corrected error needs nothing, and its AFID would hide a lower one that is fatal.
    is_corrected = labels.get("severity", "").lower() == "non_fatal_corrected"
    is_another_clock = not labels.get("clock_type", "system").lower().endswith("system")
    if is_corrected or is_another_clock or not isfinite(value) or value in map(float, _BLANK):
        return
    for name in filled:
        column = page.columns[name]
        if (known := fields.generation(value) if name == AMD.roles.link_generation else value) is not None:
            column[index] = max(known, column.get(index, known))

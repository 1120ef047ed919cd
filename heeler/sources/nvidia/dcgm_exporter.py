"""dcgm-exporter's pages, in Prometheus's text format, with or without time stamps."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from math import isfinite
from typing import NamedTuple

from heeler.errors import BadInput
from heeler.events.component import pci_address
from heeler.events.dcgm_fields import usual_name, usual_value
from heeler.events.facts import Scrape
from heeler.events.hardware import Gpu, Versions
from heeler.sources.host import mixed_log
from heeler.sources.input import metric_lines, normalise
from heeler.sources.input.document import Block
from heeler.sources.reading import Context, Reading, lines

_ANY_SAMPLE = re.compile(r"^[ \t]*(?:DCGM_\w+\{|# (?:HELP|TYPE) DCGM_)", re.MULTILINE)
_NODE_LABELS = ("node", "kubernetes_node", "nodename", "hostname")
_VERSION_LABELS = {"driver": "dcgm_fi_driver_version", "vbios": "dcgm_fi_dev_vbios_version"}
_RENAMED_LABELS = {  # in dcgm-exporter 4.9
    "dcgm_fi_system_driver_version": "dcgm_fi_driver_version",
    "dcgm_fi_dev_board_serial": "dcgm_fi_dev_serial",
}
POWER_LIMITS = ("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", "DCGM_FI_DEV_POWER_MGMT_LIMIT")

# DCGM marks "no value" with the last sixteen numbers of each type (dcgm_structs.h).
LEAST_BLANK = 0x7FFFFFF0
_BLANK_INT32 = range(LEAST_BLANK, LEAST_BLANK + 16)
_BLANK_FLOAT = 140737488355328
_BLANK_INT64 = float(0x7FFFFFFFFFFFFFF0)


@dataclass
class _Page:
    """One node's samples at one moment, by the index of the GPU."""

    gpus: dict[int, Gpu] = field(default_factory=dict)
    columns: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    versions: set[tuple[str, str]] = field(default_factory=set)


class Series(NamedTuple):
    host: str | None
    gpu: Gpu | None
    versions: tuple[tuple[str, str], ...] = ()


def recognises(text: str) -> bool:
    return _ANY_SAMPLE.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    pages: dict[tuple[str, datetime | None], _Page] = defaultdict(_Page)
    hosts: dict[str | None, str] = {}  # by UUID, for the series that leave the host out
    for number, line in lines(mixed_log.searched(blocks, reading)):
        if not line.lstrip().startswith("DCGM_"):
            continue
        with reading.record(number, line):
            name, (host, gpu, versions), value, time = sample(line)
            if gpu is None or gpu.index is None:
                continue
            if host and gpu.uuid:
                hosts[gpu.uuid] = host
            page = pages[_node(host or hosts.get(gpu.uuid), reading.context), time]
            reading.make_room(len(pages))
            known = page.gpus.setdefault(gpu.index, gpu)
            if known is not gpu:
                best = gpu if gpu.address else known
                page.gpus[gpu.index] = replace(best, mig=True) if known.mig != gpu.mig else best
            page.versions.update(versions)
            column = page.columns[usual_name(name)]
            if value is not None:
                # MIG repeats a series for each instance, and NVLink for each link: they are not to be summed.
                column[gpu.index] = max(value, column.get(gpu.index, value))
    for (node, time), page in pages.items():
        _observe(node, time, page, reading)


def _observe(node: str, time: datetime | None, page: _Page, reading: Reading) -> None:
    rows = sorted(page.gpus)
    fields = {name: tuple(map(column.get, rows)) for name, column in page.columns.items()}
    reading.observe(Scrape(node=node, gpus=tuple(page.gpus[row] for row in rows), fields=fields), time)
    seen = {name: [value for key, value in page.versions if key == name] for name in _VERSION_LABELS}
    limits = next(filter(None, map(page.columns.get, POWER_LIMITS)), {})
    if versions := normalise.versions({**seen, "power_limit": [f"{watts:.0f}" for watts in limits.values()]}):
        reading.observe(Versions(node=node, source="dcgm", versions=versions), time)


def sample(line: str) -> tuple[str, Series, float | None, datetime | None]:
    """The name is as it was written, and the value is in the field's usual unit."""
    name, labels, value, time = metric_lines.sample(line)
    return name, _series(labels), None if is_blank(value) else usual_value(name, value), time


@lru_cache(maxsize=4096)
def _series(text: str) -> Series:
    labels = {_RENAMED_LABELS.get(key, key): value for key, value in metric_lines.labels(text).items()}
    host = next(filter(None, map(labels.get, _NODE_LABELS)), None)
    if "gpu" not in labels:  # a series about an NVSwitch or a CPU
        return Series(host, None)
    if not re.fullmatch(r"[0-9]{1,2}", labels["gpu"]):
        raise BadInput(f"the label gpu={labels['gpu']!r:.60} is not a GPU index")
    address = pci_address(labels["pci_bus_id"]) if labels.get("pci_bus_id") else None
    uuid = normalise.uuid(labels.get("uuid") or labels.get("gpu_uuid"))
    serial = normalise.mark(labels.get("dcgm_fi_dev_serial"))
    gpu = Gpu(int(labels["gpu"]), uuid, address, serial, mig=True if labels.get("gpu_i_id") else None)
    return Series(
        host, gpu, tuple((name, labels[key]) for name, key in _VERSION_LABELS.items() if key in labels)
    )


def _node(host: str | None, context: Context) -> str:
    """The node that a series is about. In Kubernetes, `Hostname` can be the name of the exporter's pod."""
    return context.host(None if host and "dcgm-exporter" in host and context.fallback_node else host)


def is_blank(value: float) -> bool:
    return (
        not isfinite(value)
        or int(value) in _BLANK_INT32
        or 0 <= value - _BLANK_FLOAT < 16
        or value >= _BLANK_INT64
    )

"""Recognise an input by its content, and hand it to its reader."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, Generic, TypeVar
from xml.etree.ElementTree import Element

from heeler.clients.json_text import parse_json
from heeler.errors import BadInput, OverLimit, explain
from heeler.events.record import plain
from heeler.events.signals import MOST_CONTENT
from heeler.sources import alertmanager, inventory
from heeler.sources.bmc import freeipmi, ipmitool, redfish_gpus, redfish_logs, redfish_sensors
from heeler.sources.fabric import ibnetdiscover, ibstat, port_counters
from heeler.sources.host import hwloc, kernel_log, libvirt, lspci, mixed_log, sysfs
from heeler.sources.input.document import Block, Document, SizeLimit
from heeler.sources.input.safe_xml import parse_xml
from heeler.sources.kubernetes import nodes, pods
from heeler.sources.nvidia import (
    bug_report,
    dcgm_exporter,
    dcgmi,
    fabric_manager,
    smi_nvlink,
    smi_query,
    smi_topo,
)
from heeler.sources.reading import BAD_RECORD, Reading
from heeler.sources.slurm import daemon_log, sacct, scontrol_json, scontrol_text, topology_conf
from heeler.sources.workload import nccl_log, nccl_tests, nccl_topology, tenant_reports, vllm

Sample = TypeVar("Sample")
Content = TypeVar("Content")

UNKNOWN_TEXT = "it is text of no known format"
NOT_TEXT = "it is binary, or text of no known format"

_JSON = re.compile(r'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[\[\]{"]|$))')
_XML = re.compile(r"\s*<(?:\?xml|!--|!DOCTYPE|(?:system|topology|domain|nvidia_smi_log)[\s>])")


@dataclass(frozen=True)
class Format(Generic[Sample, Content]):
    name: str
    source: str
    recognises: Callable[[Sample], bool]
    read: Callable[[Content, Reading], None]
    whole: bool = False  # it is held in memory, and is known by its start


_REPORTS = Format("tenant-reports", "tenant", tenant_reports.recognises, tenant_reports.read)
_JSON_REPORTS = Format("tenant-reports", "tenant", tenant_reports.recognises_json, tenant_reports.read_json)

# The first that recognises an input takes it, so those with the surest signs come first.
TEXT: tuple[Format[str, Iterable[Block]], ...] = (
    _REPORTS,
    Format("nvidia-bug-report", "kernel", bug_report.recognises, bug_report.read),
    Format("dcgm-exporter", "dcgm", dcgm_exporter.recognises, dcgm_exporter.read),
    Format("slurm", "scheduler", scontrol_text.recognises, scontrol_text.read, whole=True),
    Format("ipmi-sel", "bmc", ipmitool.recognises, ipmitool.read),
    Format("freeipmi-sel", "bmc", freeipmi.recognises, freeipmi.read),
    Format("fabric-manager", "fabric-manager", fabric_manager.recognises, fabric_manager.read),
    Format("kernel", "kernel", kernel_log.recognises, mixed_log.read),
    Format("nccl-tests", "tenant", nccl_tests.recognises, nccl_tests.read, whole=True),
    Format("vllm", "tenant", vllm.recognises, vllm.read),
    Format("nccl", "tenant", nccl_log.recognises, mixed_log.read),
    Format("slurm-log", "scheduler", daemon_log.recognises, daemon_log.read),
    Format("sacct", "scheduler", sacct.recognises, sacct.read, whole=True),
    Format("dcgmi", "dcgmi", dcgmi.recognises, dcgmi.read, whole=True),
    Format("nvidia-smi-nvlink", "nvlink", smi_nvlink.recognises, smi_nvlink.read, whole=True),
    Format(
        "perfquery", "perfquery", port_counters.recognises_perfquery, port_counters.read_perfquery, whole=True
    ),
    Format("sysfs-ports", "ibstat", port_counters.recognises_sysfs, port_counters.read_sysfs, whole=True),
    Format("nvidia-smi", "driver", smi_query.recognises, smi_query.read, whole=True),
    Format("nvidia-smi-topo", "pcie", smi_topo.recognises, smi_topo.read, whole=True),
    Format("ibnetdiscover", "fabric", ibnetdiscover.recognises, ibnetdiscover.read, whole=True),
    Format("ibstat", "ibstat", ibstat.recognises, ibstat.read, whole=True),
    Format("sysfs", "pcie", sysfs.recognises, sysfs.read, whole=True),
    Format("lspci", "pcie", lspci.recognises, lspci.read, whole=True),
    Format("slurm-topology", "scheduler", topology_conf.recognises, topology_conf.read, whole=True),
    Format("inventory", "inventory", inventory.recognises, inventory.read, whole=True),
)
JSON: tuple[Format[Any, Any], ...] = (
    Format("slurm-json", "scheduler", scontrol_json.recognises, scontrol_json.read),
    Format("sacct-json", "scheduler", sacct.recognises_json, sacct.read_json),
    Format("dcgmi-json", "dcgmi", dcgmi.recognises_json, dcgmi.read_json),
    Format("alertmanager", "alertmanager", alertmanager.recognises, alertmanager.read),
    Format("redfish", "bmc", redfish_logs.recognises, redfish_logs.read),
    Format("redfish-processors", "bmc", redfish_gpus.recognises, redfish_gpus.read),
    Format("redfish-sensors", "bmc", redfish_sensors.recognises, redfish_sensors.read),
    Format("kubernetes-pods", "scheduler", pods.recognises, pods.read),
    Format("kubernetes-nodes", "scheduler", nodes.recognises, nodes.read),
    _JSON_REPORTS,
)
XML: tuple[Format[Element, Element], ...] = (
    Format("nccl-topology", "pcie", nccl_topology.recognises, nccl_topology.read),
    Format("hwloc", "pcie", hwloc.recognises, hwloc.read),
    Format("libvirt", "libvirt", libvirt.recognises, libvirt.read),
    Format("nvidia-smi-xml", "driver", smi_query.recognises_xml, smi_query.read_xml),
)


def read(
    stream: IO[bytes],
    reading: Reading,
    progress: Callable[[int], None] = lambda _: None,
    keep_start: bool = False,
    size_limit: SizeLimit = "file_bytes",
) -> None:
    """Fill in `reading`. Bad input is noted there, and what was read before it is kept.

    `keep_start` is for input that exists nowhere else. A stray file in a folder may hold secrets.
    """
    limits = reading.context.limits
    try:
        document = Document(stream, limits, progress, size_limit)
        reading.start = document.head[: MOST_CONTENT + 1] if keep_start else ""
        too_long = f"the line is over {limits.line_bytes:,} bytes (limits.line_bytes)"
        document.on_long_line = lambda number, line: reading.reject(number, too_long, line)
        if reading.context.tenant:
            _read_reports(document, reading)
        elif _JSON.match(document.head) and not _REPORTS.recognises(document.head):
            _read_json(document, reading)
        elif _XML.match(document.head):
            _read_xml(document, reading)
        else:
            _read_text(document, reading)
    except (*BAD_RECORD, OverLimit) as error:
        reading.problem = plain(explain(error), 1000)
    except OSError as error:
        reading.problem = unreadable(error)
    if reading.skipped and not reading.records and not reading.problem:
        reading.problem = (
            f"nothing in it could be read ({reading.rejects[0].where}: {reading.rejects[0].reason})"
        )
    if reading.problem and not reading.records:
        reading.format = None


def unreadable(error: OSError) -> str:
    return f"it cannot be read: {error.strerror or error}"


def _read_reports(document: Document, reading: Reading) -> None:
    """Read a tenant's reports.

    No other reader sees what a tenant sends, so it cannot pass for a kernel or a scheduler.
    """
    refusal = "a tenant's token may send only tenant reports"
    if _REPORTS.recognises(document.head):
        reading.format, reading.source = _REPORTS.name, _REPORTS.source
        _REPORTS.read(document.blocks(), reading)
    elif _JSON.match(document.head):
        _read_value(parse_json(document.text(), document.limits), [_JSON_REPORTS], refusal, reading)
    else:
        raise BadInput(refusal)


def _read_json(document: Document, reading: Reading) -> None:
    try:
        value = parse_json(document.text(), document.limits)
    except BadInput:
        if not nccl_log.recognises(document.head):  # a job's output may well begin with a line of JSON
            raise
        _read_text(document, reading)
        return
    known = "Redfish, Slurm's, Kubernetes nodes or pods, Alertmanager's, or tenant reports"
    _read_value(value, JSON, f"it is JSON of no known format: not {known}", reading)


def _read_xml(document: Document, reading: Reading) -> None:
    root, reading.problem = parse_xml(document.text(), document.limits)
    unknown = "it is XML of no known format: not NCCL's, hwloc's, libvirt's or nvidia-smi's"
    _read_value(root, XML, reading.problem or unknown, reading)


def _read_value(
    value: Content, formats: Iterable[Format[Content, Content]], unknown: str, reading: Reading
) -> None:
    format = next((format for format in formats if format.recognises(value)), None)
    if format is None:
        raise BadInput(unknown)
    reading.format, reading.source = format.name, format.source
    format.read(value, reading)


def _read_text(document: Document, reading: Reading) -> None:
    blocks = document.blocks()
    # The lines that give a log away can come long after its start.
    for block in blocks:
        candidates = (format for format in TEXT if block.number == 1 or not format.whole)
        if format := next((format for format in candidates if format.recognises(block.text)), None):
            reading.format, reading.source = format.name, format.source
            rest = chain([block], blocks)
            format.read(_within_whole_limit(rest, document) if format.whole else rest, reading)
            return
    if not reading.skipped:
        raise BadInput(NOT_TEXT if "\N{REPLACEMENT CHARACTER}" in document.head else UNKNOWN_TEXT)


def _within_whole_limit(blocks: Iterable[Block], document: Document) -> Iterator[Block]:
    for block in blocks:
        document.must_fit_in_memory()
        yield block

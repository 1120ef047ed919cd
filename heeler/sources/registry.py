"""Recognise an input by its content, and hand it to its reader."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any, Generic, TypeVar
from xml.etree.ElementTree import Element

from heeler.clients.json_text import parse_json
from heeler.errors import BadInput, OverLimit, explain
from heeler.events.record import plain
from heeler.events.signals import MOST_CONTENT
from heeler.sources import alertmanager, cloud_notices, inventory
from heeler.sources.amd import cper
from heeler.sources.amd import exporter as amd_exporter
from heeler.sources.amd import smi as amd_smi
from heeler.sources.bmc import freeipmi, ipmitool, redfish_gpus, redfish_logs, redfish_sensors
from heeler.sources.fabric import ethtool, ibnetdiscover, ibstat, lldp, port_counters
from heeler.sources.host import hwloc, kernel_log, libvirt, lspci, mixed_log, sysfs
from heeler.sources.input import sections
from heeler.sources.input.document import Block, Document, SizeLimit
from heeler.sources.input.safe_xml import parse_xml
from heeler.sources.kubernetes import describe, nodes, pods
from heeler.sources.nvidia import (
    bug_report,
    dcgm_exporter,
    dcgmi,
    fabric_manager,
    smi_nvlink,
    smi_query,
    smi_table,
    smi_topo,
)
from heeler.sources.reading import BAD_RECORD, Reading
from heeler.sources.signals import subject_of
from heeler.sources.slurm import daemon_log, sacct, scontrol_json, scontrol_text, tables, topology_conf
from heeler.sources.workload import (
    flight_recorder,
    job_output,
    nccl_log,
    nccl_ras,
    nccl_tests,
    nccl_topology,
    paired_tests,
    py_spy,
    tenant_reports,
    vllm,
)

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
_STACKS = Format("stacks", "tenant", py_spy.recognises_probe, py_spy.read_probe, whole=True)
_DUMPS = Format("dumps", "tenant", flight_recorder.recognises_probe, flight_recorder.read_probe, whole=True)
_JSON_REPORTS = Format("tenant-reports", "tenant", tenant_reports.recognises_json, tenant_reports.read_json)
_SMI_TABLE = Format("nvidia-smi-table", "driver", smi_table.recognises, smi_table.read, whole=True)
# Any other program's log, or a job's output. The rules in force decide whether a text is one.
_LOG: Format[str, Iterable[Block]] = Format("log", "program", lambda _: False, mixed_log.read)
_MIXED = "mixed"
# With no prompt between them, these show where one command's output ends and the next one's starts.
_DATE_LINE = r"^(?:\w{3} \w{3} [ \d]\d [\d:]{8} \d{4} *\n)?"
_HEADINGS = (
    re.compile(rf"{_DATE_LINE}\+-+\+ *\n\| NVIDIA-SMI \d", re.MULTILINE),
    re.compile(rf"{_DATE_LINE}(?:{tables.SINFO.pattern}|{tables.SQUEUE.pattern})", re.MULTILINE),
    describe.TABLE,
)

# The first that recognises an input takes it, so those with the surest signs come first.
TEXT: tuple[Format[str, Iterable[Block]], ...] = (
    _STACKS,
    _DUMPS,
    _REPORTS,
    Format("paired-tests", "validation", paired_tests.recognises, paired_tests.read, whole=True),
    Format("nvidia-bug-report", "kernel", bug_report.recognises, bug_report.read),
    Format("dcgm-exporter", "dcgm", dcgm_exporter.recognises, dcgm_exporter.read),
    Format("amd-exporter", "amd-exporter", amd_exporter.recognises, amd_exporter.read),
    Format("amd-cper", "driver", cper.recognises, cper.read, whole=True),
    Format("ethtool", "ethtool", ethtool.recognises, ethtool.read, whole=True),
    Format("slurm", "scheduler", scontrol_text.recognises, scontrol_text.read, whole=True),
    Format("sinfo", "scheduler", tables.recognises_sinfo, tables.read_sinfo, whole=True),
    Format("squeue", "scheduler", tables.recognises_squeue, tables.read_squeue, whole=True),
    Format(
        "kubectl-describe",
        "scheduler",
        describe.recognises_description,
        describe.read_description,
        whole=True,
    ),
    Format("kubectl-nodes", "scheduler", describe.recognises_table, describe.read_table, whole=True),
    Format("ipmi-sel", "bmc", ipmitool.recognises, ipmitool.read),
    Format("freeipmi-sel", "bmc", freeipmi.recognises, freeipmi.read),
    Format("fabric-manager", "fabric-manager", fabric_manager.recognises, mixed_log.read),
    Format("kernel", "kernel", kernel_log.recognises, mixed_log.read),
    Format("nccl-tests", "tenant", nccl_tests.recognises, nccl_tests.read, whole=True),
    Format("vllm", "tenant", vllm.recognises, vllm.read),
    Format("nccl-ras", "tenant", nccl_ras.recognises, nccl_ras.read, whole=True),
    Format("nccl", "tenant", nccl_log.recognises, mixed_log.read),
    Format("slurm-log", "scheduler", daemon_log.recognises, mixed_log.read),
    Format("job-output", "tenant", job_output.recognises, mixed_log.read),
    Format("py-spy", "tenant", py_spy.recognises, py_spy.read, whole=True),
    Format("sacct", "scheduler", sacct.recognises, sacct.read, whole=True),
    Format("dcgmi", "dcgmi", dcgmi.recognises, dcgmi.read, whole=True),
    Format("nvidia-smi-nvlink", "nvlink", smi_nvlink.recognises, smi_nvlink.read, whole=True),
    Format(
        "perfquery", "perfquery", port_counters.recognises_perfquery, port_counters.read_perfquery, whole=True
    ),
    Format("sysfs-ports", "ibstat", port_counters.recognises_sysfs, port_counters.read_sysfs, whole=True),
    Format("nvidia-smi", "driver", smi_query.recognises, smi_query.read, whole=True),
    _SMI_TABLE,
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
    Format("cloud-notices", "cloud", cloud_notices.recognises, cloud_notices.read),
    Format("redfish", "bmc", redfish_logs.recognises, redfish_logs.read),
    Format("redfish-processors", "bmc", redfish_gpus.recognises, redfish_gpus.read),
    Format("redfish-sensors", "bmc", redfish_sensors.recognises, redfish_sensors.read),
    Format("kubernetes-pods", "scheduler", pods.recognises, pods.read),
    Format("kubernetes-nodes", "scheduler", nodes.recognises, nodes.read),
    Format(flight_recorder.NAME, "tenant", flight_recorder.recognises_json, flight_recorder.read_json),
    Format("nccl-ras-json", "tenant", nccl_ras.recognises_json, nccl_ras.read_json),
    Format("py-spy-json", "tenant", py_spy.recognises_json, py_spy.read_json),
    Format("amd-smi", "driver", amd_smi.recognises, amd_smi.read),
    Format("lldp", "lldp", lldp.recognises, lldp.read),
    _JSON_REPORTS,
)
XML: tuple[Format[Element, Element], ...] = (
    Format("nccl-topology", "pcie", nccl_topology.recognises, nccl_topology.read),
    Format("hwloc", "pcie", hwloc.recognises, hwloc.read),
    Format("libvirt", "libvirt", libvirt.recognises, libvirt.read),
    Format("nvidia-smi-xml", "driver", smi_query.recognises_xml, smi_query.read_xml),
)

NAMES = tuple(sorted({format.name for formats in ((*TEXT, _LOG), JSON, XML) for format in formats}))


def read(
    stream: IO[bytes],
    reading: Reading,
    progress: Callable[[int], None] = lambda _: None,
    keep_start: bool = False,
    size_limit: SizeLimit = "file_bytes",
    may_be_pasted: bool = False,
) -> None:
    """Fill in `reading`. Bad input is noted there, and what was read before it is kept.

    `keep_start` is for input that exists nowhere else. A stray file in a folder may hold secrets.
    `may_be_pasted` is for input that a person gives, which may hold the output of several commands.
    """
    limits = reading.context.limits
    try:
        document = Document(stream, limits, progress, size_limit)
        reading.start = document.head[: MOST_CONTENT + 1] if keep_start else ""
        too_long = f"the line is over {limits.line_bytes:,} bytes (limits.line_bytes)"
        document.on_long_line = lambda number, line: reading.reject(number, too_long, line)
        if reading.context.tenant:
            _read_reports(document, reading)
        elif document.pickle:
            flight_recorder.read_pickle(document.pickle, reading)
            if not reading.context.among_many:
                flight_recorder.finish(reading)
        elif reading.context.format:
            _read_as(reading.context.format, document, reading)
        elif may_be_pasted and (pasted := _pasted_sections(document, reading)):
            _read_sections(pasted, reading)
        elif _JSON.match(document.head) and not any(
            one.recognises(document.head) for one in (_STACKS, _DUMPS, _REPORTS)
        ):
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


def read_job_output(stream: IO[bytes], reading: Reading) -> None:
    """Read only what a job may say of itself. A job prints anything, so what cannot be read is no fault."""
    reading.format, reading.source = "job-output", "tenant"
    with suppress(*BAD_RECORD, OverLimit):
        mixed_log.read(
            Document(stream, reading.context.limits, lambda _: None, "file_bytes").blocks(), reading
        )
    job = f"job/{reading.context.job}"
    reading.observations = [one for one in reading.observations if subject_of(one.fact) == job]
    reading.rejects, reading.skipped = [], 0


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
        # A job's output may well begin with a line of JSON.
        if not (
            nccl_log.recognises(document.head) or job_output.recognises(document.head) or reading.context.job
        ):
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
        if format := _text_format(block.text, reading, is_start=block.number == 1):
            reading.format, reading.source = format.name, format.source
            rest = chain([block], blocks)
            format.read(_within_whole_limit(rest, document) if format.whole else rest, reading)
            return
    if not reading.skipped:
        raise BadInput(NOT_TEXT if "\N{REPLACEMENT CHARACTER}" in document.head else UNKNOWN_TEXT)


def _text_format(text: str, reading: Reading, is_start: bool) -> Format[str, Iterable[Block]] | None:
    candidates = (format for format in TEXT if is_start or not format.whole)
    format = next((format for format in candidates if format.recognises(text)), None)
    if format is _SMI_TABLE and reading.context.job:  # many jobs print it before they start
        format = None
    return format or (_LOG if kernel_log.recognises_a_programs(text, reading.context) else None)


def _read_as(name: str, document: Document, reading: Reading) -> None:
    """Read an input in the format that its user has named."""
    format: Format[Any, Any] = next(one for one in (*TEXT, _LOG, *JSON, *XML) if one.name == name)
    reading.format, reading.source = format.name, format.source
    if format in JSON:
        value = parse_json(document.text(), document.limits)
        _read_value(value, [format], f"it is JSON, but not {name}", reading)
    elif format in XML:
        root, reading.problem = parse_xml(document.text(), document.limits)
        _read_value(root, [format], reading.problem or f"it is XML, but not {name}", reading)
    else:
        format.read(
            _within_whole_limit(document.blocks(), document) if format.whole else document.blocks(), reading
        )
    if not reading.records and not reading.skipped:
        raise BadInput(f"it holds nothing in the format {name}")


def _pasted_sections(document: Document, reading: Reading) -> list[sections.Section]:
    """Empty unless it is a short text that prompts or headings divide. What a job prints is one log."""
    if reading.context.job or not document.is_short or _REPORTS.recognises(document.head):
        return []
    if bug_report.recognises(document.head) or _JSON.match(document.head) or _XML.match(document.head):
        return []
    text = document.as_typed()
    found = sections.split(text, _HEADINGS)
    return found if len(found) > 1 or (found and found[0].block.text.strip() != text.strip()) else []


def _read_sections(pasted: list[sections.Section], reading: Reading) -> None:
    """Read each section in its own format. Remarks between them are passed over."""
    context, names = reading.context, list[str]()
    for block, host in pasted:
        reading.context = replace(context, fallback_node=host or context.fallback_node)
        reading.format, earlier = None, len(reading.observations)
        try:
            _read_section(block, reading)
        except BadInput as error:
            reading.reject(block.number, explain(error), block.text)
        if reading.format and (
            reading.format != _LOG.name or len(reading.observations) > earlier or not names
        ):
            names.append(reading.format)
    reading.context = context
    if not names:
        raise BadInput(UNKNOWN_TEXT)
    reading.format = names[0] if len(set(names)) == 1 else _MIXED


def _read_section(block: Block, reading: Reading) -> None:
    if _JSON.match(block.text):
        _read_value(
            parse_json(block.text, reading.context.limits), JSON, "it is JSON of no known format", reading
        )
    elif (
        format := _SMI_TABLE if smi_table.recognises(block.text) else _text_format(block.text, reading, True)
    ):
        reading.format, reading.source = format.name, format.source
        format.read([block], reading)


def _within_whole_limit(blocks: Iterable[Block], document: Document) -> Iterator[Block]:
    for block in blocks:
        document.must_fit_in_memory()
        yield block

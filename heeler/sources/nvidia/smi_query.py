"""`nvidia-smi -q`, as text or XML: each GPU's names, versions, NVLink clique and health."""

import re
from collections.abc import Iterable
from dataclasses import replace
from xml.etree.ElementTree import Element

from heeler.events.component import pci_address
from heeler.events.facts import Node, Scrape
from heeler.events.hardware import Gpu, Gpus, Versions
from heeler.sources.host import mixed_log
from heeler.sources.input import normalise, timestamps
from heeler.sources.input.document import Block
from heeler.sources.nvidia import smi_health
from heeler.sources.reading import Reading, lines

_SIGN = re.compile(r"=NVSMI LOG=|^Attached GPUs +:", re.MULTILINE)
_GPU = re.compile(r"\s*GPU ([0-9A-Fa-f]{4,8}:[0-9A-Fa-f:.]+)\s*")
_MIG = {"Enabled": True, "Disabled": False}
_SXM_SLOTS = [str(number) for number in range(1, 9)]

_Fields = dict[str, str]  # the first value of each field, by its name and by section/name


def recognises(text: str) -> bool:
    return _SIGN.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    header: _Fields = {}
    gpus: dict[str, _Fields] = {}
    fields = header
    sections: list[tuple[int, str]] = []  # those that the line lies in, with their indents
    for _, line in lines(mixed_log.searched(blocks, reading)):
        if gpu := _GPU.fullmatch(line):
            fields = gpus.setdefault(gpu[1], {})
        else:
            name, _, value = line.partition(" : ")
            indent = len(name) - len(name.lstrip())
            sections = [*(section for section in sections if section[0] < indent), (indent, _key(name))]
            for key in (_key(name), "/".join(section for _, section in sections[-2:])):
                fields.setdefault(key, value.strip())
    _observe(header, gpus, reading)


def recognises_xml(root: Element) -> bool:
    return root.tag == "nvidia_smi_log"


def read_xml(root: Element, reading: Reading) -> None:
    gpus = {gpu.get("id", ""): _fields(gpu.iter()) for gpu in root.iterfind("gpu")}
    _observe(_fields([root]), gpus, reading)


def _fields(sections: Iterable[Element]) -> _Fields:
    fields: _Fields = {}
    for parent in sections:
        for element in parent:
            for key in (_key(element.tag), f"{_key(parent.tag)}/{_key(element.tag)}"):
                fields.setdefault(key, (element.text or "").strip())
    return fields


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _observe(header: _Fields, pages: dict[str, _Fields], reading: Reading) -> None:
    node, time = reading.context.host(), timestamps.ctime(header.get("timestamp", ""), reading.context)
    whole = header.get("attachedgpus") == str(len(pages))  # with -i, the order does not give the index
    # On an eight-GPU board the module id is the number of the SXM socket, which is how the BMC names a GPU.
    socketed = sorted(fields.get("moduleid", "") for fields in pages.values()) == _SXM_SLOTS
    gpus, rows = [], []
    for index, (address, fields) in enumerate(pages.items()):
        with reading.record(f"GPU {index}", address):
            gpu = Gpu(
                index=index if whole else None,
                uuid=normalise.uuid(fields.get("uuid") or fields.get("gpuuuid")),
                address=pci_address(address),
                serial=normalise.mark(fields.get("serial") or fields.get("serialnumber")),
                mig=_MIG.get(fields.get("currentmig") or fields.get("migmode/current", "")),
            )
            gpus.append(replace(gpu, slot=f"GPU_SXM_{fields['moduleid']}") if socketed else gpu)
            rows.append(smi_health.health(fields))
    if gpus:
        reading.observe(Gpus(node=node, source="nvidia-smi", gpus=normalise.distinct(gpus)), time)
        columns = {name: tuple(row.get(name) for row in rows) for name in sorted(set().union(*rows))}
        reading.observe(Scrape(node=node, gpus=tuple(gpus), fields=columns), time)
    seen = {
        "driver": [header.get("driverversion")],
        "vbios": [fields.get("vbiosversion") for fields in pages.values()],
        "power_limit": [
            fields.get("currentpowerlimit") or fields.get("powerlimit") for fields in pages.values()
        ],
    }
    if versions := normalise.versions(seen):
        reading.observe(Versions(node=node, source="nvidia-smi", versions=versions), time)
    if cliques := sorted(filter(None, map(_clique, pages.values()))):
        reading.observe(Node(source="driver", name=node, domain=cliques[len(cliques) // 2]), time)


def _clique(fields: _Fields) -> str | None:
    """Spelled as in the Kubernetes label nvidia.com/gpu.clique."""
    cluster, clique = normalise.mark(fields.get("clusteruuid")), fields.get("cliqueid", "")
    return f"{cluster}.{clique[:10]}" if cluster and clique.isdecimal() else None

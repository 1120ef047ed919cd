"""hwloc's XML, as `lstopo --of xml` writes it."""

import re
from xml.etree.ElementTree import Element

from heeler.errors import BadInput
from heeler.events.component import gpu_by_index, pci_address
from heeler.events.hardware import Gpu, Gpus
from heeler.events.record import plain
from heeler.sources.host import pci
from heeler.sources.input import normalise
from heeler.sources.reading import Reading

_TYPE = re.compile(r"([0-9a-f]{4}) \[([0-9a-f]{4}):([0-9a-f]{4})\]", re.IGNORECASE)
_NVML = re.compile(r"nvml(\d{1,3})")


def recognises(root: Element) -> bool:
    return root.tag == "topology" and root.find("object") is not None


def read(root: Element, reading: Reading) -> None:
    machine = root.find("object")
    reading.name_host(_info(machine).get("HostName") if machine is not None else None)
    tree = _Tree(reading)
    tree.walk(root, None, None)
    numa = (_numa(element) for element in root.iter("object"))
    pci.observe(tree.functions, "hwloc", reading, (number for number in numa if number is not None))
    if tree.gpus:
        reading.observe(Gpus(node=reading.context.host(), source="hwloc", gpus=normalise.distinct(tree.gpus)))


class _Tree:
    def __init__(self, reading: Reading) -> None:
        self.functions: list[pci.Function] = []
        self.gpus: list[Gpu] = []
        self._reading = reading

    def walk(self, above: Element, parent: pci.Function | None, numa: int | None) -> None:
        children = above.findall("object")
        # From hwloc 2, memory hangs beside the bridges that are near it; before, it stood above them.
        near = (_numa(element) for element in (above, *children))
        numa = next((number for number in near if number is not None), numa)
        for element in children:
            function = parent
            if "pci_busid" in element.attrib:
                with self._reading.record(f"device {plain(element.attrib['pci_busid'], 40)}", element.attrib):
                    function = self._function(element, parent, numa)
            self.walk(element, function, numa)

    def _function(self, element: Element, parent: pci.Function | None, numa: int | None) -> pci.Function:
        match = _TYPE.match(element.get("pci_type", ""))
        if not match:
            raise BadInput("its pci_type is missing, or does not start with a class and a vendor")
        code, vendor, product = (int(part, 16) for part in match.groups())
        function = pci.Function(
            pci_address(element.attrib["pci_busid"]), code, vendor, product, parent, numa=numa
        )
        for device in element.iterfind("object[@type='OSDev']"):
            name, info = plain(device.get("name", ""), 64), _info(device)
            if nvml := _NVML.fullmatch(name):
                function.names.append(gpu_by_index(int(nvml[1])))
                uuid, serial = (
                    normalise.uuid(info.get("NVIDIAUUID")),
                    normalise.mark(info.get("NVIDIASerial")),
                )
                self.gpus.append(Gpu(int(nvml[1]), uuid, function.address, serial))
            elif name and "NodeGUID" in info:
                function.names.append(name)
        self.functions.append(function)
        return function


def _numa(element: Element) -> int | None:
    number = element.get("os_index", "")
    return int(number) if element.get("type") == "NUMANode" and number.isdecimal() else None


def _info(element: Element) -> dict[str, str]:
    return {info.get("name", ""): info.get("value", "") for info in element.iterfind("info")}

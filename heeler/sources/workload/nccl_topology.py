"""NCCL's topology XML, as NCCL_TOPO_DUMP_FILE writes it and as clouds publish it."""

from xml.etree.ElementTree import Element

from heeler.events.component import pci_address
from heeler.events.record import plain
from heeler.sources.host import pci
from heeler.sources.reading import Reading


def recognises(root: Element) -> bool:
    return root.tag == "system" and root.find("cpu") is not None


def read(root: Element, reading: Reading) -> None:
    functions: dict[str, pci.Function] = {}
    numa = []
    for cpu in root.iterfind("cpu"):
        number = cpu.get("numaid", "")
        numa += [int(number)] if number.isdecimal() else []
        _walk(cpu, None, numa[-1] if number.isdecimal() else None, functions, reading)
    for link in root.iter("nvlink"):
        if link.get("tclass", "").startswith("0x0680"):
            with reading.record("nvlink", link.attrib):
                address = pci_address(link.get("target", ""))
                functions.setdefault(address, pci.Function(address, pci.OTHER_BRIDGE, pci.NVIDIA))
    pci.observe(list(functions.values()), "nccl", reading, numa)


def _walk(
    above: Element,
    parent: pci.Function | None,
    numa: int | None,
    functions: dict[str, pci.Function],
    reading: Reading,
) -> None:
    for element in above.iterfind("pci"):
        function = parent
        with reading.record(f"pci {plain(element.get('busid', ''), 40)}", element.attrib):
            # NCCL leaves out root ports, and draws a switch as one bridge.
            function = pci.Function(
                pci_address(element.get("busid", "")), parent=parent, role="upstream", numa=numa
            )
            function.class_code = int(element.get("class", "0"), 16) >> 8
            function.vendor, function.product = (
                int(element.attrib[key], 16) if key in element.attrib else None
                for key in ("vendor", "device")
            )
            if element.find("gpu") is not None:
                function.class_code, function.vendor = pci.GPU, pci.NVIDIA
            function.board = None if element.find("gpu/nvlink") is None else 0
            function.names = [
                plain(net.attrib["name"], 64)
                for net in element.iterfind("nic/net")
                if net.get("name", "").strip()
            ]
            functions.setdefault(function.address, function)
        _walk(element, function, numa, functions, reading)

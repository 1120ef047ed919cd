"""A libvirt domain, as `virsh dumpxml` prints it: where a guest sees the host's PCI devices."""

from collections import defaultdict
from typing import NamedTuple
from xml.etree.ElementTree import Element

from heeler.errors import BadInput
from heeler.events.component import pci_address
from heeler.events.hardware import Guest
from heeler.events.record import plain
from heeler.sources.reading import Reading


class _Address(NamedTuple):
    domain: int
    bus: int
    slot: int
    function: int

    def __str__(self) -> str:
        return pci_address(f"{self.domain:04x}:{self.bus:02x}:{self.slot:02x}.{self.function}")


def recognises(root: Element) -> bool:
    return root.tag == "domain"


def read(root: Element, reading: Reading) -> None:
    name = plain(root.findtext("name", ""), 253)
    if not name:
        raise BadInput("the domain has no name")
    addresses, buses = {}, _bus_numbers(root)
    devices = (
        *root.iterfind("devices/hostdev[@type='pci']"),
        *root.iterfind("devices/interface[@type='hostdev']"),
    )
    for number, device in enumerate(devices, 1):
        with reading.record(f"device {number}", device.attrib):
            inside = _address(device.find("address"), "guest")
            inside = inside._replace(bus=buses.get(inside.bus, inside.bus))
            addresses[str(inside)] = str(_address(device.find("source/address"), "host"))
    with reading.record("domain", name):
        reading.observe(Guest(name=name, node=reading.context.host(), addresses=addresses))


def _bus_numbers(root: Element) -> dict[int, int]:
    """The guest's number for each PCI controller's bus. libvirt's addresses give the controller's index.

    The guest's firmware numbers the buses depth first, in the order of their addresses. An expander bus
    starts a count of its own, at its `busNr`.
    """
    starts = {0: 0}
    children: dict[int, list[tuple[_Address, int]]] = defaultdict(list)
    for controller in root.iterfind("devices/controller[@type='pci'][address]"):
        index, expander = _number(controller.get("index", "0")), controller.find("target[@busNr]")
        if expander is None:
            address = _address(controller.find("address"), "guest")
            children[address.bus].append((address, index))
        else:
            has_own_bridge = controller.get("model") == "pci-expander-bus"
            starts[index] = _number(expander.attrib["busNr"]) + (1 if has_own_bridge else 0)
    numbers: dict[int, int] = {}
    for top, number in starts.items():
        waiting = [top]
        while waiting:
            index = waiting.pop()
            numbers[index], number = number, number + 1
            waiting += [child for _, child in sorted(children.pop(index, ()), reverse=True)]
    return numbers


def _address(element: Element | None, side: str) -> _Address:
    if element is None or "slot" not in element.attrib:
        raise BadInput(f"it has no PCI address in the {side}: dump the domain while it runs")
    return _Address(*(_number(element.get(key, "0")) for key in _Address._fields))


def _number(text: str) -> int:
    try:
        return int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        raise BadInput(f"{plain(text, 40)!r} is not a number") from None

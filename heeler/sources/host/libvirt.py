"""A libvirt domain, as `virsh dumpxml` prints it: where a guest sees the host's PCI devices."""

from xml.etree.ElementTree import Element

from heeler.errors import BadInput
from heeler.events.component import pci_address
from heeler.events.hardware import Guest
from heeler.events.record import plain
from heeler.sources.reading import Reading


def recognises(root: Element) -> bool:
    return root.tag == "domain"


def read(root: Element, reading: Reading) -> None:
    name = plain(root.findtext("name", ""), 253)
    if not name:
        raise BadInput("the domain has no name")
    addresses = {}
    devices = (
        *root.iterfind("devices/hostdev[@type='pci']"),
        *root.iterfind("devices/interface[@type='hostdev']"),
    )
    for number, device in enumerate(devices, 1):
        with reading.record(f"device {number}", device.attrib):
            addresses[_address(device.find("address"), "guest")] = _address(
                device.find("source/address"), "host"
            )
    with reading.record("domain", name):
        reading.observe(Guest(name=name, node=reading.context.host(), addresses=addresses))


def _address(element: Element | None, side: str) -> str:
    if element is None or "slot" not in element.attrib:
        raise BadInput(f"it has no PCI address in the {side}: dump the domain while it runs")
    parts = (element.get(key, "0").strip().lower() for key in ("domain", "bus", "slot", "function"))
    domain, bus, slot, function = (int(part, 16 if part.startswith("0x") else 10) for part in parts)
    return pci_address(f"{domain:04x}:{bus:02x}:{slot:02x}.{function}")

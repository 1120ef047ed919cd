"""The NVIDIA driver's messages, as the kernel logs them."""

import re

from heeler.errors import BadInput
from heeler.events.component import Component, pci_address
from heeler.events.facts import Message
from heeler.events.hardware import Gpu, Gpus
from heeler.events.record import plain
from heeler.sources import reported

MARKS = ("Xid (", "fallen off the bus", "NVRM: GPU at PCI:", "NVRM: loading NVIDIA")

_ADDRESS = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.\d)?"
_CODED = re.compile(r"(?:NVRM: Xid|(?:nvidia-nvswitch\d*: )?(?P<switch>SXid)) \(")
_CODE = re.compile(rf"(?:PCI:)?(?P<address>{_ADDRESS})[^)]*\): (?P<code>\d{{1,9}})(?=\W)")
_EARLIER = re.compile(r"caused by previous Xid (\d{1,9})\b")
_OFF_BUS = re.compile(rf"NVRM: (?:The NVIDIA )?GPU (?:at )?(?:PCI:)?({_ADDRESS})\b")
_NAMED = re.compile(rf"NVRM: GPU at PCI:({_ADDRESS}): (GPU-[0-9a-fA-F-]{{36}})")
_PROCESS_NAME = re.compile(r"name=[^,]*")


def messages(text: str, node: str, before: str) -> list[Message]:
    """What one line says. `before` is the text ahead of it, since one message spans three lines."""
    if coded := _CODED.match(text):
        return _coded(text, coded, node)
    if text.startswith("NVRM: ") and "fallen off the bus" in text:
        named = _OFF_BUS.match(text)
        addresses = [named[1]] if named else _OFF_BUS.findall(before)
        if not addresses:
            raise BadInput("a GPU fell off the bus, but the line that names it is missing")
        gpu = Component(type="gpu", node=node, id=pci_address(addresses[-1]))
        return [Message(kind="off_bus", component=gpu, text=plain(text))]
    return []


def gpu_named(text: str, node: str) -> Gpus | None:
    """Ahead of a GPU's first Xid, the driver gives its UUID."""
    named = _NAMED.match(text)
    if named is None:
        return None
    return Gpus(
        node=node, source="kernel", gpus=(Gpu(uuid=reported.uuid(named[2]), address=pci_address(named[1])),)
    )


def _coded(text: str, coded: re.Match[str], node: str) -> list[Message]:
    kind, part = ("sxid", "nvswitch") if coded["switch"] else ("xid", "gpu")
    match = _CODE.match(text, coded.end())
    if not match:
        raise BadInput(
            f"an {'SXid' if coded['switch'] else 'Xid'} line is cut short, or has no PCI address and code"
        )
    component = Component(type=part, node=node, id=pci_address(match["address"]))
    codes = [int(match["code"]), *map(int, _EARLIER.findall(_PROCESS_NAME.sub("", text)))]
    return [
        Message(kind=kind, code=code, component=component, text=plain(text)) for code in dict.fromkeys(codes)
    ]

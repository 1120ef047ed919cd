"""The NVIDIA driver's messages, as the kernel logs them."""

import re
from functools import lru_cache

from heeler.errors import BadInput
from heeler.events.component import Component, pci_address
from heeler.events.facts import Message
from heeler.events.hardware import Gpu, Gpus
from heeler.events.record import plain
from heeler.sources.input import normalise

MARKS = ("Xid (", "fallen off the bus", "NVRM: GPU at PCI:", "NVRM: loading NVIDIA")

_ADDRESS = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.\d)?"
_CODED = re.compile(r"(?:NVRM: Xid|(?:nvidia-nvswitch\d*: )?(?P<switch>SXid)) \(")
_CODE = re.compile(rf"(?:PCI:)?(?P<address>{_ADDRESS})[^)]*\): (?P<code>\d{{1,9}})(?=\W)")
_EARLIER = re.compile(r"caused by previous Xid (\d{1,9})\b")
_OFF_BUS = re.compile(rf"NVRM: (?:The NVIDIA )?GPU (?:at )?(?:PCI:)?({_ADDRESS})\b")
_NAMED = re.compile(rf"NVRM: GPU at PCI:({_ADDRESS}): (GPU-[0-9a-fA-F-]{{36}})")
_PROCESS_NAME = re.compile(r"name=[^,]*")


def coded(text: str, node: str) -> list[Message]:
    """The Xid or SXid of a line, and any earlier Xid that it blames."""
    opening = _CODED.match(text)
    if opening is None:
        return []
    kind, part, name = ("sxid", "nvswitch", "SXid") if opening["switch"] else ("xid", "gpu", "Xid")
    match = _CODE.match(text, opening.end())
    if not match:
        raise BadInput(f"an {name} line is cut short, or has no PCI address and code")
    component, codes = _component(part, node, match["address"]), [int(match["code"])]
    if "caused by" in text:
        codes = [*dict.fromkeys([*codes, *map(int, _EARLIER.findall(_PROCESS_NAME.sub("", text)))])]
    return [Message(kind=kind, code=code, component=component, text=plain(text)) for code in codes]


def off_bus(text: str, node: str, before: str) -> Message | None:
    """The message that a GPU has fallen off the bus, if the line is one.

    `before` is the text ahead of the line, since one such message spans three.
    """
    if not text.startswith("NVRM: ") or "fallen off the bus" not in text:
        return None
    named = _OFF_BUS.match(text)
    addresses = [named[1]] if named else _OFF_BUS.findall(before)
    if not addresses:
        raise BadInput("a GPU fell off the bus, but the line that names it is missing")
    return Message(kind="off_bus", component=_component("gpu", node, addresses[-1]), text=plain(text))


def gpu_named(text: str, node: str) -> Gpus | None:
    """Ahead of a GPU's first Xid, the driver gives its UUID."""
    named = _NAMED.match(text)
    if named is None:
        return None
    return Gpus(
        node=node, source="kernel", gpus=(Gpu(uuid=normalise.uuid(named[2]), address=pci_address(named[1])),)
    )


@lru_cache(maxsize=4096)
def _component(part: str, node: str, address: str) -> Component:
    """A cached component, since a sick GPU logs thousands of lines."""
    return Component(type=part, node=node, id=pci_address(address))

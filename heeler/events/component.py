"""The names of the things that can be at fault."""

import re

from heeler.errors import BadInput
from heeler.events.record import Model, Name

_PCI = re.compile(r"(?:PCI:)?(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([0-9a-f]{2})(?:\.([0-7]))?", re.IGNORECASE)


class Component(Model):
    """A part of the fleet. `id` is its PCI address if known, else the name that operators use for it."""

    type: Name
    node: Name | None = None
    id: Name

    @property
    def has_address(self) -> bool:
        return is_address(self.id)


def node_component(name: str) -> Component:
    return Component(type="node", node=name, id=name)


def job_component(job: str) -> Component:
    return Component(type="job", id=job)


def switch_component(name: str) -> Component:
    return Component(type="switch", id=name)


def gpu_by_index(index: int) -> str:
    """The id of a GPU that is known only by its index, spelled as in `nvidia-smi topo`."""
    return f"GPU{index}"


def is_address(text: str) -> bool:
    return _PCI.fullmatch(text) is not None


def pci_address(text: str) -> str:
    """Any tool's spelling of a PCI address, in full and in lower case."""
    match = _PCI.fullmatch(text)
    if not match:
        raise BadInput(f"{text!r:.60} is not a PCI address")
    domain, bus, device, function = match.groups()
    return f"{int(domain or '0', 16):04x}:{bus}:{device}.{function or 0}".lower()

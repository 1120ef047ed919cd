"""What the kernel logs of the rest of a node: PCIe errors, NICs and host memory."""

import re

from heeler.events.component import Component, node_component, pci_address
from heeler.events.facts import Message
from heeler.events.record import plain

MARKS = (": AER: ", "mlx5_core ", "EDAC MC", "RmInitAdapter failed")

_NO_FIRMWARE = "No firmware image found"
_ADDRESS = r"(?P<address>[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
_AER = r"pcieport \S+: AER: (?:Multiple )?"
_RECEIVED = rf" error (?:message )?received(?::| from) {_ADDRESS}"
_MLX5 = rf"mlx5_core {_ADDRESS}"

# The kind of message, the type of part that it names, and its form. An AER line starts with the root port
# that heard of the error, and ends with the device that had it.
_FORMS = [
    (kind, part, re.compile(form))
    for kind, part, form in (
        ("aer_corrected", "pcie_link", rf"{_AER}Correct(?:ed|able){_RECEIVED}"),
        ("aer_uncorrected", "pcie_link", rf"{_AER}Uncorrect(?:ed|able) \((?:Non-)?Fatal\){_RECEIVED}"),
        ("aer_unrecovered", "gpu", rf"nvidia {_ADDRESS}: AER: can't recover"),
        ("init_failed", "gpu", rf"NVRM: GPU {_ADDRESS}: RmInitAdapter failed"),
        ("nic_failed", "nic", rf"{_MLX5}.*(?:device's health compromised|Fatal error \d+ detected)"),
        ("nic_module", "nic", rf"{_MLX5}.*Port module event\[error\]"),
        ("cable_unplugged", "nic", rf"{_MLX5}.*Port module event: module \d+, Cable unplugged"),
        ("link_down", "nic", rf"{_MLX5} \S+: Link down"),
        ("memory_corrected", "node", r"EDAC MC\d+: (?P<count>\d{1,9}) CE "),
        ("memory_uncorrected", "node", r"EDAC MC\d+: (?P<count>\d{1,9}) UE "),
    )
]


def message(text: str, node: str, before: str) -> Message | None:
    """`before` is the text just ahead of the line, where the driver says why a GPU did not start."""
    for kind, part, form in _FORMS:
        if match := form.match(text):
            if kind == "init_failed" and _NO_FIRMWARE in before.rpartition("RmInitAdapter failed")[2]:
                text = f"{text.rstrip()} {_NO_FIRMWARE}"
            named = match.groupdict()
            address = pci_address(named["address"]) if "address" in named else None
            component = Component(type=part, node=node, id=address) if address else node_component(node)
            count = max(int(named.get("count", 1)), 1)
            return Message(kind=kind, component=component, text=plain(text), count=count)
    return None

"""`lspci`, with or without -D, -n, -nn and any number of -v."""

import re
from collections.abc import Iterable

from heeler.errors import BadInput
from heeler.events.component import pci_address
from heeler.sources.host import mixed_log, pci
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_HEADER = re.compile(
    r"^[ \t]*((?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])[ \t]+([^:\n\"]{1,80}): (.*)",
    re.MULTILINE | re.IGNORECASE,
)
_CLASS = re.compile(r"(?:^|\[|Class )([0-9a-f]{4})\]?$", re.IGNORECASE)
_IDS = re.compile(r"(?:^|\[|Device )([0-9a-f]{4}):([0-9a-f]{4})\b", re.IGNORECASE)
_CLASSES = {
    "pci bridge": pci.BRIDGE,
    "bridge": pci.OTHER_BRIDGE,
    "3d controller": pci.GPU,
    "vga compatible controller": pci.VGA,
    "infiniband controller": pci.INFINIBAND,
    "ethernet controller": pci.ETHERNET,
}
_VENDORS = {"nvidia": pci.NVIDIA, "mellanox": pci.MELLANOX}
_DETAIL = re.compile(
    r"NUMA node: (?P<numa>\d{1,4})\b|Bus: primary=\w+, secondary=(?P<bus>[0-9a-f]{2})\b"
    r"|Express (?:\(v\d\) )?(?P<role>Root|Upstream|Downstream) Port"
    r"|(?P<link>LnkCap|LnkSta):.*?Speed (?P<speed>[\d.]{1,6})GT/s[^,]*, Width x(?P<width>\d\d?)(?=[ ,]|$)",
    re.IGNORECASE,
)
_LONGEST_DETAIL = 300
_HIDDEN = "Capabilities: <access denied>"


def recognises(text: str) -> bool:
    return any(_class(header[2]) is not None for header in _HEADER.finditer(text))


def read(blocks: Iterable[Block], reading: Reading) -> None:
    functions: dict[str, pci.Function] = {}
    bridges: dict[str, pci.Function] = {}  # by the bus below them
    function = None
    for block in mixed_log.searched(blocks, reading):
        # The last line of a listing that was cut short may read x1 where it said x16.
        for number, line in lines([Block(block.number, block.text.removesuffix(_cut_link(block.text)))]):
            if header := _HEADER.match(line):
                function = None
                with reading.record(number, line):
                    function = _function(header, functions)
            elif function and (detail := _DETAIL.search(line, 0, _LONGEST_DETAIL)):
                _note(detail, function, bridges)
            elif _HIDDEN in line:
                reading.problem = "lspci was not run as root, so no link can be judged"
    for function in functions.values():
        function.parent = bridges.get(function.address[:-5])
    pci.observe(list(functions.values()), "lspci", reading)


def _cut_link(text: str) -> str:
    last = text[text.rfind("\n") + 1 :]
    return last if last.endswith(("x1", "x3")) else ""


def _class(text: str) -> int | None:
    code = _CLASS.search(text)
    return int(code[1], 16) if code else _CLASSES.get(text.lower())


def _function(header: re.Match[str], functions: dict[str, pci.Function]) -> pci.Function:
    address, text = pci_address(header[1]), header[3].lower()
    if address in functions:
        raise BadInput(f"{address} is listed twice, and the first stands: give each node a file of its own")
    function = functions[address] = pci.Function(address, _class(header[2]), dpu="bluefield" in text)
    if ids := _IDS.search(text):
        function.vendor, function.product = int(ids[1], 16), int(ids[2], 16)
    else:
        function.vendor = _VENDORS.get(text.partition(" ")[0], 0)
    return function


def _note(detail: re.Match[str], function: pci.Function, bridges: dict[str, pci.Function]) -> None:
    if detail["numa"]:
        function.numa = int(detail["numa"])
    elif detail["role"]:
        function.role = detail["role"].lower()
    elif detail["bus"]:
        domain, bus, _ = function.address.split(":")
        # Bus numbers rise on the way down. A bridge that has fallen off the bus reads 00 or ff.
        if bus < detail["bus"].lower():
            bridges.setdefault(f"{domain}:{detail['bus'].lower()}", function)
    elif detail["link"].lower() == "lnkcap":
        function.capable = pci.lanes(detail["speed"], detail["width"])
    else:
        function.running = pci.lanes(detail["speed"], detail["width"])

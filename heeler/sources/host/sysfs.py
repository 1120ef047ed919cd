"""The PCI tree in sysfs, as `grep -H` prints it: a line of PATH:VALUE for each attribute."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from heeler.events.component import pci_address
from heeler.events.record import plain
from heeler.sources.host import pci
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_ATTRIBUTES = (
    "class", "vendor", "device", "numa_node",
    "current_link_speed", "current_link_width", "max_link_speed", "max_link_width",
)  # fmt: skip
_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_ROOT = re.compile(r"pci[0-9a-f]{4,8}:[0-9a-f]{2}")
_LINE = re.compile(
    rf"(?:^|/)({_ADDRESS.pattern})/(?:infiniband/([^/\s]{{1,64}})/node_guid|({'|'.join(_ATTRIBUTES)})):(.*)",
    re.MULTILINE,
)
_DEEPEST = 64


def recognises(text: str) -> bool:
    return "/class:0x" in text and _LINE.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    functions: dict[str, pci.Function] = {}
    values: dict[tuple[str, str], str] = {}
    for number, line in lines(blocks):
        if match := _LINE.search(line):
            with reading.record(number, line):
                function = _place(_ADDRESS.findall(line[: match.end(1)])[-_DEEPEST:], functions)
                _note(function, match[2], match[3], match[4].strip())
                values[function.address, match[3]] = match[4].strip()
    for address, function in functions.items():
        function.running, function.capable = (
            pci.lanes(*(values.get((address, f"{state}_link_{what}"), "") for what in ("speed", "width")))
            for state in ("current", "max")
        )
    pci.observe(list(functions.values()), "sysfs", reading)


def is_tree(folder: Path, folders: Iterable[str]) -> bool:
    """Whether a folder is /sys/bus/pci/devices or /sys/devices, or a copy of one."""
    return any(
        _ROOT.fullmatch(name) or (_ADDRESS.fullmatch(name) and _value(folder / name / "class"))
        for name in folders
    )


def listing(folder: Path, seen: set[Path] | None = None) -> Iterator[str]:
    """What grep would print for such a folder. It opens no other file: reading some of them has effects."""
    seen = set() if seen is None else seen
    for path in sorted(folder.iterdir()):
        if not (_ROOT.fullmatch(path.name) or _ADDRESS.fullmatch(path.name)) or not path.is_dir():
            continue
        if (real := path.resolve()) not in seen:
            seen.add(real)
            for file in (
                *(real / name for name in _ATTRIBUTES),
                *sorted(real.glob("infiniband/*/node_guid")),
            ):
                if value := _value(file):
                    yield f"{file}:{value}\n"
            yield from listing(real, seen)


def _value(file: Path) -> str:
    try:
        if not file.is_file():
            return ""
        with file.open(errors="replace") as stream:
            return plain(stream.readline(64))
    except OSError:  # a device with no link refuses to give its speed
        return ""


def _place(path: list[str], functions: dict[str, pci.Function]) -> pci.Function:
    """A device's real path names each bridge above it."""
    parent = None
    for address in map(pci_address, path):
        function = functions.setdefault(address, pci.Function(address))
        if parent and function.parent is None and parent.address < address:
            function.parent = parent
        parent = function
    return function


def _note(function: pci.Function, nic: str | None, attribute: str | None, value: str) -> None:
    if nic:
        function.names.append(plain(nic))
    elif attribute == "class":
        function.class_code = int(value, 16) >> 8
    elif attribute == "vendor":
        function.vendor = int(value, 16)
    elif attribute == "device":
        function.product = int(value, 16)
    elif attribute == "numa_node" and int(value) >= 0:
        function.numa = int(value)

"""`nvidia-smi topo -m`. It gives no addresses, only how near each device is to each other."""

import re
from collections.abc import Callable, Iterable

from heeler.errors import BadInput
from heeler.events.hardware import Device, DeviceKind
from heeler.events.record import plain
from heeler.sources.host import pci
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_HEADER = re.compile(r"^[ \t]*(GPU0[ \t].*?)CPU Affinity", re.MULTILINE)
_PATH = re.compile(r"X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C")
_LEGEND = re.compile(r"\s*(NIC\d+): (\S+)")
_MOST_DEVICES = 256


def recognises(text: str) -> bool:
    return "CPU Affinity" in text and _HEADER.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    columns: list[str] = []
    paths: dict[str, dict[str, str]] = {}
    numa: dict[str, int] = {}
    legend: dict[str, str] = {}
    for number, line in lines(blocks):
        name, *cells = line.split()
        if not columns and (header := _HEADER.match(line)):
            columns = [plain(title, 64) for title in header[1].split()[:_MOST_DEVICES]]
        elif named := _LEGEND.match(line):
            legend[named[1]] = plain(named[2], 64)
        elif name in columns and name not in paths:
            with reading.record(number, line):
                if len(cells) < len(columns) or not all(map(_PATH.fullmatch, cells[: len(columns)])):
                    raise BadInput(f"the row of {name} is cut short, or lacks a path to some device")
                paths[name] = dict(zip(columns, cells, strict=False))
                affinity = re.match(r"\d{1,4}\b", "".join(cells[len(columns) + 1 :][:1]))
                numa |= {name: int(affinity[0])} if affinity else {}
    if not paths:
        raise BadInput("the matrix has no rows")
    pci.describe(_devices(columns, paths, numa, legend), (), "nvidia-smi", reading)


def _devices(
    columns: list[str], paths: dict[str, dict[str, str]], numa: dict[str, int], legend: dict[str, str]
) -> Iterable[Device]:
    import networkx as nx  # it is slow to load, and every reader is imported

    def groups(joins: Callable[[str], bool]) -> list[set[str]]:
        pairs = [(one, other) for one, row in paths.items() for other, path in row.items() if joins(path)]
        return list(nx.connected_components(nx.Graph(pairs)))

    for group in groups(lambda path: path in ("PIX", "PXB", "PHB", "NODE")):
        if len(near := {numa[name] for name in group if name in numa}) == 1:
            numa |= dict.fromkeys(group, near.pop())
    boards = {name: n for n, group in enumerate(groups(lambda path: path.startswith("NV"))) for name in group}
    parents: dict[str, str] = {}
    for number, group in enumerate(groups(lambda path: path in ("PIX", "PXB"))):
        parents |= dict.fromkeys(group, f"switch{number}")
        yield Device(f"switch{number}", "pcie_switch", numa=numa.get(min(group)))
    for name in dict.fromkeys(columns):
        id = legend.get(name, name)
        kind: DeviceKind = "gpu" if name.startswith("GPU") else "nic"
        yield Device(id, kind, parents.get(name), numa.get(name), (id,), boards.get(name))

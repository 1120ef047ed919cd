"""The inside of one type of machine, as a graph: NUMA node -> root port -> PCIe switch -> device."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from heeler.events.component import gpu_by_index, is_address
from heeler.events.hardware import Device, Template

_TRUST = ("lspci", "sysfs", "hwloc", "nccl", "nvidia-smi", "amd-smi")  # the nearest to the hardware first
_BRIDGES = ("root_port", "pcie_switch")


class MachineLayout:
    """Every node of a type shares one. Its shape is that of the most trusted source that shows a shape."""

    def __init__(self, templates: Mapping[str, Template]) -> None:
        import networkx as nx  # it is slow to load, and most inputs describe no machine

        self.sources = sorted(templates, key=lambda source: _rank(source, templates[source]))
        self.conflicts: list[str] = []
        self.devices = {device.id: device for device in templates[self.sources[0]].devices}
        for source in self.sources[1:]:
            self._add(source, templates[source])
        self.numa = sorted(
            {device.numa for device in self.devices.values() if device.numa is not None}.union(
                next(filter(None, (templates[source].numa for source in self.sources)), ())
            )
        )
        self.gpus = self.of_kind("gpu")
        self._named = {name: device for device in self.devices.values() for name in device.names}
        if not any(self.devices[gpu].names for gpu in self.gpus):  # the driver counts in PCI order
            self._named |= {gpu_by_index(index): self.devices[gpu] for index, gpu in enumerate(self.gpus)}
        self.graph: nx.DiGraph[str] = nx.DiGraph()
        self.graph.add_nodes_from([*map(numa_id, self.numa), *self.devices])
        self.graph.add_edges_from(self._edges())
        self._behind = {part: frozenset(nx.descendants(self.graph, part) | {part}) for part in self.graph}

    def of_kind(self, kind: str) -> list[str]:
        return sorted((id for id, device in self.devices.items() if device.kind == kind), key=_natural)

    def find(self, name: str) -> Device | None:
        return self.devices.get(name) or self._named.get(name)

    def index(self, gpu: str) -> int | None:
        named = (index for index in range(len(self.gpus)) if self.find(gpu_by_index(index)) == self.find(gpu))
        return next(named, None) if gpu in self.gpus else None

    def behind(self, part: str) -> frozenset[str]:
        """A part, and all that hangs from it."""
        return self._behind.get(part, frozenset())

    def boards(self) -> list[list[str]]:
        """The sets of GPUs that NVLink joins within the node."""
        if self.of_kind("nvswitch"):
            return [self.gpus] if self.gpus else []
        numbers = sorted({board for gpu in self.gpus if (board := self.devices[gpu].board) is not None})
        return [[gpu for gpu in self.gpus if self.devices[gpu].board == number] for number in numbers]

    def _edges(self) -> Iterator[tuple[str, str]]:
        for id, device in self.devices.items():
            if device.parent in self.devices:
                yield device.parent, id
            elif device.numa is not None:
                yield numa_id(device.numa), id

    def _add(self, source: str, template: Template) -> None:
        """Take from a lesser source what the others did not say, and note where it differs."""
        ours, theirs = self.of_kind("gpu"), [device for device in template.devices if device.kind == "gpu"]
        theirs.sort(key=lambda device: _natural(device.id))
        if ours and theirs and len(ours) != len(theirs):
            self.conflicts.append(
                f"{self.sources[0]} shows {len(ours)} GPUs and {source} shows {len(theirs)}"
            )
        # A source that has no addresses can be matched only by name, or by the GPUs' order.
        unplaced = not all(map(is_address, [*ours, *(gpu.id for gpu in theirs)]))
        in_order = dict(zip((gpu.id for gpu in theirs), ours, strict=False)) if unplaced else {}
        named = {name: id for id, device in self.devices.items() for name in device.names}
        placed = {device.kind: is_address(device.id) for device in self.devices.values()}
        for device in (device for device in template.devices if device.kind not in _BRIDGES):
            matches = [device.id, *(named.get(name) for name in device.names)]
            matches += [in_order.get(device.id)] if len(ours) == len(theirs) else []
            if id := next((id for id in matches if id in self.devices), None):
                self._merge(self.devices[id], device, source)
            elif device.kind not in placed or (placed[device.kind] and is_address(device.id)):
                self.devices[device.id] = replace(device, parent=None)
                if device.kind == "gpu" and len(ours) == len(theirs):
                    self.conflicts.append(f"{source} has a GPU at {device.id} and {self.sources[0]} has none")

    def _merge(self, known: Device, other: Device, source: str) -> None:
        if None not in (known.numa, other.numa) and known.numa != other.numa:
            where = f"NUMA node {known.numa} by {self.sources[0]} and {other.numa} by {source}"
            self.conflicts.append(f"{known.id} is on {where}")
        self.devices[known.id] = replace(
            known,
            numa=other.numa if known.numa is None else known.numa,
            board=other.board if known.board is None else known.board,
            names=known.names or other.names,
        )


def numa_id(number: int) -> str:
    return f"numa{number}"


def _rank(source: str, template: Template) -> tuple[bool, bool, int, str]:
    placed = any(is_address(device.id) for device in template.devices)
    shaped = any(device.parent for device in template.devices)
    return not placed, not shaped, _TRUST.index(source) if source in _TRUST else len(_TRUST), source


def _natural(id: str) -> tuple[int, str]:
    """GPU2 comes before GPU10."""
    return len(id), id

"""Which interior each node has. Nodes of one type share one, so a large fleet costs no more than a small."""

from collections import defaultdict
from collections.abc import Iterable

from heeler.events.hardware import Layout, Template
from heeler.events.record import UNKNOWN
from heeler.topology.machine import MachineLayout
from heeler.topology.nodes import MachineIndex

_Type = tuple[tuple[str, str], ...]  # sources, and the templates that they found


class MachineLayouts:
    def __init__(self, machines: MachineIndex) -> None:
        self._machines = machines
        self._templates: dict[str, Template] = {}
        self._layouts: dict[str, dict[str, str]] = defaultdict(dict)
        self._built: dict[_Type, MachineLayout] = {}
        self._by_model: tuple[int, dict[str | None, set[_Type]]] | None = None  # at a revision of the roster

    def learn(self, fact: Template | Layout) -> None:
        self._by_model = None
        if isinstance(fact, Template):
            self._templates[fact.id] = fact
        else:
            self._machines.hear_of(fact.node)
            self._layouts[fact.node][fact.source] = fact.template

    def forget(self, template: Template) -> None:
        del self._templates[template.id]
        self._built.clear()

    def in_use(self) -> set[str]:
        return {template for layouts in self._layouts.values() for template in layouts.values()}

    def nodes(self) -> Iterable[str]:
        return {self._machines.name(node) for node in self._layouts}

    def is_own(self, node: str) -> bool:
        return bool(self._type(node))

    def of(self, node: str) -> MachineLayout | None:
        """Its own, else the one that all described nodes of its model have, else one that names no node."""
        if own := self._type(node):
            return self._build(own)
        machine = self._machines[node]
        alike = self._models().get(machine.model, set()) if machine.model else set()
        borrowed = next(iter(alike)) if len(alike) == 1 else self._type(UNKNOWN)
        interior = self._build(borrowed) if borrowed and not machine.tray else None
        return interior if interior and machine.gpus in (None, len(interior.gpus)) else None

    def complete(self, node: str) -> MachineLayout | None:
        """None if it lacks one of the node's GPUs, since their order then does not give their indexes."""
        interior = self.of(node)
        return interior if interior and len(interior.gpus) >= (self._machines[node].gpus or 0) else None

    def _type(self, node: str) -> _Type:
        layouts = (self._layouts.get(name, {}) for name in self._machines.spellings(node))
        return tuple(
            sorted(pair for layout in layouts for pair in layout.items() if pair[1] in self._templates)
        )

    def _build(self, type: _Type) -> MachineLayout:
        if type not in self._built:
            self._built[type] = MachineLayout({source: self._templates[id] for source, id in type})
        return self._built[type]

    def _models(self) -> dict[str | None, set[_Type]]:
        if self._by_model is None or self._by_model[0] != self._machines.revision:
            types: dict[str | None, set[_Type]] = defaultdict(set)
            for node in self.nodes():
                types[self._machines[node].model].update(filter(None, [self._type(node)]))
            self._by_model = self._machines.revision, types
        return self._by_model[1]

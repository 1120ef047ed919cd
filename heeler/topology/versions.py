"""Which versions some nodes run, and how many run each set of them."""

from collections import ChainMap, Counter
from collections.abc import Iterable, MutableMapping

from heeler.topology.nodes import MachineIndex

Running = tuple[str | None, ...]  # a node's versions, in the order of VERSIONS


class VersionIndex:
    def __init__(self, nodes: MutableMapping[str, Running], counts: Counter[Running] | None = None) -> None:
        self.nodes, self.counts = nodes, Counter(nodes.values()) if counts is None else counts
        self._models: dict[str, VersionIndex] = {}

    def among(self, nodes: Iterable[str]) -> "VersionIndex":
        known = self.nodes
        return VersionIndex({node: known[node] for node in nodes if node in known})

    def of_model(self, model: str, machines: MachineIndex) -> "VersionIndex":
        """The index of one model's nodes.

        A node whose model is not known may be of any. This is kept, since it is often most of a fleet.
        """
        if model not in self._models:
            self._models[model] = self.among(one.name for one in machines if one.model in (model, None))
        return self._models[model]

    def but_for(self, changes: dict[str, Running]) -> "VersionIndex":
        """The index as it would be if some of its nodes ran other versions. It costs nothing for the rest."""
        if not changes:
            return self
        counts = self.counts - Counter(self.nodes[node] for node in changes) + Counter(changes.values())
        return VersionIndex(ChainMap(changes, self.nodes), counts)

    def recount(self, node: str, versions: Running) -> None:
        for version_index in (self, *self._models.values()):
            if node in version_index.nodes:
                version_index.counts = version_index.but_for({node: versions}).counts
                version_index.nodes[node] = versions

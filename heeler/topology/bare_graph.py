"""A directed graph whose edges carry no data. A dictionary for each edge would double its size."""

from typing import TYPE_CHECKING

import networkx as nx

if TYPE_CHECKING:
    _DiGraph = nx.DiGraph[tuple[str, str]]
else:
    _DiGraph = nx.DiGraph

_NO_DATA: dict[str, object] = {}


class BareGraph(_DiGraph):
    def edge_attr_dict_factory(self) -> dict[str, object]:
        return _NO_DATA

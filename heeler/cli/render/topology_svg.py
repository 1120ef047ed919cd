"""The topology as an SVG picture: a panel for each figure, with what serves on the left."""

from statistics import fmean
from xml.etree.ElementTree import Element, SubElement, tostring

import networkx as nx

from heeler.cli.render.topology_graphs import Figure, figures, headline
from heeler.events.record import plain
from heeler.topology.overview import Overview

_MARGIN, _ROW, _BOX, _GAP, _LETTER = 24, 26, 20, 90, 7.3  # in pixels
_ROWS = 96  # in a column; --json has them all
_PANELS = 12
_LONGEST = 64
_FILLS = {
    "gpu": "#d3f0c8",
    "nic": "#cfe6fa",
    "dpu": "#cfe6fa",
    "nvswitch": "#e6d8f5",
    "nvlink_domain": "#e6d8f5",
    "pcie_switch": "#fde7c2",
    "switch": "#fde7c2",
}


def draw(seen: Overview) -> str:
    svg = Element(
        "svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "monospace", "font-size": "12"}
    )
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    width, top = _heading(svg, headline(seen), _MARGIN), _MARGIN + 2.0 * _ROW
    for figure in list(figures(seen))[-_PANELS:]:
        width = max(width, _heading(svg, figure.title, top))
        right, bottom = _panel(svg, figure, top + _ROW)
        width, top = max(width, right), bottom + _ROW
    svg.attrib |= {"width": f"{width + _MARGIN:.0f}", "height": f"{top:.0f}"}
    return tostring(svg, encoding="unicode") + "\n"


def _heading(svg: Element, text: str, top: float) -> float:
    attributes = {"x": str(_MARGIN), "y": f"{top + 14:.0f}", "font-weight": "bold"}
    SubElement(svg, "text", attributes).text = plain(text)
    return _MARGIN + len(plain(text)) * _LETTER


def _panel(svg: Element, figure: Figure, top: float) -> tuple[float, float]:
    """Returns how far it reaches to the right, and down."""
    graph = figure.graph
    columns = _columns(graph)
    rows = _rows(graph, [column[:_ROWS] for column in columns])
    wires = SubElement(svg, "g", fill="none", stroke="#8a94a0", opacity="0.6")
    spans: dict[str, tuple[float, float]] = {}
    left = float(_MARGIN)
    for column in columns:
        labels = {part: plain(graph.nodes[part]["label"], _LONGEST) for part in column[:_ROWS]}
        width = max(map(len, labels.values())) * _LETTER + 12
        for part, label in labels.items():
            y, spans[part] = top + rows[part] * _ROW, (left, left + width)
            box = {
                "x": f"{left:.0f}",
                "y": f"{y:.0f}",
                "width": f"{width:.0f}",
                "height": str(_BOX),
                "rx": "4",
            }
            SubElement(
                svg, "rect", box, fill=_FILLS.get(graph.nodes[part]["kind"], "#eceff2"), stroke="#8a94a0"
            )
            SubElement(svg, "text", x=f"{left + 6:.0f}", y=f"{y + 14:.0f}").text = label
        if len(column) > _ROWS:
            y = top + (max(rows[part] for part in labels) + 1) * _ROW + 14
            SubElement(svg, "text", x=f"{left:.0f}", y=f"{y:.0f}").text = f"and {len(column) - _ROWS:,} more"
        left += width + _GAP
    for upper, lower in (edge for edge in graph.edges if spans.keys() >= set(edge)):
        x1, x2 = spans[upper][1], spans[lower][0]
        y1, y2 = (top + rows[part] * _ROW + _BOX / 2 for part in (upper, lower))
        middle = (x1 + x2) / 2
        SubElement(
            wires,
            "path",
            d=f"M{x1:.0f} {y1:.0f}C{middle:.0f} {y1:.0f} {middle:.0f} {y2:.0f} {x2:.0f} {y2:.0f}",
        )
    return left - _GAP, top + (max(rows.values()) + 1.5) * _ROW


def _columns(graph: "nx.DiGraph[str]") -> list[list[str]]:
    """Each column is in the order in which a walk from the top meets its parts, so that few wires cross."""
    met: dict[str, int] = {}
    stack = sorted((part for part, above in graph.in_degree if not above), reverse=True)
    while stack:
        if (part := stack.pop()) not in met:
            met[part] = len(met)
            stack += sorted(graph.succ[part], reverse=True)
    return [sorted(column, key=met.__getitem__) for column in nx.topological_generations(graph)]


def _rows(graph: "nx.DiGraph[str]", columns: list[list[str]]) -> dict[str, float]:
    """Each part's row in the picture.

    In a tree, each end has a row of its own and each parent is level with its children.
    """
    shown = graph.subgraph(part for column in columns for part in column)
    if not nx.is_forest(shown):
        tallest = max(map(len, columns))
        return {
            part: (row + 0.5) * tallest / len(col) - 0.5 for col in columns for row, part in enumerate(col)
        }
    rows: dict[str, float] = {}
    ends = 0
    for root in columns[0]:
        for part in nx.dfs_postorder_nodes(shown, root, sort_neighbors=sorted):
            below = [rows[child] for child in shown.succ[part] if child in rows]
            rows[part] = fmean(below) if below else ends
            ends += not below
    return dict.fromkeys(shown, float(ends)) | rows

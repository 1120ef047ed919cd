"""The topology as trees in a terminal."""

from collections import defaultdict

from rich.text import Text
from rich.tree import Tree

from heeler.cli.render.incidents import IncidentPrinter
from heeler.cli.render.topology_graphs import Figure, figures, headline
from heeler.events.record import plain
from heeler.topology.overview import Overview

_BRANCHES = 32  # under one part; --json has them all
_DEEPEST = 16
_FIGURES = 12
_CONFLICTS = 20
_STYLES = {"gpu": "green", "nic": "cyan", "dpu": "cyan", "nvswitch": "magenta", "root_port": "dim"}


def print_outline(seen: Overview) -> None:
    report = IncidentPrinter()
    report.line(headline(seen), "bold")
    drawn = list(figures(seen))
    for figure in drawn[-_FIGURES:]:
        tree = Tree(Text(plain(figure.title), "bold"), guide_style="dim")
        _grow(tree, figure, [part for part, above in figure.graph.in_degree if not above], set(), _DEEPEST)
        report.line("")
        report.show(tree)
    if len(drawn) > _FIGURES:
        report.line(f"{len(drawn) - _FIGURES:,} more types of machine are in --json.", "dim")
    if seen.conflicts:
        report.line("")
        report.line("Conflicts", "bold yellow")
    for conflict in seen.conflicts[:_CONFLICTS]:
        report.line(f"- {conflict}")
    if len(seen.conflicts) > _CONFLICTS:
        report.line(f"- and {len(seen.conflicts) - _CONFLICTS:,} more", "dim")


def _grow(tree: Tree, figure: Figure, parts: list[str], shown: set[str], depth: int) -> None:
    """Add a branch for each part.

    A fabric is no tree. Switches that serve the same parts share a branch, and no part is opened twice.
    """
    graph = figure.graph
    alike: dict[object, list[str]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: (graph.nodes[part]["kind"], len(part), part)):
        alike[frozenset(graph.succ[part]) or part].append(part)
    for group in list(alike.values())[:_BRANCHES]:
        labels = [plain(graph.nodes[part]["label"]) for part in group]
        if len(labels) > _BRANCHES:
            labels[_BRANCHES:] = [f"and {len(labels) - _BRANCHES:,} more beside them"]
        branch = tree.add(Text("\n".join(labels), _STYLES.get(graph.nodes[group[0]]["kind"], "")))
        below = list(graph.succ[group[0]])
        opened = [part for part in below if part in shown and graph.succ[part]]
        if opened:
            branch.add(Text(f"{len(opened):,} shown above", "dim"))
        shown.update(below)
        if depth:
            _grow(branch, figure, [part for part in below if part not in opened], shown, depth - 1)
    if len(alike) > _BRANCHES:
        tree.add(Text(f"and {len(alike) - _BRANCHES:,} more", "dim"))

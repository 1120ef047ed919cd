"""An overview as a few small graphs, which the terminal shows as trees and the picture as boxes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import networkx as nx

from heeler.cli.render.incidents import counted
from heeler.events.component import Component
from heeler.topology.overview import MachineType, NodeView, Overview
from heeler.wording import named_nodes, named_part

_COUNTED = {
    "nodes": "node",
    "gpus": "GPU",
    "nics": "NIC",
    "dpus": "DPU",
    "numa": "NUMA node",
    "pcie_switches": "PCIe switch",
    "nvswitches": "NVSwitch",
    "nvlink_domains": "NVLink domain",
    "switch_trays": "switch tray",
    "switches": "switch",
    "rails": "rail",
    "racks": "rack",
}


@dataclass
class Figure:
    """Each vertex has a `label` and a `kind`. An edge leads from a part to what it serves."""

    title: str
    graph: "nx.DiGraph[str]" = field(default_factory=nx.DiGraph)

    def add(self, id: str, kind: str, label: str, *parents: str) -> None:
        self.graph.add_node(id, kind=kind, label=label)
        self.graph.add_edges_from((parent, id) for parent in parents)


def headline(seen: Overview) -> str:
    counts = [counted(count, _COUNTED[name]) for name, count in seen.counts.items() if count]
    return ", ".join(counts) or "The input describes no topology."


def figures(seen: Overview) -> Iterator[Figure]:
    drawn = (*map(_machine, seen.machine_types), _fabric(seen), _racks(seen), _guests(seen), _jobs(seen))
    return (figure for figure in drawn if figure.graph)


def _machine(type: MachineType) -> Figure:
    figure = Figure(f"Inside {named_nodes(type.nodes)}, by {', '.join(type.sources)}")
    for number in type.numa:
        figure.add(f"numa{number}", "numa", f"NUMA node {number}")
    boards = {gpu: number for number, board in enumerate(type.boards) for gpu in board}
    for device in type.devices:
        notes = [name for name in device.names if name != device.id]
        if device.id in boards:
            notes.append("NVLink" if len(type.boards) == 1 else f"NVLink {boards[device.id]}")
        label = named_part(Component(type=device.kind, id=device.id)) + (
            f" ({', '.join(notes)})" if notes else ""
        )
        above = device.parent or (None if device.numa is None else f"numa{device.numa}")
        figure.add(device.id, device.kind, label, *filter(None, [above]))
    return figure


def _fabric(seen: Overview) -> Figure:
    figure = Figure("Fabric")
    for switch in seen.switches:
        rail = f" (rail {switch.rail})" if switch.rail else ""
        figure.add(f"switch {switch.name}", "switch", switch.name + rail + (", DOWN" if switch.down else ""))
        figure.graph.add_edges_from((f"switch {switch.name}", f"switch {lower}") for lower in switch.switches)
    alike: dict[tuple[str, ...], list[NodeView]] = defaultdict(list)
    for node in (node for node in seen.nodes if node.switches):
        alike[tuple(f"switch {name}" for name in node.switches)].append(node)
    for parents, nodes in alike.items():
        _add_nodes(figure, nodes, parents)
    return figure


def _racks(seen: Overview) -> Figure:
    figure = Figure("Racks and NVLink domains")
    alike: dict[tuple[str, bool], list[NodeView]] = defaultdict(list)
    for node in seen.nodes:
        above = [f"rack {node.rack}"] if node.rack else []
        if above:
            figure.add(above[0], "rack", above[0])
        if node.nvlink_domain:
            domain = f"NVLink domain {node.nvlink_domain}"
            figure.add(domain, "nvlink_domain", domain, *above)
            above = [domain]
        if above:
            alike[above[0], node.switch_tray].append(node)
    for (parent, _), nodes in alike.items():
        _add_nodes(figure, nodes, (parent,))
    return figure


def _guests(seen: Overview) -> Figure:
    figure = Figure("Virtual machines")
    for node in (node for node in seen.nodes if node.guests):
        _add_nodes(figure, [node], ())
        for name, addresses in node.guests.items():
            figure.add(
                f"guest {name}", "job", f"{name}: {counted(len(addresses), 'device')}", f"node {node.name}"
            )
    return figure


def _jobs(seen: Overview) -> Figure:
    figure = Figure("Jobs")
    for job in seen.jobs:
        gpus = f"{counted(job.gpus, 'GPU')} on " if job.gpus else ""
        figure.add(job.id, "job", f"job {job.id}: {gpus}{named_nodes(job.nodes)}")
    return figure


def _add_nodes(figure: Figure, nodes: list[NodeView], parents: tuple[str, ...]) -> None:
    tray = all(node.switch_tray for node in nodes)
    label = ("switch trays " if tray else "") + named_nodes([node.name for node in nodes])
    figure.add(f"node {nodes[0].name}", "nvswitch" if tray else "node", label, *parents)

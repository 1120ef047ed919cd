"""What Heeler believes about a fleet, laid out for people and for other programs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

from heeler.events.hardware import Device, Gpu
from heeler.events.record import UNKNOWN, Model
from heeler.topology.fleet import Fleet
from heeler.topology.machine import MachineLayout


class MachineType(Model):
    name: str
    nodes: tuple[str, ...]
    sources: tuple[str, ...]
    numa: tuple[int, ...]
    devices: tuple[Device, ...]
    boards: tuple[tuple[str, ...], ...]  # the GPUs that NVLink joins within the node


class NodeView(Model):
    name: str
    gpu_count: int | None
    gpus: tuple[Gpu, ...]
    rack: str | None
    nvlink_domain: str | None
    switch_tray: bool
    switches: tuple[str, ...]
    cables: dict[str, str]
    versions: dict[str, str]
    guests: dict[str, dict[str, str]]


class SwitchView(Model):
    name: str
    level: int
    rail: str | None
    down: bool
    switches: tuple[str, ...]  # those under it
    nodes: tuple[str, ...]


class JobView(Model):
    id: str
    nodes: tuple[str, ...]
    gpus: int | None
    holds: dict[str, tuple[int, ...]]


class Overview(Model):
    counts: dict[str, int]
    machine_types: tuple[MachineType, ...]
    nodes: tuple[NodeView, ...]
    switches: tuple[SwitchView, ...]
    jobs: tuple[JobView, ...]
    conflicts: tuple[str, ...]


def known_nodes(fleet: Fleet) -> list[str]:
    """The nodes to show.

    A description that names no node is that of a node only if no other has taken it for its own.
    """
    names = {machine.name for machine in fleet.machines}.union(
        fleet.fabric.named("node"),
        fleet.layouts.nodes(),
        fleet.identities.nodes(),
        fleet.reported.nodes(),
        map(fleet.machines.name, (*fleet.nics, *(guest.node for guest in fleet.guests.latest()))),
    )
    names = {name for name in names if not fleet.guest(name)}
    nameless = fleet.layouts.of(UNKNOWN)
    if nameless and any(fleet.layouts.of(name) is nameless for name in names - {UNKNOWN}):
        names.discard(UNKNOWN)
    return sorted(names)


def overview(fleet: Fleet, at: datetime) -> Overview:
    names, fabric = known_nodes(fleet), fleet.fabric
    alike: dict[MachineLayout, list[str]] = defaultdict(list)
    for name in names:
        if interior := fleet.layouts.of(name):
            alike[interior].append(name)
    nodes = tuple(_nodes(names, fleet))
    switches = tuple(
        SwitchView(
            name=name,
            level=fabric.cabling.levels[name],
            rail=fabric.cabling.rails.get(name),
            down=name in fabric.cabling.down,
            switches=tuple(sorted(fabric.cabling.below[name])),
            nodes=tuple(sorted(node for kind, node in fabric.graph.succ["switch", name] if kind == "node")),
        )
        for name in sorted(fabric.cabling.levels, key=lambda name: (-fabric.cabling.levels[name], name))
    )
    conflicts = {conflict for about in fabric.conflicts.values() for conflict in about}
    conflicts.update(conflict for name in names for conflict in fleet.conflicts(name))
    return Overview(
        counts=_counts(nodes, fleet),
        machine_types=tuple(_type(number, *entry) for number, entry in enumerate(alike.items(), 1)),
        nodes=nodes,
        switches=switches,
        jobs=tuple(
            JobView(id=run.job.id, nodes=run.nodes, gpus=run.job.gpus, holds=run.job.holds)
            for run in sorted(fleet.schedule.running(at), key=lambda run: run.id)
        ),
        conflicts=tuple(conflict.text for conflict in sorted(conflicts)),
    )


def _type(number: int, interior: MachineLayout, nodes: list[str]) -> MachineType:
    return MachineType(
        name=f"type {number}",
        nodes=tuple(nodes),
        sources=tuple(interior.sources),
        numa=tuple(interior.numa),
        devices=tuple(interior.devices.values()),
        boards=tuple(map(tuple, interior.boards())),
    )


def _nodes(names: list[str], fleet: Fleet) -> Iterator[NodeView]:
    guests: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for guest in fleet.guests.latest():
        guests[fleet.machines.name(guest.node)][guest.name] = guest.addresses
    for name in names:
        machine = fleet.machines[name]
        yield NodeView(
            name=name,
            gpu_count=fleet.gpus(name, assumed=0) or machine.gpus,
            gpus=tuple(sorted(fleet.identities.gpus(name), key=lambda gpu: gpu.id)),
            rack=machine.rack,
            nvlink_domain=fleet.fabric.domains.get(name),
            switch_tray=machine.tray,
            switches=tuple(fleet.fabric.above(("node", name), "switch")),
            cables=dict(sorted(fleet.fabric.cabling.cables.get(name, {}).items())),
            versions=fleet.versions(name),
            guests=guests[name],
        )


def _counts(nodes: tuple[NodeView, ...], fleet: Fleet) -> dict[str, int]:
    """How many there are of each part. Only what some source has shown: no GPU is assumed."""
    inside: Counter[str] = Counter()
    ports = {fleet.machines.name(node): len(nics.guids) for node, nics in fleet.nics.items()}
    for node in nodes:
        interior = fleet.layouts.of(node.name)
        own = Counter(device.kind for device in interior.devices.values()) if interior else Counter()
        inside.update({**own, "nic": own["nic"] or max(len(node.cables), ports.get(node.name, 0))})
        if interior:
            inside.update(numa=len(interior.numa), board=0 if node.nvlink_domain else len(interior.boards()))
    trays = sum(node.switch_tray for node in nodes)
    return {
        "nodes": len(nodes) - trays,
        "gpus": sum(node.gpu_count or 0 for node in nodes),
        "nics": inside["nic"],
        "dpus": inside["dpu"],
        "numa": inside["numa"],
        "pcie_switches": inside["pcie_switch"],
        "nvswitches": inside["nvswitch"],
        "nvlink_domains": len(fleet.fabric.named("nvlink_domain")) + inside["board"],
        "switch_trays": trays,
        "switches": len(fleet.fabric.cabling.levels),
        "rails": len(fleet.fabric.named("rail")),
        "racks": len(fleet.fabric.named("rack")),
    }

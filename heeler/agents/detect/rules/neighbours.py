"""Keep a node's Ethernet cabling. A neighbour vanishes while its link is down, so the last one is kept."""

from datetime import datetime

from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.subject_state import remember
from heeler.events.component import Component
from heeler.events.facts import Node
from heeler.events.hardware import Interfaces, Neighbours

_MOST = 128


def judge_neighbours(builder: FindingBuilder, _: str, time: datetime, news: Neighbours) -> None:
    known, rewired = builder.memory.neighbours, builder.policy.correlation.rewired
    for one in news.neighbours:
        seen, before = known.get(one.interface, (time, None))
        # So that it is not stored again at each poll.
        if time >= seen and (before != one or time - seen > rewired / 8):
            remember(known, one.interface, (time, one), _MOST)
    for interface in [name for name, (seen, _) in known.items() if time - seen > rewired]:
        del known[interface]
    _tell_cabling(builder, time, news.node)


def judge_interfaces(builder: FindingBuilder, _: str, time: datetime, news: Interfaces) -> None:
    builder.memory.devices.clear()
    builder.memory.devices.update(news.devices)
    if builder.memory.neighbours:
        _tell_cabling(builder, time, news.node)


def as_device(builder: FindingBuilder, part: Component) -> Component:
    """A NIC under its RDMA device's name, which its other findings have."""
    device = builder.memory.devices.get(part.id) if part.type == "nic" else None
    return part.model_copy(update={"id": device}) if device else part


def _tell_cabling(builder: FindingBuilder, time: datetime, node: str) -> None:
    """Where some interfaces are known to carry RDMA, the others are not of the fabric."""
    devices = builder.memory.devices
    cables = {
        devices.get(interface, interface): one.name or one.chassis
        for interface, (_, one) in builder.memory.neighbours.items()
        if interface in devices or not devices
    }
    builder.emit_if_changed(Node(source="lldp", name=node, cables=tuple(sorted(cables.items()))), time)

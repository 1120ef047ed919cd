"""Judge links: PCIe hops, a node's fabric ports, and the cables between switches."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

from heeler.agents.detect import conditions
from heeler.agents.detect.findings import BOOTED, FindingBuilder
from heeler.agents.detect.subject_state import Sighting
from heeler.events.component import Component, switch_component
from heeler.events.facts import Message
from heeler.events.hardware import Cable, Hop, Hops, Lanes, Nics, Ports, Switch, Wiring

_SURVEYED = "surveyed"
_STARTING = timedelta(minutes=5)  # after a boot, while links train
_MOST_PORTS = 1024


def judge_hops(builder: FindingBuilder, entry: str, time: datetime, hops: Hops) -> None:
    for hop in hops.hops:
        upper = hop.upper or hop.lower
        best = Lanes(min(hop.lower.speed, upper.speed), min(hop.lower.width, upper.width))
        text = f"It runs at {hop.running}, and " + (
            f"both ends can do {best}" if hop.upper else f"the device can do {best}; its slot is not known"
        )
        _judge_link(
            builder, entry, time, _pcie_link(hops.node, hop.address, "hop", text), 1 - _bandwidth(hop, best)
        )


def _bandwidth(hop: Hop, best: Lanes) -> float:
    """A link's bandwidth, as a share of the best.

    An idle GPU slows its own link to save power, and never narrows it.
    """
    speed = best.speed if hop.kind == "gpu" else min(hop.running.speed, best.speed)
    return speed / best.speed * min(hop.running.width, best.width) / best.width


def _pcie_link(node: str, id: str, view: str, text: str) -> Message:
    """Each view of a link takes back only its own finding, being blind to something that another sees."""
    component = Component(type="pcie_link", node=node, id=id)
    return Message(kind="pcie_link", component=component, text=text, sensor=f"{view} {id}")


def _judge_link(
    builder: FindingBuilder,
    entry: str,
    time: datetime,
    message: Message,
    loss: float,
) -> None:
    fault = builder.policy.catalogue.classify(message.kind, None, "")
    if loss > 0:
        conditions.set_firing(builder, entry, time, message, fault, min(round(loss, 3), 0.999))
    else:
        conditions.set_resolved(builder, time, message, fault)


def judge_ports(builder: FindingBuilder, entry: str, time: datetime, ports: Ports) -> None:
    """Judge each of a node's ports.

    A port that has never been seen up may have no cable. The owner, who knows the fabric, can tell.
    """
    faults = {
        kind: builder.policy.catalogue.classify(kind, None, "") for kind in ("port_down", "port_unused")
    }
    booted, _ = builder.memory.readings.get(BOOTED, (None, 0))
    starting = booted is not None and timedelta() <= time - booted < _STARTING
    for port in ports.ports:
        component = Component(type="nic", node=ports.node, id=port.name)
        was_up = conditions.current(builder, faults["port_down"], port.name) is not None
        for kind, fault in faults.items():
            message = Message(
                kind=kind, component=component, text=f"{port.name} is {port.state}", sensor=port.name
            )
            if port.up:
                conditions.set_resolved(builder, time, message, fault)
            elif port.up is False and not starting and was_up == (kind == "port_down"):
                conditions.set_firing(builder, entry, time, message, fault)
    builder.status(ports.node, (port.name for port in ports.ports if port.up), time)
    if guids := {port.name: port.guid for port in ports.ports if port.guid}:
        builder.emit_if_changed(Nics(node=ports.node, guids=guids), time)


def judge_switch(builder: FindingBuilder, entry: str, time: datetime, switch: Switch) -> None:
    """Hold the latest survey against all the cables that have been seen, in whatever order surveys come."""
    sightings = builder.memory.cables
    before = {sighting.cable.switch for sighting in sightings.values()}
    _note_cables(sightings, switch, time)
    surveyed, _ = builder.memory.readings.get(_SURVEYED, (None, 0))
    if switch.whole and (surveyed is None or time > surveyed):
        builder.set_reading(_SURVEYED, surveyed := time, 0)
    for port, sighting in list(sightings.items()):
        if surveyed and sighting.seen < surveyed:
            sightings[port] = sighting._replace(missed=sighting.missed or surveyed)
            if surveyed - (sighting.missed or surveyed) > builder.policy.correlation.rewired:
                del sightings[port]
    now = max([time, surveyed or time, *(sighting.seen for sighting in sightings.values())])
    builder.emit_if_changed(_wiring(switch, [sightings[port] for port in sorted(sightings)]), now)

    trunks = [one.cable for one in sightings.values() if one.cable.switch]
    lost = Counter(one.cable.switch for one in sightings.values() if one.cable.switch and one.missed)
    fault = builder.policy.catalogue.classify("cables_lost", None, "")
    _withdraw_under_former_names(builder, switch, now)
    for peer in sorted(filter(None, before.union(cable.switch for cable in trunks))):
        text = f"{lost.total()} of its {len(trunks)} links to switches are gone, {lost[peer]} to {peer}"
        message = Message(kind="cables_lost", component=switch_component(switch.name), text=text, sensor=peer)
        if lost[peer]:
            conditions.set_firing(builder, entry, now, message, fault, round(lost.total() / len(trunks), 3))
        elif conditions.is_active(builder, fault, peer):
            conditions.set_resolved(builder, now, message, fault)


def _withdraw_under_former_names(builder: FindingBuilder, switch: Switch, time: datetime) -> None:
    """Withdraw the findings under a switch's former name. Those that still hold are made again."""
    for finding in list(builder.memory.findings.values()):
        if finding.component.id != switch.name and finding.last < time:
            message = Message(kind=finding.kind, component=finding.component, text="", sensor=finding.sensor)
            builder.withdraw(time, message, finding.fault)


def _wiring(switch: Switch, sightings: list[Sighting]) -> Wiring:
    hosts = [(one.cable, one.missed) for one in sightings if not one.cable.switch]
    peers = {one.cable.switch for one in sightings if one.cable.switch}
    return Wiring(
        guid=switch.guid,
        name=switch.name,
        peers=tuple(sorted(peers)),
        gone=tuple(sorted(peers - {one.cable.switch for one in sightings if not one.missed})),
        nics=tuple((cable.node, cable.nic, cable.guid) for cable, missed in hosts if not missed),
        lost=tuple((cable.node, cable.nic, cable.guid) for cable, missed in hosts if missed),
    )


def _follow_renamed_peers(sightings: dict[int, Sighting], found: dict[int, Cable], time: datetime) -> None:
    """When the cables to a switch lead to a new name, so would those to it that are lost."""
    before, now = {one.cable.switch for one in sightings.values()}, {cable.switch for cable in found.values()}
    renamed = {
        one.cable.switch: found[port].switch
        for port, one in sightings.items()
        if port in found
        and one.seen < time
        and one.cable.switch not in now
        and found[port].switch not in before
    }
    for port, one in sightings.items():
        if one.cable.switch and (name := renamed.get(one.cable.switch)):
            sightings[port] = one._replace(cable=replace(one.cable, switch=name))


def _note_cables(sightings: dict[int, Sighting], switch: Switch, time: datetime) -> None:
    found = {cable.port: cable for cable in switch.cables}
    _follow_renamed_peers(sightings, found, time)
    for port, cable in found.items():
        if port not in sightings:
            # A cable that appears as another with the same far end goes has been moved to a new port.
            alike = (
                old
                for old, one in sightings.items()
                if old not in found and one.seen < time and replace(one.cable, port=port) == cable
            )
            if (moved := next(alike, None)) is not None:
                del sightings[moved]
        if time >= sightings[port].seen if port in sightings else len(sightings) < _MOST_PORTS:
            missed = sightings[port].missed if port in sightings else None
            sightings[port] = Sighting(cable, time, missed if missed and time < missed else None)

"""One GPU, by its serial number or UUID: the nodes that it has been in, its faults and its repairs."""

from itertools import groupby

from heeler.agents.owner import Owner
from heeler.agents.state.rows import Repair
from heeler.events.record import Model, Time


class Stay(Model):
    node: str
    slot: str  # its PCI address, where that is known
    since: Time


class GpuFault(Model):
    time: Time
    node: str | None
    title: str
    incident: str | None


class GpuHistory(Model):
    serial: str | None
    uuid: str | None
    stays: tuple[Stay, ...]
    faults: tuple[GpuFault, ...]
    repairs: tuple[Repair, ...]


def gpu_history(name: str, owner: Owner) -> GpuHistory | None:
    """None if no source has named it. Each source may give only one of its two names."""
    identities = owner.fleet.identities
    merged = (identities.find(node, name, time) or gpu for time, node, gpu in identities.sightings(name))
    known = [(gpu.serial, gpu.uuid) for gpu in merged]
    serial, uuid = (next(filter(None, (one[place] for one in known)), None) for place in (0, 1))
    names = set(filter(None, (name, serial, uuid)))
    repairs = tuple(one for one in owner.repairs() if not names.isdisjoint((one.old_serial, one.new_serial)))
    if not (known or repairs):
        return None
    seen = sorted((one for own in names for one in identities.sightings(own)), key=lambda one: one[:2])
    stays = [list(own) for _, own in groupby(seen, lambda one: one[1])]
    faults = {
        one.incident or one.id: GpuFault(
            time=one.time,
            node=one.component.node,
            title=owner.policy.catalogue[one.fault].title,
            incident=one.incident,
        )
        for own in sorted(names)
        for one in owner.faults_of_gpu(own)
    }
    for one in owner.incidents():
        if (
            one.location
            and not names.isdisjoint((one.location.serial, one.location.uuid))
            and not one.merged_into
        ):
            faults[one.id] = GpuFault(
                time=one.opened_at, node=one.cause.component.node, title=one.cause.title, incident=one.id
            )
    return GpuHistory(
        serial=serial or (None if uuid else name),
        uuid=uuid,
        stays=tuple(
            Stay(node=own[0][1], slot=min(gpu.id for _, _, gpu in own), since=own[0][0]) for own in stays
        ),
        faults=tuple(sorted(faults.values(), key=lambda one: one.time)),
        repairs=repairs,
    )

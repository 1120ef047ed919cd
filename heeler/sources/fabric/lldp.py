"""A node's neighbours, as `lldpctl -f json0` prints them."""

from typing import Any

from pydantic import Field

from heeler.errors import BadInput
from heeler.events.hardware import Neighbour, Neighbours
from heeler.events.record import Model, plain
from heeler.sources.reading import Reading


class _Value(Model):
    value: str = ""


class _Chassis(Model):
    id: list[_Value] = Field(min_length=1)
    name: list[_Value] = Field(default_factory=list)


class _Interface(Model):
    name: str
    chassis: list[_Chassis] = Field(min_length=1)


def recognises(value: Any) -> bool:
    return isinstance(value, dict) and "lldp" in value


def read(value: Any, reading: Reading) -> None:
    if not isinstance(value["lldp"], list):
        raise BadInput("its shape changes with the number of neighbours: use `lldpctl -f json0`")
    listed = [one.get("interface") for one in value["lldp"] if isinstance(one, dict)]
    interfaces = [one for some in listed if isinstance(some, list) for one in some]
    found: dict[str, Neighbour] = {}
    for number, raw in enumerate(interfaces, 1):
        with reading.record(f"neighbour {number}", raw):
            interface = _Interface.model_validate(raw)
            chassis, own = interface.chassis[0], plain(interface.name, 253)
            name = plain(chassis.name[0].value, 253) if chassis.name else ""
            neighbour = Neighbour(interface=own, chassis=plain(chassis.id[0].value, 253), name=name or None)
            # A NIC's firmware may answer beside the switch, and gives no name.
            found[own] = found[own] if own in found and found[own].name else neighbour
    reading.records += not interfaces
    reading.observe(Neighbours(node=reading.context.host(), neighbours=tuple(found.values())))

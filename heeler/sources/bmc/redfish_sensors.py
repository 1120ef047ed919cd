"""Redfish's sensors, power supplies, leak detectors, PCIe devices, processor metrics, CDUs and PDUs."""

import re
from collections.abc import Iterator
from typing import Any

from heeler.events.component import Component
from heeler.events.facts import Counters, Sensor, Sensors
from heeler.events.hardware import Gpu, Gpus, Plant, Supply
from heeler.events.record import digest, plain
from heeler.sources.bmc import redfish_logs
from heeler.sources.input import normalise
from heeler.sources.reading import Reading

_TYPE = re.compile(
    r"#(Thermal|ThermalMetrics|Power|Sensor|Fan|PowerSupply|LeakDetector|PCIeDevice|ProcessorMetrics"
    r"|CoolingUnit|CoolingLoop|CoolantConnector|Pump|Circuit|Outlet)\."
)
_LISTS = {"Fans": "fan", "Temperatures": "temperature", "PowerSupplies": "power_supply"}
_ALONE = {
    "Fan": "fan",
    "PowerSupply": "power_supply",
    "LeakDetector": "leak",
    "PCIeDevice": "pcie_device",
    "Pump": "pump",
    "CoolingUnit": "cooling_unit",
    "Circuit": "circuit",
}
_PLANT: dict[str, Plant] = {
    "CoolingUnit": "cooling_loop",
    "CoolingLoop": "cooling_loop",
    "CoolantConnector": "cooling_loop",
    "Outlet": "power_feed",
}
_MEASURES = {"Temperature": "temperature", "Rotational": "fan"}
_HEALTH = {"OK": True, "Warning": False, "Critical": False}
_COLD = 15  # a sensor that complains below this has passed a lower threshold, which harms no GPU
_HOT_INLET = 35  # ASHRAE's limit for class A2, for a reading that comes with no health
_INLET = re.compile(r"inlet|ambient|intake", re.IGNORECASE)
_GPU = re.compile(r"GPU_(?:SXM_)?\d{1,3}")
_PCIE_ERRORS = {"CorrectableErrorCount": "pcie_correctable_errors", "ReplayCount": "pcie_replays"}


def recognises(value: Any) -> bool:
    return any(map(_type, redfish_logs.members(value)))


def read(value: Any, reading: Reading) -> None:
    node = reading.context.host()
    sensors: list[Sensor] = []
    gpus = []
    for number, resource in enumerate(redfish_logs.members(value), 1):
        if type := _type(resource):
            with reading.record(f"resource {number}", resource):
                sensors += filter(None, (_sensor(kind, part) for kind, part in _parts(type, resource)))
                if type in _PLANT and (serves := _served(resource)):
                    part = digest(resource.get("@odata.id"), resource.get("Id"))
                    reading.observe(Supply(kind=_PLANT[type], name=node, part=part, serves=serves))
                slot = _GPU.search(f"{resource.get('Id')} {resource.get('@odata.id')}")
                if slot and type == "PCIeDevice":
                    uuid, serial = (_text(resource, key) for key in ("UUID", "SerialNumber"))
                    gpus.append(Gpu(uuid=normalise.uuid(uuid), serial=normalise.mark(serial), slot=slot[0]))
                elif slot and isinstance(errors := resource.get("PCIeErrors"), dict):
                    values = {
                        name: errors[key] for key, name in _PCIE_ERRORS.items() if errors.get(key) is not None
                    }
                    reading.observe(
                        Counters(component=Component(type="gpu", node=node, id=slot[0]), values=values)
                    )
    if sensors:
        reading.observe(Sensors(node=node, sensors=tuple(sensors)))
    if gpus:
        reading.observe(Gpus(node=node, source="bmc", gpus=normalise.distinct(gpus)))


def _type(resource: Any) -> str | None:
    match = _TYPE.match(str(resource.get("@odata.type"))) if isinstance(resource, dict) else None
    return match[1] if match else None


def _text(part: dict[str, Any], *keys: str) -> str:
    return next((plain(str(part[key]), 100) for key in keys if part.get(key) is not None), "")


def _served(resource: dict[str, Any]) -> tuple[str, ...]:
    """The names of the equipment that it cools or powers: those that it lists, and its chassis' ids."""
    links = resource["Links"] if isinstance(resource.get("Links"), dict) else {}
    given = (resource.get("ConsumingEquipmentNames"), links.get("Chassis"), links.get("ConnectedChassis"))
    listed = (one for some in given if isinstance(some, list) for one in some)
    names = (_text(one, "@odata.id").rpartition("/")[2] if isinstance(one, dict) else one for one in listed)
    return tuple(sorted({plain(name, 253) for name in names if isinstance(name, str)} - {""}))


def _parts(type: str, resource: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if kind := _ALONE.get(type) or _MEASURES.get(_text(resource, "ReadingType")):
        yield kind, resource
    for key, kind in _LISTS.items():
        if isinstance(parts := resource.get(key), list):
            yield from ((kind, part) for part in parts if isinstance(part, dict))
    if type == "ThermalMetrics":
        yield from (("temperature", part) for part in _inlets(resource))


def _inlets(metrics: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The inlet temperatures.

    ThermalMetrics gives no limits, and only the air that comes in has one that holds for every server.
    """
    summary, readings = metrics.get("TemperatureSummaryCelsius"), metrics.get("TemperatureReadingsCelsius")
    named = [*summary.items()] if isinstance(summary, dict) else []
    for part in readings if isinstance(readings, list) else ():
        named += [(_text(part, "DeviceName", "PhysicalContext"), part)] if isinstance(part, dict) else []
    for name, part in named:
        degrees = part.get("Reading") if isinstance(part, dict) else None
        if _INLET.search(name) and isinstance(degrees, int | float):
            health = "Warning" if degrees > _HOT_INLET else "OK"
            yield {"Name": name, "Reading": degrees, "Status": {"Health": health}}


def _sensor(kind: str, part: dict[str, Any]) -> Sensor | None:
    """None for one that is absent, or whose health the BMC does not know."""
    status = part["Status"] if isinstance(part.get("Status"), dict) else {}
    health = _text(part, "DetectorState") or _text(status, "Health")
    name = _text(part, *(("Id", "Name") if kind == "pcie_device" else ("Name", "FanName", "Id", "MemberId")))
    if health not in _HEALTH or status.get("State") == "Absent" or not name:
        return None
    if kind in ("cooling_unit", "circuit") and health == "Warning":
        # A filter or a spare pump needs attention.
        health = "OK"
    if _text(part, "BreakerState") == "Tripped":
        health = "Critical"
    value = _text(part, "Reading", "ReadingCelsius")
    degrees = part.get("ReadingCelsius", part.get("Reading"))
    if kind == "temperature" and isinstance(degrees, int | float) and degrees < _COLD:
        health = "OK"
    if kind == "temperature" and _INLET.search(name):
        kind = "inlet"
    return Sensor(
        kind=kind,
        id=f"{name} {_text(part, 'MemberId', 'Id')} {digest(part.get('@odata.id'))[:6]}",
        ok=_HEALTH[health],
        text=f"{name} is {health}" + (f" at {value}" if value else ""),
    )

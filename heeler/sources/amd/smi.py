"""`amd-smi` with `--json`: `list`, `static`, `metric`, `bad-pages`, `xgmi` and `topology`.

Any field or whole section may be the string "N/A".
"""

from collections import defaultdict
from math import isfinite
from typing import Any

from heeler.errors import BadInput
from heeler.events.component import pci_address
from heeler.events.facts import Node, Scrape
from heeler.events.hardware import Device, Gpu, Gpus, Versions
from heeler.events.record import UNKNOWN, plain
from heeler.events.vendors import AMD
from heeler.sources.amd import fields
from heeler.sources.host import pci
from heeler.sources.input import normalise
from heeler.sources.reading import Reading

_SECTIONS = {
    "asic",
    "bus",
    "usage",
    "ecc",
    "pcie",
    "temperature",
    "retired",
    "link_status",
    "link_metrics",
    "bdf",
}
_NUMBERS = {
    "gpu_gfx_activity": ("usage", "gfx_activity"),
    "gpu_umc_activity": ("usage", "umc_activity"),
    "gpu_clock": ("clock", "gfx_0", "clk"),
    "gpu_power_usage": ("power", "socket_power"),
    "gpu_junction_temperature": ("temperature", "hotspot"),
    "gpu_memory_temperature": ("temperature", "mem"),
    "gpu_ecc_uncorrect_total": ("ecc", "total_uncorrectable_count"),
    "gpu_ecc_correct_total": ("ecc", "total_correctable_count"),
    "gpu_ecc_deferred_total": ("ecc", "total_deferred_count"),
    "gpu_pcie_replay_count": ("pcie", "replay_count"),
    "amd_smi_pcie_width": ("pcie", "width"),
}
_PAGES = {"amd_smi_pages_pending": "pending", "amd_smi_pages_unreservable": "un_res"}


def recognises(value: Any) -> bool:
    return any(not _SECTIONS.isdisjoint(record) for record in _records(value))


def read(value: Any, reading: Reading) -> None:
    node = reading.context.host()
    records: dict[int, dict[str, Any]] = defaultdict(dict)
    gpus: dict[int, Gpu] = {}
    for number, record in enumerate(_records(value), 1):
        with reading.record(f"record {number}", record):
            if type(index := record["gpu"]) is not int:
                raise BadInput(f"{index!r:.60} is not a GPU index")
            gpus[index] = _gpu(index, records[index] | record)
            records[index] |= record
    rows = [records[index] for index in sorted(gpus)]
    named = normalise.distinct([gpus[index] for index in sorted(gpus)])
    if any(gpu.address for gpu in named):
        reading.observe(Gpus(node=node, source="driver", gpus=named))
    values = list(map(_values, rows))
    if names := sorted({name for own in values for name in own if own[name] is not None}):
        columns = {name: tuple(own.get(name) for own in values) for name in names}
        reading.observe(Scrape(node=node, gpus=named, fields=columns, vendor=AMD.name))
    _describe(node, rows, reading)
    if all(gpu.address for gpu in named) and any(isinstance(row.get("links"), list) for row in rows):
        pci.describe(_hives(named, rows), (), "amd-smi", reading)


def _records(value: Any) -> list[dict[str, Any]]:
    """Newer releases wrap the list, and `xgmi` has two."""
    lists = value.values() if isinstance(value, dict) and "gpu" not in value else [value]
    listed = [one for some in lists for one in (some if isinstance(some, list) else [some])]
    flat = (one for some in listed for one in (some if isinstance(some, list) else [some]))
    return [one for one in flat if isinstance(one, dict) and "gpu" in one]


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value.get("value") if isinstance(value, dict) and "unit" in value else value


def _text(record: Any, *keys: str) -> str | None:
    return normalise.mark(found) if isinstance(found := _at(record, *keys), str) else None


def _number(record: Any, *keys: str) -> float | None:
    found = _at(record, *keys)
    return found if type(found) in (int, float) and abs(found) < 2**63 and isfinite(found) else None


def _gpu(index: int, record: dict[str, Any]) -> Gpu:
    address = _text(record, "bdf") or _text(record, "bus", "bdf")
    serial = _text(record, "board", "product_serial") or _text(record, "asic", "asic_serial")
    return Gpu(index, _text(record, "uuid"), pci_address(address) if address else None, serial)


def _values(record: dict[str, Any]) -> dict[str, float | None]:
    values = {name: _number(record, *keys) for name, keys in _NUMBERS.items()}
    values[AMD.roles.link_generation] = fields.generation(_number(record, "pcie", "speed") or 0)
    for name, key in _PAGES.items():
        if key in record:
            values[name] = len(record[key]) if isinstance(record[key], list) else 0
    if isinstance(links := record.get("link_status"), list):
        values["amd_smi_xgmi_links_down"] = links.count("D")  # `X` is disabled, and no fault
    return values


def _describe(node: str, rows: list[dict[str, Any]], reading: Reading) -> None:
    seen = {
        "driver": [_text(row, "driver", "version") for row in rows],
        "vbios": [_text(row, "vbios", "version") or _text(row, "ifwi", "version") for row in rows],
    }
    if versions := normalise.versions(seen):
        reading.observe(Versions(node=node, source="driver", versions=versions))
    if node != UNKNOWN and any("asic" in row for row in rows):
        model = _text(rows[0], "asic", "market_name")
        reading.observe(Node(source="driver", name=node, model=model and plain(model, 253), vendor=AMD.name))


def _hives(gpus: tuple[Gpu, ...], rows: list[dict[str, Any]]) -> list[Device]:
    """An XGMI hive is a full mesh, so it is known by the lowest index among a GPU and its peers."""
    devices = []
    for gpu, row in zip(gpus, rows, strict=True):
        links = row["links"] if isinstance(row.get("links"), list) else []
        peers = [_number(link, "gpu") for link in links if _text(link, "link_type") == "XGMI"]
        known = [int(peer) for peer in peers if peer is not None]
        hive = min(*known, gpu.index or 0) if known else None
        devices.append(Device(id=gpu.id, kind="gpu", names=(f"GPU{gpu.index}",), board=hive))
    return devices

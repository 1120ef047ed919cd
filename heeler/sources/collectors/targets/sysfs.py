"""PCIe links, and the ports of InfiniBand, RoCE and EFA, from sysfs."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from heeler.errors import HeelerError
from heeler.events.record import plain
from heeler.sources.collectors.settings import SysfsSettings
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.host import sysfs

_PORT_FILES = ("state", "phys_state", "link_layer", "counters/*", "hw_counters/*")
_FILES = (*(f"*/ports/*/{name}" for name in _PORT_FILES), "*/device/net/*/carrier_changes")


class Devices:
    def __init__(self, settings: SysfsSettings, node: str) -> None:
        self.name, self.every = f"sysfs {settings.path}", settings.every
        self._root, self._node = settings.path, node

    async def poll(self, output: TargetOutput) -> None:
        readings = []
        for folder, listing in (("bus/pci/devices", sysfs.listing), ("class/infiniband", port_listing)):
            path = self._root / folder
            if path.is_dir() and (text := await asyncio.to_thread("".join, listing(path))):
                readings.append(
                    await output.read(f"/sys/{folder}", text.encode(errors="replace"), self._node)
                )
        if not readings:
            raise HeelerError("it shows no PCI devices and no InfiniBand ports")
        await output.keep_telemetry(readings)

    async def close(self) -> None:
        pass


def port_listing(folder: Path) -> Iterator[str]:
    """What `grep -H` prints on the host, wherever its sysfs is mounted here."""
    for pattern in _FILES:
        for file in sorted(folder.glob(pattern)):
            try:
                value = plain(file.read_text(errors="replace"), 64)
            except OSError:  # a driver refuses the counters that its hardware lacks
                continue
            yield f"/sys/class/infiniband/{file.relative_to(folder)}:{value}\n"

"""Follow the kernel's ring buffer. A record's place is its boot and its sequence number."""

import asyncio
import logging
import os
import re
import time
from datetime import UTC, datetime, timedelta

from heeler.events.facts import Boot
from heeler.events.record import Model
from heeler.settings.limits import MIB
from heeler.sources.collectors.settings import KmsgSettings
from heeler.sources.collectors.target import TargetOutput

_log = logging.getLogger(__name__)
_RECORD = re.compile(rb"^(\d{1,9}),(\d{1,20}),(\d{1,16}),[^;\n]*;(.*)", re.MULTILINE)
_KERNELS_OWN = range(8)  # a program that writes to the device cannot claim these priorities
_BATCH_BYTES = 4 * MIB
_READ_BYTES = 64 * 1024  # the device gives one record a read, and refuses a buffer that is too small


class _Place(Model):
    boot: str
    sequence: int


class Kmsg:
    def __init__(self, settings: KmsgSettings, node: str) -> None:
        self.name, self.every = f"kmsg {settings.path}", settings.every
        self._settings, self._node = settings, node
        self._device: int | None = None
        self._unkept = bytearray()  # the device gives each record once, so it is held until it is on disk
        self._caught_up = 0.0  # when, in seconds since boot, there was last nothing more to read

    async def poll(self, output: TargetOutput) -> None:
        boot, more = self._settings.boot_id.read_text().strip(), True
        while more:
            began = time.monotonic()
            more = await asyncio.to_thread(self._fill)
            if end := self._unkept.rfind(b"\n") + 1 or more * len(self._unkept):
                await self._keep(bytes(self._unkept[:end]), boot, output)
                del self._unkept[:end]
        self._caught_up = began
        await output.heartbeat(self._node)

    async def close(self) -> None:
        if self._device is not None:
            os.close(self._device)

    def _fill(self) -> bool:
        """Whether there may be more."""
        if self._device is None:
            self._device = os.open(self._settings.path, os.O_RDONLY | os.O_NONBLOCK)
        while len(self._unkept) < _BATCH_BYTES:
            try:
                if not (data := os.read(self._device, _READ_BYTES)):
                    return False
            except BlockingIOError:
                return False
            except BrokenPipeError:  # the ring overtook us, which the sequence numbers will show
                continue
            self._unkept += data
        return True

    async def _keep(self, data: bytes, boot: str, output: TargetOutput) -> None:
        place = await output.cursor(_Place)
        last = place.sequence if place and place.boot == boot else -1
        records = [record for record in _RECORD.finditer(data) if int(record[2]) > last]
        if not records:
            return
        newest = int(records[-1][2])
        if last >= 0 and (lost := newest - last - len(records)) > 0:
            _log.warning("%s: the kernel overwrote %d records before they were read", self.name, lost)
        uptime = time.monotonic()
        booted = datetime.now(UTC) - timedelta(seconds=uptime)
        lines = await asyncio.to_thread(self._dated, records, booted, uptime)
        reading = await output.read_lines(str(self._settings.path), lines, self._node)
        if place and place.boot != boot and not any(isinstance(o.fact, Boot) for o in reading.observations):
            reading.source = "kernel"  # the ring no longer holds the boot's first line
            reading.observe(Boot(node=self._node), booted)
        await output.keep_events([reading], _Place(boot=boot, sequence=newest))

    def _dated(self, records: list[re.Match[bytes]], booted: datetime, uptime: float) -> bytes:
        """The records as `dmesg --time-format iso` prints them.

        The kernel's stamps drift from the clock by minutes a month, but a record was certainly written
        between the last poll and now.
        """
        lines = []
        for record in records:
            if int(record[1]) in _KERNELS_OWN:
                written = booted + timedelta(seconds=min(max(int(record[3]) / 1e6, self._caught_up), uptime))
                lines.append(b"%s %s\n" % (f"{written:%Y-%m-%dT%H:%M:%S,%f}+00:00".encode(), record[4]))
        return b"".join(lines)

"""Follow systemd's journal through `journalctl`. An entry's place is its cursor."""

import asyncio
import json
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from heeler.clients import subprocesses
from heeler.errors import HeelerError
from heeler.events.facts import Boot
from heeler.events.record import Model
from heeler.settings.limits import MIB
from heeler.sources.collectors.settings import JournalSettings
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.input import timestamps

_BATCH_BYTES = 16 * MIB
_TIMEOUT = timedelta(minutes=5)
_FIELDS = "MESSAGE,SYSLOG_IDENTIFIER,_COMM,_TRANSPORT,_UID"
_FIRST_PERSON = 1000  # the lowest user id that is not the system's

_Entry = dict[str, Any]


class _Place(Model):
    cursor: str
    boot: str


class Journal:
    def __init__(self, settings: JournalSettings, node: str, with_kernel: bool) -> None:
        self.name, self.every = "journal", settings.every
        self._command, self._node, self._with_kernel = settings.command, node, with_kernel

    async def poll(self, output: TargetOutput) -> None:
        is_cut = True
        while is_cut:
            place = await output.cursor(_Place)
            start = f"--after-cursor={place.cursor}" if place else "--boot=0"
            command = [
                *self._command,
                "--no-pager",
                "--quiet",
                "--output=json",
                f"--output-fields={_FIELDS}",
                start,
            ]
            printed = (await subprocesses.run(command, _TIMEOUT, _BATCH_BYTES)).checked()
            is_cut = len(printed) == _BATCH_BYTES
            entries = await asyncio.to_thread(_entries, printed)
            if not entries and not place:
                raise HeelerError(
                    "the journal shows no entry: add the collector's user to the group systemd-journal"
                )
            if not entries:
                break
            await self._keep(entries, place, output)
        if self._with_kernel:
            await output.heartbeat(self._node)

    async def close(self) -> None:
        pass

    async def _keep(self, entries: list[_Entry], place: _Place | None, output: TargetOutput) -> None:
        lines = "".join(line for entry in entries for line in self._as_syslog(entry))
        reading = await output.read_lines("journal", lines.encode(errors="replace"), self._node)
        last = entries[-1]
        has_booted = place is not None and place.boot != last["_BOOT_ID"] and self._with_kernel
        if has_booted and not any(isinstance(one.fact, Boot) for one in reading.observations):
            reading.source = "kernel"
            booted = int(last["__REALTIME_TIMESTAMP"]) - int(last["__MONOTONIC_TIMESTAMP"])
            reading.observe(Boot(node=self._node), timestamps.epoch(booted / 1e6))
        await output.keep_events([reading], _Place(cursor=last["__CURSOR"], boot=last["_BOOT_ID"]))

    def _as_syslog(self, entry: _Entry) -> Iterator[str]:
        """The journal vouches for `_TRANSPORT` and `_UID`. The lines of people's programs are left out."""
        is_kernels = entry.get("_TRANSPORT") == "kernel"
        if self._with_kernel if is_kernels else int(_text(entry.get("_UID")) or 0) < _FIRST_PERSON:
            name = re.sub(r"[^\w.@-]", "_", _text(entry.get("SYSLOG_IDENTIFIER") or entry.get("_COMM"))[:64])
            # A program that writes to /dev/kmsg keeps its own name.
            program = name if name not in ("", "kernel") else "kernel" if is_kernels else "unnamed"
            time = timestamps.epoch(int(entry["__REALTIME_TIMESTAMP"]) / 1e6).isoformat()
            for line in _text(entry.get("MESSAGE")).splitlines():
                if program == "kernel" or "NVRM: " not in line:
                    yield f"{time} node {program}: {line}\n"


def _entries(printed: bytes) -> list[_Entry]:
    """The whole lines. The last may have been cut, and is then read at the next poll."""
    try:
        return [json.loads(line) for line in printed[: printed.rfind(b"\n") + 1].splitlines()]
    except ValueError:
        raise HeelerError("the command printed something other than the journal's JSON") from None


def _text(value: object) -> str:
    """A field that is not plain text comes as a list of bytes, and one that is given twice as a list."""
    if isinstance(value, list):
        is_bytes = all(isinstance(one, int) for one in value)
        return bytes(value).decode(errors="replace") if is_bytes else _text(value[0])
    return value if isinstance(value, str) else ""

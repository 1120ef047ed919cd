"""Kernel logs: dmesg, /dev/kmsg, the journal, syslog and pstore."""

import re
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from heeler.errors import explain
from heeler.events.facts import Boot, Fact
from heeler.events.hardware import Versions
from heeler.sources.host import kernel_line, kernel_messages
from heeler.sources.host.kernel_line import KernelLine
from heeler.sources.input import normalise
from heeler.sources.input.document import Block
from heeler.sources.input.line_search import PhraseSearch
from heeler.sources.nvidia import xid
from heeler.sources.reading import BAD_RECORD, Observation, Reading

_MARKS = PhraseSearch(
    *xid.MARKS, *kernel_messages.MARKS, "Linux version ", "DMI: ", "-- Boot ", "-- Reboot --"
)
_BOOT = re.compile(r"Linux version \d")
_VERSION = re.compile(
    r"Linux version (?P<kernel>\d\S*) |DMI: .*, BIOS (?P<bios>\S+) "
    r"|NVRM: loading NVIDIA .*? (?P<driver>\d+\.\d+(?:\.\d+)?) "
)
_BOOT_MARKER = re.compile(r"-- (?:Boot [0-9a-f]+|Reboot) --")
_A_SECOND_ON = re.compile(r"\[ *[1-9]\d*\.\d+\]|^\d+,\d+,\d{7,},", re.MULTILINE)
_LOOK_BACK = 16 * 1024  # characters searched for the stamp that an unstamped line shares
_REBOOT_SECONDS = 60  # a log in seconds since boot does not say how long the node was down


def recognises(text: str) -> bool:
    sample = [line for line in text[:65536].split("\n")[:200] if line.strip()]
    return (
        "NVRM: " in text
        or "SXid (PCI" in text
        or ": AER: " in text
        or sum(map(kernel_line.looks_like_one, sample)) * 2 > len(sample)
    )


@dataclass
class _Host:
    """One host's place in a log that is stamped in seconds since boot, perhaps over several boots."""

    booted: float = 0  # seconds from the first boot to the present one
    uptime: float = 0
    relative: list[tuple[Observation, float]] = field(default_factory=list)
    boots: list[Observation] = field(default_factory=list)  # with a date, and not yet followed by another

    def reach(self, line: KernelLine) -> None:
        """Move its clock to a line."""
        self.uptime = max(self.uptime, line.uptime or 0)
        # A clock that is set back during boot must not make the boot seem to follow, and so clear, a fault.
        for boot in self.boots:
            if line.time and boot.time and line.time < boot.time:
                boot.time = line.time - timedelta(microseconds=1)


class KernelLog:
    def __init__(self, reading: Reading, among_other_text: bool = False) -> None:
        self._reading, self._strict = reading, among_other_text
        self._hosts: dict[str, _Host] = defaultdict(_Host)
        self._tail = ""
        self._offset = self._searched = 0  # in the whole log: of the block, and of the last look back
        self._stamped: tuple[int, KernelLine] | None = None  # what that found, and where
        self._young: deque[tuple[int, Observation]] = deque()  # undated boots, each with where it ends

    def read(self, block: Block) -> None:
        reading, text = self._reading, block.text
        for start, end in _MARKS.lines(block):
            if self._strict and not kernel_line.is_the_drivers(text[start:end]):
                continue
            try:  # as `reading.record` does, but only a bad line is worth counting lines for
                self._read_line(text, start, end)
            except BAD_RECORD as error:
                reading.reject(block.line_at(start), explain(error), text[start:end].rstrip())
            else:
                reading.records += 1
        self._tell_boots_apart(text)
        if not self._strict or self._hosts:
            self._pass(self._last_stamped(text, len(text)))
        self._tail = self._before(text, len(text), _LOOK_BACK)
        self._offset += len(text)

    def finish(self) -> None:
        """Date the lines that are stamped in seconds since boot, back from the last."""
        for host in self._hosts.values():
            for observation, elapsed in host.relative:
                observation.age = host.booted + host.uptime - elapsed

    def _read_line(self, text: str, start: int, end: int) -> None:
        context = self._reading.context
        if _BOOT_MARKER.match(text, start):
            line = kernel_line.parse(text[end : text.find("\n", end) + 1], context)
            if line.time:
                node = context.host(line.host)
                self._add(Boot(node=node), line._replace(time=line.time - timedelta(microseconds=1)), node)
            return
        line = kernel_line.parse(text[start:end], context)
        if line.time is None and line.uptime is None and (stamped := self._last_stamped(text, start)):
            line = stamped._replace(message=line.message, host=line.host or stamped.host)
        node = context.host(line.host)
        if coded := xid.coded(line.message, node):
            for message in coded:
                self._add(message, line, node)
        else:
            self._read_rarer(line, node, text, start, end)

    def _read_rarer(self, line: KernelLine, node: str, text: str, start: int, end: int) -> None:
        if _BOOT.match(line.message):
            self._pass(self._last_stamped(text, start))
            observation = self._add(Boot(node=node, guessed=line.time is None), line, node)
            if line.time is None:
                self._young.append((self._offset + end, observation))
        if (said := _VERSION.match(line.message)) and (
            versions := normalise.versions({name: [value] for name, value in said.groupdict().items()})
        ):
            self._add(Versions(node=node, source="kernel", versions=versions), line, node)
        said_now, before = line.message, self._before(text, start, 600)
        if fact := xid.gpu_named(said_now, node) or kernel_messages.message(said_now, node, before):
            self._add(fact, line, node)
        if fallen := xid.off_bus(said_now, node, before):
            self._add(fallen, line, node)

    def _add(self, fact: Fact, line: KernelLine, node: str) -> Observation:
        host = self._hosts[node]
        observation = self._reading.observe(fact, line.time)
        if line.time is None and line.uptime is not None:
            if isinstance(fact, Boot) and host.uptime > line.uptime:
                host.booted, host.uptime = host.booted + host.uptime + _REBOOT_SECONDS, 0
            observation.stamp = f"{line.uptime:.6f}"
            host.relative.append((observation, host.booted + line.uptime))
        elif line.time and isinstance(fact, Boot):
            host.boots = [observation]
        host.reach(line)
        return observation

    def _pass(self, line: KernelLine | None) -> None:
        if line:
            self._hosts[self._reading.context.host(line.host)].reach(line)
            self._reading.saw(line.time)

    def _tell_boots_apart(self, text: str) -> None:
        """Give each undated boot a stamp of its own.

        Every boot is at 0.000000, but no two reach a second alike. That stamp may be in a later block.
        """
        later = None
        while self._young:
            start, boot = self._young[0]
            start = max(start - self._offset, 0)
            if not (later := later if later and later.start() >= start else _A_SECOND_ON.search(text, start)):
                return
            boot.stamp += later[0]
            self._young.popleft()

    def _before(self, text: str, start: int, most: int) -> str:
        return text[start - most : start] if start >= most else (self._tail + text[:start])[-most:]

    def _last_stamped(self, text: str, start: int) -> KernelLine | None:
        """The nearest line with a stamp ahead of `start`, which never goes back. No line is tried twice."""
        here = self._offset + start
        end = len(unseen := self._before(text, start, min(here - self._searched, _LOOK_BACK)))
        self._searched = here
        while end > 0:
            begin = unseen.rfind("\n", 0, end - 1) + 1
            if begin == 0 and len(unseen) == _LOOK_BACK:  # only the end of a line
                break
            with suppress(ValueError):
                line = kernel_line.parse(unseen[begin:end].rstrip("\n"), self._reading.context)
                if line.time or line.uptime is not None:
                    self._stamped = here - len(unseen) + begin, line
                    break
            end = begin
        return self._stamped[1] if self._stamped and here - self._stamped[0] < _LOOK_BACK else None

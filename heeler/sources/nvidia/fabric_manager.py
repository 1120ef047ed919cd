"""Fabric Manager's log, which reports an NVSwitch's SXids in words of its own."""

import re
from collections.abc import Iterable

from heeler.events.component import Component, pci_address
from heeler.events.facts import Message
from heeler.events.record import plain
from heeler.sources.host import mixed_log
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_LINE = re.compile(
    rf"\[({'|'.join(timestamps.MONTHS)}) +(\d\d?) (\d{{4}}) (\d\d:\d\d:\d\d)\] \[[A-Z]+\] \[tid \d+\] (.*)"
)
_ERROR = re.compile(r"NVSwitch (?:non-)?fatal error (\d{1,9}) .{0,200}?pci bus id (\S+)")


def recognises(text: str) -> bool:
    return "] [tid " in text and _LINE.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    node = reading.context.host()
    for number, line in lines(mixed_log.searched(blocks, reading, among_other_text=False)):
        if stamped := _LINE.search(line):
            with reading.record(number, line):
                month, day, year, clock, text = stamped.groups()
                time = timestamps.dated(
                    int(year), timestamps.MONTHS.index(month) + 1, int(day), clock, reading.context
                )
                reading.saw(time)
                if error := _ERROR.search(text):
                    switch = Component(type="nvswitch", node=node, id=pci_address(error[2]))
                    message = Message(kind="sxid", code=int(error[1]), component=switch, text=plain(text))
                    reading.observe(message, time)

"""An Ethernet port's counters, from `ethtool -S`. It does not print the interface's name."""

import re
from collections import Counter
from collections.abc import Iterable

from heeler.events.component import Component
from heeler.events.facts import Counters
from heeler.events.record import plain
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

HEADING = "NIC statistics:"
_COMMAND = re.compile(r"ethtool (?:-S|--statistics) ([\w.-]{1,64})")
_IN_PATH = re.compile(r"(?<![a-z0-9])((?:en|eth|rdma|roce|bond|rail)[a-z0-9]*\d[a-z0-9]*)[^/]*$")
_COUNTER = re.compile(r"\s*(\w{1,64}): (\d{1,20})\s*")
# Each priority is paused apart, and a site may use any. The NIC's own pause frames are `tx`.
_PAUSE = re.compile(r"([rt]x)_(?:prio[0-7]|global)_pause_duration")
_PER_QUEUE = re.compile(r"(?:[rt]x|ch|queue)_?\d|[rt]x_queue_")


def recognises(text: str) -> bool:
    return HEADING in text[:1000]


def read(blocks: Iterable[Block], reading: Reading) -> None:
    in_path = _IN_PATH.search(reading.path)
    interface, ports = in_path[1] if in_path else "port", dict[str, Counter[str]]()
    values = Counter[str]()
    for _, line in lines(blocks):
        if command := _COMMAND.search(line):
            interface = command[1]
        elif HEADING in line:
            values = ports[plain(interface, 64)] = Counter()
            reading.records += 1
        elif (counter := _COUNTER.fullmatch(line)) and not _PER_QUEUE.match(counter[1]):
            pause = _PAUSE.fullmatch(counter[1])
            values[f"{pause[1]}_pause_duration" if pause else counter[1]] += int(counter[2])
    judged = reading.context.catalogue().rising
    for name, values in ports.items():
        nic = Component(type="nic", node=reading.context.host(), id=name)
        reading.observe(Counters(component=nic, values={key: values[key] for key in values if key in judged}))

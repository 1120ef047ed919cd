"""An InfiniBand or RoCE port's counters: from `perfquery`, or from sysfs as `grep -H` prints it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from heeler.events.component import Component
from heeler.events.facts import Counters
from heeler.events.hardware import Interfaces, Port, Ports
from heeler.events.record import plain
from heeler.sources.fabric import ibstat
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_HEADING = re.compile(r"# Port (?:extended )?counters: Lid (\d{1,5}) port (\d{1,3})")
_COUNTER = re.compile(r"\s*(\w+):\.+(\d{1,20})\s*")
_AS_IN_SYSFS = {
    "SymbolErrorCounter": "symbol_error",
    "LinkErrorRecoveryCounter": "link_error_recovery",
    "LinkDownedCounter": "link_downed",
    "PortRcvErrors": "port_rcv_errors",
    "LocalLinkIntegrityErrors": "local_link_integrity_errors",
    "PortXmitDiscards": "port_xmit_discards",
    "PortXmitWait": "port_xmit_wait",
}
_FILE = re.compile(r"infiniband/([\w.-]{1,64})/ports/(\d{1,3})/(?:(?:hw_)?counters/)?(\w{1,64}):(.*)")
_CARRIER = re.compile(r"infiniband/([\w.-]{1,64})/device/net/([\w.-]{1,64})/carrier_changes:(\d{1,20})")


def recognises_perfquery(text: str) -> bool:
    return _HEADING.search(text) is not None


def read_perfquery(blocks: Iterable[Block], reading: Reading) -> None:
    ports: dict[str, dict[str, float]] = defaultdict(dict)
    values: dict[str, float] = {}
    for number, line in lines(blocks):
        if heading := _HEADING.search(line):
            with reading.record(number, line):
                values = ports[f"lid {heading[1]} port {heading[2]}"]
        elif (counter := _COUNTER.fullmatch(line)) and counter[1] in _AS_IN_SYSFS:
            values[_AS_IN_SYSFS[counter[1]]] = int(counter[2])
    _observe(ports, reading)


def recognises_sysfs(text: str) -> bool:
    return "/ports/" in text and _FILE.search(text) is not None


def read_sysfs(blocks: Iterable[Block], reading: Reading) -> None:
    counters: dict[str, dict[str, float]] = defaultdict(dict)
    ports, devices = [], {}
    for number, line in lines(blocks):
        if carrier := _CARRIER.search(line):  # it changes twice in each flap
            devices[carrier[2]], counters[carrier[1]]["carrier_downs"] = carrier[1], int(carrier[3]) // 2
        elif file := _FILE.search(line):
            with reading.record(number, line):
                port, name, value = ibstat.port_name(file[1], int(file[2])), file[3], plain(file[4], 40)
                if name == "state":  # such as "4: ACTIVE"
                    state = value.partition(": ")[2].capitalize()
                    ports.append(Port(name=port, up=ibstat.is_up(port, state), state=state))
                elif value.isascii() and value.isdecimal():
                    counters[port][name] = int(value)
    if devices:
        reading.observe(Interfaces(node=reading.context.host(), devices=devices))
    _observe(counters, reading)
    if ports:
        reading.observe(Ports(node=reading.context.host(), ports=tuple(ports)))


def _observe(ports: dict[str, dict[str, float]], reading: Reading) -> None:
    for port, values in ports.items():
        reading.observe(
            Counters(component=Component(type="nic", node=reading.context.host(), id=port), values=values)
        )

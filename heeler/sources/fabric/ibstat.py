"""`ibstat`: the state of each port of each adapter."""

import re
from collections.abc import Iterable

from heeler.errors import BadInput
from heeler.events.hardware import Port, Ports
from heeler.events.record import plain
from heeler.sources.host import mixed_log
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_ADAPTER = re.compile(r"^[ \t]*CA '([^'\s]{1,64})'", re.MULTILINE)
_PORT = re.compile(r"\s*Port (\d{1,3}):\s*")
# A port that waits for the subnet manager, as each does at boot, has a link and cannot use it yet.
_STATES = {"down": False, "initializing": None, "init": None, "armed": None, "active": True}


def recognises(text: str) -> bool:
    return _ADAPTER.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    records: list[tuple[int, str, dict[str, str]]] = []
    adapter = None
    fields: dict[str, str] = {}
    for number, line in lines(mixed_log.searched(blocks, reading)):
        if named := _ADAPTER.match(line):
            adapter, fields = plain(named[1]), {}
        elif adapter and (port := _PORT.fullmatch(line)):
            records.append((number, port_name(adapter, int(port[1])), fields := {}))
        elif line.startswith(("ibpanic:", "ibwarn:")):
            reading.reject(number, "ibstat failed, so some ports are unknown", line)
        else:
            name, _, value = line.partition(":")
            fields.setdefault(name.strip().lower(), plain(value, 40))
    ports: dict[str, Port] = {}
    for number, name, fields in records:
        with reading.record(number, name):
            if name in ports:
                raise BadInput(
                    f"{name} is listed twice, and the first stands: give each node a file of its own"
                )
            ports[name] = _port(name, fields)
    if ports:
        reading.observe(Ports(node=reading.context.host(), ports=tuple(ports.values())))


def port_name(adapter: str, port: int) -> str:
    return adapter if port <= 1 else f"{adapter}:{port}"


def is_up(port: str, state: str) -> bool | None:
    if state.lower() not in _STATES:
        raise BadInput(f"the state of {port} is missing, cut short or unknown")
    return _STATES[state.lower()]


def _port(name: str, fields: dict[str, str]) -> Port:
    state, guid = fields.get("state", ""), fields.get("port guid", "")
    details = ", ".join(filter(None, (fields.get("physical state"), fields.get("link layer"))))
    return Port(
        name=name,
        guid=int(guid, 16) or None if re.fullmatch(r"0x[0-9a-fA-F]{16}", guid) else None,
        up=is_up(name, state),
        state=f"{state} ({details})" if details else state,
    )

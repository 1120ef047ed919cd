"""`ibnetdiscover`: every switch of an InfiniBand fabric, and what each of its ports leads to."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from heeler.errors import BadInput
from heeler.events.hardware import Cable, Switch
from heeler.events.record import plain
from heeler.sources.fabric.ibstat import port_name
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_ID = r'"([SHR])-([0-9a-f]{1,16})"'
_RECORD = re.compile(
    rf'^[ \t]*(?:Switch|Ca|Rt)[ \t]+\d+[ \t]+{_ID}[^#\n]*#[ \t]*"(.*)"', re.MULTILINE | re.IGNORECASE
)
_END = r"\[(\d{1,3})\](?:\[ext \d+\])?(?:\(([0-9a-f]{1,16})\))?"
_LINK = re.compile(rf'\s*{_END}\s*{_ID}{_END}[^#]*#[^"]*"(.*)"', re.IGNORECASE)
_DATE = "Topology file: generated on"
_HOST = re.compile(r"([\w][\w.-]*)\s+(\S+)")
_MAKERS_OWN = "Mellanox Technologies"  # ends the description of a part that no one has named
_IN_THE_SWITCH = "Aggregation Node"


class _End(NamedTuple):
    kind: str
    guid: int
    port: int = 0
    port_guid: int | None = None


def recognises(text: str) -> bool:
    return _RECORD.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    """Each cable is listed from both of its ends, so a survey that lacks an end has been cut short."""
    descriptions: dict[int, str] = {}
    links: dict[_End, _End] = {}
    time = owner = None
    for number, line in lines(blocks):
        if _DATE in line:
            if time or owner:
                reading.problem = f"a second survey starts at line {number}: give each a file of its own"
                break
            time = timestamps.ctime(line.partition(_DATE)[2], reading.context)
        elif line.lstrip().startswith(("[", "Switch", "Ca", "Rt")):
            with reading.record(number, line):
                owner = _read_line(line, owner, descriptions, links)
    ends = {(near.guid, near.port) for near in links}
    whole = not reading.skipped and all((far.guid, far.port) in ends for far in links.values())
    if not whole and not reading.problem:
        reading.problem = "some cables are listed from one end only, so none is taken to have been lost"
    for switch in _switches(links, descriptions, whole):
        reading.observe(switch, time)


def _read_line(line: str, owner: _End | None, descriptions: dict[int, str], links: dict[_End, _End]) -> _End:
    if record := _RECORD.match(line):
        descriptions[int(record[2], 16)] = record[3]
        return _End(record[1].upper(), int(record[2], 16))
    link = _LINK.match(line)
    if not link or not owner:
        raise BadInput("it is cut short, or is neither a node nor a port of one")
    port, port_guid, kind, guid, far_port, far_guid, description = link.groups()
    descriptions.setdefault(int(guid, 16), description)
    near = owner._replace(port=int(port), port_guid=_guid(port_guid))
    far = _End(kind.upper(), int(guid, 16), int(far_port), _guid(far_guid))
    if links.setdefault(near, far) != far:
        raise BadInput(f"port {port} is listed twice, differently: the first stands")
    return owner


def _guid(text: str | None) -> int | None:
    return int(text, 16) if text else None


def _switches(links: dict[_End, _End], descriptions: dict[int, str], whole: bool) -> Iterable[Switch]:
    ports: dict[int, dict[int, _End]] = defaultdict(dict)
    for near, far in (*links.items(), *((far, near) for near, far in links.items())):
        if near.kind == "S":
            ports[near.guid].setdefault(near.port, far)
    alike = Counter(descriptions[guid] for guid in ports)
    names = {guid: plain(descriptions[guid], 200) for guid in ports}
    for guid, name in names.items():
        if not name or alike[descriptions[guid]] > 1 or name.endswith(_MAKERS_OWN):
            names[guid] = f"{name} 0x{guid:016x}".strip()
    for guid, far_ends in ports.items():
        cables = (
            Cable(port, switch=names[far.guid])
            if far.kind == "S"
            else _to_host(port, far, descriptions[far.guid])
            for port, far in sorted(far_ends.items())
            if _IN_THE_SWITCH not in descriptions[far.guid]
        )
        yield Switch(guid=guid, name=names[guid], cables=tuple(cables), whole=whole)


def _to_host(port: int, far: _End, description: str) -> Cable:
    named = _HOST.fullmatch(plain(description, 200))
    if not named or named[1].startswith("localhost"):
        return Cable(port, guid=far.port_guid)
    return Cable(port, node=named[1], nic=port_name(named[2], far.port), guid=far.port_guid)

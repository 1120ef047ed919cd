"""Slurm's topology.conf, tree or block, and `scontrol show topology`. A block is an NVLink domain."""

import re
from collections.abc import Iterable
from typing import Literal

from heeler.errors import BadInput
from heeler.events.hardware import Group, Groups
from heeler.events.record import plain
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines
from heeler.topology import hostlist

_SIGN = re.compile(r"^[ \t]*(?:Switch|Block)Name[ \t]*=", re.MULTILINE | re.IGNORECASE)
_YAML = re.compile(r"^- topology: ", re.MULTILINE)
_FIELD = re.compile(r'\b(\w++)\s*=\s*"?([^\s"]*)')
_KINDS: dict[str, Literal["switch", "nvlink_domain"]] = {"switchname": "switch", "blockname": "nvlink_domain"}


def recognises(text: str) -> bool:
    return _SIGN.search(text) is not None or _YAML.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    groups: dict[str, dict[str, Group]] = {key: {} for key in _KINDS}
    most, names, carried = reading.context.limits.topology_names, 0, ""
    for number, line in lines(blocks):
        line, carried = carried + line.partition("#")[0].strip(), ""
        if line.endswith("\\"):
            carried = line[:-1]
            if len(carried) > reading.context.limits.line_bytes:
                raise reading.context.limits.passed("line_bytes", f"line {number} is continued too far")
        elif _YAML.match(line):
            raise BadInput(
                "Heeler does not read topology.yaml: give it the output of `scontrol show topology`"
            )
        elif _SIGN.match(line):
            with reading.record(number, line):
                fields = {key.lower(): plain(value, len(value)) for key, value in _FIELD.findall(line)}
                key = next(iter(fields))
                switches = fields.get("switches", "")
                # scontrol lists every node under an upper switch again.
                group = Group(
                    name=fields[key], nodes="" if switches else fields.get("nodes", ""), switches=switches
                )
                count = hostlist.count(group.nodes) + hostlist.count(group.switches)
                if names + count > most:
                    raise BadInput(f"the file's host lists pass {most:,} names (limits.topology_names)")
                if groups[key].setdefault(group.name, group) != group:
                    raise BadInput(f"{group.name} is listed twice, differently: the first stands")
                names += count
        elif line.lower().startswith("include"):
            reading.reject(number, "an included file is not followed: join the files into one", line)
    for key, found in groups.items():
        if found:
            reading.observe(Groups(kind=_KINDS[key], groups=tuple(found.values())))

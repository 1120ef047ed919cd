"""Nodes in racks, in the order in which a person would count them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from heeler.topology.nodes import Machine

_DIGITS = re.compile(r"([0-9]{1,18})")
_ROW = 16  # nodes with no known rack are shown this many together


def counting(name: str) -> list[str | int]:
    """A key by which R9 comes before R10."""
    return [int(part) if place % 2 else part for place, part in enumerate(_DIGITS.split(name))]


def in_racks(machines: Iterable[Machine]) -> dict[str, list[str]]:
    members: dict[str | None, list[str]] = defaultdict(list)
    for machine in machines:
        members[machine.rack or None].append(machine.name)
    loose = sorted(members.pop(None, ()), key=counting)
    racks = {
        name: sorted(members[name], key=counting) for name in sorted(filter(None, members), key=counting)
    }
    rows = (loose[first : first + _ROW] for first in range(0, len(loose), _ROW))
    return racks | {f"{row[0]} to {row[-1]}" if row[1:] else row[0]: row for row in rows}

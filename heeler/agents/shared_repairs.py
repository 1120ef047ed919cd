"""A failed part that many nodes depend on, such as an NVLink switch tray, is one repair."""

from collections.abc import Iterable

from heeler.agents.clues import Clue, grouped


def shared_part(clues: Iterable[Clue]) -> str | None:
    """The part outside a node that needs repair, if the node's findings call for no other repair."""
    parts = {clue.part for clue in clues if clue.fault.remedy == "repair"}
    if len(parts) != 1:
        return None
    (part,) = parts
    return f"{part.type}/{part.id}" if part.node is None else None


def count_repairs(clues: Iterable[Clue]) -> int | None:
    """How many repairs some nodes' findings come to. None if each node is a repair of its own."""
    needed = (clue for clue in clues if clue.node and clue.fault.remedy == "repair")
    parts = {own[0].node: shared_part(own) for own in grouped(needed, lambda clue: clue.node)}
    return len({part or node for node, part in parts.items()}) if any(parts.values()) else None

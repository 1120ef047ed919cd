"""A failed part that many nodes depend on, such as an NVLink switch tray, is one repair."""

from collections.abc import Iterable

from heeler.agents.correlate.enriched_finding import Clue, grouped


def shared_parts(clues: Iterable[Clue]) -> dict[str, str]:
    """For each node whose only repair is that of a part outside it, that part."""
    shared = {}
    needed = (clue for clue in clues if clue.fault.remedy == "repair")
    for own in grouped(needed, lambda clue: clue.node):
        part, *others = {clue.part for clue in own}
        if own[0].node and part.node is None and not others:
            shared[own[0].node] = f"{part.type}/{part.id}"
    return shared


def count_repairs(clues: Iterable[Clue]) -> int | None:
    """How many repairs some nodes' findings come to. None if each node is a repair of its own."""
    needed = [clue for clue in clues if clue.node and clue.fault.remedy == "repair"]
    shared = shared_parts(needed)
    return len({shared.get(clue.node or "", clue.node) for clue in needed}) if shared else None

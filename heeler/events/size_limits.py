"""Cut or split long lists of names, so that an incident or an action fits in a record."""

from collections.abc import Collection, Iterable, Iterator
from itertools import zip_longest

from heeler.events.incidents import Action, Decision
from heeler.events.record import amended, batches

# Bytes for each list of names, so that an incident and its audit record stay within the size of a record.
NODES_ROOM = 190 * 1024
OTHERS_ROOM = 24 * 1024
_PART_ROOM = 96 * 1024


def fitted_decision(decision: Decision) -> Decision:
    return amended(
        decision,
        nodes=fitted(decision.nodes, NODES_ROOM),
        spares=fitted(decision.spares, OTHERS_ROOM),
        targets=fitted(decision.targets, NODES_ROOM),  # there are none where there are nodes
    )


def in_parts(
    action: Action, incidents: Iterable[str], decision: Decision, jobs: Iterable[str]
) -> Iterator[Action]:
    lists = (incidents, decision.nodes, decision.spares, decision.targets, jobs)
    parts = list(zip_longest(*(batches(names, _size, _PART_ROOM) for names in lists), fillvalue=()))
    for number, part in enumerate(parts, 1):
        names = dict(zip(("incidents", "nodes", "spares", "targets", "jobs"), part, strict=True))
        yield action.model_copy(update={**names, "part": number, "parts": len(parts)})


def fitted(names: Collection[str], room: int) -> tuple[str, ...]:
    if _size("".join(names)) + 3 * len(names) <= room:
        return tuple(names)
    return next(batches(names, _size, room), ())


def _size(name: str) -> int:
    """Its bytes in a JSON list."""
    return len(name.encode()) + name.count('"') + name.count("\\") + 3

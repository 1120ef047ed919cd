"""Join what several files that are read together say of one node, or of the scheduler's topology."""

from collections.abc import Sequence
from typing import TypeVar

from heeler.events.facts import Fact, Job, Node
from heeler.events.hardware import Groups
from heeler.sources.reading import Observation, Reading

V = TypeVar("V")

_LISTS = ("inventory", "cabling")


def join(readings: Sequence[Reading]) -> None:
    """Otherwise the last would stand in place of the rest. Where two differ, the first stands."""
    _drop_brief_facts(readings)
    first: dict[tuple[str, str], tuple[Observation, Reading]] = {}
    for reading in readings:
        kept = []
        for observation in reading.observations:
            key = _key(observation)
            earlier, origin = first.setdefault(key, (observation, reading)) if key else (observation, reading)
            if earlier is observation:
                kept.append(observation)
            elif differences := _add(earlier, observation):
                reading.reject(
                    differences[0], f"{origin.path} says otherwise, and stands", ", ".join(differences)
                )
        reading.observations = kept


def _drop_brief_facts(readings: Sequence[Reading]) -> None:
    """Keep only the fullest account of a node or a job that `sinfo` or `squeue` lists."""
    listed = [
        one.fact for reading in readings for one in reading.observations if type(one.fact) in (Node, Job)
    ]
    if not any(getattr(fact, "brief", False) for fact in listed):
        return
    fullest = dict(sorted(map(_fullness, listed)))

    def is_outdone(fact: Fact) -> bool:
        about, fullness = _fullness(fact)
        return fullness < fullest[about]

    for reading in readings:
        reading.observations = [
            one
            for one in reading.observations
            if not (getattr(one.fact, "brief", False) and is_outdone(one.fact))
        ]


def _fullness(fact: Fact) -> tuple[str, tuple[bool, bool]]:
    """What a node's or a job's account is about, and how much it says."""
    if isinstance(fact, Job):
        return f"job {fact.alias or fact.id}", (not fact.brief, False)
    assert isinstance(fact, Node)
    return f"{fact.source} {fact.name}", (not fact.brief, bool(fact.cordon_reason))


def _key(observation: Observation) -> tuple[str, str] | None:
    fact = observation.fact
    if isinstance(fact, Node) and fact.source in _LISTS:
        return fact.source, fact.name
    return (fact.type, fact.kind) if isinstance(fact, Groups) else None


def _add(earlier: Observation, later: Observation) -> list[str]:
    """Returns what they differ about."""
    old, new, differing = earlier.fact, later.fact, list[str]()
    if isinstance(old, Groups) and isinstance(new, Groups):
        groups = _merged({g.name: g for g in old.groups}, {g.name: g for g in new.groups}, differing)
        earlier.fact = old.model_copy(update={"groups": tuple(groups.values())})
        return differing
    assert isinstance(old, Node)
    assert isinstance(new, Node)
    tables = {
        name: tuple(_merged(dict(getattr(old, name)), dict(getattr(new, name)), differing).items())
        for name in ("versions", "cables")
    }
    given = ({name: value for name, value in node if value and name not in tables} for node in (old, new))
    earlier.fact = old.model_copy(update=_merged(next(given), next(given), differing) | tables)
    return [f"the {name} of {old.name}" for name in differing]


def _merged(old: dict[str, V], new: dict[str, V], differing: list[str]) -> dict[str, V]:
    differing += (key for key, value in new.items() if old.get(key, value) != value)
    return old | {key: value for key, value in new.items() if key not in old}

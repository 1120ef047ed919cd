"""What was said of each node, or guest, over time."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Generic, TypeVar

from heeler.events.hardware import Gpus, Guest, Versions
from heeler.topology.roster import Roster

F = TypeVar("F", Gpus, Versions, Guest)


def subject(fact: Gpus | Versions | Guest) -> str:
    return fact.name if isinstance(fact, Guest) else fact.node


class History(Generic[F]):
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._said: dict[str, list[tuple[datetime, F]]] = defaultdict(list)
        self._newest: datetime | None = None  # nothing that it holds is later

    def learn(self, fact: F, time: datetime) -> None:
        self._roster.hear_of(subject(fact))
        self._said[subject(fact)].append((time, fact))
        self._newest = max(time, self._newest or time)

    def forget(self, fact: F, time: datetime) -> None:
        self._said[subject(fact)].remove((time, fact))

    def nodes(self) -> Iterable[str]:
        return {self._roster.name(node) for node in self._said}

    def changed_since(self, time: datetime, first_counts: bool = True) -> set[str]:
        """It may name a few too many. A node's only account is the nearest at any time, so may not count."""
        if self._newest is None or self._newest <= time:
            return set()
        name, least = self._roster.name, 1 if first_counts else 2
        return {
            name(node)
            for node, said in self._said.items()
            if (len(said) >= least and any(at > time for at, _ in said)) or name(node) != node
        }

    def latest(self) -> list[F]:
        return [self.of(name)[-1][1] for name in sorted(self.nodes())]

    def of(self, node: str) -> list[tuple[datetime, F]]:
        """Oldest first, in an order that owes nothing to that of arrival."""
        names = self._roster.spellings(node) if self._said else ()
        said = [entry for name in names for entry in self._said.get(name, ())]
        if len(said) < 2:
            return said
        if len({time for time, _ in said}) < len(said):
            said.sort(key=lambda entry: entry[1].model_dump_json())
        return sorted(said, key=lambda entry: entry[0])

    def nearest(self, node: str, at: datetime | None) -> list[F]:
        """From the latest before `at` back to the oldest, and then those that came after."""
        said: list[tuple[datetime, F]] = self.of(node)
        before: list[F] = [fact for time, fact in said if at is None or time <= at]
        return before[::-1] + [fact for _, fact in said[len(before) :]]

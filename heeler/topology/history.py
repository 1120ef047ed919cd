"""What was said of each node, or guest, over time."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Generic, TypeVar

from heeler.events.hardware import Gpus, Guest, Versions
from heeler.topology.nodes import MachineIndex, short_name

F = TypeVar("F", Gpus, Versions, Guest)


def subject(fact: Gpus | Versions | Guest) -> str:
    return fact.name if isinstance(fact, Guest) else fact.node


class ValueHistory(Generic[F]):
    def __init__(self, machines: MachineIndex) -> None:
        self._machines = machines
        self._said: dict[str, list[tuple[datetime, F]]] = defaultdict(list)  # by the subject's short name
        self._newest: dict[str, datetime] = {}  # for those of which more than one thing has been said

    def learn(self, fact: F, time: datetime) -> None:
        self._machines.hear_of(subject(fact))
        said = self._said[name := short_name(subject(fact))]
        said.append((time, fact))
        if len(said) > 1:
            self._newest[name] = max(at for at, _ in said)

    def forget(self, fact: F, time: datetime) -> None:
        self._said[short_name(subject(fact))].remove((time, fact))

    def nodes(self) -> Iterable[str]:
        return {self._machines.name(subject(fact)) for said in self._said.values() for _, fact in said}

    def changed_since(self, time: datetime, first_counts: bool = True) -> set[str]:
        """The nodes of which something has been said since a time.

        It may name a few too many. A node's only account is the nearest at any time, so may not count.
        """
        names = self._said if first_counts else [name for name, at in self._newest.items() if at > time]
        later = (fact for name in names for at, fact in self._said[name] if at > time)
        return {self._machines.name(subject(fact)) for fact in later}

    def latest(self) -> list[F]:
        return [self.of(name)[-1][1] for name in sorted(self.nodes())]

    def of(self, node: str) -> list[tuple[datetime, F]]:
        """What was said of a node, oldest first, whatever the order of arrival."""
        if not (self._said and (alike := self._said.get(short_name(node)))):
            return []
        names = self._machines.spellings(node)
        said = [entry for entry in alike if subject(entry[1]) in names]
        if len(said) < 2:
            return said
        if len({time for time, _ in said}) < len(said):
            said.sort(key=lambda entry: entry[1].model_dump_json())
        return sorted(said, key=lambda entry: entry[0])

    def nearest(self, node: str, at: datetime | None) -> list[F]:
        """What was said of a node: from the latest before `at` back to the oldest, then the later ones."""
        said: list[tuple[datetime, F]] = self.of(node)
        before: list[F] = [fact for time, fact in said if at is None or time <= at]
        return before[::-1] + [fact for _, fact in said[len(before) :]]

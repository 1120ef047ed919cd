"""Compare the dumps of a job's ranks, and follow their waits to the ranks that wait for nobody."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from heeler.events.job_failures import MOST_HOSTS, EventKind, EvidenceLine, RankEvent
from heeler.events.rank_ranges import MOST_RANKS, pack
from heeler.events.record import plain
from heeler.sources.workload.dump_summary import Collective, DumpSummary
from heeler.wording import named_ranks


class Culprits(NamedTuple):
    kind: EventKind
    ranks: set[int]
    text: str
    waiting: frozenset[int] = frozenset()

    def event(self, job: str, path: str, nodes: Iterable[str], fatal: bool) -> RankEvent:
        return RankEvent(
            job=job,
            kind=self.kind,
            ranks=pack(self.ranks),
            waiting=pack(self.waiting),
            hosts=tuple(sorted({plain(node, 253) for node in nodes})[:MOST_HOSTS]),
            fatal=fatal,
            evidence=EvidenceLine(path=path, text=plain(self.text, 600)),
        )


def follow(dumps: Mapping[int, DumpSummary]) -> Culprits | None:
    """None if the ranks are all at one place, or if each of them waits for another."""
    job = _Job(dumps)
    # Gloo's dumps do not list the groups. A rank that waits for a missing one then seems to wait for nobody.
    last = (job.behind, job.missing) if job.listed else (job.missing, job.behind)
    found = next((found for rule in (job.mismatch, job.left_behind, *last) for found in rule()), None)
    return found and found._replace(waiting=frozenset(job.waiting - found.ranks))


class _Job:
    def __init__(self, dumps: Mapping[int, DumpSummary]) -> None:
        self._dumps = dumps
        texts = {group: text for dump in dumps.values() for group, text in dump.members.items()}
        self.listed = {group: ranks for group, text in texts.items() if (ranks := _ranks(text))}
        self._members: dict[str, set[int]] = defaultdict(set)
        for rank, dump in dumps.items():
            for group in dump.places:
                self._members[group].add(rank)
        for group, members in self._members.items():
            members |= self.listed.get(group, set())
        slowest = {group: self._slowest(group) for group in self._members}
        # Gloo marks a collective that timed out as finished.
        self._timed_out = {
            rank: dump.last
            for rank, dump in dumps.items()
            if dump.last and slowest[dump.last.group] < dump.last.number
        }
        self.waiting = {rank for rank, dump in dumps.items() if dump.is_waiting or rank in self._timed_out}

    def mismatch(self) -> Iterator[Culprits]:
        for group, members in sorted(self._members.items()):
            calls: dict[int, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
            for rank in sorted(members & self._dumps.keys()):
                if place := self._dumps[rank].places.get(group):
                    for number, call in place.calls.items():
                        calls[number][call].add(rank)
            for number in sorted(number for number in calls if len(calls[number]) > 1):
                (usual, most), (odd, fewer), *_ = sorted(calls[number].items(), key=lambda one: -len(one[1]))
                ranks = set().union(*calls[number].values()) - (most if len(most) > len(fewer) else set())
                text = f"As collective {number} of group {group}, {named_ranks(fewer)} called {odd}, and "
                yield Culprits("mismatch", ranks, f"{text}{named_ranks(most)} called {usual}.")

    def left_behind(self) -> Iterator[Culprits]:
        """A GPU that is stuck has work unfinished that the other members have finished, and gone past."""
        stuck: dict[Collective, set[int]] = defaultdict(set)
        for rank, dump in self._dumps.items():
            if dump.unfinished:
                stuck[dump.unfinished].add(rank)
        left = [one for one, ranks in stuck.items() if self._others_are_past(one, ranks)]
        if left:
            ranks = set().union(*(stuck[one] for one in left))
            text = f"{named_ranks(ranks).capitalize()} never finished {_named(min(left), len(left))}"
            yield Culprits("left_behind", ranks, f"{text}, though the other members had gone past it.")

    def behind(self) -> Iterator[Culprits]:
        """A process that is stuck has not entered what others wait in, and waits for nobody itself."""
        awaited: dict[str, Collective] = {}  # the furthest in each group
        waiting = self.waiting
        for rank, dump in self._dumps.items():
            for one in filter(None, (dump.unfinished, self._timed_out.get(rank))):
                awaited[one.group] = max(one, awaited.get(one.group, one))
        late = {
            rank: one
            for group, one in sorted(awaited.items(), key=lambda item: -len(self._members[item[0]]))
            for rank in self._members[group] - waiting
            if rank in self._dumps and self._entered(rank, group) < one.number
        }
        if late and len(late) <= len(waiting):
            collective = _named(late[min(late)], len({*late.values()}))
            text = f"{named_ranks(late).capitalize()} never entered {collective}"
            yield Culprits("behind", set(late), f"{text}. The other ranks waited, there or further on.")

    def missing(self) -> Iterator[Culprits]:
        """Where most dumps are missing, they were probably not all collected."""
        size = max([*self._dumps, *map(max, self.listed.values())]) + 1
        if len(self._dumps) < size < 2 * len(self._dumps):
            ranks = set(range(size)) - self._dumps.keys()
            yield Culprits("missing", ranks, f"There is no dump of {named_ranks(ranks)}.")

    def _others_are_past(self, collective: Collective, stuck: set[int]) -> bool:
        group, number, _ = collective
        members = self._members[group]
        places = (self._dumps[rank].places.get(group) if rank in self._dumps else None for rank in members)
        past = Counter(bool(one and one.finished >= number and one.entered > number) for one in places)
        return past[False] == len(stuck) <= past[True]

    def _entered(self, rank: int, group: str) -> int:
        """A dump may hold only unfinished entries, and then has none of a group in which it does not wait."""
        place = self._dumps[rank].places.get(group)
        return place.entered if place else 0

    def _slowest(self, group: str) -> int:
        places = (self._dumps[rank].places.get(group) for rank in self._members[group] & self._dumps.keys())
        return min((place.entered for place in places if place), default=0)


def _ranks(text: str) -> set[int]:
    with suppress(ValueError, TypeError, RecursionError):
        return {rank for rank in json.loads(text) if type(rank) is int and 0 <= rank < MOST_RANKS}
    return set()


def _named(first: Collective, count: int) -> str:
    named = f"{first.name} {first.number} of group {first.group}"
    return named if count == 1 else f"a collective, such as {named}"

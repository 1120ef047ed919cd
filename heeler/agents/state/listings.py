"""Reduce a scheduler's listing to its news, so that the audit trail grows only with what changes."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby

from heeler.agents.state.store import State
from heeler.events.facts import Job, Node
from heeler.events.inbox import Dated, Snapshot
from heeler.events.listings import Departure, Listing, Repeat
from heeler.events.record import amended

_WORTH_A_REPEAT = 4  # unchanged facts
_UNLISTED = timedelta(hours=1)  # before a node leaves by a listing that may not have been whole


def reduced(snapshot: Snapshot, state: State) -> Snapshot:
    """The same news, with repeats in place of unchanged facts and departures in place of listings."""
    news: list[Dated] = []
    unchanged: dict[tuple[datetime, datetime], dict[str, Dated]] = defaultdict(dict)  # by old and new time
    keys = [dated.key for dated in snapshot.facts]
    once = len(set(keys)) == len(keys)  # else their order matters
    for key, dated in zip(keys, snapshot.facts, strict=True):
        old = state.facts.get(key)
        if isinstance(dated.fact, Listing):
            news += (_departures if dated.fact.of == "nodes" else _endings)(dated.fact, dated.time, state)
        elif once and old and old.dated.fact == dated.fact and old.dated.time <= dated.time:
            unchanged[old.dated.time, dated.time][key] = dated
        else:
            news.append(dated)
    repeats = list(snapshot.repeats)
    for (since, time), facts in unchanged.items():
        if since < time and len(facts) < _WORTH_A_REPEAT:
            news += facts.values()
        elif since < time:
            for repeated, group in groupby(sorted(state.facts_at.keys(since)), facts.__contains__):
                if repeated:
                    first, *rest = group
                    repeats.append(Repeat(first=first, last=[first, *rest][-1], since=since, time=time))
    return amended(snapshot, facts=tuple(news), repeats=tuple(repeats))


def repeated_facts(snapshot: Snapshot, state: State) -> list[Dated]:
    """The facts that its repeats stand for."""
    keys = {since: sorted(state.facts_at.keys(since)) for since in {one.since for one in snapshot.repeats}}
    return [
        Dated(time=repeat.time, fact=state.facts[key].dated.fact)
        for repeat in snapshot.repeats
        for key in repeat.among(keys[repeat.since])
    ]


def _departures(listing: Listing, time: datetime, state: State) -> Iterator[Dated]:
    """The nodes that a full listing no longer has.

    A listing that no collector vouches for is taken as whole if it names most of the nodes.
    """
    accounts = (known.dated for known in state.facts.values())
    listed = {
        one.fact.name: one.time
        for one in accounts
        if isinstance(one.fact, Node) and one.fact.source == listing.source
    }
    missing = sorted(listed.keys() - set(listing.names))
    if listing.whole or len(missing) < len(listing.names):
        before = time if listing.whole else time - _UNLISTED
        for node in (node for node in missing if listed[node] <= before):
            yield Dated(time=time, fact=Departure(node=node, source=listing.source))


def _endings(listing: Listing, time: datetime, state: State) -> Iterator[Dated]:
    """End the jobs that a full listing no longer has.

    Kubernetes keeps no record of pods that were deleted while no collector watched.
    """
    running = set(listing.names)
    for known in state.facts.values():
        job, is_older = known.dated.fact, known.dated.time < time
        # Only the id of a job of pods has a namespace.
        if isinstance(job, Job) and "/" in job.id and is_older and not job.ended and job.id not in running:
            yield Dated(time=time, fact=job.model_copy(update={"ended": time}))

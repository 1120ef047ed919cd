"""Find the rank that keeps the others waiting, from the times at which the ranks entered their collectives.

A rank waits in a collective until the last member has entered it. The slow rank is the one that hardly waits.
Its victims also come late to their next collectives, but they have waited for it first.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from heeler.sources.workload.dump_summary import DumpSummary
from heeler.sources.workload.waits import Culprits

_FEWEST_RANKS = 3
_SHARE = 0.2  # of the time, for which every other rank must have waited longer than the slow one
_FEWEST_DELAYS = 3  # a checkpoint delays one collective, and a slow rank many
_FIRST_TIMED = 2  # the ranks enter a group's first collective as they start, which says nothing of their pace
_LONGEST = 4  # a delay counts for at most this many usual ones

_Group = dict[int, Sequence[float]]  # each member's times, for the same collectives


def find(dumps: Mapping[int, DumpSummary]) -> Culprits | None:
    """A pipeline's stages wait for different times of themselves, so its ranks are not compared."""
    if len(dumps) < _FEWEST_RANKS or any(one.has_stages for one in dumps.values()):
        return None
    groups = _groups(dumps)
    if not groups:
        return None
    widest = max(groups, key=lambda group: (len(group), len(next(iter(group.values())))))
    if len(widest) < len(dumps) / 2 or len(widest) < _FEWEST_RANKS:
        return None
    times = next(iter(widest.values()))
    start, end = times[0], times[-1]
    waited = _waits(groups, start, end)
    slow, runner_up = sorted(waited, key=waited.__getitem__)[:2]
    share = (waited[runner_up] - waited[slow]) / max(end - start, 1e-3)
    if share < _SHARE or slow not in widest or not _is_often_late(slow, widest, _SHARE * (end - start)):
        return None
    text = f"The other ranks waited for rank {slow} for {min(share, 1):.0%} of the time that the dumps cover."
    return Culprits("slow", {slow}, text)


def _groups(dumps: Mapping[int, DumpSummary]) -> list[_Group]:
    """Those of several members, cut to the collectives for which each member has a time."""
    places = defaultdict(list)
    for rank, dump in dumps.items():
        for name, place in dump.places.items():
            places[name].append((rank, place.entered + 1 - len(place.times), place.times))
    groups = []
    for members in places.values():
        first = max(_FIRST_TIMED, *(start for _, start, _ in members))
        count = min(start + len(times) for _, start, times in members) - first
        if len(members) > 1 and count >= _FEWEST_DELAYS:
            groups.append({rank: times[first - start :][:count] for rank, start, times in members})
    return groups


def _waits(groups: list[_Group], start: float, end: float) -> dict[int, float]:
    waited: dict[int, float] = defaultdict(float)
    for group in groups:
        last = list(map(max, *group.values()))
        first, after = sum(one < start for one in last), sum(one <= end + 1 for one in last)
        all_entered = sum(last[first:after])
        for rank, times in group.items():
            waited[rank] += all_entered - sum(times[first:after])
    return waited


def _is_often_late(rank: int, group: _Group, seconds: float) -> bool:
    """Whether its delays add up to so long. A clock that is ahead makes a rank seem late by a fixed time."""
    first = map(min, *group.values())
    lags = [own - earliest for own, earliest in zip(group[rank], first, strict=True)]
    offset = min(lags)
    delays = sorted((lag - offset for lag in lags if lag > offset), reverse=True)
    if len(delays) < _FEWEST_DELAYS:
        return False
    return sum(min(one, _LONGEST * delays[_FEWEST_DELAYS - 1]) for one in delays) >= seconds

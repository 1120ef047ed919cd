"""Blame a version when the nodes that run it have more of one fault than chance would give them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import combinations
from math import exp, lgamma

from heeler.agents.clues import Blame, Clue, grouped
from heeler.events.component import Component
from heeler.events.hardware import VERSIONS
from heeler.events.inbox import Finding
from heeler.events.incidents import Cohort
from heeler.events.record import plain
from heeler.policies.policy import Policy
from heeler.topology.fleet import Census, Fleet

_Versions = tuple[str | None, ...]  # in the order of VERSIONS

# Each version alone, and each pair: a driver may fail with just one VBIOS.
_TESTED = [chosen for size in (1, 2) for chosen in combinations(range(len(VERSIONS)), size)]


def may_have_cohort(clue: Clue) -> bool:
    own = clue.node is not None and clue.leader is None and clue.blame is None
    return own and clue.fault.effect != "none" and clue.fault.origin != "application"


def blame_cohorts(clues: list[Clue], history: Iterable[Finding], fleet: Fleet, policy: Policy) -> None:
    """`history` holds the causes of closed incidents, which still count against their nodes' versions."""
    earlier: dict[str, list[Finding]] = defaultdict(list)
    for finding in history:
        earlier[finding.fault].append(finding)
    for alike in grouped(filter(may_have_cohort, clues), lambda clue: clue.signature):
        latest = alike[-1].time
        oldest = latest - policy.risk.lemon_window
        recent = [clue for clue in alike if clue.time >= oldest]
        past = [(f.time, f.component.node) for f in earlier[alike[0].name] if not alike[0].fault.unlisted]
        seen = sorted(
            (t, node) for t, node in [*past, *((c.time, c.node) for c in recent)] if node and t >= oldest
        )
        struck = {node: time for time, node in seen}
        if len(struck) >= policy.correlation.cohort_nodes and any(map(fleet.knows_versions, struck)):
            census = _census(fleet, struck, latest, _peers(recent, struck, fleet))
            _blame(recent, set(struck), census, fleet, policy)


def _census(fleet: Fleet, struck: dict[str, datetime], at: datetime, among: set[str] | None) -> Census:
    """What each node ran at the time, so that neither a rollout nor a rollback changes the verdict."""
    now = fleet.census
    census = dict(now) if among is None else {node: now[node] for node in among if node in now}
    changed = fleet.reported.changed_since(at, first_counts=False) | fleet.formerly.changed_since(at)
    for node in census.keys() & changed.union(struck):
        census[node] = fleet.counted_versions(node, struck.get(node, at))
    return census


def _peers(clues: list[Clue], struck: Iterable[str], fleet: Fleet) -> set[str] | None:
    """A fault that keeps to one job, rack or model is compared within it, since that would explain it too."""
    if clues[0].fault.origin != "firmware":
        if len(runs := {clue.runs for clue in clues}) == 1 and (shared := runs.pop()):
            return {node for run in shared for node in run.nodes}
        if len(racks := {fleet.roster[node].rack for node in struck}) == 1 and (rack := racks.pop()):
            return {machine.name for machine in fleet.roster if machine.rack == rack}
    if len(models := {fleet.roster[node].model for node in struck}) == 1 and (model := models.pop()):
        return {machine.name for machine in fleet.roster if machine.model in (model, None)}
    return None


def _blame(clues: list[Clue], sick: set[str], census: Census, fleet: Fleet, policy: Policy) -> None:
    timing = policy.correlation
    while best := min(_tests(sick, census, timing.cohort_nodes), default=None):
        chance, _, places, values = best
        if chance >= timing.cohort_chance:
            return
        members = {node for node, versions in census.items() if _pick(versions, places) == values}
        shared = _telling(members, census)
        exposed = sorted(
            node for node, now in fleet.census.items() if _pick(now, places) == values and node not in sick
        )
        cohort = Cohort(
            versions=shared,
            members=len(members),
            affected=len(members & sick),
            chance=float(f"{chance:.2g}"),
            exposed=tuple(exposed),
            exposed_count=len(exposed),
        )
        counted = sum(None not in _pick(versions, places) for versions in census.values())
        doubt = (
            f"The test counts all {counted:,} nodes whose versions are known, and takes silence for health."
        )
        blame = Blame(_component(shared), clues[0].name, doubt, cohort)
        for clue in (clue for clue in clues if clue.node in members):
            clue.blame = blame
            if clue.fault.remedy == "repair":
                clue.fault = clue.fault.model_copy(update={"remedy": "diagnose"})
        census = {node: versions for node, versions in census.items() if node not in members}


def _component(versions: dict[str, str]) -> Component:
    names = (f"{name.replace('_', ' ')} {value}" for name, value in versions.items())
    return Component(type="cohort", id=plain(", ".join(names), 253))


def _tests(
    sick: set[str], census: Census, least: int
) -> Iterator[tuple[float, int, tuple[int, ...], _Versions]]:
    """Fisher's exact test of each version against the rest, multiplied by the number of versions tried."""
    everyone, struck = Counter(census.values()), Counter(census[node] for node in sick if node in census)
    varied = {
        place
        for place in range(len(VERSIONS))
        if len({versions[place] for versions in everyone} - {None}) > 1
    }
    tables = {
        places: (_tally(everyone, places), _tally(struck, places))
        for places in _TESTED
        if varied >= set(places)
    }
    tried = sum(len(sizes) for sizes, _ in tables.values())
    for places, (sizes, hits) in tables.items():
        for values, count in hits.items():
            if count >= least:
                yield (
                    tried * _tail(sizes.total(), sizes[values], hits.total(), count),
                    len(places),
                    places,
                    values,
                )


def _tally(counts: Counter[_Versions], places: tuple[int, ...]) -> Counter[_Versions]:
    tally: Counter[_Versions] = Counter()
    for versions, count in counts.items():
        if None not in (values := _pick(versions, places)):
            tally[values] += count
    return tally


def _pick(versions: _Versions, places: tuple[int, ...]) -> _Versions:
    return tuple(versions[place] for place in places)


def _telling(members: set[str], census: Census) -> dict[str, str]:
    """All that sets the members apart: versions that were rolled out together share the blame."""
    ours, theirs = {census[node] for node in members}, set(census.values())
    columns = zip(VERSIONS, zip(*ours, strict=True), zip(*theirs, strict=True), strict=True)
    return {
        name: own[0]
        for name, own, every in columns
        if own[0] and len(set(own)) == 1 < len(set(every) - {None})
    }


def _tail(nodes: int, members: int, sick: int, both: int) -> float:
    """The chance that at least `both` of the sick are members, if the fault strikes at random."""
    ways = (_ways(members, k) + _ways(nodes - members, sick - k) for k in range(both, min(members, sick) + 1))
    return sum(exp(log - _ways(nodes, sick)) for log in ways)


def _ways(of: int, chosen: int) -> float:
    """The logarithm of a binomial coefficient."""
    return lgamma(of + 1) - lgamma(chosen + 1) - lgamma(of - chosen + 1)

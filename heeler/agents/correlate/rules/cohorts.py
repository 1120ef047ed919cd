"""Blame a version, a lot or a place in the rack whose nodes have more of one fault than chance gives."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, combinations
from math import exp, lgamma, log, ulp

from heeler.agents.correlate.enriched_finding import EnrichedFinding, SharedCause, grouped
from heeler.agents.correlate.rule_context import RuleContext
from heeler.events.component import Component
from heeler.events.hardware import BUILD, VERSIONS
from heeler.events.incidents import Cohort
from heeler.events.record import amended, plain
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.topology.versions import Running, VersionIndex

# Each version alone, and each pair: a driver may fail with just one VBIOS.
_TESTED = [chosen for size in (1, 2) for chosen in combinations(range(len(VERSIONS)), size)]


def may_have_cohort(finding: EnrichedFinding) -> bool:
    own = finding.node is not None and finding.caused_by is None and finding.shared_cause is None
    return own and finding.fault.effect != "none" and finding.fault.origin != "application"


def attribute_to_cohorts(findings: list[EnrichedFinding], context: RuleContext) -> None:
    """The causes of closed incidents still count against their nodes' versions."""
    state, fleet, policy = context.state, context.fleet, context.policy
    if not fleet.versions_differ:
        return
    counted = (finding for finding in findings if not finding.planned and may_have_cohort(finding))
    for alike in grouped(counted, lambda finding: finding.signature):
        latest = alike[-1].time
        oldest = latest - policy.risk.lemon_window
        recent = [finding for finding in alike if finding.time >= oldest]
        earlier = [] if alike[0].fault.unlisted else state.past_faults_of_kind[alike[0].name]
        seen = [*((one.time, one.component.node) for one in earlier), *((c.time, c.node) for c in recent)]
        struck = {node: time for time, node in sorted((t, n) for t, n in seen if n and t >= oldest)}
        if len(struck) >= policy.correlation.cohort_nodes:
            version_index = _at_the_time(_peers(recent, struck, fleet), struck, latest, fleet)
            version_index = _without_stale_listings(version_index, struck, fleet)
            _blame(recent, struck, version_index, fleet, policy)


def _at_the_time(now: VersionIndex, struck: dict[str, datetime], at: datetime, fleet: Fleet) -> VersionIndex:
    """What each node ran then, so that neither a rollout nor a rollback changes the verdict."""
    changed = fleet.reported.changed_since(at, first_counts=False) | fleet.formerly.changed_since(at)
    changed.update(struck)
    then = {node: fleet.counted_versions(node, struck.get(node, at)) for node in changed if node in now.nodes}
    return now.but_for({node: versions for node, versions in then.items() if versions != now.nodes[node]})


def _without_stale_listings(
    version_index: VersionIndex, struck: dict[str, datetime], fleet: Fleet
) -> VersionIndex:
    """Take as unknown a version from the inventory that a sick node contradicts and no node confirms.

    Often only the sick nodes' logs are given. Their true version would then seem to be theirs alone.
    """
    doubted = {
        (name, listed)
        for node, time in struck.items()
        for name, listed in fleet.listed_versions(node).items()
        if (running := fleet.versions(node, time)[name]) != listed
        and (name, running) in fleet.live_versions(node)
    }
    doubted = {one for one in doubted if all(one not in fleet.live_versions(n) for n in version_index.nodes)}
    if not doubted:
        return version_index
    return VersionIndex(
        {
            node: tuple(
                None if version in doubted else version[1] for version in zip(VERSIONS, running, strict=True)
            )
            for node, running in version_index.nodes.items()
        }
    )


def _peers(findings: list[EnrichedFinding], struck: Iterable[str], fleet: Fleet) -> VersionIndex:
    """The nodes to compare the sick ones with.

    A fault that keeps to one job, rack or model is compared within it, since that would explain it too.
    """
    version_index, machines = fleet.version_index, fleet.machines
    if findings[0].fault.origin != "firmware":
        if len(runs := {finding.runs for finding in findings}) == 1 and (shared := runs.pop()):
            return version_index.among(node for run in shared for node in run.nodes)
        if len(racks := {machines[node].rack for node in struck}) == 1 and (rack := racks.pop()):
            return version_index.among(machine.name for machine in machines if machine.rack == rack)
    if len(models := {machines[node].model for node in struck}) == 1 and (model := models.pop()):
        return version_index.of_model(model, machines)
    return version_index


def _blame(
    findings: list[EnrichedFinding],
    struck: dict[str, datetime],
    version_index: VersionIndex,
    fleet: Fleet,
    policy: Policy,
) -> None:
    timing, sick = policy.correlation, set(struck)
    while best := min(
        chain(
            _tests(sick, version_index, timing.cohort_nodes),
            _rollout_tests(struck, version_index, fleet, policy),
        ),
        default=None,
    ):
        chance, _, places, values = best
        if chance >= timing.cohort_chance:
            return
        members = _running(version_index, places, values)
        shared = _telling(members, version_index)
        # Where a lot and a version go together, the one that was tested is named.
        is_build = all(VERSIONS[place] in BUILD for place in places)
        shared = {name: value for name, value in shared.items() if name in BUILD or not is_build}
        exposed = sorted(_running(fleet.version_index, places, values) - sick)
        cohort = Cohort(
            versions=shared,
            members=len(members),
            affected=len(members & sick),
            chance=float(f"{chance:.2g}"),
            exposed=tuple(exposed),
            exposed_count=len(exposed),
        )
        counted = _tally(version_index.counts, places).total()
        doubt = (
            f"The test counts all {counted:,} nodes whose versions are known, and takes silence for health."
        )
        shared_cause = SharedCause(_component(shared), findings[0].name, doubt, cohort)
        for finding in (finding for finding in findings if finding.node in members):
            finding.shared_cause = shared_cause
            if finding.fault.remedy == "repair" and finding.version_to_blame:
                finding.fault = amended(finding.fault, remedy="diagnose")
        version_index = version_index.among(version_index.nodes.keys() - members)


def _running(version_index: VersionIndex, places: tuple[int, ...], values: Running) -> set[str]:
    """The nodes that run some versions."""
    fitting = {versions for versions in version_index.counts if _pick(versions, places) == values}
    return {node for node, versions in version_index.nodes.items() if versions in fitting}


def _component(versions: dict[str, str]) -> Component:
    names = (f"{name.replace('_', ' ')} {value}" for name, value in versions.items())
    return Component(type="cohort", id=plain(", ".join(names), 253))


def _tests(
    sick: set[str], version_index: VersionIndex, least: int
) -> Iterator[tuple[float, int, tuple[int, ...], Running]]:
    """Fisher's exact test of each version against the rest, multiplied by the number of versions tried."""
    everyone, struck = version_index.counts, version_index.among(sick).counts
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


def _rollout_tests(
    struck: dict[str, datetime], version_index: VersionIndex, fleet: Fleet, policy: Policy
) -> Iterator[tuple[float, int, tuple[int, ...], Running]]:
    """A binomial test of each version that is going out, by its share of the node-hours since it began to.

    A count of nodes would take too long to tell, since most of the members have only just got the version.
    """
    latest, nodes = max(struck.values()), version_index.nodes
    going = {
        version: taken
        for version, taken in fleet.upgrades.items()
        if latest - policy.risk.lemon_window < min(taken.values()) < latest
    }
    for (name, value), taken in going.items():
        place, began = VERSIONS.index(name), min(taken.values())
        since = [node for node, time in struck.items() if time >= began and node in nodes]
        members = sum(nodes[node][place] == value for node in since)
        if members >= policy.correlation.cohort_nodes:
            spans = (latest - taken.get(node, began) for node, own in nodes.items() if own[place] == value)
            share = sum(max(span / (latest - began), 0) for span in spans) / len(nodes)
            chance = 1 - _at_most(members - 1, len(since), share)
            yield len(going) * max(chance, ulp(1)), 1, (place,), (value,)


def _at_most(count: int, trials: int, chance: float) -> float:
    if not 0 < chance < 1:
        return 0
    logs = (_ways(trials, k) + k * log(chance) + (trials - k) * log(1 - chance) for k in range(count + 1))
    return sum(map(exp, logs))


def _tally(counts: Counter[Running], places: tuple[int, ...]) -> Counter[Running]:
    tally: Counter[Running] = Counter()
    for versions, count in counts.items():
        if None not in (values := _pick(versions, places)):
            tally[values] += count
    return tally


def _pick(versions: Running, places: tuple[int, ...]) -> Running:
    return tuple(versions[place] for place in places)


def _telling(members: set[str], version_index: VersionIndex) -> dict[str, str]:
    """All that sets the members apart: versions that were rolled out together share the blame."""
    ours, theirs = version_index.among(members).counts, version_index.counts
    columns = zip(VERSIONS, zip(*ours, strict=True), zip(*theirs, strict=True), strict=True)
    return {
        name: own[0]
        for name, own, every in columns
        if own[0] and len(set(own)) == 1 < len(set(every) - {None})
    }


def _tail(nodes: int, members: int, sick: int, both: int) -> float:
    """The chance that at least `both` of the sick are members, if the fault strikes at random."""
    ways = (_ways(members, k) + _ways(nodes - members, sick - k) for k in range(both, min(members, sick) + 1))
    return sum(exp(one - _ways(nodes, sick)) for one in ways)


def _ways(of: int, chosen: int) -> float:
    """The logarithm of a binomial coefficient."""
    return lgamma(of + 1) - lgamma(chosen + 1) - lgamma(of - chosen + 1)

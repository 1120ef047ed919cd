"""Make clues of findings: give each its best name, its jobs, its true fault, and when it cleared."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta

from heeler.agents.correlate.enriched_finding import Clue, crowds, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.correlate.rules import corrections
from heeler.events.component import Component
from heeler.events.inbox import Finding
from heeler.policies.catalogue import HANDS_ON, Fault
from heeler.policies.policy import Policy
from heeler.topology import blast
from heeler.topology.fleet import Fleet
from heeler.topology.identity import identity
from heeler.topology.jobs import Run

# Not a row of the catalogue, so that no site's rule can make it a cause or a symptom.
_DISREGARDED = "disregarded"
_HARMLESS = Fault(
    title="A tenant spoke of what is not its own", origin="unknown", effect="none", remedy="none"
)


def gather(findings: Iterable[Finding], recoveries: Recoveries, fleet: Fleet, policy: Policy) -> list[Clue]:
    clues = []
    for finding in findings:
        component = fleet.resolve(finding.component, finding.time)
        if finding.tenant and not _is_its_own(finding, component, fleet):
            disregarded = finding.model_copy(update={"fault": _DISREGARDED})
            clues.append(Clue(disregarded, component, _DISREGARDED, _HARMLESS, ()))
        else:
            clues.append(Clue(finding, component, finding.fault, policy.catalogue[finding.fault], ()))
    clues.sort(key=lambda clue: clue.order)
    settled = corrections.settle_bare_xids(clues, recoveries, policy)
    corrections.count_gpus(clues, fleet, policy)
    corrections.excuse_mig(clues, fleet, policy)
    corrections.price_heat(clues, fleet, policy)
    _borrow_addresses(clues, recoveries, policy.correlation.quiet)
    _reclassify_used_ports(clues, fleet, policy)
    for clue in clues:
        clue.runs = _runs(clue, fleet)
    _reclassify_widespread(clues, fleet, policy)
    for clue in clues:
        recoveries.clear(clue)
        if clue.component.type == "gpu":
            _follow_gpu(clue, fleet)
    for clue, line in settled.items():
        if line.cleared and not clue.cleared:
            clue.cleared, clue.well = max(line.cleared, clue.finding.last), line.well
    return clues


def _is_its_own(finding: Finding, part: Component, fleet: Fleet) -> bool:
    """Once in an incident it stays there, since a job of pods forgets a node that it is moved off."""
    return finding.incident is not None or bool(_tenants_runs(finding, part, fleet))


def _tenants_runs(finding: Finding, part: Component, fleet: Fleet) -> tuple[Run, ...]:
    """The run that a token spoke for, if it is that tenant's and was then on the node that it names."""
    if part.node:
        runs = fleet.schedule.runs_logging(part.node, finding.time, from_a_process=False)
    else:
        runs = fleet.schedule.runs_of(part.id, finding.time)
    return tuple(run for run in runs if (run.job.tenant, run.job.id) == (finding.tenant, finding.job))


def _runs(clue: Clue, fleet: Fleet) -> tuple[Run, ...]:
    if clue.finding.tenant:
        return _tenants_runs(clue.finding, clue.component, fleet)
    if clue.node is None:
        return fleet.schedule.runs_of(clue.component.id, clue.time) if clue.component.type == "job" else ()
    if fleet.roster[clue.node].tray:
        return blast.runs_behind(fleet, clue.component, clue.time) if clue.fault.effect == "dead" else ()
    passive = clue.fault.remedy not in HANDS_ON and clue.fault.effect != "risk"
    runs = fleet.schedule.runs_logging(clue.node, clue.time, passive and clue.finding.source != "bmc")
    return blast.holding(fleet, clue.component, runs, clue.time)


def _follow_gpu(clue: Clue, fleet: Fleet) -> None:
    """A fault ends when its GPU is replaced. One that no boot would cure goes where the GPU goes."""
    places = [clue.component]
    if clue.finding.component is not clue.component:  # in a guest, only the guest may know the UUID
        places.append(clue.finding.component)
    for node, id in ((place.node or "", place.id) for place in places):
        gpu = fleet.identities.find(node, id, clue.time)
        if gpu is None or (name := identity(gpu)) is None:
            continue
        clue.identity, since = name, clue.finding.last
        seen = fleet.identities.whereabouts(name) if clue.fault.remedy in ("diagnose", "repair") else None
        if seen and seen[0] > since and not clue.cleared:
            seat = fleet.resolve(Component(type="gpu", node=seen[1], id=seen[2].id), seen[0])
            if seat != clue.component and (seat.has_address or seat.node != clue.node):
                clue.move_to(seat)
                since, node, gpu = seen
        clue.replaced = fleet.identities.replaced(node, gpu, since)
        clue.cleared = min(filter(None, (clue.cleared, clue.replaced)), default=None)
        return


def _reclassify_used_ports(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    """A port should be up if it is known to be cabled, or if it is up on most nodes of its model."""
    unused = [clue for clue in clues if clue.fault.if_in_use and clue.node]
    for alike in grouped(unused, lambda clue: clue.finding.source):
        seen: Counter[str | None] = Counter()
        up: Counter[tuple[str | None, str]] = Counter()
        # A node with no port up shows nothing of which ones are in use.
        for status in (status for status in fleet.statuses(alike[0].finding.source) if status.healthy):
            model = fleet.roster[fleet.roster.name(status.node)].model
            seen[model] += 1
            up.update((model, port) for port in status.healthy)
        for clue in alike:
            node, port = clue.node or "", clue.component.id
            model = fleet.roster[node].model
            usual = up[model, port] >= 2 and up[model, port] * 3 >= seen[model] * 2
            if usual or port in fleet.fabric.cabling.cables.get(node, ()):
                clue.name = clue.fault.if_in_use or clue.name
                clue.fault = policy.catalogue[clue.name]


def _borrow_addresses(clues: list[Clue], recoveries: Recoveries, within: timedelta) -> None:
    """A BMC names a slot and an old exporter an index. The same fault from another source names the part."""
    alike: dict[tuple[str, str, str], list[Clue]] = defaultdict(list)
    for clue in clues:
        if clue.node and clue.component.type not in ("node", "nic"):
            alike[clue.node, clue.component.type, clue.name].append(clue)
    for group in alike.values():
        sources = {clue.finding.source for clue in group}
        if len(sources) == 1:
            continue
        addressed = [clue for clue in group if clue.component.has_address]
        best = addressed or [clue for clue in group if clue.finding.source == min(sources)]
        for clue in set(group).difference(best):
            twin = min(best, key=lambda other: abs(other.time - clue.time))
            close = abs(twin.time - clue.time) <= within
            if close and not recoveries.booted_between(clue.node, twin.time, clue.time):
                clue.move_to(twin.component)


def _reclassify_widespread(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    """Some messages mean something worse when most of a node's GPUs log them together."""
    groups: dict[tuple[str, str], list[Clue]] = defaultdict(list)
    for clue in clues:
        if clue.node and clue.fault.on_most_gpus:
            groups[clue.node, clue.fault.on_most_gpus].append(clue)
    for (node, worse), group in groups.items():
        most = fleet.gpus(node, policy.jobs.gpus_per_node) // 2 + 1
        for crowd in crowds(group, [clue.component for clue in group], most, policy.correlation.burst):
            for clue in crowd:
                clue.name, clue.fault = worse, policy.catalogue[worse]

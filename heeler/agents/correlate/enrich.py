"""Enrich findings: give each its component's best name, its jobs, its true fault, and when it cleared."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta

from heeler.agents.correlate import failed_jobs, plant
from heeler.agents.correlate.enriched_finding import EnrichedFinding, crowds, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.correlate.rules import corrections
from heeler.agents.correlate.rules.shared_parts import episodes
from heeler.events.component import Component
from heeler.events.inbox import Finding
from heeler.policies.catalogue import Fault
from heeler.policies.policy import Policy
from heeler.policies.remedies import NEEDS_EMPTY_NODE
from heeler.topology import blast
from heeler.topology.fleet import Fleet
from heeler.topology.identity import identity
from heeler.topology.jobs import Run

# Not a row of the catalogue, so that no site's rule can make it a cause or a symptom.
_DISREGARDED = "disregarded"
_MANY_NODES = 3
_HARMLESS = Fault(
    title="A tenant spoke of what is not its own", origin="unknown", effect="none", remedy="none"
)


def enrich(
    raw_findings: Iterable[Finding], recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> list[EnrichedFinding]:
    findings = []
    for raw in raw_findings:
        component = fleet.resolve(raw.component, raw.time)
        if raw.tenant and not _is_its_own(raw, component, fleet):
            disregarded = raw.model_copy(update={"fault": _DISREGARDED})
            findings.append(EnrichedFinding(disregarded, component, _DISREGARDED, _HARMLESS, ()))
        else:
            findings.append(EnrichedFinding(raw, component, raw.fault, policy.catalogue[raw.fault], ()))
    findings.sort(key=lambda finding: finding.order)
    findings = plant.spread(findings, fleet)
    settled = corrections.settle_bare_xids(findings, recoveries, policy)
    corrections.count_gpus(findings, fleet, policy)
    corrections.excuse_mig(findings, fleet, policy)
    corrections.price_heat(findings, fleet, policy)
    _borrow_addresses(findings, recoveries, policy.correlation.quiet)
    _reclassify_used_ports(findings, fleet, policy)
    for finding in findings:
        finding.runs = _runs(finding, fleet)
    if any(finding.raw.kind in ("job_failure", "no_progress") for finding in findings):
        failed_jobs.place(findings, recoveries, fleet, policy)
        findings.sort(key=lambda finding: finding.time)
    _reclassify_widespread(findings, fleet, policy)
    _reclassify_common(findings, policy)
    for finding in findings:
        if finding.raw.kind != "no_progress":
            recoveries.clear(finding)
        if finding.component.type == "gpu":
            _follow_gpu(finding, fleet)
    _reclassify_repeated(findings, recoveries, policy)
    for finding, line in settled.items():
        if line.cleared and not finding.cleared:
            finding.cleared, finding.well = max(line.cleared, finding.raw.last), line.well
    return findings


def _is_its_own(finding: Finding, part: Component, fleet: Fleet) -> bool:
    """Whether a tenant's finding is about its own job.

    Once in an incident it stays there, since a job of pods forgets a node that it has left.
    """
    return finding.incident is not None or bool(_tenants_runs(finding, part, fleet))


def _tenants_runs(finding: Finding, part: Component, fleet: Fleet) -> tuple[Run, ...]:
    """The run that a token spoke for, if it is that tenant's and was then on the node that it names."""
    if part.node:
        runs = fleet.schedule.runs_logging(part.node, finding.time, from_a_process=False)
    else:
        runs = fleet.schedule.runs_of(part.id, finding.time)
    return tuple(run for run in runs if (run.job.tenant, run.job.id) == (finding.tenant, finding.job))


def _runs(finding: EnrichedFinding, fleet: Fleet) -> tuple[Run, ...]:
    if finding.raw.tenant:
        return _tenants_runs(finding.raw, finding.component, fleet)
    if finding.raw.job:  # a test was run for that job's failure
        return fleet.schedule.runs_of(finding.raw.job, finding.time)
    if finding.node is None:
        return (
            fleet.schedule.runs_of(finding.component.id, finding.time)
            if finding.component.type == "job"
            else ()
        )
    if fleet.machines[finding.node].tray:
        return (
            blast.runs_behind(fleet, finding.component, finding.time)
            if finding.fault.effect == "dead"
            else ()
        )
    passive = finding.fault.remedy not in NEEDS_EMPTY_NODE and finding.fault.effect != "risk"
    runs = fleet.schedule.runs_logging(finding.node, finding.time, passive and finding.raw.source != "bmc")
    return blast.holding(fleet, finding.component, runs, finding.time)


def _follow_gpu(finding: EnrichedFinding, fleet: Fleet) -> None:
    """Follow a GPU that was replaced or moved.

    A fault ends when its GPU is replaced. One that no boot would cure goes where the GPU goes.
    """
    places = [finding.component]
    if finding.raw.component is not finding.component:  # in a guest, only the guest may know the UUID
        places.append(finding.raw.component)
    for node, id in ((place.node or "", place.id) for place in places):
        gpu = fleet.identities.find(node, id, finding.time)
        if gpu is None or (name := identity(gpu)) is None:
            continue
        finding.identity, since = name, finding.raw.last
        seen = fleet.identities.whereabouts(name) if finding.fault.remedy in ("diagnose", "repair") else None
        if seen and seen[0] > since and not finding.cleared:
            slot = fleet.resolve(Component(type="gpu", node=seen[1], id=seen[2].id), seen[0])
            if slot != finding.component and (slot.has_address or slot.node != finding.node):
                finding.move_to(slot)
                since, node, gpu = seen
        finding.replaced = fleet.identities.replaced(node, gpu, since)
        finding.cleared = min(filter(None, (finding.cleared, finding.replaced)), default=None)
        return


def _reclassify_used_ports(findings: list[EnrichedFinding], fleet: Fleet, policy: Policy) -> None:
    """Make a fault of each unused port that should be up.

    A port should be up if it is known to be cabled, or if it is up on most nodes of its model.
    """
    unused = [finding for finding in findings if finding.fault.if_in_use and finding.node]
    for alike in grouped(unused, lambda finding: finding.raw.source):
        seen: Counter[str | None] = Counter()
        up: Counter[tuple[str | None, str]] = Counter()
        # A node with no port up shows nothing of which ones are in use.
        for status in (status for status in fleet.statuses(alike[0].raw.source) if status.healthy):
            model = fleet.machines[fleet.machines.name(status.node)].model
            seen[model] += 1
            up.update((model, port) for port in status.healthy)
        for finding in alike:
            node, port = finding.node or "", finding.component.id
            model = fleet.machines[node].model
            usual = up[model, port] >= 2 and up[model, port] * 3 >= seen[model] * 2
            if usual or port in fleet.fabric.cabling.cables.get(node, ()):
                finding.name = finding.fault.if_in_use or finding.name
                finding.fault = policy.catalogue[finding.name]


def _borrow_addresses(findings: list[EnrichedFinding], recoveries: Recoveries, within: timedelta) -> None:
    """A BMC names a slot and an old exporter an index. The same fault from another source names the part."""
    alike: dict[tuple[str, str, str], list[EnrichedFinding]] = defaultdict(list)
    for finding in findings:
        if finding.node and finding.component.type not in ("node", "nic"):
            alike[finding.node, finding.component.type, finding.name].append(finding)
    for group in alike.values():
        sources = {finding.raw.source for finding in group}
        if len(sources) == 1:
            continue
        addressed = [finding for finding in group if finding.component.has_address]
        best = addressed or [finding for finding in group if finding.raw.source == min(sources)]
        for finding in set(group).difference(best):
            twin = min(best, key=lambda other: abs(other.time - finding.time))
            close = abs(twin.time - finding.time) <= within
            if close and not recoveries.booted_between(finding.node, twin.time, finding.time):
                finding.move_to(twin.component)


def _reclassify_repeated(findings: list[EnrichedFinding], recoveries: Recoveries, policy: Policy) -> None:
    """Give the worse fault to a message that keeps coming.

    A remedy, or a boot that cures, starts the count again.
    """

    def spell(finding: EnrichedFinding) -> object:
        assert finding.fault.repeated
        boots_cure = policy.catalogue[finding.fault.repeated.becomes].cleared_by_boot
        boot = (
            recoveries.boot_after(finding.node, finding.raw.last, finding.raw.source) if boots_cure else None
        )
        return finding.node, finding.name, finding.cure and finding.cure.remedied, boot

    for alike in grouped((one for one in findings if one.fault.repeated and one.node), spell):
        repeated = alike[0].fault.repeated
        assert repeated
        for episode in episodes(alike, repeated.within, policy):
            lasted = max(finding.raw.last for finding in episode) - episode[0].time
            if sum(finding.raw.count for finding in episode) >= repeated.count and lasted >= repeated.over:
                for finding in episode:
                    finding.name, finding.fault = repeated.becomes, policy.catalogue[repeated.becomes]
                    recoveries.clear(finding)


def _reclassify_widespread(findings: list[EnrichedFinding], fleet: Fleet, policy: Policy) -> None:
    """Give the worse fault to messages that most of a node's GPUs log together."""
    groups: dict[tuple[str, str], list[EnrichedFinding]] = defaultdict(list)
    for finding in findings:
        if finding.node and finding.fault.on_most_gpus:
            groups[finding.node, finding.fault.on_most_gpus].append(finding)
    for (node, worse), group in groups.items():
        most = fleet.gpus(node, policy.jobs.gpus_per_node) // 2 + 1
        for crowd in crowds(group, [finding.component for finding in group], most, policy.correlation.burst):
            for finding in crowd:
                finding.name, finding.fault = worse, policy.catalogue[worse]


def _reclassify_common(findings: list[EnrichedFinding], policy: Policy) -> None:
    """Give the milder fault to what many nodes show together, since no one of them can be its cause."""
    for alike in grouped((one for one in findings if one.fault.on_many_nodes), lambda one: one.name):
        common = alike[0].fault.on_many_nodes or ""
        for crowd in crowds(alike, [one.node for one in alike], _MANY_NODES, policy.correlation.fold):
            for finding in crowd:
                finding.name, finding.fault = common, policy.catalogue[common]

"""Correct the findings that one source could not judge alone, by what the rest of the fleet has said."""

from collections import defaultdict
from statistics import median_low

from heeler.agents.correlate.enriched_finding import EnrichedFinding, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.detect.gpu_readings import rounded_loss
from heeler.events.record import amended
from heeler.events.vendors import EXPORTERS
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_CODE_ONLY = ("dcgm", "dcgmi")  # the sources that give an Xid's number and not its text


def settle_bare_xids(
    findings: list[EnrichedFinding], recoveries: Recoveries, policy: Policy
) -> dict[EnrichedFinding, EnrichedFinding]:
    """Give each Xid that has only a number the meaning of the driver's line. Returns each one's line."""
    vague = (c for c in findings if c.raw.kind == "xid" and policy.catalogue.needs_text(c.raw.code))
    settled = {}
    for alike in grouped(vague, lambda finding: (finding.node, finding.raw.code)):
        logged = [finding for finding in alike if finding.raw.source not in _CODE_ONLY]
        for finding in (finding for finding in alike if finding.raw.source in _CODE_ONLY):
            if lines := [line for line in logged if _is_same_xid(finding, line, recoveries, policy)]:
                line = settled[finding] = max(lines, key=lambda line: (line.fault.severity, line.order))
                finding.name, finding.fault = line.name, line.fault
    return settled


def _is_same_xid(
    finding: EnrichedFinding, line: EnrichedFinding, recoveries: Recoveries, policy: Policy
) -> bool:
    if line.component != finding.component and line.component.has_address == finding.component.has_address:
        return False
    timing = policy.correlation
    # A gauge at first sight, or a diagnostic's report, does not say when the Xid came.
    witnessed = finding.raw.dated and finding.raw.source == "dcgm"
    return (
        line.time <= finding.raw.last + timing.fold
        and not (witnessed and finding.time > line.raw.last + timing.follow)
        and not recoveries.booted_between(finding.node, line.raw.last, finding.time)
    )


def count_gpus(findings: list[EnrichedFinding], fleet: Fleet, policy: Policy) -> None:
    """Find the GPUs that are missing.

    DCGM shows fewer GPUs than the inventory lists. A host does not see those that its guests have.
    """
    for finding in findings:
        if finding.raw.kind == "gpu_count" and finding.node and not fleet.hosts_guests(finding.node):
            listed = (
                one.gpus or 0 for one in fleet.machines.accounts(finding.node) if one.source == "inventory"
            )
            if (finding.raw.code or 0) < max(listed, default=0):
                finding.name = policy.catalogue.classify("gpu_missing", None, "")
                finding.fault = policy.catalogue[finding.name]


def excuse_mig(findings: list[EnrichedFinding], fleet: Fleet, policy: Policy) -> None:
    """The driver turns off the NVLinks of a GPU in MIG mode."""
    for finding in findings:
        if finding.raw.kind == "nvlinks_down" and finding.node:
            gpu = fleet.identities.find(finding.node, finding.component.id, finding.raw.last)
            if gpu and gpu.mig:
                finding.fault = amended(finding.fault, effect="none", remedy="none")


def price_heat(findings: list[EnrichedFinding], fleet: Fleet, policy: Policy) -> None:
    """Heat slows the work by the clock that it takes. A node with no cool GPU is held against like nodes."""
    usual: dict[str | None, float] | None = None
    for finding in (finding for finding in findings if finding.fault.slows_above and finding.node):
        loss, said = finding.raw.loss, fleet.status(finding.node or "", finding.raw.source)
        if loss is None and said and said[1].hot_clock is not None:
            usual = _usual_clocks(fleet) if usual is None else usual
            if clock := usual.get(fleet.machines[finding.node or ""].model):
                loss = rounded_loss(1 - said[1].hot_clock / clock)
        if loss is not None:
            capped = min(loss, finding.fault.capped_slowdown)
            finding.fault = amended(finding.fault, slowdown=loss, capped_slowdown=capped)


def _usual_clocks(fleet: Fleet) -> dict[str | None, float]:
    """The usual clock under load, by model."""
    clocks: dict[str | None, list[float]] = defaultdict(list)
    for status in (one for source in EXPORTERS for one in fleet.statuses(source)):
        if status.clock:
            clocks[fleet.machines[fleet.machines.name(status.node)].model].append(status.clock)
    return {model: median_low(seen) for model, seen in clocks.items()}

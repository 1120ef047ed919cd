"""Correct the findings that one source could not judge alone, by what the rest of the fleet has said."""

from collections import defaultdict
from statistics import median_low

from heeler.agents.correlate.enriched_finding import Clue, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.detect.rules.heat import rounded_loss
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_CODE_ONLY = ("dcgm", "dcgmi")  # the sources that give an Xid's number and not its text


def settle_bare_xids(clues: list[Clue], recoveries: Recoveries, policy: Policy) -> dict[Clue, Clue]:
    """An Xid whose meaning is in its text means what the driver logged for it. Gives each one's log line."""
    vague = (c for c in clues if c.finding.kind == "xid" and policy.catalogue.needs_text(c.finding.code))
    settled = {}
    for alike in grouped(vague, lambda clue: (clue.node, clue.finding.code)):
        logged = [clue for clue in alike if clue.finding.source not in _CODE_ONLY]
        for clue in (clue for clue in alike if clue.finding.source in _CODE_ONLY):
            if lines := [line for line in logged if _is_same_xid(clue, line, recoveries, policy)]:
                line = settled[clue] = max(lines, key=lambda line: (line.fault.severity, line.order))
                clue.name, clue.fault = line.name, line.fault
    return settled


def _is_same_xid(clue: Clue, line: Clue, recoveries: Recoveries, policy: Policy) -> bool:
    if line.component != clue.component and line.component.has_address == clue.component.has_address:
        return False
    timing = policy.correlation
    # A gauge at first sight, or a diagnostic's report, does not say when the Xid came.
    witnessed = clue.finding.dated and clue.finding.source == "dcgm"
    return (
        line.time <= clue.finding.last + timing.fold
        and not (witnessed and clue.time > line.finding.last + timing.follow)
        and not recoveries.booted_between(clue.node, line.finding.last, clue.time)
    )


def count_gpus(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    """DCGM shows fewer GPUs than the inventory lists. A host does not see those that its guests have."""
    for clue in clues:
        if clue.finding.kind == "gpu_count" and clue.node and not fleet.hosts_guests(clue.node):
            listed = (one.gpus or 0 for one in fleet.roster.accounts(clue.node) if one.source == "inventory")
            if (clue.finding.code or 0) < max(listed, default=0):
                clue.name = policy.catalogue.classify("gpu_missing", None, "")
                clue.fault = policy.catalogue[clue.name]


def excuse_mig(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    """The driver turns off the NVLinks of a GPU in MIG mode."""
    for clue in clues:
        if clue.finding.kind == "nvlinks_down" and clue.node:
            gpu = fleet.identities.find(clue.node, clue.component.id, clue.finding.last)
            if gpu and gpu.mig:
                clue.fault = policy.catalogue.variant(clue.fault, effect="none", remedy="none")


def price_heat(clues: list[Clue], fleet: Fleet, policy: Policy) -> None:
    """Heat slows the work by the clock that it takes. A node with no cool GPU is held against like nodes."""
    usual: dict[str | None, float] | None = None
    for clue in (clue for clue in clues if clue.fault.slows_above and clue.node):
        loss, said = clue.finding.loss, fleet.status(clue.node or "", clue.finding.source)
        if loss is None and said and said[1].hot_clock is not None:
            usual = _usual_clocks(fleet) if usual is None else usual
            if clock := usual.get(fleet.roster[clue.node or ""].model):
                loss = rounded_loss(1 - said[1].hot_clock / clock)
        if loss is not None:
            capped = min(loss, clue.fault.capped_slowdown)
            clue.fault = policy.catalogue.variant(clue.fault, slowdown=loss, capped_slowdown=capped)


def _usual_clocks(fleet: Fleet) -> dict[str | None, float]:
    """Under load, by model."""
    clocks: dict[str | None, list[float]] = defaultdict(list)
    for status in fleet.statuses("dcgm"):
        if status.clock:
            clocks[fleet.roster[fleet.roster.name(status.node)].model].append(status.clock)
    return {model: median_low(seen) for model, seen in clocks.items()}

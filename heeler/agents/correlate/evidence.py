"""What the owner knows of a finding beyond its text: whether it is stale, planned, dismissed or disproved."""

from collections.abc import Iterable
from datetime import datetime

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.state.store import State, StoredFinding
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import finding_records, history_records
from heeler.events.inbox import Finding
from heeler.events.reasons import is_slurms_own
from heeler.topology import blast


def grown(old: StoredFinding, finding: Finding) -> StoredFinding | None:
    """The evidence with a later copy of its finding. None if the copy adds nothing."""
    before = old.finding
    if (finding.count, finding.last, finding.live) <= (before.count, before.last, before.live):
        return None
    happened_again = finding.count > before.count and not finding.polled
    dismissed = None if happened_again else old.dismissed
    return old.model_copy(update={"finding": finding, "published": False, "dismissed": dismissed})


def classify_new(context: TickContext) -> None:
    """Mark the new findings that a backlog held up, came during maintenance, or Heeler's own plan caused."""
    for id, evidence in list(context.state.evidence.items()):
        finding = evidence.finding
        if evidence.published or evidence.incident or not finding.component.node:
            continue
        if context.now - evidence.arrived > context.policy.approval.old_news:
            finding_records.change(context.state, id, unattended=evidence.unattended or context.now)
        node = context.fleet.resolve(finding.component, finding.time).node or ""
        remediation = context.state.remediations.get(node)
        if remediation is None and _is_planned(finding, node, context):
            finding_records.change(context.state, id, planned=True)
        elif (
            remediation
            and remediation.cordoned_at
            and finding.kind == "drain"
            and is_slurms_own(finding.text)
        ):
            finding_records.change(context.state, id, dismissed=remediation.action)


def _is_planned(finding: Finding, node: str, context: TickContext) -> bool:
    if context.policy.catalogue[finding.fault].danger or finding.source == "operator":
        return False
    if context.access.in_maintenance(node, finding.time):
        return True
    if not context.access.drained_by_person(node):
        return False
    since = next(
        (one.cordoned_since for one in context.fleet.machines.accounts(node) if one.cordoned_since), None
    )
    return finding.dated and (since <= finding.time if since else finding.live)


def leave_unattended(state: State, now: datetime) -> None:
    """Note that Heeler has not been free to act on any of its evidence until now."""
    for id in list(state.evidence):
        finding_records.change(state, id, unattended=now)


def attend(findings: Iterable[EnrichedFinding], may_act: bool, context: TickContext) -> None:
    """Note whether Heeler is free to act on these findings.

    Evidence that Heeler could act on while it was fresh does not go stale while its plan waits.
    """
    for finding in findings:
        evidence = context.state.evidence[finding.raw.id]
        if (
            not may_act
            or finding.silenced
            or context.access.off_limits(finding.node or "", finding.fault.danger)
        ):
            finding_records.change(
                context.state, finding.raw.id, unattended=evidence.unattended or context.now
            )
        elif evidence.unattended and not _is_old(finding, context):
            finding_records.change(context.state, finding.raw.id, unattended=None)


def is_stale(finding: EnrichedFinding, context: TickContext, approved_at: datetime | None = None) -> bool:
    """Whether it grew old while Heeler was not free to act, and nobody has approved its plan since."""
    since = context.state.evidence[finding.raw.id].unattended
    if since is None or not _is_old(finding, context) or (approved_at and approved_at >= since):
        return False
    # No new work has reached a node that Heeler cordoned, and going on would interrupt none.
    remediation = context.state.remediations.get(finding.node or "")
    if remediation is None or remediation.cordoned_at is None:
        return True
    return remediation.when != "after_job" and bool(
        context.fleet.schedule.runs_on(remediation.node, context.now)
    )


def _is_old(finding: EnrichedFinding, context: TickContext) -> bool:
    return context.now - finding.raw.last > context.policy.approval.old_news


def disprove(findings: Iterable[EnrichedFinding], context: TickContext) -> bool:
    """End the fault of each dead GPU on which later work runs well. True if that ends any fault."""
    found = False
    for finding in findings:
        dead = (
            finding.fault.effect == "dead"
            and finding.fault.cleared_by_boot
            and finding.component.type == "gpu"
        )
        only_logged = not finding.is_rechecked and finding.raw.as_of is None
        if dead and only_logged and (since := _has_worked_since(finding, context)):
            finding_records.change(context.state, finding.raw.id, worked=since)
            found = True
    return found


def _has_worked_since(finding: EnrichedFinding, context: TickContext) -> datetime | None:
    fleet, now, node = context.fleet, context.now, finding.node or ""
    if node in context.state.remediations:
        return None
    for run in blast.holding(fleet, finding.component, fleet.schedule.runs_on(node, now), now):
        started, gpus = run.job.started, fleet.gpus(node, context.policy.jobs.gpus_per_node)
        holds_it = node in run.holds or (run.job.gpus or 0) >= gpus * len(run.nodes)
        outlasts_a_hang = run.seen - started >= context.policy.correlation.follow
        runs_well = outlasts_a_hang or fleet.schedule.checkpoints(run, now)
        if holds_it and started > finding.raw.last and runs_well:
            return started
    return None


def dismiss(incident: str, state: State) -> None:
    """Its findings no longer count, in a plan or in a part's fault history."""
    for id in [id for id, one in state.evidence.items() if one.incident == incident]:
        finding_records.change(state, id, dismissed=incident)
    history_records.drop_faults(state, lambda past_fault: past_fault.incident == incident)


def reinstate(incident: str, state: State, now: datetime) -> bool:
    """Undo a dismissal. False if none of its findings is still held."""
    ids = [id for id, one in state.evidence.items() if one.dismissed == incident]
    for id in ids:
        finding_records.change(state, id, dismissed=None, unattended=now)
    return bool(ids)

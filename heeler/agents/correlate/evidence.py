"""What the owner knows of a finding beyond its text: whether it is stale, planned, dismissed or disproved."""

from collections.abc import Iterable
from datetime import datetime

from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.store import Evidence, State
from heeler.events.inbox import Finding
from heeler.events.reasons import is_slurms_own
from heeler.events.record import amended
from heeler.topology import blast


def grown(old: Evidence, finding: Finding) -> Evidence | None:
    """The evidence with a later copy of its finding. None if the copy adds nothing."""
    before = old.finding
    if (finding.count, finding.last, finding.live) <= (before.count, before.last, before.live):
        return None
    happened_again = finding.count > before.count and not finding.polled
    dismissed = None if happened_again else old.dismissed
    return old.model_copy(update={"finding": finding, "published": False, "dismissed": dismissed})


def classify_new(conduct: Conduct) -> None:
    """Mark the new findings that a backlog held up, came during maintenance, or Heeler's own plan caused."""
    for id, evidence in list(conduct.state.evidence.items()):
        finding = evidence.finding
        if evidence.published or evidence.incident or not finding.component.node:
            continue
        if conduct.now - evidence.arrived > conduct.policy.approval.old_news:
            _amend(conduct.state, id, unattended=evidence.unattended or conduct.now)
        node = conduct.fleet.resolve(finding.component, finding.time).node or ""
        chart = conduct.state.charts.get(node)
        if chart is None and _is_planned(finding, node, conduct):
            _amend(conduct.state, id, planned=True)
        elif chart and chart.closed and finding.kind == "drain" and is_slurms_own(finding.text):
            _amend(conduct.state, id, dismissed=chart.action)


def _is_planned(finding: Finding, node: str, conduct: Conduct) -> bool:
    if conduct.policy.catalogue[finding.fault].danger:
        return False
    if conduct.in_maintenance(node, finding.time):
        return True
    if not conduct.drained_by_person(node):
        return False
    since = next((one.closed_since for one in conduct.fleet.roster.accounts(node) if one.closed_since), None)
    return finding.dated and (since <= finding.time if since else finding.live)


def leave_unattended(state: State, now: datetime) -> None:
    """Heeler has not been free to act on any of its evidence until now."""
    for id in list(state.evidence):
        _amend(state, id, unattended=now)


def attend(clues: Iterable[Clue], may_act: bool, conduct: Conduct) -> None:
    """Evidence that Heeler could act on while it was fresh does not go stale while its plan waits."""
    for clue in clues:
        evidence = conduct.state.evidence[clue.finding.id]
        if not may_act or clue.silenced or conduct.off_limits(clue.node or "", clue.fault.danger):
            _amend(conduct.state, clue.finding.id, unattended=evidence.unattended or conduct.now)
        elif evidence.unattended and not _is_old(clue, conduct):
            _amend(conduct.state, clue.finding.id, unattended=None)


def is_stale(clue: Clue, conduct: Conduct, approved_at: datetime | None = None) -> bool:
    """Whether it grew old while Heeler was not free to act, and nobody has approved its plan since."""
    since = conduct.state.evidence[clue.finding.id].unattended
    if since is None or not _is_old(clue, conduct) or (approved_at and approved_at >= since):
        return False
    # No new work has reached a node that Heeler cordoned, and going on would interrupt none.
    chart = conduct.state.charts.get(clue.node or "")
    if chart is None or chart.closed is None:
        return True
    return chart.when != "after_job" and bool(conduct.fleet.schedule.runs_on(chart.node, conduct.now))


def _is_old(clue: Clue, conduct: Conduct) -> bool:
    return conduct.now - clue.finding.last > conduct.policy.approval.old_news


def disprove(clues: Iterable[Clue], conduct: Conduct) -> bool:
    """A GPU is not dead if work that began after its fault runs well on it. True if that ends any fault."""
    found = False
    for clue in clues:
        dead = clue.fault.effect == "dead" and clue.fault.cleared_by_boot and clue.component.type == "gpu"
        only_logged = not clue.is_rechecked and clue.finding.as_of is None
        if dead and only_logged and (since := _has_worked_since(clue, conduct)):
            _amend(conduct.state, clue.finding.id, worked=since)
            found = True
    return found


def _has_worked_since(clue: Clue, conduct: Conduct) -> datetime | None:
    fleet, now, node = conduct.fleet, conduct.now, clue.node or ""
    if node in conduct.state.charts:
        return None
    for run in blast.holding(fleet, clue.component, fleet.schedule.runs_on(node, now), now):
        started, gpus = run.job.started, fleet.gpus(node, conduct.policy.jobs.gpus_per_node)
        holds_it = node in run.holds or (run.job.gpus or 0) >= gpus * len(run.nodes)
        outlasts_a_hang = run.seen - started >= conduct.policy.correlation.follow
        runs_well = outlasts_a_hang or fleet.schedule.checkpoints(run, now)
        if holds_it and started > clue.finding.last and runs_well:
            return started
    return None


def dismiss(incident: str, state: State) -> None:
    """Its findings no longer count, in a plan or in a part's fault history."""
    for id in [id for id, one in state.evidence.items() if one.incident == incident]:
        _amend(state, id, dismissed=incident)
    for id in [id for id, strike in state.strikes.items() if strike.incident == incident]:
        del state.strikes[id]


def reinstate(incident: str, state: State, now: datetime) -> bool:
    """Undo a dismissal. False if none of its findings is still held."""
    ids = [id for id, one in state.evidence.items() if one.dismissed == incident]
    for id in ids:
        _amend(state, id, dismissed=None, unattended=now)
    return bool(ids)


def _amend(state: State, id: str, **changes: object) -> None:
    old = state.evidence[id]
    if (new := amended(old, **changes)) is not old:
        state.evidence[id] = new

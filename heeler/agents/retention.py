"""What keeps an owner's state bounded. The audit topic keeps all that is dropped here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from heeler.agents.correlate.diagnosis import Diagnosis, is_own_fault
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.rules.cohorts import may_have_cohort
from heeler.agents.correlate.rules.lemons import as_history, is_past_fault, lone_crashes
from heeler.agents.execute import repairs
from heeler.agents.history import returned_hosts
from heeler.agents.history.fault_history import FaultHistory, worst_on_each_node
from heeler.agents.history.success_rates import learn_from_warnings
from heeler.agents.state.store import State, StoredFact
from heeler.agents.state.writers import (
    fact_records,
    finding_records,
    history_records,
    incident_records,
    node_records,
    operator_records,
    pace_records,
    plan_records,
)
from heeler.events.facts import PACED_EVERY, Checkpoint, Job
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.topology.history import subject
from heeler.topology.jobs import Run

_REPEATS = 8  # findings kept apart for one message on one part of one incident
_RECOVERIES = 8  # for one node or sensor: enough to tell a lemon's failures apart
_CHECKPOINTS = 2  # for one job: enough to know its interval
_HISTORY = 32  # accounts of one node's GPUs, of its versions, or of its remedies
_FADED = 4  # mean lives, after which a fault adds under 2% of what it did to the hazard
_SWEEPS = 6 * 3600  # seconds apart
_LOST = timedelta(days=30)  # a running job that no one has mentioned for this long is gone


def forget(
    state: State,
    diagnoses: Mapping[str, Diagnosis],
    loose: Iterable[EnrichedFinding],
    fleet: Fleet,
    policy: Policy,
    now: datetime,
    last_tick: datetime | None,
) -> None:
    horizon, had_evidence = now - policy.correlation.memory, bool(state.evidence)
    for finding in loose:
        if finding.raw.received < horizon:
            finding_records.remove(state, finding.raw.id)
    kept, closed, fault_history = [], {}, FaultHistory(state, diagnoses.values(), fleet)
    for id, diagnosis in diagnoses.items():
        is_spent = state.incidents[id].incident.time < horizon or is_own_fault(diagnosis.findings)
        if diagnosis.status != "open" and is_spent:
            learn_from_warnings(state, diagnosis, fault_history, policy, now)
            closed[id] = diagnosis
        else:
            _fold_repeats(state, diagnosis)
            kept.append(diagnosis)
    for id, diagnosis in closed.items():
        _close(state, id, diagnosis)
    incident_records.forget(state, horizon)
    findings = [finding for diagnosis in kept for finding in diagnosis.findings]
    troubled = {finding.node for finding in findings}
    troubled.update(node for row in state.quarantined.values() for node in row.record.nodes)
    _forget_plans(state, horizon)
    # These go through all that is known of the fleet and its past, so they are done a few times a day,
    # and when the last evidence goes, after which there may be no tick for long.
    is_due = last_tick is None or last_tick.timestamp() // _SWEEPS < now.timestamp() // _SWEEPS
    if is_due or (had_evidence and not state.evidence):
        _forget_past_faults(state, troubled, policy, now)
        returned_hosts.forget(state, now)
        repairs.forget(state, now)
        pace_records.forget(state, min(horizon, now - 2 * PACED_EVERY))
        _forget_attempts(state, troubled, now - policy.risk.longest_lemon_window)
        _forget_recoveries(state, troubled, fleet, horizon)
        _forget_facts(state, {run for finding in findings for run in finding.runs}, fleet, horizon)


def _close(state: State, incident: str, diagnosis: Diagnosis) -> None:
    for id in {finding.raw.id: None for finding in diagnosis.findings}:
        finding_records.remove(state, id)
    members = {finding.node: finding for finding in diagnosis.findings if finding.cohort}
    root = diagnosis.root
    causes = members.values() or (
        [root] if is_past_fault(root) or (may_have_cohort(root) and not root.planned) else []
    )
    for cause in (*causes, *worst_on_each_node(diagnosis), *lone_crashes(diagnosis.findings)):
        history_records.save_fault(state, as_history(cause).model_copy(update={"incident": incident}))


def _forget_past_faults(state: State, troubled: set[str | None], policy: Policy, now: datetime) -> None:
    window, faded = now - policy.risk.longest_lemon_window, now - _FADED * policy.hazard.later.fades
    history_records.drop_faults(
        state,
        lambda past_fault: (
            past_fault.received < window
            and past_fault.component.node not in troubled
            and not (past_fault.hazard_fault and past_fault.ended > faded)
        ),
    )


def _fold_repeats(state: State, diagnosis: Diagnosis) -> None:
    """Fold the older repeats of a message into one long finding, which explains all that they did."""
    if len(diagnosis.findings) <= _REPEATS:
        return
    alike: dict[tuple[object, ...], list[EnrichedFinding]] = defaultdict(list)
    for finding in diagnosis.findings:
        raw = finding.raw
        if finding is not diagnosis.root and not finding.repeats and not finding.fault.plant:
            key = (raw.component, raw.source, raw.kind, raw.code, finding.name, raw.sensor)
            alike[*key, raw.tenant, raw.job, finding.caused_by is None].append(finding)
    for findings in alike.values():
        if len(findings) <= _REPEATS:
            continue
        old = [finding_records.remove(state, finding.raw.id) for finding in findings[: 1 - _REPEATS]]
        folded = old[0].finding.model_copy(
            update={
                "last": max(evidence.finding.last for evidence in old),
                "count": sum(evidence.finding.count for evidence in old),
                "live": any(evidence.finding.live for evidence in old),
            }
        )
        finding_records.save(state, old[0].model_copy(update={"finding": folded}))


def _forget_recoveries(state: State, troubled: set[str | None], fleet: Fleet, horizon: datetime) -> None:
    later: dict[tuple[str, str, str], int] = defaultdict(int)
    wanted = {(evidence.finding.fault, evidence.finding.sensor) for evidence in state.evidence.values()}
    for key, recovery in sorted(
        state.recoveries.items(), key=lambda row: (row[1].time, row[0]), reverse=True
    ):
        subject = (recovery.node, recovery.fault, recovery.sensor)
        later[subject] += 1
        stale = recovery.received < horizon and fleet.machines.name(recovery.node) not in troubled
        spent = recovery.fault and (recovery.fault, recovery.sensor) not in wanted
        if stale and (spent or later[subject] > _RECOVERIES):
            finding_records.remove_recovery(state, key)


def _forget_facts(state: State, involved: set[Run], fleet: Fleet, horizon: datetime) -> None:
    """Drop the facts that are spent. `involved` are the runs that an incident still names."""
    used, done = fleet.layouts.in_use(), []
    named = {run.id for run in involved}
    # A run with no listed end is known to be over only by its job's later runs, so those runs are kept.
    unended = {run.job.id for run in involved if run.job.ended is None}
    # Each is in a series, of which only the latest few are kept.
    series: dict[tuple[int, str, str | None], list[tuple[datetime, str]]] = defaultdict(list)
    for key, known in state.facts.items():
        if (fact := known.dated.fact).type == "node":  # most are
            continue
        time, stale = known.dated.time, known.received < horizon
        if fact.type == "job":
            is_needed = fact.run in named or fact.id in unended
            spent = stale and _is_over(fact, known, fleet, horizon) and not is_needed
        elif fact.type == "checkpoint":
            series[_CHECKPOINTS, fact.job, fact.tenant].append((time, key))
            spent = stale and (known.received < horizon - _LOST or not _is_heeded(fact, time, fleet))
        else:
            if fact.type == "gpus" or fact.type == "versions" or fact.type == "guest":
                series[_HISTORY, subject(fact), fact.type].append((time, key))
            spent = stale and fact.type == "template" and fact.id not in used
        if spent:
            done.append(key)
    done += (key for (most, *_), all in series.items() if len(all) > most for _, key in sorted(all)[:-most])
    for key in dict.fromkeys(done):
        fact_records.remove(state, fleet, key)


def _is_heeded(checkpoint: Checkpoint, time: datetime, fleet: Fleet) -> bool:
    """Whether a checkpoint counts. A tenant's word counts only for its own jobs."""
    runs = fleet.schedule.runs_of(checkpoint.job, time) if checkpoint.tenant else None
    return runs is None or any(run.job.tenant == checkpoint.tenant for run in runs)


def _forget_attempts(state: State, troubled: set[str | None], long_ago: datetime) -> None:
    later: Counter[str] = Counter()
    for key, attempt in sorted(state.attempts.items(), key=lambda row: (row[1].ended, row[0]), reverse=True):
        later[attempt.node] += 1
        if later[attempt.node] > _HISTORY or (attempt.ended < long_ago and attempt.node not in troubled):
            history_records.remove_attempt(state, key)
    node_records.forget_external_changes(state, long_ago, troubled)
    node_records.forget_old_replacements(state, long_ago)


def _forget_plans(state: State, horizon: datetime) -> None:
    shown = {
        *state.incidents,
        *state.own_incidents,
        *(row.record.incident for row in state.quarantined.values()),
    }
    plan_records.forget(state, horizon)
    operator_records.forget(state, horizon, shown)


def _is_over(job: Job, known: StoredFact, fleet: Fleet, horizon: datetime) -> bool:
    return known.received < (horizon if fleet.schedule.end_of(job) < horizon else horizon - _LOST)

"""A cluster's owner: the one step through which everything that bears on its decisions passes."""

from datetime import datetime, timedelta
from functools import partial

from heeler import __version__
from heeler.agents import commands, quarantine, tick
from heeler.agents.correlate import evidence
from heeler.agents.execute.task_queue import TaskQueue
from heeler.agents.fleet_facts import fleet_of, learn_facts
from heeler.agents.owner_queries import OwnerQueries
from heeler.agents.publish import own_incidents
from heeler.agents.state import audit_chain, audit_snapshot, health_renewals, listings
from heeler.agents.state.clock_rewind import rewind
from heeler.agents.state.retired_faults import retire
from heeler.agents.state.store import ONLY, Row, State, StoredFinding
from heeler.agents.state.stored_policy import stored_policy
from heeler.agents.state.writers import finding_records, operator_records
from heeler.agents.step_guard import StepGuard
from heeler.agents.tick import Conclusion
from heeler.events.audit import AuditRecord
from heeler.events.clocks import SET_BACK
from heeler.events.commands import Memo, Reply
from heeler.events.effects import Claim, Effect, Outcome
from heeler.events.inbox import (
    Configuration,
    Finding,
    InboxRecord,
    OperatorCommand,
    Quarantine,
    Recovery,
    Snapshot,
    Tick,
)
from heeler.events.incidents import Incident
from heeler.events.record import digest
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

Output = Conclusion | AuditRecord

_RETRY = timedelta(minutes=1)  # after a tick that failed whatever was set aside
_LONG_GAP = timedelta(days=1)  # between two ticks: the service was idle or stopped, or its clock is wrong


def configuration(cluster: str, policy: Policy, time: datetime) -> Configuration:
    """The record that puts a policy in force."""
    settings = policy.model_dump(mode="json", exclude_none=True)
    return Configuration(cluster=cluster, time=time, release=__version__, policy=settings)


class Owner(OwnerQueries):
    """Records only change what is known and ask for a tick. Ticks correlate, decide and publish."""

    def __init__(self, cluster: str, state: State, fleet: Fleet | None = None) -> None:
        super().__init__(state, fleet or fleet_of(state))
        self.cluster = cluster
        self._guard = StepGuard(state, self._step, self._on_undo)

    @property
    def due(self) -> datetime | None:
        """When the runtime should next append a tick."""
        return self._state.due

    def is_due(self, now: datetime) -> bool:
        """Whether it wants a tick by that clock. It also does when the clock has been set back."""
        last, due = self._state.current_progress.now, self.due
        return (due is not None and due <= now) or (last is not None and now < last - SET_BACK)

    def is_configured_as(self, wanted: Configuration) -> bool:
        current = self.configuration
        return current is not None and (current.release, current.policy) == (wanted.release, wanted.policy)

    def rows(self) -> list[Row]:
        """Its whole state, to be stored."""
        return self._state.rows()

    def take_changes(self) -> list[Row]:
        """The rows that have changed since the last call."""
        return self._state.take_changes()

    def step(self, record: InboxRecord) -> list[Output]:
        """What a record gives rise to, and then the audit records of both."""
        if isinstance(record, Snapshot) and health_renewals.hold(record, self._state, self.policy):
            return []
        decides = isinstance(record, Tick | Configuration)
        held = list(health_renewals.release(self._state, self.cluster, record.time)) if decides else []
        return [output for one in (*held, record) for output in self._guard.step(one)]

    def apply(self, record: InboxRecord) -> list[Conclusion]:
        """A step with no audit trail, for a run that keeps nothing."""
        match record:
            case Finding():
                self._note(record)
            case Recovery():
                self._recover(record)
            case Snapshot():
                self._learn(record)
            case Configuration():
                return [*self._configure(record)]
            case Tick():
                return self._tick(self._set_clock(record.time))
            case Quarantine():
                return self._quarantine(record)
            case Memo():
                operator_records.save_memo(self._state, record)
            case _:
                return self._hear(record)
        return []

    def incidents_under(self, policy: Policy, now: datetime) -> list[Incident]:
        """The incidents as they would be after a tick under another policy. It changes nothing."""
        state = self._state.copy()
        # Forgetting would change the fleet, which is shared.
        state.update_progress(forgets_from=now + _LONG_GAP)
        trial = Owner(self.cluster, state, self.fleet)
        trial.apply(configuration(self.cluster, policy, now))
        trial.apply(Tick(cluster=self.cluster, time=now))
        return trial.incidents()

    def _on_undo(self, facts_changed: bool) -> Fleet:
        self._policy = None
        if facts_changed:
            self.fleet = fleet_of(self._state)
        return self.fleet

    def _step(self, record: InboxRecord) -> list[Output]:
        before = self._state.current_progress
        if isinstance(record, Snapshot):
            record = listings.reduced(record, self._state)
        outputs = self.apply(record)
        audit = partial(audit_chain.append, self._state, self.cluster)
        trail = [*audit("in", [record]), *audit("out", outputs)]
        if audit_snapshot.is_due(before, self._state.current_progress):
            trail += audit("state", audit_snapshot.snapshot_state(self._state, self.cluster, record.time))
        return [*outputs, *trail]

    def _hear(self, record: OperatorCommand | Claim | Outcome) -> list[Conclusion]:
        """Answer a command, a claim or an outcome at once. The next tick decides what follows from it."""
        now = max(record.time, self._state.current_progress.now or record.time)
        task_queue = TaskQueue(self._state, self.cluster, self.policy.execution, now)
        replies: list[Reply] = []
        if isinstance(record, Claim):
            task_queue.claim(record, self._context(record.time))
        elif isinstance(record, Outcome):
            if task_queue.report(record):
                self._state.wake_at(now)
        else:
            replies.append(commands.handle_command(record, self._context(now), task_queue))
            if replies[0].accepted:
                self._state.wake_at(now)
        return [*replies, *task_queue.effects]

    def _note(self, finding: Finding) -> None:
        if quarantine.note(finding, self._state):
            return
        old = self._state.evidence.get(finding.id)
        new = (
            evidence.grown(old, finding) if old else StoredFinding(finding=finding, arrived=finding.received)
        )
        if new is None:
            return
        finding_records.save(self._state, new)
        if old is None and self.policy.catalogue[finding.fault].danger:
            self._state.wake_at(finding.received)
        elif not (old and self._is_known(finding, old)):
            self._settle_from(finding.received)

    def _is_known(self, finding: Finding, old: StoredFinding) -> bool:
        """Whether a poll has only seen again what an open incident shows, on a node that no step waits on."""
        published, before = self._state.incidents.get(old.incident or ""), old.finding
        same = finding.polled and (finding.count, finding.live) == (before.count, before.live)
        is_open = (
            published is not None and published.incident.status == "open" and published.anchor == finding.id
        )
        return (
            same
            and is_open
            and self.fleet.machines.name(finding.component.node or "") not in self._state.remediations
        )

    def _recover(self, recovery: Recovery) -> None:
        key = digest(
            recovery.node, recovery.fault, recovery.sensor, recovery.source, recovery.time.timestamp()
        )
        if finding_records.add_recovery(self._state, key, recovery):
            self._settle_from(recovery.received)

    def _learn(self, snapshot: Snapshot) -> None:
        news = list(learn_facts(snapshot, self._state, self.fleet, self.policy))
        if any(dated.fact.type not in ("status", "exported") for dated in news) or (
            news and self._is_astir(snapshot.received)
        ):
            self._settle_from(snapshot.received)

    def _is_astir(self, now: datetime) -> bool:
        """Whether word of which parts are well could still change where a fault is put."""
        lately = now - self.policy.correlation.follow
        return any(one.arrived > lately for one in self._state.evidence.values())

    def _configure(self, record: Configuration) -> list[Effect]:
        if self.configuration is None or self.configuration.release != record.release:
            self._state.update_progress(segment=self._state.current_progress.segment + 1)
        before = self.configuration and self.policy
        if before:
            retire(before, stored_policy(record), self._state)
        self._state.configuration[ONLY], self._policy = record, None
        for id in [id for id, row in self._state.quarantined.items() if row.record.subject]:
            quarantine.lift(id, self._state, record.time)
        if before and _modes(before) != _modes(self.policy):
            commands.start_afresh(self._state, record.time)
        task_queue = TaskQueue(self._state, self.cluster, self.policy.execution, record.time)
        task_queue.withdraw()
        if (
            self._state.evidence
            or self._state.remediations
            or task_queue.effects
            or self.policy.execution.validate_every
        ):
            self._settle_from(record.time)
        return task_queue.effects

    def _quarantine(self, record: Quarantine) -> list[Conclusion]:
        outputs: list[Conclusion] = [*quarantine.set_aside(record, self._state)]
        if record.record and (self.due is None or self.due <= record.time):  # it may have been the tick
            self._state.update_progress(due=record.time + _RETRY)
        return [*outputs, *own_incidents.publish(self._state, self.cluster, record.time)]

    def _set_clock(self, time: datetime) -> datetime:
        """The owner's time at a tick. It goes back only with a clock that has been set back."""
        last = self._state.current_progress.now or time
        if time < last - SET_BACK:
            rewind(self._state, last, time)
            self.fleet = fleet_of(self._state)
            return time
        if time - last > _LONG_GAP:
            self._state.update_progress(forgets_from=time + self.policy.correlation.memory)
        if self._state.is_behind(time, self.policy.approval.old_news):
            evidence.leave_unattended(self._state, time)
        return max(time, last)

    def _tick(self, now: datetime) -> list[Conclusion]:
        result = tick.run(self.cluster, self._context(now))
        if result.fleet_is_stale:
            self.fleet = fleet_of(self._state)
        for finding in result.findings:
            self._note(finding)
        return result.outputs

    def _settle_from(self, received: datetime) -> None:
        self._state.wake_at(received + self.policy.correlation.settle)


def _modes(policy: Policy) -> object:
    """All that gives a plan its mode."""
    pools = (policy.pools[rule.pool] for rule in policy.modes if rule.pool)
    return policy.mode, policy.modes, [(pool.nodes, pool.model, pool.rack) for pool in pools]

"""A cluster's owner: the one step through which everything that bears on its decisions passes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

from heeler import __version__
from heeler.agents import commands, departures, quarantine
from heeler.agents.correlate import evidence
from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.pipeline import correlate
from heeler.agents.decide import approval_records
from heeler.agents.decide.planner import Plan, decide
from heeler.agents.execute.reconciler import Reconciler
from heeler.agents.execute.step_context import nodes_in_remedy, remedies_in_progress
from heeler.agents.execute.task_queue import TaskQueue
from heeler.agents.fleet_facts import fleet_of, learn_facts
from heeler.agents.history.risk_ranking import Ranking, rank
from heeler.agents.history.success_rates import learn_from_remedies
from heeler.agents.publish import own_incidents
from heeler.agents.publish.incidents import IncidentPublisher
from heeler.agents.retention import forget
from heeler.agents.state import audit_chain, audit_snapshot, health_renewals, listings
from heeler.agents.state.clock_rewind import rewind
from heeler.agents.state.retired_faults import retire
from heeler.agents.state.store import ONLY, State, StoredFinding
from heeler.agents.state.stored_policy import LaterRelease, stored_policy
from heeler.agents.state.tick_context import TickContext
from heeler.events.audit import AuditRecord
from heeler.events.clocks import SET_BACK
from heeler.events.commands import Memo, Reply
from heeler.events.effects import Claim, Effect, Outcome, Treatment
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
from heeler.events.incidents import Action, Incident
from heeler.events.plan_state import IDLE
from heeler.events.record import digest
from heeler.policies.policy import Policy, load_policy

Conclusion = Finding | Incident | Action | Effect | Treatment | Reply
Output = Conclusion | AuditRecord

# Between ticks, unless `correlation.review` is longer still.
_SLOWEST = timedelta(hours=1)
_AT_REST = timedelta(hours=2)  # with no decision that time alone may turn
_RETRY = timedelta(minutes=1)  # after a tick that failed whatever was set aside
_LONG_GAP = timedelta(days=1)  # between two ticks: the service was idle or stopped, or its clock is wrong


def configuration(cluster: str, policy: Policy, time: datetime) -> Configuration:
    """The record that puts a policy in force."""
    settings = policy.model_dump(mode="json", exclude_none=True)
    return Configuration(cluster=cluster, time=time, release=__version__, policy=settings)


class Owner:
    """Records only change what is known and ask for a tick. Ticks correlate, decide and publish."""

    def __init__(self, cluster: str, state: State) -> None:
        self.cluster = cluster
        self.state = state
        self._policy: Policy | None = None
        self._diagnoses: list[Diagnosis] = []  # the last tick's, which save the next some work
        self.fleet = fleet_of(state)

    @property
    def configuration(self) -> Configuration | None:
        return self.state.configuration.get(ONLY)

    @property
    def policy(self) -> Policy:
        if self._policy is None:
            self._policy = (
                stored_policy(self.configuration, self.state.retired) if self.configuration else load_policy()
            )
        return self._policy

    @property
    def due(self) -> datetime | None:
        """When the runtime should next append a tick."""
        held = self.state.renewals_due.get(ONLY)
        return min(filter(None, (self.state.current_progress.due, held.time if held else None)), default=None)

    def is_due(self, now: datetime) -> bool:
        """Whether it wants a tick by that clock. It also does when the clock has been set back."""
        last, due = self.state.current_progress.now, self.due
        return (due is not None and due <= now) or (last is not None and now < last - SET_BACK)

    def context(self, now: datetime) -> TickContext:
        return TickContext(self.state, self.fleet, self.policy, now)

    def is_configured_as(self, wanted: Configuration) -> bool:
        current = self.configuration
        return current is not None and (current.release, current.policy) == (wanted.release, wanted.policy)

    def diagnose(self, now: datetime) -> tuple[list[Diagnosis], list[EnrichedFinding]]:
        """What the evidence comes to, settled or not, and the findings left over. It changes nothing."""
        return correlate(self.state, self.fleet, self.policy, now, remedies_in_progress(self.state, now))

    def ranking(self, now: datetime) -> Ranking:
        """The nodes and GPUs that are likeliest to fail again. It changes nothing."""
        diagnoses, _ = self.diagnose(now)
        return rank(self.state, self.fleet, self.policy, diagnoses, now)

    def step(self, record: InboxRecord) -> list[Output]:
        """What a record gives rise to, and then the audit records of both."""
        if isinstance(record, Snapshot) and health_renewals.hold(record, self.state, self.policy):
            return []
        decides = isinstance(record, Tick | Configuration)
        held = list(health_renewals.release(self.state, self.cluster, record.time)) if decides else []
        return [output for one in (*held, record) for output in self._guarded_step(one)]

    def _guarded_step(self, record: InboxRecord) -> list[Output]:
        """If the owner fails on the record, the step is undone, and begins again with a `Quarantine`."""
        self._begin()
        try:
            return self._step(record)
        except LaterRelease:
            raise
        except Exception as error:
            self._roll_back()
            reason = quarantine.reason_for(error)
        if isinstance(record, Snapshot) and len(record.facts) > 1:
            middle = len(record.facts) // 2
            halves = (record.facts[:middle], record.facts[middle:])
            parts = (record.model_copy(update={"facts": facts}) for facts in halves)
            return [output for part in parts for output in self._guarded_step(part)]
        records: list[InboxRecord] = [quarantine.of_record(record, reason)]
        if isinstance(record, Tick):
            suspects = quarantine.suspects(self.state, self.fleet, record, reason)
            if self._passes_without(record, suspects):
                records = [*quarantine.culprits(suspects, partial(self._passes_without, record)), record]
        return [output for one in records for output in self._step(one)]

    def _passes_without(self, tick: Tick, suspects: Sequence[Quarantine]) -> bool:
        try:
            for suspect in suspects:
                self._step(suspect)
            self._step(tick)
        except Exception:
            return False
        finally:
            self._roll_back()
        return True

    def _begin(self) -> None:
        for table in self.state.tables():
            table.begin()

    def _roll_back(self) -> None:
        if self.state.facts.roll_back():
            self.fleet = fleet_of(self.state)
        for table in self.state.tables():
            table.roll_back()
        self._policy, self._diagnoses = None, []

    def _step(self, record: InboxRecord) -> list[Output]:
        before = self.state.current_progress
        if isinstance(record, Snapshot):
            record = listings.reduced(record, self.state)
        outputs = self.apply(record)
        audit = partial(audit_chain.append, self.state, self.cluster)
        trail = [*audit("in", [record]), *audit("out", outputs)]
        if audit_snapshot.is_due(before, self.state.current_progress):
            trail += audit("state", audit_snapshot.snapshot_state(self.state, self.cluster, record.time))
        return [*outputs, *trail]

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
                self.state.memos[f"{record.incident}/{record.keeper}"] = record
            case _:
                return self._hear(record)
        return []

    def _hear(self, record: OperatorCommand | Claim | Outcome) -> list[Conclusion]:
        """People and workers are answered at once. What follows from that is the next tick's business."""
        now = max(record.time, self.state.current_progress.now or record.time)
        task_queue = TaskQueue(self.state, self.cluster, self.policy.execution, now)
        replies: list[Reply] = []
        if isinstance(record, Claim):
            task_queue.claim(record, self.context(record.time))
        elif isinstance(record, Outcome):
            if task_queue.report(record):
                self._wake_at(now)
        else:
            replies.append(commands.handle_command(record, self.context(now), task_queue))
            if replies[0].accepted:
                self._wake_at(now)
        return [*replies, *task_queue.effects]

    def _note(self, finding: Finding) -> None:
        if quarantine.note(finding, self.state):
            return
        old = self.state.evidence.get(finding.id)
        new = (
            evidence.grown(old, finding) if old else StoredFinding(finding=finding, arrived=finding.received)
        )
        if new is None:
            return
        self.state.evidence[finding.id] = new
        if old is None and self.policy.catalogue[finding.fault].danger:
            self._wake_at(finding.received)
        elif not (old and self._is_known(finding, old)):
            self._settle_from(finding.received)

    def _is_known(self, finding: Finding, old: StoredFinding) -> bool:
        """Whether a poll has only seen again what an open incident shows, on a node that no step waits on."""
        published, before = self.state.incidents.get(old.incident or ""), old.finding
        same = finding.polled and (finding.count, finding.live) == (before.count, before.live)
        is_open = (
            published is not None and published.incident.status == "open" and published.anchor == finding.id
        )
        return (
            same
            and is_open
            and self.fleet.roster.name(finding.component.node or "") not in self.state.remediations
        )

    def _recover(self, recovery: Recovery) -> None:
        key = digest(
            recovery.node, recovery.fault, recovery.sensor, recovery.source, recovery.time.timestamp()
        )
        if key not in self.state.recoveries:
            self.state.recoveries[key] = recovery
            self._settle_from(recovery.received)

    def _learn(self, snapshot: Snapshot) -> None:
        news = list(learn_facts(snapshot, self.state, self.fleet, self.policy))
        if any(dated.fact.type != "status" for dated in news) or (news and self._is_astir(snapshot.received)):
            self._settle_from(snapshot.received)

    def _is_astir(self, now: datetime) -> bool:
        """Whether word of which parts are well could still change where a fault is put."""
        lately = now - self.policy.correlation.follow
        return any(one.arrived > lately for one in self.state.evidence.values())

    def _configure(self, record: Configuration) -> list[Effect]:
        if self.configuration is None or self.configuration.release != record.release:
            self.state.update_progress(segment=self.state.current_progress.segment + 1)
        before = self.configuration and self.policy
        if before:
            retire(before, stored_policy(record), self.state)
        self.state.configuration[ONLY], self._policy = record, None
        for id in [id for id, row in self.state.quarantined.items() if row.record.subject]:
            quarantine.lift(id, self.state, record.time)
        if before and _modes(before) != _modes(self.policy):
            commands.start_afresh(self.state, record.time)
        task_queue = TaskQueue(self.state, self.cluster, self.policy.execution, record.time)
        task_queue.withdraw()
        if (
            self.state.evidence
            or self.state.remediations
            or task_queue.effects
            or self.policy.execution.validate_every
        ):
            self._settle_from(record.time)
        return task_queue.effects

    def _quarantine(self, record: Quarantine) -> list[Conclusion]:
        outputs: list[Conclusion] = [*quarantine.set_aside(record, self.state)]
        if record.record and (self.due is None or self.due <= record.time):  # it may have been the tick
            self.state.update_progress(due=record.time + _RETRY)
        return [*outputs, *own_incidents.publish(self.state, self.cluster, record.time)]

    def _set_clock(self, time: datetime) -> datetime:
        """The owner's time at a tick. It goes back only with a clock that has been set back."""
        last = self.state.current_progress.now or time
        if time < last - SET_BACK:
            rewind(self.state, last, time)
            self.fleet = fleet_of(self.state)
            return time
        if time - last > _LONG_GAP:
            self.state.update_progress(forgets_from=time + self.policy.correlation.memory)
        if self.state.is_behind(time, self.policy.approval.old_news):
            evidence.leave_unattended(self.state, time)
        return max(time, last)

    def _tick(self, now: datetime) -> list[Conclusion]:
        state, fleet, policy, last_tick = self.state, self.fleet, self.policy, self.state.current_progress.now
        self.state.update_progress(now=now, due=None)
        context = self.context(now)
        evidence.classify_new(context)
        in_progress = remedies_in_progress(state, now)
        diagnoses, loose = correlate(state, fleet, policy, now, in_progress, self._diagnoses)
        if evidence.disprove((finding for one in diagnoses for finding in one.unresolved), context):
            diagnoses, loose = correlate(state, fleet, policy, now, in_progress, diagnoses)
        self._diagnoses = diagnoses
        publisher = IncidentPublisher(state, self.cluster, now, policy.correlation.review)
        published: list[Diagnosis] = []
        new: list[Diagnosis] = []
        for diagnosis in diagnoses:
            (published if publisher.is_published(diagnosis) else new).append(diagnosis)
        settled = publisher.identify([*published, *self._settled(new, now)])
        loose = [finding for finding in loose if self._is_time(self._settles([finding]), now)]
        learn_from_remedies(state, diagnoses, policy)
        in_remedy = nodes_in_remedy(state)
        plans = list(decide(settled, context, in_remedy, publisher.at_rest(settled, fleet)))
        turns = approval_records.record(plans, context)
        reconciler = Reconciler(self.cluster, context, diagnoses, plans)
        plans, progress = reconciler.reconcile(settled)
        approval_records.record_finished(plans, state)
        _attend(plans, settled, context)

        outputs: list[Conclusion] = list(publisher.findings(loose, None))
        for id, diagnosis in settled.items():
            outputs += publisher.findings(diagnosis.findings, id)
        for plan in plans:
            outputs += publisher.incidents(plan, settled, fleet)
        outputs += publisher.absorbed(settled)
        outputs += publisher.actions(plans)
        outputs += progress
        quarantine.expire(state, now, policy.correlation.quiet)
        outputs += own_incidents.publish(state, self.cluster, now)

        if now >= (self.state.current_progress.forgets_from or now):
            forget(state, settled, loose, fleet, policy, now, last_tick)
            if departures.forget_departed(state, fleet, now - policy.correlation.memory):
                self.fleet, self._diagnoses = fleet_of(state), []
        for raw in reconciler.findings:
            self._note(raw)
        if wakes := [*turns, *reconciler.context.wakes, *publisher.wakes]:
            self._wake_at(min(wakes))
        if state.evidence or state.incidents or state.remediations or state.tasks or state.quarantined:
            self._wake_at(now + self._next_review(now, in_remedy))
        return outputs

    def _next_review(self, now: datetime, in_remedy: frozenset[str]) -> timedelta:
        """Time alone soon turns only a young decision, and no notice, cached price or remedy under way."""
        review, ages = self.policy.correlation.review, []
        for published in self.state.incidents.values():
            decision = published.incident.decision
            under_way = decision.nodes and in_remedy.issuperset(decision.nodes)
            plan_record = self.state.plan_records.get(published.incident.action or "")
            cached = plan_record and plan_record.quote and plan_record.quote.lasts
            settled = decision.remedy == "notify" or under_way or cached
            if published.incident.status == "open" and not settled:
                ages.append(now - published.since)
        return max(review, min(_SLOWEST, min(ages) / 4) if ages else _AT_REST)

    def _settled(self, new: list[Diagnosis], now: datetime) -> Iterator[Diagnosis]:
        """Faults that arrive together wait for each other, so that their order does not decide the spares."""
        times = [self._settles(diagnosis.findings) for diagnosis in new]
        last = max(times, default=now)
        for diagnosis, own in zip(new, times, strict=True):
            if diagnosis.danger or self._is_time(min(last, own + self.policy.correlation.settle), now):
                yield diagnosis

    def _settles(self, findings: Iterable[EnrichedFinding]) -> datetime:
        arrived = min(self.state.evidence[finding.raw.id].arrived for finding in findings)
        return arrived + self.policy.correlation.settle

    def _is_time(self, at: datetime, now: datetime) -> bool:
        """If it is not, ask for a tick when it is."""
        if at > now:
            self._wake_at(at)
        return at <= now

    def _settle_from(self, received: datetime) -> None:
        self._wake_at(received + self.policy.correlation.settle)

    def _wake_at(self, time: datetime) -> None:
        if self.due is None or time < self.due:
            self.state.update_progress(due=time)


def _attend(plans: Iterable[Plan], diagnoses: Mapping[str, Diagnosis], context: TickContext) -> None:
    for plan in (plan for plan in plans if plan.state):
        for id in plan.incidents:
            evidence.attend(diagnoses[id].findings, plan.state not in IDLE, context)


def _modes(policy: Policy) -> object:
    """All that gives a plan its mode."""
    pools = (policy.pools[rule.pool] for rule in policy.modes if rule.pool)
    return policy.mode, policy.modes, [(pool.nodes, pool.model, pool.rack) for pool in pools]

"""Bring each node's remediation into line with its plan, and advance it as far as it can go."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.decide.planner import Plan
from heeler.agents.execute import maintenance, notices, plan_sync, repairs, stranded_jobs, validation
from heeler.agents.execute.dossiers import locate
from heeler.agents.execute.labels_and_caps import LabelsAndCaps
from heeler.agents.execute.step_context import (
    POLL_TAKES,
    StepContext,
    StepResult,
    attempt,
    is_rebooting,
    remedy_started,
)
from heeler.agents.execute.steps import STEPS
from heeler.agents.execute.task_queue import TaskQueue
from heeler.agents.state.node_access import is_ours
from heeler.agents.state.rows import AttemptResult, ExternalChange, NodeRemediation
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import history_records, node_records, plan_records
from heeler.events.component import node_component
from heeler.events.effects import Effect, Treatment
from heeler.events.inbox import Finding
from heeler.events.plan_state import PlanEvent
from heeler.events.record import amended, plain
from heeler.policies.remedies import NEEDS_EMPTY_NODE

_WORST_FIRST = ("stuck", "running", "waiting", "failed", "cancelled", "done")


class Reconciler:
    def __init__(
        self, cluster: str, context: TickContext, diagnoses: Collection[Diagnosis], plans: list[Plan]
    ) -> None:
        self.findings: list[Finding] = []  # what validation has found by itself
        self._cluster, self._diagnoses, self._plans = cluster, diagnoses, plans
        self._state, self._now = context.state, context.now
        sick: dict[str, list[tuple[EnrichedFinding, Diagnosis]]] = defaultdict(list)
        for diagnosis in (diagnosis for diagnosis in diagnoses if diagnosis.status == "open"):
            for finding in diagnosis.unresolved:
                if finding.node and finding.fault.remedy in ("watch", *NEEDS_EMPTY_NODE):
                    sick[finding.node].append((finding, diagnosis))
        task_queue = TaskQueue(self._state, cluster, context.policy.execution, self._now)
        summaries = {plan.id: plan.decision.summary for plan in plans}
        marks = LabelsAndCaps(context, task_queue)
        self.context = StepContext(
            self._state, context.fleet, context.policy, self._now, task_queue, marks, dict(sick), summaries
        )
        self._treatments: list[Treatment] = []
        self._shown: dict[str, list[Treatment]] = defaultdict(list)  # by action

    def reconcile(self, diagnoses: Mapping[str, Diagnosis]) -> tuple[list[Plan], list[Effect | Treatment]]:
        """The plans, with how far they have got, and what is to be published of that."""
        context, remediations = self.context, self._state.remediations
        self._notice_external_changes()
        halted = plan_sync.follow(self._plans, context)
        validation.schedule(context)
        validation.admit_replacements(context)
        # Every node is cordoned before any job moves, and tested before any is judged against its peers.
        for node in sorted(remediations.keys() - halted.keys()):
            if remediations[node].steps[:1] == ("contain",) and not remediations[node].done:
                result = self._advance(remediations[node], only=1)
                if not remediations[node].done:
                    halted[node] = result
                    context.uncontained.update(remediations[node].jobs if result.state == "running" else ())
            elif validation.is_testing(remediations[node], context):
                context.unvalidated.add(remediations[node].action)
        for node in sorted(remediations):
            self._conclude(node, halted.get(node) or self._advance(remediations[node]))
        plans = [self._with_progress(notices.run(plan, diagnoses, context)) for plan in self._plans]
        notices.tell_tenants(context)
        stranded_jobs.free_spares(self._diagnoses, plans, context)
        maintenance.follow(context)
        repairs.follow(plans, context)
        context.marks.sweep()
        if wake := context.task_queue.sweep(context.policy.correlation.memory):
            context.wake_at(wake)
        return plans, [*context.task_queue.effects, *self._treatments]

    def _notice_external_changes(self) -> None:
        context = self.context
        for node, remediation in list(self._state.remediations.items()):
            machine, change = context.fleet.machines[node], self._state.external_changes.get(node)
            reason = machine.cordon_reason
            seen = (
                remediation.cordoned_at
                and machine.seen
                and machine.seen > remediation.cordoned_at + POLL_TAKES
            )
            seen = seen and not is_rebooting(remediation, self._state, machine.seen or self._now)
            if remediation.removed:
                self._finish(remediation, "cancelled", "It has left the cluster.")
            elif (
                change
                and change.time > remediation.started
                and not context.access.adopts(change.reason or "")
            ):
                self._cancel(remediation, change.reason)
            elif (
                seen
                and "contain" in remediation.done
                and not plan_sync.is_releasing(remediation, self._state)
            ):
                ours = reason is not None and (is_ours(reason, remediation) or reason == remediation.adopted)
                if not ours and not context.access.adopts(reason or ""):
                    self._overrule(remediation, reason)

    def _advance(self, remediation: NodeRemediation, only: int | None = None) -> StepResult:
        result = StepResult("waiting", "It waits for a plan that may go on.")
        for step in [step for step in remediation.steps if step not in remediation.done][:only]:
            result = STEPS[step](remediation, self.context)
            changes: dict[str, Any] = {**result.changes, "awaits": result.awaits}
            if result.state == "done":
                changes |= {"done": (*remediation.done, step), "since": self._now, "handed": None}
            remediation = self._update(remediation, **changes)
            if result.state != "done":
                return result
        over = "release" in remediation.done
        return StepResult("done") if over else StepResult("waiting", "It waits for a plan that may go on.")

    def _conclude(self, node: str, result: StepResult) -> None:
        remediation = self._state.remediations[node]
        match result.state:
            case "done":
                self._record(remediation, "cured")
                self._finish(remediation, "done", plan_sync.closing_detail(remediation))
            case "overruled":
                closed = result.detail or ("" if "contain" not in remediation.done else None)
                self._overrule(remediation, closed)
            case "failed" | "untried":
                self._record(remediation, result.state, result.detail)
                self._report_failed_test(remediation, result.detail)
                self._start_again(remediation, "failed", result.detail)
            case "superseded":
                self._record(remediation, "cured")
                self._start_again(remediation, "waiting", result.detail)
            case _:
                self._show(remediation, result.state, result.detail)

    def _record(self, remediation: NodeRemediation, result: AttemptResult, detail: str = "") -> None:
        state = self._state
        if "validate" in remediation.done:
            node_records.mark_validated(state, remediation.node, self._now)
        if not remedy_started(remediation, state):
            if remediation.remedy == "validate" or "release" not in remediation.done:
                return
            result = "released"
        key = f"{remediation.node}/{remediation.started.timestamp()}/{remediation.round}"
        history_records.save_attempt(state, key, attempt(remediation, result, self._now, detail))
        self.context.wake_at(self._now)
        if result in ("cured", "released"):
            plan_records.use_up_approval(state, remediation.action, remediation.node)

    def _report_failed_test(self, remediation: NodeRemediation, detail: str) -> None:
        """Make a finding of a failed validation.

        A node that fails its test must have a fault to its name, or no plan would take it.
        """
        known = any(
            finding.fault.remedy in NEEDS_EMPTY_NODE or finding.raw.id in remediation.findings
            for finding in self.context.findings(remediation.node)
        )
        if not known:
            self.findings.append(validation.failure(self._cluster, remediation, detail, self._now))

    def _start_again(self, remediation: NodeRemediation, state: str, detail: str) -> None:
        remediation = self._show(remediation, state, detail)
        unfit = state == "failed" or not remediation.scheduled
        changes = {"since": self._now, "unfit": unfit, "scheduled": False}
        node_records.save(self._state, remediation.restarted().model_copy(update=changes))
        self.context.wake_at(self._now)

    def _overrule(self, remediation: NodeRemediation, reason: str | None) -> None:
        by_person = (
            self.context.policy.automation_for((remediation.adopted if reason is None else reason) or "")
            is None
        )
        change = ExternalChange(time=self._now, reason=reason, by_person=by_person)
        node_records.note_external_change(self._state, remediation.node, change)
        self._cancel(remediation, reason)
        self.context.wake_at(self._now)

    def _cancel(self, remediation: NodeRemediation, reason: str | None) -> None:
        what = "uncordoned it" if reason is None else f'cordoned it ("{plain(reason, 120)}")'
        if remediation.cordoned_at and reason is None:  # an uncordon leaves Heeler's taint behind
            cleanup = remediation.model_copy(update={"round": -1})
            self.context.ask(cleanup, "release", detached=True)
            if remediation.replaced_by:  # the node may hold the last spare's place in the reservation
                self.context.ask(cleanup, "free_spare", detached=True, replaces=remediation.replaced_by)
        self._finish(remediation, "cancelled", f"Someone else has {what}.")

    def _finish(self, remediation: NodeRemediation, state: str, detail: str) -> None:
        self._show(remediation.model_copy(update={"cordoned_at": None, "steps": ()}), state, detail)
        node_records.remove(self._state, remediation.node)

    def _show(self, remediation: NodeRemediation, state: str, detail: str) -> NodeRemediation:
        before, findings = remediation.shown, self.context.findings(remediation.node)
        told = {
            "action": remediation.action,
            "remedy": before.remedy if before and remediation.remedy == "none" else remediation.remedy,
            "step": next((step for step in remediation.steps if step not in remediation.done), None),
            "state": state,
            "detail": plain(detail),
            "closed": remediation.cordoned_at is not None,
        }
        if before is None or any(getattr(before, key) != value for key, value in told.items()):
            part = findings[0].component if findings else node_component(remediation.node)
            before = Treatment(
                cluster=self._cluster,
                time=self._now,
                node=remediation.node,
                sequence=self._state.count(),
                started=remediation.started,
                location=locate(part, self.context.fleet),
                **told,
            )
            self._treatments.append(before)
            remediation = self._update(remediation, shown=before)
        self._shown[remediation.action].append(before)
        return remediation

    def _with_progress(self, plan: Plan) -> Plan:
        """The plan in the state of the node that is doing worst."""
        shown = [one for incident in plan.incidents for one in self._shown.get(incident, ())]
        if not shown:
            return plan
        worst = min(shown, key=lambda one: _WORST_FIRST.index(one.state))
        detail = f"{worst.node}: {worst.detail or f'{worst.step}.'.replace('_', ' ')}"
        if worst.state == "stuck":
            return plan.after(PlanEvent.STEP_STUCK, detail)
        if worst.state == "cancelled":
            return plan.after(PlanEvent.OVERRULED, detail)
        has_begun = worst.closed or worst.step != "contain"
        return plan.after(PlanEvent.STEP_BEGAN, detail) if has_begun else plan

    def _update(self, remediation: NodeRemediation, **changes: Any) -> NodeRemediation:
        if (changed := amended(remediation, **changes)) is not remediation:
            node_records.save(self._state, changed)
        return changed

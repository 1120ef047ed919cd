"""One tick's round of the nodes in Heeler's care: bring each chart into line with its plan, and go on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.decide.planner import Plan
from heeler.agents.execute import notices, plan_sync, validation
from heeler.agents.execute.dossiers import locate
from heeler.agents.execute.labels_and_caps import Marks
from heeler.agents.execute.step_context import POLL_TAKES, Verdict, Ward, attempt, is_rebooting, is_treated
from heeler.agents.execute.steps import STEPS
from heeler.agents.execute.task_queue import Board
from heeler.agents.state.node_access import Conduct, is_ours
from heeler.agents.state.rows import Chart, Ending, Overrule, Stamp
from heeler.events.component import node_component
from heeler.events.effects import Effect, Treatment
from heeler.events.inbox import Finding
from heeler.events.record import amended, plain
from heeler.policies.catalogue import HANDS_ON

_WORST_FIRST = ("stuck", "running", "waiting", "failed", "cancelled", "done")


class Rounds:
    def __init__(
        self, cluster: str, conduct: Conduct, diagnoses: Iterable[Diagnosis], plans: list[Plan]
    ) -> None:
        self.findings: list[Finding] = []  # what validation has found by itself
        self._cluster, self._conduct, self._plans = cluster, conduct, plans
        self._state, self._now = conduct.state, conduct.now
        sick: dict[str, list[tuple[Clue, Diagnosis]]] = defaultdict(list)
        for diagnosis in (diagnosis for diagnosis in diagnoses if diagnosis.status == "open"):
            for clue in diagnosis.standing:
                if clue.node and clue.fault.remedy in ("watch", *HANDS_ON):
                    sick[clue.node].append((clue, diagnosis))
        board = Board(self._state, cluster, conduct.policy.execution, self._now)
        summaries = {plan.id: plan.decision.summary for plan in plans}
        self.ward = Ward(conduct, board, Marks(conduct, board), dict(sick), summaries)
        self._treatments: list[Treatment] = []
        self._shown: dict[str, list[Treatment]] = defaultdict(list)  # by action

    def make(self, diagnoses: Mapping[str, Diagnosis]) -> tuple[list[Plan], list[Effect | Treatment]]:
        """The plans, with how far they have got, and what is to be published of that."""
        ward, charts = self.ward, self._state.charts
        self._yield_to_others()
        halted = plan_sync.follow(self._plans, ward)
        validation.schedule(ward)
        # Every node is closed before any job moves, and tested before any is judged against its peers.
        for node in sorted(charts.keys() - halted.keys()):
            if charts[node].steps[:1] == ("contain",) and not charts[node].done:
                verdict = self._advance(charts[node], only=1)
                if not charts[node].done:
                    halted[node] = verdict
                    ward.uncontained.update(charts[node].jobs if verdict.state == "running" else ())
            elif validation.is_testing(charts[node], ward):
                ward.unvalidated.add(charts[node].action)
        for node in sorted(charts):
            self._conclude(node, halted.get(node) or self._advance(charts[node]))
        plans = [self._informed(notices.run(plan, diagnoses, ward)) for plan in self._plans]
        notices.tell_tenants(ward)
        ward.wakes += ward.marks.sweep()
        ward.wakes += filter(None, [ward.board.sweep(self._conduct.policy.correlation.memory)])
        return plans, [*ward.board.effects, *self._treatments]

    def _yield_to_others(self) -> None:
        conduct = self._conduct
        for node, chart in list(self._state.charts.items()):
            machine, overrule = conduct.fleet.roster[node], self._state.overrules.get(node)
            reason = machine.closed
            seen = chart.closed and machine.seen and machine.seen > chart.closed + POLL_TAKES
            seen = seen and not is_rebooting(chart, self._state, machine.seen or self._now)
            if chart.removed:
                self._discharge(chart, "cancelled", "It has left the cluster.")
            elif overrule and overrule.time > chart.started and not conduct.adopts(overrule.reason or ""):
                self._cancel(chart, overrule.reason)
            elif seen and "contain" in chart.done and not plan_sync.is_releasing(chart, self._state):
                ours = reason is not None and (is_ours(reason, chart) or reason == chart.adopted)
                if not ours and not conduct.adopts(reason or ""):
                    self._overrule(chart, reason)

    def _advance(self, chart: Chart, only: int | None = None) -> Verdict:
        verdict = Verdict("waiting", "It waits for a plan that may go on.")
        for step in [step for step in chart.steps if step not in chart.done][:only]:
            verdict = STEPS[step](chart, self.ward)
            changes: dict[str, Any] = {**verdict.changes, "awaits": verdict.awaits}
            if verdict.state == "done":
                changes |= {"done": (*chart.done, step), "since": self._now, "handed": None}
            chart = self._update(chart, **changes)
            if verdict.state != "done":
                return verdict
        over = "release" in chart.done
        return Verdict("done") if over else Verdict("waiting", "It waits for a plan that may go on.")

    def _conclude(self, node: str, verdict: Verdict) -> None:
        chart = self._state.charts[node]
        match verdict.state:
            case "done":
                self._record(chart, "cured")
                self._discharge(chart, "done", plan_sync.farewell(chart))
            case "overruled":
                closed = verdict.detail or ("" if "contain" not in chart.done else None)
                self._overrule(chart, closed)
            case "failed" | "untried":
                self._record(chart, verdict.state, verdict.detail)
                self._accuse(chart, verdict.detail)
                self._start_again(chart, "failed", verdict.detail)
            case "superseded":
                self._record(chart, "cured")
                self._start_again(chart, "waiting", verdict.detail)
            case _:
                self._show(chart, verdict.state, verdict.detail)

    def _record(self, chart: Chart, result: Ending, detail: str = "") -> None:
        state = self._state
        if "validate" in chart.done:
            state.validated[chart.node] = Stamp(time=self._now)
        if not is_treated(chart, state):
            if chart.remedy == "validate" or "release" not in chart.done:
                return
            result = "released"
        state.attempts[f"{chart.node}/{chart.started.timestamp()}/{chart.round}"] = attempt(
            chart, result, self._now, detail
        )
        self.ward.wakes.append(self._now)
        if result in ("cured", "released"):
            plan_sync.spend_mandate(chart, state)

    def _accuse(self, chart: Chart, detail: str) -> None:
        """A node that fails its test must have a fault to its name, or no plan would take it."""
        known = any(
            clue.fault.remedy in HANDS_ON or clue.finding.id in chart.findings
            for clue in self.ward.clues(chart.node)
        )
        if not known:
            self.findings.append(validation.failure(self._cluster, chart, detail, self._now))

    def _start_again(self, chart: Chart, state: str, detail: str) -> None:
        chart = self._show(chart, state, detail)
        fresh = {"steps": (), "done": (), "remedied": None, "handed": None, "awaits": (), "remedy": "none"}
        grave = state == "failed" or not chart.scheduled
        self._update(chart, **fresh, round=chart.round + 1, since=self._now, grave=grave, scheduled=False)
        self.ward.wakes.append(self._now)

    def _overrule(self, chart: Chart, reason: str | None) -> None:
        by_person = self._conduct.policy.owner_of((chart.adopted if reason is None else reason) or "") is None
        self._state.overrules[chart.node] = Overrule(time=self._now, reason=reason, by_person=by_person)
        self._cancel(chart, reason)
        self.ward.wakes.append(self._now)

    def _cancel(self, chart: Chart, reason: str | None) -> None:
        what = "opened it" if reason is None else f'closed it ("{plain(reason, 120)}")'
        if chart.closed and reason is None:  # an uncordon leaves Heeler's taint behind
            self.ward.ask(chart.model_copy(update={"round": -1}), "release", errand=True)
        self._discharge(chart, "cancelled", f"Someone else has {what}.")

    def _discharge(self, chart: Chart, state: str, detail: str) -> None:
        self._show(chart.model_copy(update={"closed": None, "steps": ()}), state, detail)
        del self._state.charts[chart.node]

    def _show(self, chart: Chart, state: str, detail: str) -> Chart:
        before, clues = chart.shown, self.ward.clues(chart.node)
        told = {
            "action": chart.action,
            "remedy": before.remedy if before and chart.remedy == "none" else chart.remedy,
            "step": next((step for step in chart.steps if step not in chart.done), None),
            "state": state,
            "detail": plain(detail),
            "closed": chart.closed is not None,
        }
        if before is None or any(getattr(before, key) != value for key, value in told.items()):
            part = clues[0].component if clues else node_component(chart.node)
            before = Treatment(
                cluster=self._cluster,
                time=self._now,
                node=chart.node,
                sequence=self._state.count(),
                started=chart.started,
                location=locate(part, self._conduct.fleet),
                **told,
            )
            self._treatments.append(before)
            chart = self._update(chart, shown=before)
        self._shown[chart.action].append(before)
        return chart

    def _informed(self, plan: Plan) -> Plan:
        shown = [one for incident in plan.incidents for one in self._shown.get(incident, ())]
        if not shown or plan.state in ("paused", "stuck"):
            return plan
        worst = min(shown, key=lambda one: _WORST_FIRST.index(one.state))
        detail = f"{worst.node}: {worst.detail or f'{worst.step}.'.replace('_', ' ')}"
        if worst.state in ("stuck", "cancelled") and plan.state:
            return plan._replace(state=worst.state, detail=detail)
        if plan.state == "ready" and (worst.closed or worst.step != "contain"):
            return plan._replace(state="running", detail=detail)
        return plan

    def _update(self, chart: Chart, **changes: Any) -> Chart:
        if (changed := amended(chart, **changes)) is not chart:
            self._state.charts[chart.node] = changed
        return changed

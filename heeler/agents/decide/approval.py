"""Whether a plan may run: which option stands, who must be asked first, and what they have said."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from heeler.agents.correlate.diagnosis import is_own_fault
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.evidence import is_stale
from heeler.agents.correlate.rules.hung_jobs import may_restart
from heeler.agents.decide.budget import Budget
from heeler.agents.decide.explain.why import over_threshold
from heeler.agents.decide.grouping import deadline, need
from heeler.agents.state.node_access import Blocker
from heeler.agents.state.rows import PlanRecord
from heeler.agents.state.tick_context import TickContext
from heeler.events.incidents import Approval, Option
from heeler.events.plan_state import PlanState
from heeler.events.record import amended, digest
from heeler.policies.execution import Mode
from heeler.wording import named_nodes

LAPSES = 1.25  # an approval does not cover a plan whose own cost has risen by more
_REOPENS = (
    0.5  # a node that is cordoned to wait for its job stays so, unless an uncordon costs under this share
)
_OLD_NEWS = "Its evidence was imported, or was old when it came."
_STALE = "Its evidence grew old while Heeler was not free to act on it."


class Question(NamedTuple):
    about: str
    reason: str
    state: PlanState = PlanState.AWAITING_APPROVAL


_REJECTED_BEFORE = Question("person", "An earlier plan for this was rejected.")


class ApprovalResult(NamedTuple):
    option: Option
    plan_record: PlanRecord
    state: PlanState
    detail: str = ""
    may_contain: bool = False  # though the rest must wait


class ApprovalCheck:
    def __init__(
        self,
        action: str,
        nodes: Sequence[str],
        unresolved: list[EnrichedFinding],
        lost: Mapping[str, str],
        budget: Budget,
        context: TickContext,
    ) -> None:
        """`lost` has the jobs on the nodes that nothing would restart, and why."""
        self._lost, self.danger = lost, any(finding.fault.danger for finding in unresolved)
        self._action, self._nodes, self._unresolved = action, nodes, unresolved
        self._budget, self._context, self._policy, self._now = budget, context, context.policy, context.now
        self._on: dict[str | None, list[EnrichedFinding]] = defaultdict(list)
        for finding in unresolved:
            self._on[finding.node].append(finding)
        self.plan_record = context.state.plan_records.get(action) or PlanRecord()
        if not self.plan_record.declined and self._was_declined():
            self.plan_record = self.plan_record.model_copy(update={"declined": True})
        self.leased = tuple(filter(context.access.is_leased, nodes))
        self._about = digest(nodes, need(unresolved), self.leased)
        self._blockers: dict[str, Blocker] = {}
        for node in nodes:
            latest = max((finding.time for finding in self._on.get(node, ())), default=self._now)
            if blocker := _silence_on(self._on.get(node, [])) or context.access.blocker(
                node, latest, self.danger
            ):
                self._blockers[node] = blocker

    def blocked(self, plan_record: PlanRecord) -> dict[str, Blocker]:
        """The blocked nodes. An approval lifts the blockers that it was asked about, and no later one."""
        approval, changes = plan_record.approval, self._context.state.external_changes
        if not (approval and approval.answer == "approved" and (since := approval.answered_at)):
            return self._blockers
        return {
            node: blocker
            for node, blocker in self._blockers.items()
            if blocker.about != approval.about or (node in changes and changes[node].time > since)
        }

    def blocks_all(self, plan_record: PlanRecord) -> Blocker | None:
        blockers = self.blocked(plan_record)
        return next(iter(blockers.values())) if blockers and len(blockers) == len(self._nodes) else None

    def would_take_back(self, plan_record: PlanRecord, since: datetime) -> bool:
        """True if the plan would cordon a node that someone uncordoned after `since`.

        An earlier approval does not cover that.
        """
        blockers = self.blocked(plan_record)
        return not self.danger and any(
            node not in blockers and self._context.access.put_back(node, since) for node in self._nodes
        )

    def rule(self, menu: Sequence[Option], jobs: Sequence[str]) -> ApprovalResult:
        """Choose an option, and say whether it needs approval.

        `menu` has the allowed options first, and the cheapest of them first of all.
        """
        plan_record = self._renewed(jobs)
        allowed = [option for option in menu if option.allowed]
        if approved := self._approved(allowed, plan_record):
            return self.going_on(approved, plan_record)
        best = allowed[0]
        if plan_record.begun and not plan_record.begun.cured:
            closing = next((option for option in allowed if option.when != "never"), best)
            # A checkpoint that never came is no reason to stop the job without one.
            if not plan_record.missed_checkpoint and best.total_usd >= closing.total_usd * _REOPENS:
                best = closing
        before = (
            plan_record.approval
            if plan_record.approval and plan_record.approval.answer != "approved"
            else None
        )
        question = self._asked(best, plan_record) if self._mode(best) != "observe" else None
        if before and before.answer == "rejected" and question:
            return self._halted(
                ApprovalResult(best, plan_record, PlanState.REJECTED, f"{before.by} rejected it.")
            )
        if question is None:
            return self.going_on(best, amended(plan_record, approval=None, option=None))
        approval = self._put(question, before)
        fallback = self._fallback(allowed, best, approval, plan_record)
        if fallback and not _only_waits(fallback):
            expired = approval.model_copy(update={"answer": "expired"})
            return self.going_on(fallback, plan_record.model_copy(update={"approval": expired}))
        # To wait for the job's end takes only a cordon, and a late answer can still save the rest of the job.
        may_contain = self._may_contain(best, question) or (
            fallback is not None and fallback.when == "after_job"
        )
        plan_record = amended(plan_record, approval=approval, option=None)
        result = ApprovalResult(best, plan_record, question.state, question.reason, may_contain)
        return self._halted(result)

    def _fallback(
        self, allowed: Sequence[Option], best: Option, approval: Approval, plan_record: PlanRecord
    ) -> Option | None:
        """The cheapest option that needs no approval, once a question has had no answer for too long."""
        is_late = approval.overdue and self._now >= approval.asked_at + self._policy.approval.give_up_after
        if not is_late or self._mode(best) != "auto":
            return None
        unasked = (one for one in allowed if self._mode(one) == "auto" and not self._asked(one, plan_record))
        return next(unasked, None)

    def going_on(self, option: Option, plan_record: PlanRecord) -> ApprovalResult:
        return self._halted(ApprovalResult(option, plan_record, PlanState.READY))

    def doubt(self, option: Option) -> Question | None:
        """What `auto` would ask, even of live evidence."""
        taken = self._nodes if option.when != "never" else ()
        disturbed = self._nodes if option.remedy == "power_cap" else taken
        if not self.danger and (leased := disturbed and self.leased):
            return Question("lease", f"A tenant holds {named_nodes(leased)}, whatever is known to run there.")
        if taken and not self._stands_on(
            lambda finding: finding.raw.source != "tenant" or may_restart(finding)
        ):
            return Question("tenant", "It rests on a tenant's word alone.")
        if self.danger:
            return _REJECTED_BEFORE if taken and self.plan_record.declined else None
        if question := self._history(taken):
            return question
        if lost := self.loses(option):
            return Question("job", f"Nothing would restart job {lost[0]}, as {self._lost[lost[0]]}.")
        if taken and all(map(deadline, self._on.values())):  # no budget would keep these nodes in service
            return None
        if passed := self._budget.passed_by(taken, 0 if self.is_paid(option) else option.stake_usd):
            return Question("budget", passed)
        if option.stake_usd > (threshold := self._policy.approval.threshold_usd):
            return Question("cost", over_threshold(option, threshold))
        return None

    def loses(self, option: Option) -> tuple[str, ...]:
        """The jobs that the option would end for good."""
        return tuple(sorted(self._lost)) if option.when in ("now", "at_checkpoint") else ()

    def is_stale(self, plan_record: PlanRecord) -> bool:
        approved_at = (
            plan_record.approval.answered_at if plan_record.approval and plan_record.option else None
        )
        return not self._stands_on(lambda finding: not is_stale(finding, self._context, approved_at))

    def is_paid(self, option: Option) -> bool:
        spend = self._context.state.spending.get(f"{self._action}/{option.remedy}")
        return (spend is not None and spend.usd > 0) or self._is_so_already(option)

    def _history(self, nodes: Sequence[str]) -> Question | None:
        """The question that the nodes' recent history calls for. It keeps a loop from running unattended."""
        state, lately = self._context.state, self._now - self._policy.correlation.quiet
        if nodes and self.plan_record.declined:
            return _REJECTED_BEFORE
        if node := next(filter(self._context.access.put_back, nodes), None):
            return Question("person", f"{node} was lately put back in service by someone else.")
        for node in nodes:
            tried = sum(attempt.ended > lately for attempt in state.attempts_on[node])
            if tried >= self._policy.execution.attempts:
                return Question("repeat", f"Heeler has lately taken {node} out {tried} times.")
        return None

    def _was_declined(self) -> bool:
        """Whether someone has rejected a plan for these faults.

        A plan's id changes when its incidents merge or its first closes. A rejection must follow.
        """
        state = self._context.state
        incidents = {state.evidence[finding.raw.id].incident for finding in self._unresolved}
        actions = {state.incidents[id].incident.action for id in incidents if id and id in state.incidents}
        return any(state.plan_records[id].declined for id in actions if id and id in state.plan_records)

    def _asked(self, option: Option, plan_record: PlanRecord) -> Question | None:
        if option.remedy in ("none", "watch") or self._is_so_already(option):
            return None
        blocker = self.blocks_all(plan_record) if option.when != "never" else None
        if blocker and blocker.about:
            return Question(blocker.about, blocker.reason, blocker.state)
        if not self._stands_on(lambda finding: finding.raw.live):
            return Question("old_news", _OLD_NEWS, PlanState.HELD)
        question = self.doubt(option)
        # No operator sees a job's own fault, so a notice of one that asked would never be answered.
        if self._mode(option) == "approve" and not (
            option.remedy == "notify" and is_own_fault(self._unresolved)
        ):
            question = question or Question("mode", "In this mode every plan asks.")
        if (plan_record.finished and option.when == "never") or not self.is_stale(
            amended(plan_record, option=None)
        ):
            return question
        if question is None:
            return Question("old_news", _STALE, PlanState.HELD)
        return question._replace(reason=f"{question.reason} {_STALE}")

    def _is_so_already(self, option: Option) -> bool:
        """What is left of a plan that has moved a job off some nodes and restricted them."""
        marks = (self._context.state.marks.get(f"restricted/{node}") for node in self._nodes)
        return (option.when, option.remedy) == ("never", "restrict") and all(m and m.placed for m in marks)

    def _put(self, question: Question, before: Approval | None) -> Approval:
        """The clock runs on through revisions, or a plan that kept changing would never be overdue."""
        waits = question.state == PlanState.AWAITING_APPROVAL
        waited = self.plan_record.waiting or (before is not None and before.answer == "expired")
        asked_at = before.asked_at if before and waited == waits else self._now
        overdue = waits and self._now >= asked_at + self._policy.approval.remind_after
        return Approval(about=question.about, reason=question.reason, asked_at=asked_at, overdue=overdue)

    def _approved(self, allowed: Sequence[Option], plan_record: PlanRecord) -> Option | None:
        option = next((o for o in allowed if (o.when, o.remedy) == plan_record.option), None)
        if option is None or option.stake_usd > plan_record.own_usd * LAPSES:
            return None
        if option.when == "never":
            return option
        if self.is_stale(plan_record):
            return None
        blocker, since = (
            self.blocks_all(plan_record),
            plan_record.approval and plan_record.approval.answered_at,
        )
        return (
            None
            if (blocker and blocker.about) or (since and self.would_take_back(plan_record, since))
            else option
        )

    def _may_contain(self, option: Option, question: Question) -> bool:
        """Cordoning a dead GPU's node loses nothing."""
        dead = any(finding.fault.effect == "dead" for finding in self._unresolved)
        harmless = question.about in ("cost", "budget", "job") and not self._budget.passed_by(self._nodes, 0)
        return dead and harmless and self._mode(option) == "auto" and not self.is_stale(self.plan_record)

    def _halted(self, result: ApprovalResult) -> ApprovalResult:
        """What stops a plan whatever anyone has approved."""
        plan_record = amended(result.plan_record, waiting=result.state == PlanState.AWAITING_APPROVAL)
        blocker = self.blocks_all(plan_record) if result.option.when != "never" else None
        if result.option.remedy in ("restrict", "power_cap"):
            blocker = blocker or _silence_on(self._unresolved)
        if self._mode(result.option) == "observe":
            state, detail = PlanState.OBSERVED, ""
        elif pause := self._context.state.pause:
            state, detail = PlanState.PAUSED, f"{pause.by} has paused Heeler."
        elif blocker and blocker.about is None:
            state, detail = blocker.state, blocker.reason
        else:
            return result if plan_record is result.plan_record else result._replace(plan_record=plan_record)
        if not (plan_record.approval and plan_record.approval.answer):
            plan_record = amended(plan_record, approval=None, waiting=False)
        return ApprovalResult(result.option, plan_record, state, detail)

    def _renewed(self, jobs: Sequence[str]) -> PlanRecord:
        """An answer was about certain nodes and jobs. An open question stays open."""
        old, scope = (
            self.plan_record,
            digest(self._nodes, jobs, need(self._unresolved), self.leased, *sorted(self._lost)),
        )
        if old.scope == scope:
            return old
        if old.finished and old.about == self._about:
            return old.model_copy(update={"scope": scope})  # only the jobs have changed since it finished
        lost = self.loses(old.begun.decision.options[0]) if old.begun else ()
        if old.option and old.begun and old.begun.covers(self._nodes, jobs, self.leased, lost):
            return old.model_copy(update={"scope": scope})  # it has only shrunk, as its jobs have ended
        open_question = old.approval and old.approval.answer in (None, "expired")
        approval = old.approval if open_question else None
        return old.model_copy(
            update={
                "scope": scope,
                "about": self._about,
                "option": None,
                "approval": approval,
                "finished": None,
            }
        )

    def _mode(self, option: Option) -> Mode:
        faults = {finding.kind for finding in self._unresolved}
        return self._context.access.mode(self._nodes, faults, option.remedy)

    def _stands_on(self, counts: Callable[[EnrichedFinding], bool]) -> bool:
        """Whether that part of the evidence alone would ask as much of every node."""
        return all(need(filter(counts, findings)) == need(findings) for findings in self._on.values())


def _only_waits(option: Option) -> bool:
    return option.when == "after_job" or option.remedy in ("none", "watch")


def _silence_on(findings: Sequence[EnrichedFinding]) -> Blocker | None:
    """What holds a plan, if silences stop the actions on all of these."""
    silence = findings[0].held_by if findings and all(finding.held_by for finding in findings) else None
    if silence is None:
        return None
    return Blocker(
        PlanState.HELD, None, f"{silence.by} has silenced it until {silence.end:%Y-%m-%d %H:%M} UTC."
    )

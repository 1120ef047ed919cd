"""Whether a plan may run: which option stands, who must be asked first, and what they have said."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.correlate.evidence import is_stale
from heeler.agents.decide.budget import Budget
from heeler.agents.decide.explain.why import over_threshold
from heeler.agents.decide.grouping import need
from heeler.agents.state.node_access import Bar, Conduct
from heeler.agents.state.rows import Mandate
from heeler.events.incidents import Approval, Option
from heeler.events.record import amended, digest
from heeler.policies.execution import Mode
from heeler.wording import named_nodes

LAPSES = 1.25  # an approval does not cover a plan whose own cost has risen by more
_REOPENS = 0.5  # a node that is closed to wait for its job stays so, unless opening it costs under this share
_OLD_NEWS = "Its evidence was imported, or was old when it came."
_STALE = "Its evidence grew old while Heeler was not free to act on it."


class Question(NamedTuple):
    about: str
    reason: str
    state: str = "awaiting_approval"


_REJECTED_BEFORE = Question("person", "An earlier plan for this was rejected.")


class Ruling(NamedTuple):
    option: Option
    mandate: Mandate
    state: str
    detail: str = ""
    may_contain: bool = False  # though the rest must wait


class Gate:
    def __init__(
        self,
        action: str,
        nodes: Sequence[str],
        standing: list[Clue],
        lost: Mapping[str, str],
        budget: Budget,
        conduct: Conduct,
    ) -> None:
        """`lost` has the jobs on the nodes that nothing would restart, and why."""
        self._lost, self.danger = lost, any(clue.fault.danger for clue in standing)
        self._action, self._nodes, self._standing = action, nodes, standing
        self._budget, self._conduct, self._policy, self._now = budget, conduct, conduct.policy, conduct.now
        self._on: dict[str | None, list[Clue]] = defaultdict(list)
        for clue in standing:
            self._on[clue.node].append(clue)
        self.mandate = conduct.state.mandates.get(action) or Mandate()
        if not self.mandate.declined and self._was_declined():
            self.mandate = self.mandate.model_copy(update={"declined": True})
        self.leased = tuple(filter(conduct.is_leased, nodes))
        self._about = digest(nodes, need(standing), self.leased)
        self._bars: dict[str, Bar] = {}
        for node in nodes:
            latest = max((clue.time for clue in self._on.get(node, ())), default=self._now)
            if bar := conduct.bar(node, latest, self.danger):
                self._bars[node] = bar

    def barred(self, mandate: Mandate) -> dict[str, Bar]:
        """An approval lifts the bars that it was asked about, but none that came later."""
        approval, overrules = mandate.approval, self._conduct.state.overrules
        if not (approval and approval.answer == "approved" and (since := approval.answered_at)):
            return self._bars
        return {
            node: bar
            for node, bar in self._bars.items()
            if bar.about != approval.about or (node in overrules and overrules[node].time > since)
        }

    def closed_to_us(self, mandate: Mandate) -> Bar | None:
        bars = self.barred(mandate)
        return next(iter(bars.values())) if bars and len(bars) == len(self._nodes) else None

    def would_take_back(self, mandate: Mandate, since: datetime) -> bool:
        """A later fault lifts the bar on a node that someone has opened. No earlier leave covers it."""
        bars = self.barred(mandate)
        return not self.danger and any(
            node not in bars and self._conduct.put_back(node, since) for node in self._nodes
        )

    def rule(self, menu: Sequence[Option], jobs: Sequence[str]) -> Ruling:
        """`menu` has the allowed options first, and the cheapest of them first of all."""
        mandate = self._renewed(jobs)
        allowed = [option for option in menu if option.allowed]
        if approved := self._approved(allowed, mandate):
            return self.going_on(approved, mandate)
        best = allowed[0]
        if mandate.begun and not mandate.begun.cured:
            closing = next((option for option in allowed if option.when != "never"), best)
            best = best if best.total_usd < closing.total_usd * _REOPENS else closing
        before = mandate.approval if mandate.approval and mandate.approval.answer != "approved" else None
        question = self._asked(best, mandate) if self._mode(best) != "observe" else None
        if before and before.answer == "rejected" and question:
            return self._halted(Ruling(best, mandate, "rejected", f"{before.by} rejected it."))
        if question is None:
            return self.going_on(best, amended(mandate, approval=None, option=None))
        approval = self._put(question, before)
        if approval.overdue and self._now >= approval.asked_at + self._policy.approval.give_up_after:
            unasked = (o for o in allowed if self._mode(o) == "auto" and not self._asked(o, mandate))
            if self._mode(best) == "auto" and (cheaper := next(unasked, None)):
                expired = approval.model_copy(update={"answer": "expired"})
                return self.going_on(cheaper, mandate.model_copy(update={"approval": expired}))
        mandate = amended(mandate, approval=approval, option=None)
        ruling = Ruling(best, mandate, question.state, question.reason, self._may_contain(best, question))
        return self._halted(ruling)

    def going_on(self, option: Option, mandate: Mandate) -> Ruling:
        return self._halted(Ruling(option, mandate, "ready"))

    def doubt(self, option: Option) -> Question | None:
        """What `auto` would ask, even of live evidence."""
        taken = self._nodes if option.when != "never" else ()
        disturbed = self._nodes if option.remedy == "power_cap" else taken
        if not self.danger and (leased := disturbed and self.leased):
            return Question("lease", f"A tenant holds {named_nodes(leased)}, whatever is known to run there.")
        if taken and not self._stands_on(lambda clue: clue.finding.source != "tenant"):
            return Question("tenant", "It rests on a tenant's word alone.")
        if self.danger:
            return _REJECTED_BEFORE if taken and self.mandate.declined else None
        if question := self._history(taken):
            return question
        if lost := self.loses(option):
            return Question("job", f"Nothing would restart job {lost[0]}, as {self._lost[lost[0]]}.")
        if passed := self._budget.passed_by(taken, 0 if self.is_paid(option) else option.stake_usd):
            return Question("budget", passed)
        if option.stake_usd > (threshold := self._policy.approval.threshold_usd):
            return Question("cost", over_threshold(option, threshold))
        return None

    def loses(self, option: Option) -> tuple[str, ...]:
        """The jobs that the option would end for good."""
        return tuple(sorted(self._lost)) if option.when in ("now", "at_checkpoint") else ()

    def is_stale(self, mandate: Mandate) -> bool:
        approved_at = mandate.approval.answered_at if mandate.approval and mandate.option else None
        return not self._stands_on(lambda clue: not is_stale(clue, self._conduct, approved_at))

    def is_paid(self, option: Option) -> bool:
        spend = self._conduct.state.spending.get(f"{self._action}/{option.remedy}")
        return (spend is not None and spend.usd > 0) or self._is_so_already(option)

    def _history(self, nodes: Sequence[str]) -> Question | None:
        """These keep any loop, with a person, a tool or itself, from turning unattended."""
        state, lately = self._conduct.state, self._now - self._policy.correlation.quiet
        if nodes and self.mandate.declined:
            return _REJECTED_BEFORE
        if node := next(filter(self._conduct.put_back, nodes), None):
            return Question("person", f"{node} was lately put back in service by someone else.")
        for node in nodes:
            tried = sum(attempt.ended > lately for attempt in state.attempts_on[node])
            if tried >= self._policy.execution.attempts:
                return Question("repeat", f"Heeler has lately taken {node} out {tried} times.")
        return None

    def _was_declined(self) -> bool:
        """A plan's id changes when its incidents merge or its first closes. A rejection must follow."""
        state = self._conduct.state
        incidents = {state.evidence[clue.finding.id].incident for clue in self._standing}
        actions = {state.cases[id].incident.action for id in incidents if id and id in state.cases}
        return any(state.mandates[id].declined for id in actions if id and id in state.mandates)

    def _asked(self, option: Option, mandate: Mandate) -> Question | None:
        if option.remedy in ("none", "watch") or self._is_so_already(option):
            return None
        bar = self.closed_to_us(mandate) if option.when != "never" else None
        if bar and bar.about:
            return Question(bar.about, bar.reason, bar.state)
        if not self._stands_on(lambda clue: clue.finding.live):
            return Question("old_news", _OLD_NEWS, "held")
        question = self.doubt(option)
        if self._mode(option) == "approve":
            question = question or Question("mode", "In this mode every plan asks.")
        if (mandate.finished and option.when == "never") or not self.is_stale(amended(mandate, option=None)):
            return question
        if question is None:
            return Question("old_news", _STALE, "held")
        return question._replace(reason=f"{question.reason} {_STALE}")

    def _is_so_already(self, option: Option) -> bool:
        """What is left of a plan that has moved a job off some nodes and restricted them."""
        marks = (self._conduct.state.marks.get(f"restricted/{node}") for node in self._nodes)
        return (option.when, option.remedy) == ("never", "restrict") and all(m and m.placed for m in marks)

    def _put(self, question: Question, before: Approval | None) -> Approval:
        """The clock runs on through revisions, or a plan that kept changing would never be overdue."""
        waits = question.state == "awaiting_approval"
        waited = self.mandate.waiting or (before is not None and before.answer == "expired")
        asked_at = before.asked_at if before and waited == waits else self._now
        overdue = waits and self._now >= asked_at + self._policy.approval.remind_after
        return Approval(about=question.about, reason=question.reason, asked_at=asked_at, overdue=overdue)

    def _approved(self, allowed: Sequence[Option], mandate: Mandate) -> Option | None:
        option = next((o for o in allowed if (o.when, o.remedy) == mandate.option), None)
        if option is None or option.stake_usd > mandate.own_usd * LAPSES:
            return None
        if option.when == "never":
            return option
        if self.is_stale(mandate):
            return None
        bar, since = self.closed_to_us(mandate), mandate.approval and mandate.approval.answered_at
        return None if (bar and bar.about) or (since and self.would_take_back(mandate, since)) else option

    def _may_contain(self, option: Option, question: Question) -> bool:
        """Closing a dead GPU's node to new work loses nothing."""
        dead = any(clue.fault.effect == "dead" for clue in self._standing)
        harmless = question.about in ("cost", "budget", "job") and not self._budget.passed_by(self._nodes, 0)
        return dead and harmless and self._mode(option) == "auto" and not self.is_stale(self.mandate)

    def _halted(self, ruling: Ruling) -> Ruling:
        """What stops a plan whatever anyone has approved."""
        mandate = amended(ruling.mandate, waiting=ruling.state == "awaiting_approval")
        bar = self.closed_to_us(mandate) if ruling.option.when != "never" else None
        if self._mode(ruling.option) == "observe":
            state, detail = "observed", ""
        elif pause := self._conduct.state.pause:
            state, detail = "paused", f"{pause.by} has paused Heeler."
        elif bar and bar.about is None:
            state, detail = bar.state, bar.reason
        else:
            return ruling if mandate is ruling.mandate else ruling._replace(mandate=mandate)
        if not (mandate.approval and mandate.approval.answer):
            mandate = amended(mandate, approval=None, waiting=False)
        return Ruling(ruling.option, mandate, state, detail)

    def _renewed(self, jobs: Sequence[str]) -> Mandate:
        """An answer was about certain nodes and jobs. An open question stays open."""
        old, scope = (
            self.mandate,
            digest(self._nodes, jobs, need(self._standing), self.leased, *sorted(self._lost)),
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
        faults = {clue.kind for clue in self._standing}
        return self._conduct.mode(self._nodes, faults, option.remedy)

    def _stands_on(self, counts: Callable[[Clue], bool]) -> bool:
        """Whether that part of the evidence alone would ask as much of every node."""
        return all(need(filter(counts, clues)) == need(clues) for clues in self._on.values())

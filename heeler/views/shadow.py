"""The plans that Heeler only observed, beside what people and other tools did."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, get_args

from heeler.events.facts import OUR_REASON
from heeler.events.incidents import Incident
from heeler.events.record import Model, Time
from heeler.views.past.history import History
from heeler.views.past.losses import LEAD, LossTotals
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import EVER, Span, joined
from heeler.wording import named_nodes

Verdict = Literal["agreed", "earlier", "missed", "would_leave", "stayed_healthy", "unheeded", "undecided"]

PROOF = timedelta(days=1)  # a node that works this long after a plan has stayed healthy
_TOGETHER = timedelta(minutes=2)  # a poll of the scheduler dates a drain no better than this
_HEARSAY = ("drain", "condition")  # findings that only repeat what another tool did


class ShadowComparison(Model):
    verdict: Verdict
    time: Time
    nodes: str
    incident: str | None = None
    cause: str | None = None
    plan: str | None = None
    others: str | None = None  # what they did
    lead_seconds: float | None = None  # by which Heeler's plan came first
    right: bool | None = None  # as an operator marked it


class Precision(Model):
    kind: str
    title: str
    incidents: int
    right: int
    wrong: int
    precision: float | None  # of those that were marked


class Shadow(Model):
    cluster: str
    start: Time
    end: Time
    sees_closures: bool  # if not, no scheduler has reported, and the cordons of others are unknown
    counts: dict[Verdict, int]
    cases: tuple[ShadowComparison, ...]
    precision: tuple[Precision, ...]


class _ExternalAction(NamedTuple):
    time: datetime
    node: str
    text: str


def shadow(history: History, month: str | None = None) -> Shadow:
    """The shadow report: of the whole trail, unless a month is named."""
    period = history.month(month)[1] if month else history.span
    past_incidents = [
        past_incident
        for past_incident in history.past_incidents.values()
        if not past_incident.latest.merged_into
    ]
    judge = _Comparer(history)
    cases = [*filter(None, map(judge.case, past_incidents)), *judge.missed()]
    cases = sorted((case for case in cases if period.holds(case.time)), key=lambda case: case.time)
    counts = Counter(case.verdict for case in cases)
    return Shadow(
        cluster=history.cluster,
        start=period.start,
        end=period.end,
        sees_closures=any(machine.seen for machine in history.usage.machines),
        counts={verdict: counts[verdict] for verdict in get_args(Verdict)},
        cases=tuple(cases),
        precision=tuple(_precision([one for one in past_incidents if period.holds(one.published)], history)),
    )


class _Comparer:
    def __init__(self, history: History) -> None:
        self._history, self._accounts = history, LossTotals(history)
        self._deeds = {node: list(self._drains(node)) for node in history.usage.cordons}
        self._matched: set[_ExternalAction] = set()

    def case(self, past_incident: PastIncident) -> ShadowComparison | None:
        """None for a plan that was Heeler's to carry out, and where no one wanted the node cordoned."""
        turns = [turn for turn in past_incident.turns if turn.status == "open"] or past_incident.turns[:1]
        plan = next((turn for turn in turns if turn.decision.nodes), None)
        nodes = plan.decision.nodes if plan else sorted(past_incident.nodes)
        lasted = Span(past_incident.span.start - LEAD, min(past_incident.span.end, EVER - LEAD) + LEAD)
        deeds = [
            deed
            for node in past_incident.nodes
            for deed in self._deeds.get(node, ())
            if lasted.holds(deed.time)
        ]
        self._matched.update(deeds)
        if plan:
            boots = ((time, node) for node in nodes for time in self._history.boots.get(node, ()))
            deeds += [
                _ExternalAction(time, node, "It was rebooted.")
                for time, node in boots
                if past_incident.span.holds(time)
            ]
        deed, shown = min(deeds, default=None), plan or turns[-1]
        if past_incident.acted or not (plan or deed) or not self._was_observed(shown):
            return None
        opinion = self._history.opinions.get(past_incident.id)
        return ShadowComparison(
            verdict=self._verdict(past_incident, plan, deed),
            time=shown.time,
            nodes=named_nodes(nodes),
            incident=past_incident.id,
            cause=past_incident.latest.cause.title,
            plan=shown.decision.summary,
            others=deed.text if deed else None,
            lead_seconds=round((deed.time - plan.time).total_seconds()) if deed and plan else None,
            right=opinion.right if opinion else None,
        )

    def missed(self) -> Iterator[ShadowComparison]:
        """Call it after `case`, with which each incident takes the drains that it explains."""
        for deed in sorted({deed for deeds in self._deeds.values() for deed in deeds} - self._matched):
            yield ShadowComparison(verdict="missed", time=deed.time, nodes=deed.node, others=deed.text)

    def _drains(self, node: str) -> Iterator[_ExternalAction]:
        """Other people's cordons of a node: once each, however the reason changed.

        One that was there at first sight has no date.
        """
        ended = self._history.usage.installed[node]
        for span, reason, planned in sorted(self._history.usage.cordons[node], key=lambda one: one.span):
            if reason is None:
                continue
            if span.start > ended and not planned and not reason.startswith(OUR_REASON):
                who = self._history.policy(span.start).automation_for(reason) or "A person"
                yield _ExternalAction(span.start, node, f"{who} cordoned it: {reason or 'no reason given'}")
            ended = max(ended, span.end)

    def _was_observed(self, incident: Incident) -> bool:
        mode = self._history.policy(incident.time).mode
        return incident.action_state == "observed" or mode == "observe"

    def _verdict(
        self, past_incident: PastIncident, plan: Incident | None, deed: _ExternalAction | None
    ) -> Verdict:
        if all(finding.kind in _HEARSAY for finding in past_incident.findings):
            return "missed"
        if plan is None:
            return "would_leave"
        if deed:
            return "earlier" if deed.time - plan.time > _TOGETHER else "agreed"
        proof = Span(plan.time, plan.time + PROOF)
        if self._fell_ill(past_incident, plan, proof):
            return "unheeded"
        watched = proof.end <= self._history.span.end and all(
            self._was_watched(n, proof) for n in plan.decision.nodes
        )
        return "stayed_healthy" if watched else "undecided"

    def _fell_ill(self, past_incident: PastIncident, plan: Incident, proof: Span) -> bool:
        """Whether a part is dead, a job was lost or slowed, or the fault came again."""
        for other in {other for node in plan.decision.nodes for other in self._accounts.on[node]} | {
            past_incident
        }:
            for finding in (one for one in other.findings if one.component.node in plan.decision.nodes):
                fault = self._history.fault(finding)
                again = proof.holds(finding.last) and finding.last > plan.time + LEAD and not finding.polled
                dead = (
                    other is past_incident
                    and min(past_incident.span.end, self._history.span.end) > plan.time + LEAD
                )
                if fault and fault.origin != "application" and (again or (dead and fault.effect == "dead")):
                    return True
        hurt = (
            one for one in self._accounts.job_losses if one.past_incident is past_incident and not one.assumed
        )
        return any((one.struck or one.span.end) > plan.time + LEAD for one in hurt)

    def _was_watched(self, node: str, proof: Span) -> bool:
        """Silence is not health: for most of the time, a source must have covered it or a job run on it."""
        usage = self._history.usage
        known = joined([*usage.covered.get(node, ()), *usage.busy.get(node, ())])
        return sum(span.hours for span in proof.without(known)) < proof.hours / 2


def _precision(past_incidents: list[PastIncident], history: History) -> Iterator[Precision]:
    kinds: dict[str, list[PastIncident]] = defaultdict(list)
    for past_incident in past_incidents:
        kinds[past_incident.latest.cause.kind].append(past_incident)
    marks = {heir: one.right for id, one in history.opinions.items() if (heir := history.heir(id))}
    for kind, some in sorted(kinds.items(), key=lambda row: (-len(row[1]), row[0])):
        said = [marks[past_incident] for past_incident in some if past_incident in marks]
        yield Precision(
            kind=kind,
            title=some[0].latest.cause.title,
            incidents=len(some),
            right=sum(said),
            wrong=len(said) - sum(said),
            precision=round(sum(said) / len(said), 3) if said else None,
        )

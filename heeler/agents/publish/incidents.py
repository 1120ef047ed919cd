"""Give diagnoses ids that last, and publish what has changed."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.decide.approval import LAPSES
from heeler.agents.decide.planner import Plan
from heeler.agents.execute.dossiers import locate
from heeler.agents.state.store import Case, State
from heeler.events.inbox import Finding
from heeler.events.incidents import FINISHED, Action, Approval, Decision, Incident
from heeler.events.record import amended, digest, plain
from heeler.events.size_limits import fitted_decision, in_parts
from heeler.topology.fleet import Fleet

_REPRICED = 0.10  # a price that moves by less than this share is not worth a record


class Docket:
    """One tick's dealings with the published incidents."""

    def __init__(self, state: State, cluster: str, now: datetime, review: timedelta) -> None:
        self.wakes: list[datetime] = []  # when a count that was held back is to be published
        self._review = review
        self._state, self._cluster, self._now = state, cluster, now
        self._anchored = {
            case.anchor: id for id, case in state.cases.items() if not case.incident.merged_into
        }

    def is_published(self, diagnosis: Diagnosis) -> bool:
        return any(clue.finding.id in self._anchored for clue in diagnosis.clues)

    def identify(self, diagnoses: Iterable[Diagnosis]) -> dict[str, Diagnosis]:
        """Key the diagnoses by incident id, in the order in which they opened."""
        cases = self._state.cases
        named: dict[str, Diagnosis] = {}
        for diagnosis in diagnoses:
            root = diagnosis.root.finding.id
            earlier = [
                self._anchored[c.finding.id] for c in diagnosis.clues if c.finding.id in self._anchored
            ]
            if earlier:
                named[self._anchored.get(root) or min(earlier, key=lambda id: (cases[id].since, id))] = (
                    diagnosis
                )
            else:
                fresh = (f"inc-{digest(self._cluster, root, attempt)[:10]}" for attempt in count())
                named[next(id for id in fresh if id not in cases and id not in named)] = diagnosis
        queue = {id: (cases[id].since if id in cases else self._now, named[id].root.order) for id in named}
        return {id: named[id] for id in sorted(named, key=queue.__getitem__)}

    def at_rest(self, diagnoses: Mapping[str, Diagnosis], fleet: Fleet) -> set[str]:
        """The closed incidents that stand as they were published."""
        cases, busy = self._state.cases, {chart.action for chart in self._state.charts.values()}
        closed = (
            id for id, one in diagnoses.items() if one.status != "open" and id in cases and id not in busy
        )
        return {
            id
            for id in closed
            if (cases[id].incident.action, cases[id].anchor) == (None, diagnoses[id].root.finding.id)
            and _shows(cases[id].incident, _account(diagnoses[id], fleet))
        }

    def findings(self, clues: Iterable[Clue], incident: str | None) -> Iterator[Finding]:
        for clue in clues:
            evidence = self._state.evidence[clue.finding.id]
            if not evidence.published or evidence.incident != incident:
                self._state.evidence[clue.finding.id] = evidence.model_copy(
                    update={"published": True, "incident": incident}
                )
                yield clue.finding.model_copy(
                    update={"component": clue.component, "identity": clue.identity, "incident": incident}
                )

    def incidents(self, plan: Plan, diagnoses: Mapping[str, Diagnosis], fleet: Fleet) -> Iterator[Incident]:
        decision, mandate = plan.decision, self._state.mandates.get(plan.id)
        steps = [step.kind for step in plan.steps]
        signature = digest(
            plan.incidents[0],
            decision.when,
            steps,
            decision.nodes,
            decision.spares,
            decision.targets,
            plan.jobs,
        )
        approval = mandate.approval if mandate else None
        for id in plan.incidents:
            diagnosis, case = diagnoses[id], self._state.cases.get(id)
            anchor = diagnosis.root.finding.id
            fields = _account(diagnosis, fleet) | {
                "revision": case.incident.revision + (case.plan != signature) if case else 1,
                "action": plan.id if plan.state else None,
                "action_state": plan.state,
                "action_detail": plain(plan.detail),
            }
            if case and not _is_news(case.incident, plan, approval) and self._may_stand(case, fields):
                if case.anchor != anchor:
                    self._state.cases[id] = case.model_copy(update={"anchor": anchor})
                continue
            prices = _prices(decision)
            if case and case.plan == signature and plan.state and _asks_otherwise(case, prices, approval):
                fields["revision"] = case.incident.revision + 1
            if case and fields["revision"] == case.incident.revision:
                prices = {name: min(usd, case.prices.get(name, usd)) for name, usd in prices.items()}
            incident = Incident(
                cluster=self._cluster,
                time=self._now,
                id=id,
                sequence=case.incident.sequence + 1 if case else 1,
                decision=fitted_decision(decision),
                approval=approval,
                **fields,
            )
            since = case.since if case else self._now
            self._state.cases[id] = Case(
                incident=incident, anchor=anchor, since=since, plan=signature, prices=prices
            )
            yield incident

    def _may_stand(self, case: Case, fields: Mapping[str, Any]) -> bool:
        """Whether the published record will do. A line that only repeats is counted less and less often."""
        old = case.incident
        if _shows(old, fields):
            return True
        shown, symptoms = (
            [amended(one, count=0) for one in all] for all in (old.symptoms, fields["symptoms"])
        )
        if shown != symptoms or not _shows(old, {**fields, "symptoms": old.symptoms}):
            return False
        due = old.time + min(self._review, (old.time - case.since) / 4)
        if due > self._now:
            self.wakes.append(due)
        return due > self._now

    def absorbed(self, diagnoses: Mapping[str, Diagnosis]) -> Iterator[Incident]:
        """Close the incidents that no diagnosis carries on. Call it once the findings have their new ids."""
        for anchor, id in sorted(self._anchored.items()):
            if id in diagnoses:
                continue
            case, evidence = self._state.cases[id], self._state.evidence.get(anchor)
            wider = evidence.incident if evidence else None
            status = "merged" if wider else "expired"  # expired: the policy no longer calls it a fault
            if case.incident.status == "dismissed" or (evidence and evidence.dismissed):
                status = "dismissed"
            if case.incident.status != status or case.incident.action:
                changes = {
                    "status": status,
                    "merged_into": wider,
                    "action": None,
                    "action_state": None,
                    "action_detail": "",
                }
                incident = case.incident.model_copy(
                    update={**changes, "time": self._now, "sequence": case.incident.sequence + 1}
                )
                self._state.cases[id] = case.model_copy(update={"incident": incident})
                yield incident

    def actions(self, plans: Iterable[Plan]) -> Iterator[Action]:
        """Withdrawals come first, so that no reader sees a node in two live plans."""
        published = self._state.actions
        live = {plan.incidents[0]: plan for plan in plans if plan.state}
        ended = sorted(published.keys() - live.keys())
        attempts = self._state.attempts.values() if ended else ()
        cured = {attempt.action for attempt in attempts if attempt.result == "cured"}
        for id in ended:
            if (last := published.pop(id)).state not in FINISHED:
                yield amended(last, time=self._now, state="done" if id in cured else "withdrawn")
        for id, plan in live.items():
            fields: dict[str, Any] = {
                "revision": self._state.cases[id].incident.revision,
                "state": plan.state,
                "when": plan.decision.when,
                "remedy": plan.decision.remedy,
                "steps": plan.steps,
            }
            if id not in published or not _shows(published[id], fields):
                action = published[id] = Action(cluster=self._cluster, time=self._now, id=id, **fields)
                yield from in_parts(action, plan.incidents, plan.decision, plan.jobs)


def _account(diagnosis: Diagnosis, fleet: Fleet) -> dict[str, Any]:
    """The fields of an incident that owe nothing to its plan."""
    return diagnosis.account | {"location": locate(diagnosis.cause.component, fleet)}


def _shows(record: Incident | Action, fields: Mapping[str, object]) -> bool:
    return fields.items() <= vars(record).items()


def _prices(decision: Decision) -> dict[str, float]:
    """The allowed options' own costs, in the order in which they are numbered."""
    return {f"{one.when}/{one.remedy}": one.stake_usd for one in decision.options if one.allowed}


def _asks_otherwise(case: Case, prices: Mapping[str, float], approval: Approval | None) -> bool:
    """Whether an answer to the published revision could now mean something that its author did not see."""
    before = case.incident.approval
    if list(prices) != list(_prices(case.incident.decision)):
        return True
    if before and approval and approval.answer is None and (before.answer or before.about != approval.about):
        return True
    answered = approval is not None and approval.answer == "approved"
    return not answered and any(usd > case.prices.get(name, usd) * LAPSES for name, usd in prices.items())


def _is_news(old: Incident, plan: Plan, approval: Approval | None) -> bool:
    """Whether a plan's question, its answer or its price is no longer as it was published."""
    if old.decision is plan.decision and old.approval is approval:
        return False
    before, after = old.decision.options[0], plan.decision.options[0]
    prices = [(before.total_usd, after.total_usd)]
    if approval and approval.answer is None:  # an approval is of the price that was shown
        prices.append((before.stake_usd, after.stake_usd))
    if plan.state == "running":  # its options keep the prices that it began with
        prices.append((old.decision.waiting_usd_per_hour, plan.decision.waiting_usd_per_hour))
    asked = [one and amended(one, reason="") for one in (old.approval, approval)]  # a reason quotes prices
    return (
        asked[0] != asked[1]
        or old.decision.needs_approval != plan.decision.needs_approval
        or any(abs(b - a) > _REPRICED * a for a, b in prices)
    )

"""Give diagnoses ids that last, and publish what has changed."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.decide.approval import LAPSES
from heeler.agents.decide.planner import Plan
from heeler.agents.execute.dossiers import locate
from heeler.agents.history.unexplained import TemplateIndex
from heeler.agents.state.store import PublishedIncident
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import finding_records, incident_records
from heeler.events.inbox import Finding
from heeler.events.incidents import Action, Approval, Decision, Incident
from heeler.events.plan_state import TRANSITIONS, PlanEvent, PlanState
from heeler.events.record import amended, digest, plain
from heeler.events.size_limits import fitted_decision, in_parts
from heeler.topology.fleet import Fleet

_REPRICED = 0.10  # a price that moves by less than this share is not worth a record
_MANY_CLOSED = 32


class IncidentPublisher:
    """Publishes one tick's findings, incidents and actions."""

    def __init__(self, cluster: str, context: TickContext) -> None:
        self._state, self._cluster, self._now = context.state, cluster, context.now
        self._review = context.policy.correlation.review
        self._templates = TemplateIndex(context.state, context.fleet, context.policy)
        self._anchored = {
            published.anchor: id
            for id, published in context.state.incidents.items()
            if not published.incident.merged_into
        }

    def is_published(self, diagnosis: Diagnosis) -> bool:
        return any(finding.raw.id in self._anchored for finding in diagnosis.findings)

    def identify(self, diagnoses: Iterable[Diagnosis]) -> dict[str, Diagnosis]:
        """Key the diagnoses by incident id, in the order in which they opened."""
        incidents = self._state.incidents
        named: dict[str, Diagnosis] = {}
        for diagnosis in diagnoses:
            root = diagnosis.root.raw.id
            earlier = [self._anchored[c.raw.id] for c in diagnosis.findings if c.raw.id in self._anchored]
            if earlier:
                named[self._anchored.get(root) or min(earlier, key=lambda id: (incidents[id].since, id))] = (
                    diagnosis
                )
            else:
                fresh = (f"inc-{digest(self._cluster, root, attempt)[:10]}" for attempt in count())
                named[next(id for id in fresh if id not in incidents and id not in named)] = diagnosis
        queue = {
            id: (incidents[id].since if id in incidents else self._now, named[id].root.order) for id in named
        }
        return {id: named[id] for id in sorted(named, key=queue.__getitem__)}

    def at_rest(
        self, diagnoses: Mapping[str, Diagnosis], fleet: Fleet, last_tick: datetime | None
    ) -> set[str]:
        """The closed incidents that stand as they were published.

        Many closed incidents would slow every tick. Those whose status, cause and findings are the same are
        then compared in full only at the first tick of each minute.
        """
        incidents = self._state.incidents
        busy = {remediation.action for remediation in self._state.remediations.values()}
        closed = {
            id: (incidents[id].incident, one)
            for id, one in diagnoses.items()
            if one.status != "open" and id in incidents and id not in busy
            if incidents[id].incident.action is None and incidents[id].anchor == one.root.raw.id
        }
        minute = self._now.replace(second=0, microsecond=0)
        defers_comparison = len(closed) >= _MANY_CLOSED and last_tick is not None and last_tick >= minute
        if defers_comparison:
            self._state.wake_at(minute + timedelta(minutes=1))
        return {
            id
            for id, (incident, one) in closed.items()
            if (defers_comparison and self._seems_unchanged(incident, one))
            or _shows(incident, self._account(one, fleet))
        }

    def _seems_unchanged(self, incident: Incident, diagnosis: Diagnosis) -> bool:
        stored = (self._state.evidence[finding.raw.id] for finding in diagnosis.findings)
        return (incident.status, incident.cause) == (diagnosis.status, diagnosis.cause) and all(
            one.published and one.incident == incident.id for one in stored
        )

    def findings(self, findings: Iterable[EnrichedFinding], incident: str | None) -> Iterator[Finding]:
        for finding in findings:
            evidence = self._state.evidence[finding.raw.id]
            if not evidence.published or evidence.incident != incident:
                finding_records.change(self._state, finding.raw.id, published=True, incident=incident)
                yield finding.raw.model_copy(
                    update={
                        "component": finding.component,
                        "identity": finding.identity,
                        "incident": incident,
                    }
                )

    def incidents(self, plan: Plan, diagnoses: Mapping[str, Diagnosis], fleet: Fleet) -> Iterator[Incident]:
        decision, plan_record = plan.decision, self._state.plan_records.get(plan.id)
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
        approval = plan_record.approval if plan_record else None
        for id in plan.incidents:
            diagnosis, published = diagnoses[id], self._state.incidents.get(id)
            anchor = diagnosis.root.raw.id
            fields = self._account(diagnosis, fleet) | {
                "revision": published.incident.revision + (published.plan != signature) if published else 1,
                "action": plan.id if plan.state else None,
                "action_state": plan.state,
                "action_detail": plain(plan.detail),
            }
            if (
                published
                and not _is_news(published.incident, plan, approval)
                and self._may_stand(published, fields)
            ):
                if published.anchor != anchor:
                    incident_records.save(self._state, published.model_copy(update={"anchor": anchor}))
                continue
            prices = _prices(decision)
            if (
                published
                and published.plan == signature
                and plan.state
                and _asks_otherwise(published, prices, approval)
            ):
                fields["revision"] = published.incident.revision + 1
            if published and fields["revision"] == published.incident.revision:
                prices = {name: min(usd, published.prices.get(name, usd)) for name, usd in prices.items()}
            incident = Incident(
                cluster=self._cluster,
                time=self._now,
                id=id,
                sequence=published.incident.sequence + 1 if published else 1,
                decision=fitted_decision(decision),
                approval=approval,
                **fields,
            )
            since = published.since if published else self._now
            incident_records.save(
                self._state,
                PublishedIncident(
                    incident=incident, anchor=anchor, since=since, plan=signature, prices=prices
                ),
            )
            yield incident

    def _account(self, diagnosis: Diagnosis, fleet: Fleet) -> dict[str, Any]:
        """The fields of an incident that owe nothing to its plan."""
        nodes = diagnosis.nodes or diagnosis.blast.nodes
        return diagnosis.account | {
            "location": locate(diagnosis.cause.component, fleet),
            "unexplained": self._templates.nearby(nodes, diagnosis.opened_at),
        }

    def _may_stand(self, published: PublishedIncident, fields: Mapping[str, Any]) -> bool:
        """Whether the published record will do. A line that only repeats is counted less and less often."""
        old = published.incident
        if _shows(old, fields):
            return True
        shown, symptoms = (
            [amended(one, count=0) for one in all] for all in (old.symptoms, fields["symptoms"])
        )
        if shown != symptoms or not _shows(old, {**fields, "symptoms": old.symptoms}):
            return False
        due = old.time + min(self._review, (old.time - published.since) / 4)
        if due > self._now:
            self._state.wake_at(due)
        return due > self._now

    def absorbed(self, diagnoses: Mapping[str, Diagnosis]) -> Iterator[Incident]:
        """Close the incidents that no diagnosis carries on. Call it once the findings have their new ids."""
        for anchor, id in sorted(self._anchored.items()):
            if id in diagnoses:
                continue
            published, evidence = self._state.incidents[id], self._state.evidence.get(anchor)
            wider = evidence.incident if evidence else None
            status = "merged" if wider else "expired"  # expired: the policy no longer calls it a fault
            if published.incident.status == "dismissed" or (evidence and evidence.dismissed):
                status = "dismissed"
            if published.incident.status != status or published.incident.action:
                changes = {
                    "status": status,
                    "merged_into": wider,
                    "action": None,
                    "action_state": None,
                    "action_detail": "",
                }
                incident = published.incident.model_copy(
                    update={**changes, "time": self._now, "sequence": published.incident.sequence + 1}
                )
                incident_records.replace(self._state, incident)
                yield incident

    def actions(self, plans: Iterable[Plan]) -> Iterator[Action]:
        """Publish the plans that have changed.

        Withdrawals come first, so that no reader sees a node in two live plans.
        """
        published = self._state.actions
        live = {plan.incidents[0]: plan for plan in plans if plan.state}
        ended = sorted(published.keys() - live.keys())
        attempts = self._state.attempts.values() if ended else ()
        cured = {attempt.action for attempt in attempts if attempt.result == "cured"}
        for id in ended:
            last, event = published.pop(id), PlanEvent.CURED if id in cured else PlanEvent.NOT_NEEDED
            if state := TRANSITIONS[PlanState(last.state)].get(event):
                yield amended(last, time=self._now, state=state)
        for id, plan in live.items():
            fields: dict[str, Any] = {
                "revision": self._state.incidents[id].incident.revision,
                "state": plan.state,
                "when": plan.decision.when,
                "remedy": plan.decision.remedy,
                "steps": plan.steps,
            }
            if id not in published or not _shows(published[id], fields):
                action = published[id] = Action(cluster=self._cluster, time=self._now, id=id, **fields)
                yield from in_parts(action, plan.incidents, plan.decision, plan.jobs)


def _shows(record: Incident | Action, fields: Mapping[str, object]) -> bool:
    return fields.items() <= vars(record).items()


def _prices(decision: Decision) -> dict[str, float]:
    """The allowed options' own costs, in the order in which they are numbered."""
    return {f"{one.when}/{one.remedy}": one.stake_usd for one in decision.options if one.allowed}


def _asks_otherwise(
    published: PublishedIncident, prices: Mapping[str, float], approval: Approval | None
) -> bool:
    """Whether an answer to the published revision could now mean something that its author did not see."""
    before = published.incident.approval
    if list(prices) != list(_prices(published.incident.decision)):
        return True
    if before and approval and approval.answer is None and (before.answer or before.about != approval.about):
        return True
    answered = approval is not None and approval.answer == "approved"
    return not answered and any(
        usd > published.prices.get(name, usd) * LAPSES for name, usd in prices.items()
    )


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

"""One pass over an audit trail, keeping what reviews and reports are made from."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from heeler.agents.state.audit_snapshot import backlog
from heeler.agents.state.stored_policy import LaterRelease, stored_policy
from heeler.errors import BadInput, HeelerError, explain
from heeler.events.audit import AuditRecord, heard_at
from heeler.events.commands import Opinion, Reply
from heeler.events.effects import Effect, Treatment
from heeler.events.inbox import Configuration, Dated, Finding, Recovery
from heeler.events.incidents import Incident
from heeler.events.listings import Repeat
from heeler.policies.catalogue import Fault
from heeler.policies.policy import Policy, Prices, load_policy, packaged_policy
from heeler.topology import hostlist
from heeler.views.past import usage
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import EVER, Span, month_span

AFTERMATH = timedelta(days=1)  # how far past its subject a trail is read, for the restarts that follow
# A collector reports every few minutes, and an open incident is reviewed hourly.
_SILENCE = timedelta(hours=6)


class History:
    def __init__(
        self, records: Iterable[AuditRecord], until: datetime = EVER, about: str | None = None
    ) -> None:
        """It reads to the aftermath of `until`, or of the close of the incident that it is `about`."""
        self.cluster = ""
        self.span = Span(EVER, EVER)  # in which the owner heard these records
        self.unseen: list[Span] = []  # in which it heard nothing at all, in order
        self.past_incidents: dict[str, PastIncident] = {}
        self.usage = usage.Usage()
        self.policies: list[tuple[datetime, str, Policy]] = []  # each with its release
        self.replies: list[tuple[Reply, str]] = []  # each with its command's note
        self.boots: dict[str, list[datetime]] = defaultdict(list)
        self.opinions: dict[str, Opinion] = {}
        self._recoveries: dict[tuple[str, str, str], list[datetime]] = defaultdict(list)
        self._findings: dict[str, Finding] = {}
        self._effects: dict[str, list[Effect]] = defaultdict(list)
        self._treatments: dict[str, list[Treatment]] = defaultdict(list)
        self._heard: dict[str, Any] = {}
        self._parts: list[AuditRecord] | None = []  # of a snapshot; None once no snapshot is needed
        self._defaults = packaged_policy()
        self.read_on(records, until, about)
        if self.span.start == EVER:
            raise BadInput("the audit trail has no records")

    def read_on(
        self, records: Iterable[AuditRecord], until: datetime = EVER, about: str | None = None
    ) -> None:
        """Take in the records that follow those that it has."""
        for entry in records:
            try:
                if (time := heard_at(entry)) and time - AFTERMATH > min(until, self._quiet_since(about)):
                    self.span = Span(min(self.span.start, time), time)
                    break
                self._take(entry, time)
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                # Its hash shows that it is as it was written, and not that it was written well.
                raise HeelerError(
                    f"this release cannot read record {entry.sequence}: {explain(error)}"
                ) from error
        self._bind()

    def policy(self, at: datetime) -> Policy:
        index = bisect_right(self.policies, at, key=lambda entry: entry[0])
        return self.policies[max(index - 1, 0)][2] if self.policies else self._defaults

    def fault(self, finding: Finding) -> Fault | None:
        return self.policy(finding.received).faults.get(finding.fault)

    def recovery(self, finding: Finding) -> datetime:
        """When its source took it back."""
        subject = finding.component.node or finding.component.id
        times = self._recoveries.get((subject, finding.fault, finding.sensor), ())
        return min((time for time in times if time > finding.time), default=EVER)

    def heir(self, id: str) -> PastIncident | None:
        """An incident, or the one that absorbed it."""
        past_incident, passed = self.past_incidents.get(id), {id}
        while (
            past_incident
            and (wider := past_incident.latest.merged_into) in self.past_incidents
            and wider not in passed
        ):
            past_incident = self.past_incidents[wider]
            passed.add(wider)
        return past_incident

    def month(self, month: str | None, losses: Iterable[Span] = ()) -> tuple[str, Span]:
        """A month, by default the latest, and as much of it as the trail covers.

        An incident's `losses` can begin before the trail does, as work that was rolled back did.
        """
        month = month or f"{self.span.end:%Y-%m}"
        start = min([self.span.start, *(span.start for span in losses)])
        period = month_span(month).within(Span(start, self.span.end))
        if not period.hours:
            raise BadInput(f"the audit trail has nothing from {month}")
        return month, period

    def _quiet_since(self, id: str | None) -> datetime:
        past_incident = self.heir(id) if id else None
        if past_incident is None or past_incident.latest.status == "open":
            return EVER
        nodes = {one.node: one for action in past_incident.actions for one in self._treatments[action]}
        return EVER if any(one.closed for one in nodes.values()) else past_incident.latest.time

    def _take(self, entry: AuditRecord, heard: datetime | None) -> None:
        self.cluster = entry.cluster
        if entry.sequence == 1:
            self._parts = None
        try:
            if heard:
                start, end = self.span
                if start != EVER and heard - end > _SILENCE:
                    self.unseen.append(Span(end, heard))
                self.span = Span(heard, heard) if start == EVER else Span(start, max(end, heard))
                self._hear(entry.record)
            elif entry.direction == "out":
                self._conclude(entry.record, entry.sequence)
            elif self._parts is not None:
                self._catch_up(entry, self._parts)
        except ValueError as error:
            raise BadInput(f"this release cannot read record {entry.sequence}: {explain(error)}") from None

    def _hear(self, record: dict[str, Any]) -> None:
        self._heard = record
        match record["type"]:
            case "configuration":
                self._configure(Configuration.model_validate(record))
            case "snapshot":
                repeats = [Repeat.model_validate(one) for one in record.get("repeats", ())]
                self.usage.learn_repeats(repeats, self.policy(EVER))
                for dated in (one for one in record["facts"] if one["fact"]["type"] in usage.FACTS):
                    self.usage.learn(Dated.model_validate(dated), self.policy(EVER))
            case "recovery":
                self._recover(Recovery.model_validate(record))

    def _conclude(self, record: dict[str, Any], sequence: int) -> None:
        match record["type"]:
            case "finding":
                self._findings.pop(record["id"], None)
                if record["incident"]:
                    self._findings[record["id"]] = Finding.model_validate(record)
            case "incident":
                self._publish(Incident.model_validate(record), sequence)
            case "effect":
                self._effects[record["action"]].append(effect := Effect.model_validate(record))
                if (effect.kind, effect.state) == ("move_job", "done") and effect.job:
                    self.usage.learn_move(effect.job, self._asked(effect))
            case "treatment":
                self._treatments[record["action"]].append(Treatment.model_validate(record))
            case "reply":
                self.replies.append((Reply.model_validate(record), self._heard.get("note", "")))
                if record["accepted"] and self._heard.get("type") == "removal":
                    for node in hostlist.expand(self._heard["nodes"]):
                        self.usage.learn_departure(node, self.replies[-1][0].time)
                if record["accepted"] and self._heard.get("type") == "opinion":
                    self.opinions[record["incident"]] = Opinion.model_validate(self._heard)

    def _asked(self, effect: Effect) -> datetime:
        """When an effect was claimed. The job's next run can begin before the outcome is in."""
        claims = (one for one in reversed(self._effects[effect.action]) if one.state == "claimed")
        return next((one.time for one in claims if one.id == effect.id), effect.time)

    def _configure(self, record: Configuration) -> None:
        policy = _policy_of(record)
        self.policies.append((record.time, record.release, policy))
        self.policies.sort(key=lambda entry: entry[0])

    def _recover(self, recovery: Recovery) -> None:
        node = self.usage.machines.name(recovery.node)
        if recovery.fault:
            self._recoveries[node, recovery.fault, recovery.sensor].append(recovery.time)
        elif not recovery.source:
            self.boots[node].append(recovery.time)

    def _publish(self, incident: Incident, sequence: int) -> None:
        self.past_incidents.setdefault(incident.id, PastIncident(incident, [], sequence)).add(incident)

    def _catch_up(self, entry: AuditRecord, parts: list[AuditRecord]) -> None:
        """Take in the trail's first snapshot.

        A trail that has lost its start, or is read from its middle, has the rest in its first snapshot.
        """
        parts[:] = [entry] if entry.begins_state else [*parts, entry]
        if len(parts) != entry.record["parts"] or not parts[0].begins_state:
            return
        with suppress(ValueError, KeyError):  # it is another release's, and the next may do
            earlier, self._parts = backlog(parts), None
            for configuration in earlier.configurations:
                self._configure(configuration)
            for dated in earlier.facts:
                self.usage.learn(dated, self.policy(EVER))
            for recovery in earlier.recoveries:
                self._recover(recovery)
            for finding in earlier.findings:
                self._findings.setdefault(finding.id, finding)
            for incident in earlier.incidents:
                if incident.id not in self.past_incidents:
                    self._publish(incident, entry.sequence)
            for treatment in [one for one in earlier.treatments if one.action not in self._treatments]:
                self._treatments[treatment.action].append(treatment)

    def _bind(self) -> None:
        self.usage.take_stock()
        for one in self.past_incidents.values():
            one.take_stock()
        for finding in sorted(self._findings.values(), key=lambda finding: (finding.time, finding.id)):
            if past_incident := self.past_incidents.get(finding.incident or ""):
                past_incident.findings.append(finding)
        for past_incident in self.past_incidents.values():
            if (heir := self.heir(past_incident.id)) and heir is not past_incident:
                heir.actions |= past_incident.actions
                heir.jobs |= past_incident.jobs
                heir.nodes |= past_incident.nodes
        for past_incident in self.past_incidents.values():
            past_incident.nodes = past_incident.nodes or set(
                filter(None, (one.component.node for one in past_incident.findings))
            )
            actions = sorted(past_incident.actions)
            past_incident.effects = sorted(
                (e for id in actions for e in self._effects[id]), key=lambda e: e.time
            )
            treatments = (one for id in actions for one in self._treatments[id])
            past_incident.treatments = sorted(treatments, key=lambda one: one.sequence)


def _policy_of(record: Configuration) -> Policy:
    try:
        return stored_policy(record)
    except LaterRelease:  # what accounts need most is still there
        given: Any = record.policy.get("prices", {})
        prices = {key: given[key] for key in Prices.model_fields if key in given}
        return load_policy({"mode": record.policy.get("mode"), "prices": prices})

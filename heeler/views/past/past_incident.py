"""All that a trail says of one incident."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from heeler.events.effects import Effect, Treatment
from heeler.events.inbox import Finding
from heeler.events.incidents import Incident
from heeler.policies.remedies import DONE_TO_NODE
from heeler.views.past.spans import EVER, Span

_REMEDIES = (*DONE_TO_NODE, "ticket")


@dataclass(eq=False)
class PastIncident:
    """What is worked out from it is kept until `take_stock`."""

    latest: Incident
    turns: list[Incident]  # each record that told more than a new price or count
    sequence: int  # of the audit record that first told of it
    nodes: set[str] = field(default_factory=set)  # those that it was ever about
    jobs: set[str] = field(default_factory=set)  # those that it ever reached
    actions: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)  # in time order
    effects: list[Effect] = field(default_factory=list)
    treatments: list[Treatment] = field(default_factory=list)
    _named: set[str] = field(default_factory=set)  # the nodes that its own records have named

    @property
    def id(self) -> str:
        return self.latest.id

    @property
    def published(self) -> datetime:
        return self.turns[0].time

    @cached_property
    def span(self) -> Span:
        """The time from its first sign until it last closed."""
        closed = EVER
        for turn in self.turns:
            closed = EVER if turn.status == "open" else min(closed, turn.time)
        return Span(self.latest.opened_at, closed)

    @cached_property
    def acted(self) -> bool:
        return any(effect.state == "done" for effect in self.effects)

    @cached_property
    def decided(self) -> Incident:
        """The record that made the choice which was last carried out or, if none was, which stood last."""
        claimed = [one for one in self.effects if one.kind != "contain" and one.state == "claimed"]
        remedies = [one.time for one in claimed if one.kind in _REMEDIES]
        until = max(remedies) if remedies else min((one.time for one in claimed), default=EVER)
        *earlier, chosen = [t for t in self.turns if t.status == "open" and t.time <= until] or self.turns[:1]
        # An approval was of one revision's prices.
        while earlier and _choice(earlier[-1]) == _choice(chosen):
            if chosen.approval and chosen.approval.answer and earlier[-1].revision != chosen.revision:
                break
            chosen = earlier.pop()
        return chosen

    @cached_property
    def findings_on(self) -> dict[str | None, list[Finding]]:
        found = defaultdict(list)
        for finding in self.findings:
            found[finding.component.node].append(finding)
        return dict(found)

    @cached_property
    def effects_on(self) -> dict[str | None, list[Effect]]:
        """By job."""
        found = defaultdict(list)
        for effect in self.effects:
            found[effect.job].append(effect)
        return dict(found)

    def take_stock(self) -> None:
        """Drop what was worked out, and what was taken from findings and from absorbed incidents."""
        for name in ("span", "acted", "decided", "findings_on", "effects_on"):
            vars(self).pop(name, None)
        self.findings, self.nodes = [], set(self._named)

    def add(self, incident: Incident) -> None:
        if not self.turns or _gist(incident) != _gist(self.turns[-1]):
            self.turns.append(incident)
        self.latest, decision = incident, incident.decision
        self._named.update(decision.nodes, decision.targets, filter(None, [incident.cause.component.node]))
        self.jobs.update(incident.blast_radius.jobs)
        self.actions.update(filter(None, [incident.action]))


def _choice(incident: Incident) -> tuple[str, str]:
    return incident.decision.when, incident.decision.remedy


def _gist(incident: Incident) -> tuple[object, ...]:
    cause, blast = incident.cause, incident.blast_radius
    plan = incident.revision, _choice(incident), incident.action_state, incident.approval
    return incident.status, cause.kind, cause.component, blast.jobs, plan

"""An owner's state: all that it must store to carry on as if it had never stopped."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from pydantic import Field

from heeler.agents.state.rows import (
    Attempt,
    ExternalChange,
    NodeMark,
    NodeRemediation,
    PaceRecord,
    PastFault,
    PlanRecord,
    Repair,
    ReturnedGpu,
    Spend,
    Stamp,
    Tally,
    TaskState,
    TemplateRecord,
)
from heeler.agents.state.table import Index, Table
from heeler.errors import HeelerError, explain
from heeler.events.commands import Memo, Pause, Reply, Silence
from heeler.events.inbox import Configuration, Dated, Finding, Quarantine, Recovery
from heeler.events.incidents import Action, Incident
from heeler.events.record import Model
from heeler.policies.catalogue import Fault
from heeler.topology.nodes import short_name

ONLY = ""  # the key in a table of one row


class Row(NamedTuple):
    table: str
    key: str
    value: str | None  # JSON, or None for a row that is gone


class Progress(Model):
    version: Literal[1] = 1
    now: datetime | None = None  # the latest tick
    due: datetime | None = None  # when the next is wanted
    sequence: int = 0
    segment: int = 0
    head: str = ""  # the hash of the latest audit record
    treatments: int = 0  # how many have been published
    forgets_from: datetime | None = None  # after a long gap between ticks, the clock may be wrong


class StoredFinding(Model):
    finding: Finding
    arrived: datetime  # when its first copy was received: settling counts from here
    incident: str | None = None
    published: bool = False
    unattended: datetime | None = None  # since when Heeler has not been free to act on it
    planned: bool = False  # it began during maintenance, or while a person had the node drained
    dismissed: str | None = None  # the incident under which it was set aside
    worked: datetime | None = None  # the start of later work that ran well on its part

    @property
    def placed(self) -> Finding:
        """The finding. A tenant's finding also names the incident that has taken it."""
        finding = self.finding
        return finding.model_copy(update={"incident": self.incident}) if finding.tenant else finding


class StoredFact(Model):
    dated: Dated
    received: datetime


class PublishedIncident(Model):
    """An incident as it was last published."""

    incident: Incident
    anchor: str  # the finding that the id stays with
    since: datetime  # the first publication, which is its place in the queue for budget and spares
    plan: str  # a digest of its steps and targets
    prices: dict[str, float] = Field(default_factory=dict)  # each option's lowest own cost in this revision


class Quarantined(Model):
    """The rows that the owner failed on."""

    record: Quarantine
    evidence: dict[str, StoredFinding]
    remediations: tuple[NodeRemediation, ...]
    published: PublishedIncident | None
    plan_record: PlanRecord | None


class State:
    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.progress = Table(Progress)
        self.configuration = Table(Configuration)
        self.facts = Table(StoredFact)
        self.evidence = Table(StoredFinding)
        self.recoveries = Table(Recovery)
        self.past_faults = Table(PastFault)  # kept for the hazard, and to recognise lemons and cohorts
        self.tallies = Table(Tally)  # by fault, and remedy or warning
        self.incidents = Table(PublishedIncident)
        self.actions = Table(Action)  # the live ones, without their lists of names
        self.plan_records = Table(PlanRecord)  # by action
        self.spending = Table(Spend)
        self.remediations = Table(NodeRemediation)  # by node, as are the next three
        self.external_changes = Table(ExternalChange)
        self.validated = Table(Stamp)
        self.replacements = Table(Stamp)  # new rented nodes that are still to be validated
        self.tasks = Table(TaskState)
        self.attempts = Table(Attempt)
        self.marks = Table(NodeMark)
        self.replies = Table(Reply)  # to the commands that were accepted, so that a repeat is known
        self.pauses = Table(Pause)
        self.memos = Table(Memo)
        self.quarantined = Table(Quarantined)
        self.own_incidents = Table(Incident)
        self.retired = Table(Fault)  # rows of the catalogue that the policy no longer has
        self.renewals = Table(Dated)  # in no audit record yet, and so not yet known
        self.renewals_due = Table(Stamp)
        self.templates = Table(TemplateRecord)
        self.returned_gpus = Table(ReturnedGpu)  # by serial number, and by UUID
        self.silences = Table(Silence)
        self.repairs = Table(Repair)
        self.paces = Table(PaceRecord)
        # The keys are stored, so they stay as they are when an attribute is renamed.
        self._tables: dict[str, Table[Any]] = {
            "progress": self.progress,
            "configuration": self.configuration,
            "known": self.facts,
            "evidence": self.evidence,
            "recoveries": self.recoveries,
            "strikes": self.past_faults,
            "tallies": self.tallies,
            "cases": self.incidents,
            "actions": self.actions,
            "mandates": self.plan_records,
            "spending": self.spending,
            "charts": self.remediations,
            "overrules": self.external_changes,
            "validated": self.validated,
            "replacements": self.replacements,
            "tasks": self.tasks,
            "attempts": self.attempts,
            "marks": self.marks,
            "replies": self.replies,
            "pauses": self.pauses,
            "memos": self.memos,
            "quarantined": self.quarantined,
            "own_incidents": self.own_incidents,
            "retired": self.retired,
            "renewals": self.renewals,
            "renewals_due": self.renewals_due,
            "templates": self.templates,
            "silences": self.silences,
            "repairs": self.repairs,
            "paces": self.paces,
            "returned_gpus": self.returned_gpus,
        }
        # These spare a tick the weeks of history that have nothing to do with its incidents.
        self.evidence_on = Index(self.evidence, lambda one: short_name(one.finding.component.node or ""))
        self.facts_at = Index(self.facts, lambda one: one.dated.time)
        self.departures = Index(self.facts, lambda one: one.dated.fact.type == "departure")
        self.recoveries_on = Index(self.recoveries, lambda one: short_name(one.node))
        self.attempts_on = Index(self.attempts, lambda one: one.node)
        self.repairs_on = Index(self.repairs, lambda one: one.node)
        self.open_repairs = Index(self.repairs, lambda one: one.closed is None)
        self.attempts_to_tally = Index(self.attempts, lambda one: one.is_trial and one.held is None)
        self.past_faults_on = Index(self.past_faults, lambda one: one.component.node)
        self.past_faults_of_kind = Index(self.past_faults, lambda one: one.fault)
        self.past_faults_of_part = Index(self.past_faults, lambda one: one.identity or one.component.type)
        for table, key, value in rows:
            if table not in self._tables:
                raise HeelerError(f"the owner's state is from a later Heeler: it has the table {table!r}")
            try:
                if value is not None:
                    self._tables[table].load(key, value)
            except ValueError as error:
                raise HeelerError(f"the owner's table {table!r} cannot be read: {explain(error)}") from None

    @property
    def pause(self) -> Pause | None:
        return self.pauses.get(ONLY)

    @property
    def current_progress(self) -> Progress:
        return self.progress.get(ONLY) or Progress()

    def update_progress(self, **changes: object) -> None:
        self.progress[ONLY] = self.current_progress.model_copy(update=changes)

    @property
    def last_tick(self) -> datetime | None:
        return self.current_progress.now

    @property
    def sequence(self) -> int:
        """The number of the latest audit record."""
        return self.current_progress.sequence

    @property
    def due(self) -> datetime | None:
        """When the next tick is wanted."""
        held = self.renewals_due.get(ONLY)
        return min(filter(None, (self.current_progress.due, held.time if held else None)), default=None)

    def wake_at(self, time: datetime) -> None:
        """Ask for a tick by that time."""
        if (due := self.due) is None or time < due:
            self.update_progress(due=time)

    def is_behind(self, now: datetime, by: timedelta) -> bool:
        """Whether a tick is overdue by so much, as after the service has been stopped."""
        due = self.current_progress.due
        return due is not None and now - due > by

    def quarantine_of(self, node: str) -> str | None:
        return next((id for id, row in self.quarantined.items() if node in row.record.nodes), None)

    def tables(self) -> Iterable[Table[Any]]:
        return self._tables.values()

    def count(self) -> int:
        """The next treatment's `sequence`."""
        self.update_progress(treatments=self.current_progress.treatments + 1)
        return self.current_progress.treatments

    def copy(self) -> "State":
        copied = State()
        for table, own in zip(copied.tables(), self.tables(), strict=True):
            table.fill_from(own)
        return copied

    def rows(self) -> list[Row]:
        return [Row(name, *row) for name, table in self._tables.items() for row in table.rows()]

    def take_changes(self) -> list[Row]:
        return [Row(name, *change) for name, table in self._tables.items() for change in table.take_changes()]

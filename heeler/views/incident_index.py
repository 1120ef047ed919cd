"""Incidents by what people look for. Its rows are narrow, so that a search of them all stays quick."""

import sqlite3
from datetime import datetime
from typing import NamedTuple

from heeler.events.incidents import Incident
from heeler.events.record import Model, Time, digest
from heeler.views import search_words
from heeler.wording import named_part

SCHEMA = """
CREATE TABLE register (
    first INTEGER PRIMARY KEY, id TEXT, status TEXT, origin TEXT, asking INTEGER, action TEXT, stuck INTEGER,
    hourly REAL, loser TEXT, own_fault INTEGER, state TEXT, opened REAL, changed REAL
);
CREATE INDEX register_by_status ON register (status);
CREATE INDEX register_of_questions ON register (asking) WHERE asking = 1;
CREATE INDEX register_of_troubles ON register (stuck) WHERE stuck = 1;
CREATE INDEX register_by_change ON register (changed);
CREATE TABLE words (first INTEGER PRIMARY KEY, words TEXT);
CREATE TABLE involved (node TEXT, first INTEGER, PRIMARY KEY (node, first)) WITHOUT ROWID;
CREATE TABLE jobs (job TEXT, first INTEGER, PRIMARY KEY (job, first)) WITHOUT ROWID;
CREATE TABLE tenancy (tenant TEXT, first INTEGER, words TEXT, PRIMARY KEY (tenant, first)) WITHOUT ROWID;
CREATE INDEX tenancy_by_incident ON tenancy (first);
"""
_OPERATORS = "status = 'open' AND NOT own_fault"  # the open incidents that are the operator's concern
_LATEST = "SELECT value FROM latest WHERE topic = 'incidents' AND id = ?"
_MOST_OF_A_JOB = 50
_PAGE_BYTES = 16 * 1024 * 1024


class Summary(Model):
    id: str
    status: str
    opened_at: Time
    revision: int
    title: str
    subject: str
    origin: str
    gpus: int
    plan: str
    when: str
    total_usd: float | None
    usd_per_hour: float
    action: str | None
    action_state: str | None
    asking: bool
    changed_at: Time
    silenced: bool
    as_of: Time | None


class Filter(NamedTuple):
    status: str | None = None
    origin: str | None = None
    node: str | None = None
    asking: bool = False
    words: str = ""
    tenant: str | None = None
    state: str | None = None  # of an open incident's plan


class Found(NamedTuple):
    values: list[str]
    next: int | None


class Totals(NamedTuple):
    open: int
    asking: int  # plans, as are the next
    stuck: int
    usd_per_hour: float


def _hourly(incident: Incident) -> float:
    """What it costs now."""
    return incident.decision.waiting_usd_per_hour if incident.status == "open" and not incident.as_of else 0


def summarise(incident: Incident) -> Summary:
    decision = incident.decision
    return Summary(
        id=incident.id,
        status=incident.status,
        opened_at=incident.opened_at,
        revision=incident.revision,
        title=incident.cause.title,
        subject=named_part(incident.cause.component),
        origin=incident.cause.origin,
        gpus=incident.blast_radius.gpus,
        plan=decision.summary,
        when=decision.when,
        total_usd=decision.options[0].total_usd if decision.options else None,
        usd_per_hour=_hourly(incident),
        action=incident.action,
        action_state=incident.action_state,
        asking=is_asking(incident),
        changed_at=incident.time,
        silenced=bool(incident.silences),
        as_of=incident.as_of,
    )


def is_asking(incident: Incident) -> bool:
    return bool(incident.action and incident.approval and incident.approval.answer is None)


class IncidentIndex:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def enter(self, first: int, incident: Incident) -> None:
        """Index an incident.

        `first` is the offset of its first record. A node stays involved if a later plan drops it.
        """
        cause, decision, blast = incident.cause, incident.decision, incident.blast_radius
        nodes = [*filter(None, [cause.component.node]), *decision.nodes, *decision.targets, *decision.spares]
        facts = (incident.status, cause.origin, is_asking(incident), incident.action or incident.id)
        self._db.execute(
            "INSERT OR REPLACE INTO register VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                first,
                incident.id,
                *facts,
                incident.action_state == "stuck",
                _hourly(incident),
                digest(*blast.jobs) if blast.jobs else incident.action or incident.id,
                incident.own_fault,
                incident.action_state if incident.status == "open" else None,
                incident.opened_at.timestamp(),
                incident.time.timestamp(),
            ),
        )
        self._db.execute(
            "INSERT OR REPLACE INTO words VALUES (?, ?)", (first, search_words.for_operators(incident))
        )
        self._db.executemany("INSERT OR IGNORE INTO involved VALUES (?, ?)", ((n, first) for n in nodes))
        jobs = (*blast.jobs, *(one.job for one in incident.jobs))
        self._db.executemany("INSERT OR IGNORE INTO jobs VALUES (?, ?)", ((job, first) for job in jobs))
        self._db.execute("DELETE FROM tenancy WHERE first = ?", (first,))
        self._db.executemany(
            "INSERT OR IGNORE INTO tenancy VALUES (?, ?, ?)",
            ((share.tenant, first, search_words.for_a_tenant(incident, share)) for share in blast.tenants),
        )

    def drop(self, firsts: list[int]) -> None:
        for table in ("register", "tenancy", "words"):
            self._db.executemany(f"DELETE FROM {table} WHERE first = ?", ((first,) for first in firsts))
        for table in ("involved", "jobs"):
            self._db.execute(f"DELETE FROM {table} WHERE first NOT IN (SELECT first FROM register)")

    def of_job(self, job: str) -> list[str]:
        """The latest incidents that have named a job."""
        rows = self._db.execute(
            "SELECT value FROM jobs CROSS JOIN register USING (first)"
            " CROSS JOIN latest ON topic = 'incidents' AND latest.id = register.id"
            " WHERE job = ? ORDER BY jobs.first DESC LIMIT ?",
            (job, _MOST_OF_A_JOB),
        )
        return [value for (value,) in rows]

    def find(self, wanted: Filter, start: int | None, most: int, newest: bool = False) -> Found:
        """Find incidents, in the order of their first records, on which every worker agrees."""
        tables = [*(["tenancy"] if wanted.tenant else []), *(["involved"] if wanted.node else []), "register"]
        words = search_words.sought(wanted.words)
        if words and not wanted.tenant:
            tables.insert(len(tables) - 1, "words")
        lead = tables[0]  # the narrowest
        tests = [
            ("register.status = ?", wanted.status) if wanted.status else ("+register.status != ?", "merged"),
            ("register.status = 'open' AND state = ?", wanted.state or None),
            ("origin = ?", wanted.origin or None),
            ("NOT own_fault AND ?", None if wanted.origin or wanted.tenant or wanted.words else True),
            ("node = ?", wanted.node or None),
            ("tenant = ?", wanted.tenant or None),
            ("asking = 1 AND ?", wanted.asking or None),
            (f"{lead}.first {'<=' if newest else '>='} ?", start),
            *((f"instr({'tenancy' if wanted.tenant else 'words'}.words, ?)", word) for word in words),
            ("0 = ?", 1 if wanted.words.strip() and not words else None),
        ]
        given = [(test, value) for test, value in tests if value is not None]
        direction = "DESC" if newest else "ASC"
        rows = self._db.execute(
            f"SELECT {lead}.first, value FROM {lead} "
            + "".join(f"CROSS JOIN {table} ON {table}.first = {lead}.first " for table in tables[1:])
            + "CROSS JOIN latest ON topic = 'incidents' AND latest.id = register.id "
            + f"WHERE {' AND '.join(test for test, _ in given)} ORDER BY 1 {direction} LIMIT ?",
            (*(value for _, value in given), most + 1),
        )
        values: list[str] = []
        size = 0
        for first, value in rows:
            if len(values) == most or size > _PAGE_BYTES:
                return Found(values, first)
            values.append(value)
            size += len(value)
        return Found(values, None)

    def dearest(self, most: int) -> list[Summary]:
        """The open incidents that cost the most an hour."""
        found = self._summaries(f"{_OPERATORS} ORDER BY hourly DESC, first DESC", (), most)
        return sorted(found, key=lambda one: (one.usd_per_hour, one.opened_at), reverse=True)

    def needing_people(self, most: int) -> list[Summary]:
        """The open incidents whose plans do not go on until somebody acts, the costliest first."""
        waits = "asking OR state IN ('stuck', 'paused', 'held', 'rejected', 'cancelled')"
        found = self._summaries(f"{_OPERATORS} AND ({waits}) ORDER BY hourly DESC", (), most)
        return [one for one in found if not (one.silenced and one.action_state == "held")]

    def opened_since(self, time: datetime, most: int) -> list[Summary]:
        test = "changed >= ? AND opened >= ? AND +status != 'merged' AND NOT own_fault ORDER BY opened DESC"
        return self._summaries(test, (time.timestamp(),) * 2, most)

    def closed_since(self, time: datetime, most: int) -> list[Summary]:
        test = "changed >= ? AND +status NOT IN ('open', 'merged') AND NOT own_fault ORDER BY changed DESC"
        return self._summaries(test, (time.timestamp(),), most)

    def quarantined(self) -> list[Summary]:
        """The open incidents that stand for what the owner failed on."""
        rows = self._db.execute(
            "SELECT value FROM latest WHERE topic = 'incidents'"
            " AND id IN (SELECT id FROM register WHERE stuck = 1)"
            " AND json_extract(value, '$.cause.kind') = 'quarantine'"
            " ORDER BY +first DESC"  # without the +, SQLite reads every incident in the order of an index
        )
        return [summarise(Incident.model_validate_json(value)) for (value,) in rows]

    def totals(self) -> Totals:
        """The open incidents' totals.

        Incidents that share a plan share its price, and plans that stop the same jobs lose them once.
        """
        columns = "count(*) AS n, max(hourly) AS hourly, loser"
        plans = f"SELECT {columns} FROM register WHERE {_OPERATORS} GROUP BY action"
        losers = f"SELECT total(n) AS n, max(hourly) AS hourly FROM ({plans}) GROUP BY loser"
        open, hourly = self._db.execute(f"SELECT total(n), total(hourly) FROM ({losers})").fetchone()
        return Totals(int(open), self._plans("asking"), self._plans("stuck"), round(hourly, 2))

    def _summaries(self, test: str, values: tuple[object, ...], most: int) -> list[Summary]:
        ids = self._db.execute(f"SELECT id FROM register WHERE {test} LIMIT ?", (*values, most)).fetchall()
        rows = (self._db.execute(_LATEST, id).fetchone() for id in ids)
        return [summarise(Incident.model_validate_json(value)) for (value,) in rows]

    def _plans(self, flag: str) -> int:
        (count,) = self._db.execute(
            f"SELECT count(DISTINCT action) FROM register WHERE {flag} = 1 AND NOT own_fault"
        ).fetchone()
        return int(count)

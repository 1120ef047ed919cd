"""The embedded runtime. A record's offset, the state that it changed and its outputs commit together."""

import logging
from collections.abc import Sequence
from datetime import datetime

from heeler.agents.detect.detector import Detector
from heeler.agents.owner import Owner, configuration
from heeler.agents.state.store import Row, State
from heeler.errors import HeelerError
from heeler.events.audit import AuditRecord
from heeler.events.inbox import InboxRecord, Tick
from heeler.events.signals import DeadLetter, Delivery, Receipt, Signal
from heeler.policies.policy import Policy
from heeler.streams import decoding
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.retention import Expiry, Retention
from heeler.streams.runtime import Meters, Stored
from heeler.streams.topics import Topic, route, signal_key

_log = logging.getLogger(__name__)

_DETECT, OWNER, _MEMORY = "detect", "owner", "memory"
_SIGNALS_A_STEP = 32
_INBOX_A_COMMIT = 500


class Embedded:
    """Runs one cluster. It reads no clock: its caller says what time it is.

    With no retention, only telemetry is ever dropped.
    """

    def __init__(
        self, log: SqliteLog, cluster: str, policy: Policy, now: datetime, retention: Retention | None = None
    ) -> None:
        self.log, self.cluster, self.policy = log, cluster, policy
        self.meters = Meters()
        self._expiry = Expiry(log, retention, now) if retention else None
        self._loaded: Owner | None = None
        self._recalled: Detector | None = None
        if others := set(log.clusters(OWNER)) - {cluster}:
            raise HeelerError(f"{log.directory} belongs to the cluster {min(others)!r}, not to {cluster!r}")
        self.configure(policy, now)

    @property
    def due(self) -> datetime | None:
        """When `step` next has something to do if nothing arrives."""
        return self._owner.due

    @property
    def behind(self) -> bool:
        """Whether any signal awaits detect."""
        return self.log.position(Topic.SIGNALS) < self.log.end(Topic.SIGNALS)

    def accept(self, delivery: Delivery, now: datetime) -> Receipt:
        """Store a delivery durably, as received `now`. Telemetry that changes nothing is only counted."""
        delivery = delivery.received(self.cluster, now)
        routine, news = self._sift(delivery.signals)
        stored = len(routine)
        with self.log.transaction():
            if routine:
                self.log.advance(Topic.SIGNALS, self.log.position(Topic.SIGNALS) + len(routine))
            for signal in news:
                key = signal_key(signal)
                once = None if signal.is_telemetry else f"{key}/{signal.id}"
                stored += self.log.append(Topic.SIGNALS, key, signal, once)
            for letter in delivery.dead_letters:
                self._write_dead_letter(letter)
        for signal in routine:
            self.meters.took("detect", signal)
        return Receipt(
            stored=stored, repeated=len(delivery.signals) - stored, dead_letters=len(delivery.dead_letters)
        )

    def tell_owner(self, record: InboxRecord) -> None:
        with self.log.transaction():
            self.log.append(Topic.INBOX, self.cluster, record)

    def configure(self, policy: Policy, now: datetime) -> None:
        if not self.owner_at(now).is_configured_as(wanted := configuration(self.cluster, policy, now)):
            self.tell_owner(wanted)
            self._run_owner(now)
        self.policy = policy

    def owner_at(self, now: datetime) -> Owner:
        """The owner, once it has read its whole inbox."""
        self._run_owner(now)
        return self._owner

    def step(self, now: datetime) -> bool:
        """Do a bounded amount of work. False if there was none."""
        worked = self._run_detect(now)
        self._run_owner(now)
        return self._tick(now) or (self._expiry is not None and self._expiry.step(now)) or worked

    def _sift(self, signals: Sequence[Signal]) -> tuple[list[Signal], list[Signal]]:
        """Those that are routine, and the rest. None is routine while one of its subject's may be waiting."""
        routine: list[Signal] = []
        news: list[Signal] = []
        if self.behind:
            return routine, list(signals)
        waiting: set[str] = set()
        for signal in signals:
            if signal.subject not in waiting and self._is_routine(signal):
                routine.append(signal)
            else:
                news.append(signal)
                waiting.add(signal.subject)
        return routine, news

    def _is_routine(self, signal: Signal) -> bool:
        try:
            return signal.is_telemetry and self._detector.is_routine(signal, self.policy)
        except Exception:  # it trips the same bug once it is stored, and then becomes a dead letter
            return False

    def _tick(self, now: datetime) -> bool:
        if not self._owner.is_due(now):
            return False
        # A tick must not overtake signals that came before it, or a backlog would cut their settling short.
        waiting = self._oldest_waiting()
        if waiting and waiting < now:
            if self.due is None or self.due > waiting:
                return False
            now = waiting
        self.tell_owner(Tick(cluster=self.cluster, time=now))
        self._run_owner(now)
        return True

    def _run_detect(self, now: datetime) -> bool:
        batch = self.log.read(Topic.SIGNALS, self.log.position(Topic.SIGNALS), _SIGNALS_A_STEP)
        if not batch:
            return False
        try:
            with self.log.transaction():
                for stored in batch:
                    self._detect(stored, now)
                self.log.advance(Topic.SIGNALS, batch[-1].offset + 1)
        except BaseException:
            self._recalled = None  # it has moved on from what is stored
            raise
        return True

    def _detect(self, stored: Stored, now: datetime) -> None:
        try:
            signal = decoding.signal(stored.value.encode())
        except ValueError as error:
            self._dead_letter_record(Topic.SIGNALS, stored, error, now)
            return
        detector = self._detector
        try:
            records, memories = detector.take(signal, self.policy, now)
        except Exception as error:  # one signal that trips a bug must not hold up the fleet's
            _log.error("detect failed on signal %d, which is now a dead letter: %r", stored.offset, error)
            self._dead_letter_record(Topic.SIGNALS, stored, error, now)
            return
        for record in records:
            self.log.append(Topic.INBOX, record.cluster, record)
        self.log.store(_DETECT, self.cluster, [Row(_MEMORY, *change) for change in memories.items()])
        self.meters.took("detect", signal)

    @property
    def _detector(self) -> Detector:
        if self._recalled is None:
            detector = Detector()
            for _, subject, text in self.log.rows(_DETECT, self.cluster):
                detector.recall(subject, text)
            self._recalled = detector
        return self._recalled

    def _run_owner(self, now: datetime) -> None:
        while batch := self.log.read(Topic.INBOX, self.log.position(Topic.INBOX), _INBOX_A_COMMIT):
            try:
                with self.log.transaction():
                    for stored in batch:
                        self._own(stored, now)
                    self.log.store(OWNER, self.cluster, self._owner.take_changes())
                    self.log.advance(Topic.INBOX, batch[-1].offset + 1)
            except BaseException:
                self._loaded = None  # it has moved on from what is stored
                raise

    def _own(self, stored: Stored, now: datetime) -> None:
        try:
            record = decoding.inbox_record(stored.value.encode())
        except ValueError as error:
            self._dead_letter_record(Topic.INBOX, stored, error, now)
            return
        for output in self._owner.step(record):
            if isinstance(output, AuditRecord) and output.begins_state:
                self.log.mark(Topic.AUDIT, self.log.end(Topic.AUDIT))
            self.log.append(*route(output), output)
        self.meters.took("owner", record)

    @property
    def _owner(self) -> Owner:
        if self._loaded is None:
            self._loaded = Owner(self.cluster, State(self.log.rows(OWNER, self.cluster)))
        return self._loaded

    def _oldest_waiting(self) -> datetime | None:
        for stored in self.log.read(Topic.SIGNALS, self.log.position(Topic.SIGNALS), 1):
            try:
                return decoding.signal(stored.value.encode()).received
            except ValueError:
                return None
        return None

    def _dead_letter_record(self, topic: Topic, stored: Stored, error: Exception, now: datetime) -> None:
        self.log.keep_original(topic, stored)
        self._write_dead_letter(
            decoding.dead_letter(self.cluster, topic, 0, stored.offset, stored.value.encode(), error, now)
        )

    def _write_dead_letter(self, letter: DeadLetter) -> None:
        self.log.append(Topic.DEAD_LETTERS, letter.cluster, letter, once=f"{letter.cluster}/{letter.id}")

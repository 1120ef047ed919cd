"""Detect for a running service: it holds its subjects' memories, and forgets those that have gone quiet."""

import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.fast_path import UnchangedScrapeFilter, filter_after
from heeler.agents.detect.subject_state import StateHeader, SubjectState
from heeler.errors import BadInput, HeelerError
from heeler.events.clocks import SET_BACK
from heeler.events.inbox import InboxRecord
from heeler.events.signals import Signal
from heeler.policies.policy import Policy

# How long a subject may be silent before it is forgotten.
_JOB = timedelta(days=2)
_HARDWARE = timedelta(days=14)
_AWAITED = timedelta(days=90)  # a fault has yet to be taken back, or a test is seldom run
_SLACK = timedelta(days=1)  # on top, so that a subject with no news is stored again only this often
_SWEEP = timedelta(hours=1)
_NEVER = datetime.max.replace(tzinfo=UTC)

Changes = dict[str, str | None]  # by subject, the memory to store; None where it is forgotten


@dataclass(slots=True)
class _Subject:
    memory: SubjectState | bytes  # packed until it is needed, which takes a twentieth of the room
    changes: int
    kept_until: datetime
    renew_at: datetime = _NEVER
    fast_path: UnchangedScrapeFilter | None = None


class Detector:
    """What it remembers of a subject depends on that subject's signals alone, and not on when it sweeps."""

    def __init__(self, most_bytes: int | None = None) -> None:
        self._most_bytes = most_bytes  # of one stored memory
        self._subjects: dict[str, _Subject] = {}
        self._swept: datetime | None = None

    def recall(self, subject: str, stored: str | None) -> bool:
        """Take up a stored memory. They come in the order in which they were stored.

        False if it is left out, because a later memory of the subject came before it.
        """
        if not stored:
            self._subjects.pop(subject, None)
            return True
        try:
            label = StateHeader.model_validate_json(stored)
        except ValidationError:
            raise HeelerError(f"detect's memory of {subject} is from a later Heeler, or is damaged") from None
        known = self._subjects.get(subject)
        if known and label.changes < known.changes:
            return False
        self._subjects[subject] = _Subject(_packed(stored), label.changes, label.kept_until or _NEVER)
        return True

    def correction(self, subject: str, stored: str | None) -> str | None:
        """The subject's memory, if it is later than the one that was stored last."""
        known = self._subjects.get(subject)
        if known is None or (stored and StateHeader.model_validate_json(stored).changes >= known.changes):
            return None
        memory = known.memory
        return zlib.decompress(memory).decode() if isinstance(memory, bytes) else memory.model_dump_json()

    def is_routine(self, signal: Signal, policy: Policy) -> bool:
        """True only if taking it now would come to nothing."""
        known = self._subjects.get(signal.subject)
        if not (known and known.fast_path):
            return False
        is_fresh = known.renew_at - _SLACK - SET_BACK <= signal.received < known.renew_at
        return is_fresh and known.fast_path.covers(signal, policy)

    def take(self, signal: Signal, policy: Policy, now: datetime) -> tuple[list[InboxRecord], Changes]:
        """Judge a signal.

        Returns its inbox records, and the memories to store. If it raises, nothing has changed. `now` keeps a
        wrongly dated signal from sweeping all away.
        """
        if self.is_routine(signal, policy):
            return [], {}
        known = self._subjects.get(signal.subject)
        before = _recollection(known, signal.received)
        is_set_back = before.stored_at is not None and before.stored_at > now + SET_BACK
        after, records = detect(before.set_back(now) if is_set_back else before, signal, policy)
        changes: Changes = {}
        kept_until = signal.received + _patience(signal.subject, after, policy)
        if after is not before or (before.kept_until and before.kept_until <= kept_until):
            label = {"kept_until": kept_until + _SLACK, "stored_at": min(signal.received, now)}
            after = after.model_copy(update={"changes": before.changes + 1, **label})
            changes[signal.subject] = self._stored(after)
            self._subjects[signal.subject] = _Subject(after, after.changes, kept_until + _SLACK)
        elif known and before.kept_until:
            known.fast_path = filter_after(before, signal, policy)
            known.renew_at = signal.received + (before.kept_until - kept_until)
            known.memory = _packed(before.model_dump_json()) if known.fast_path else before
        return records, self._sweep(min(signal.received, now)) | changes

    def _stored(self, memory: SubjectState) -> str:
        text = memory.model_dump_json()
        if self._most_bytes and (size := len(text.encode())) > self._most_bytes:
            raise BadInput(
                f"its subject's memory takes {size:,} bytes, and the limit is {self._most_bytes:,}"
            )
        return text

    def _sweep(self, time: datetime) -> Changes:
        if self._swept and self._swept - _SLACK < time < self._swept + _SWEEP:
            return {}
        self._swept = time
        # Signals are stamped by several clocks, so one may yet come that is a little older than this one.
        gone = [subject for subject, known in self._subjects.items() if known.kept_until < time - _SWEEP]
        for subject in gone:
            del self._subjects[subject]
        return dict.fromkeys(gone)


def _recollection(known: _Subject | None, time: datetime) -> SubjectState:
    if known is None:
        return SubjectState()
    if time > known.kept_until:
        return SubjectState(changes=known.changes)
    memory = known.memory
    return (
        memory
        if isinstance(memory, SubjectState)
        else SubjectState.model_validate_json(zlib.decompress(memory))
    )


def _patience(subject: str, memory: SubjectState, policy: Policy) -> timedelta:
    kind = subject.partition("/")[0]
    if kind in ("job", "tenant"):
        return _JOB
    unresolved = (finding for finding in memory.findings.values() if finding.sensor)
    awaited = kind == "test" or any(policy.catalogue[one.fault].effect != "none" for one in unresolved)
    return _AWAITED if awaited else _HARDWARE


def _packed(text: str) -> bytes:
    return zlib.compress(text.encode(), 1)

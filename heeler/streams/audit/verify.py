"""Check an audit trail as it streams by, and give each of its records once, in order."""

import json
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from heeler.errors import BadInput, HeelerError
from heeler.events.audit import AuditRecord, seal

_MOST_EARLY = 100_000  # records that may come ahead of one that a failed write left out


class Damaged(BadInput):
    """The trail is not what its owner wrote."""


class Link(NamedTuple):
    """One record as it was found."""

    where: str  # such as `line 12` or `offset 11`
    fields: Any  # None if it could not be read


class ChainVerifier:
    """A write to Kafka that fails is made again whole, so a record may come twice, or early and then again.

    Eight bytes are kept of each record, to know a repeat by.
    """

    def __init__(self, links: Iterable[Link], first: int | None = None, previous: str | None = None) -> None:
        """`first` and `previous` say where it must begin. Without them it may begin anywhere."""
        self.first, self.head = first, previous
        self.repeats = 0
        self._links = links
        self._seen = array("Q")
        self._early: dict[int, str] = {}

    @property
    def count(self) -> int:
        return len(self._seen)

    @property
    def last(self) -> int:
        return (self.first or 1) + self.count - 1

    def followed_by(self, links: Iterable[Link]) -> Iterator[AuditRecord]:
        """The records of links that come after those that it has checked."""
        self._links = links
        return iter(self)

    def __iter__(self) -> Iterator[AuditRecord]:
        for where, fields in self._links:
            entry = self._intact(where, fields)
            if self.first is None:
                self.first, self.head = entry.sequence, entry.previous
            if entry.sequence == self._next:
                self._extend(where, entry)
                yield entry
            elif entry.sequence < self._next:
                self._repeat(where, entry, self.first)
            else:
                self._early.setdefault(entry.sequence, where)
                if len(self._early) > _MOST_EARLY:
                    break
        if self._early:
            raise self._gap()

    @property
    def _next(self) -> int:
        return self.last + 1

    def _intact(self, where: str, fields: Any) -> AuditRecord:
        if not isinstance(fields, dict) or fields.get("hash") != seal(fields):
            if self._early:
                raise self._gap()
            name = f"record {self._next}" if self.first else "the first record"
            raise Damaged(f"{name} ({where}) has been edited or damaged: it does not match its hash")
        try:
            entry = AuditRecord.model_validate({**fields, "record": {}})  # the hash vouches for the rest
        except ValueError:
            entry = None
        record = fields.get("record")
        if entry is None or not isinstance(record, dict) or not isinstance(record.get("type"), str):
            raise HeelerError(f"{where} is no audit record, or is from a later Heeler")
        return entry.model_copy(update={"record": record})

    def _extend(self, where: str, entry: AuditRecord) -> None:
        if entry.previous != self.head:
            raise Damaged(
                f"record {entry.sequence} ({where}) does not follow from record {entry.sequence - 1}: "
                "one of them has been replaced"
            )
        self._early.pop(entry.sequence, None)
        self._seen.append(_short(entry.hash))
        self.head = entry.hash

    def _repeat(self, where: str, entry: AuditRecord, first: int) -> None:
        # One from before the start repeats a record that has expired, so there is nothing to compare.
        if entry.sequence >= first and self._seen[entry.sequence - first] != _short(entry.hash):
            raise Damaged(f"record {entry.sequence} comes again at {where}, and is not the same")
        self.repeats += 1

    def _gap(self) -> Damaged:
        wanted, following = self._next, min(self._early)
        if following == wanted:
            where = self._early[wanted]
            return Damaged(f"record {wanted} ({where}) is out of order: it comes before record {wanted - 1}")
        lost = (
            f"record {wanted} is" if following == wanted + 1 else f"records {wanted} to {following - 1} are"
        )
        return Damaged(f"{lost} missing before {self._early[following]}")


def parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _short(hash: str) -> int:
    return int(hash[:16], 16)

"""An audit trail as JSON Lines: a header, the records, and a trailer. Each line carries its own hash."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from heeler.errors import BadInput, HeelerError
from heeler.events.audit import AuditRecord, seal
from heeler.events.record import MAX_RECORD_BYTES
from heeler.streams.audit.verify import ChainVerifier, Damaged, Link, parsed

VERSION = 1

_HEADER, _TRAILER = "export", "end"
_LONGEST_LINE = 4 * MAX_RECORD_BYTES  # escaping what is not ASCII can treble a record
_GZIP = b"\x1f\x8b"


def lines(records: Iterable[AuditRecord]) -> Iterator[bytes]:
    rest = iter(records)
    first = next(rest, None)
    if first is None:
        raise HeelerError("the audit trail has no records to export")
    snapshot = "empty" if first.sequence == 1 else "follows" if first.begins_state else "missing"
    yield _sealed(
        _HEADER, cluster=first.cluster, snapshot=snapshot, first=first.sequence, previous=first.previous
    )
    last = first
    for last in chain([first], rest):
        yield as_line(last)
    yield _sealed(_TRAILER, count=last.sequence - first.sequence + 1, head=last.hash)


def as_line(entry: AuditRecord) -> bytes:
    """An audit record as a line of an export.

    Keys keep their order, since that of a policy's faults has a meaning.
    """
    fields = entry.model_copy(update={"record": {}}).model_dump(mode="json")
    return _line({**fields, "record": entry.record})


class Export:
    """Iterate over it once for its records. That raises `Damaged` at the first that is wrong."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._trailer: dict[str, Any] | None = None
        self.chain = ChainVerifier(())

    def __iter__(self) -> Iterator[AuditRecord]:
        with self._opened() as text:
            links = (Link(f"line {number}", _exactly(line)) for number, line in enumerate(text, 1))
            header = self._header(next(links, None))
            self.chain = ChainVerifier(self._body(links), header["first"], header["previous"])
            yield from self.chain
        last = self.chain.last
        if self._trailer is None:
            raise Damaged(f"{self._path} is cut short: it ends after record {last}, with no trailer")
        if (self._trailer.get("count"), self._trailer.get("head")) != (self.chain.count, self.chain.head):
            raise Damaged(
                f"record {last + 1} is missing: the trailer counts {self._trailer.get('count')} records, "
                f"and {self.chain.count} lead up to it"
            )

    def _header(self, link: Link | None) -> dict[str, Any]:
        header = link and link.fields
        if not _is_sealed(header, _HEADER):
            raise Damaged(
                f"{self._path} is not an audit export in JSON Lines, or its header (line 1) is damaged; "
                "even a change of line endings or encoding counts"
            )
        assert isinstance(header, dict)
        if header.get("version") != VERSION or not isinstance(header.get("first"), int):
            raise BadInput(f"{self._path} is from a later Heeler; this one reads version {VERSION}")
        return {"previous": None, **header}

    def _body(self, links: Iterator[Link]) -> Iterator[Link]:
        """The export's records.

        A line is handed on once the next has been read, since only that shows which is the trailer.
        """
        held = next(links, None)
        for link in links:
            assert held
            if _is_sealed(held.fields, _TRAILER):
                raise Damaged(f"{self._path} goes on after its trailer, at {link.where}")
            yield held
            held = link
        if held and _is_sealed(held.fields, _TRAILER):
            self._trailer = held.fields
        elif held and isinstance(held.fields, dict) and "sequence" in held.fields:
            yield held
        elif held:
            raise Damaged(
                f"{self._path} is cut short, or its trailer is damaged: "
                f"record {self.chain.last + 1} or the trailer should be at {held.where}"
            )

    @contextmanager
    def _opened(self) -> Iterator[Iterator[bytes]]:
        try:
            with self._path.open("rb") as file:
                plain = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
                yield iter(lambda: plain.readline(_LONGEST_LINE), b"")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Damaged(f"{self._path} cannot be unpacked: {error}") from None
        except OSError as error:
            raise HeelerError(f"cannot read {self._path}: {error.strerror}") from None


def _exactly(line: bytes) -> Any:
    """Parse a line that must be spelled as Heeler spells it.

    A hash covers what a line means. This covers how it is spelled.
    """
    fields = parsed(line)
    return fields if _line(fields) == line else None


def _is_sealed(fields: Any, type: str) -> bool:
    return isinstance(fields, dict) and fields.get("type") == type and fields.get("hash") == seal(fields)


def _sealed(type: str, **rest: object) -> bytes:
    fields = {"version": VERSION, "type": type, **rest}
    return _line({**fields, "hash": seal(fields)})


def _line(fields: object) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"

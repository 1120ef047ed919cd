"""An owner's state at an inbox offset: chunks first, and last the manifest that makes them count.

Each snapshot has keys of its own, and is deleted only by a worker that has a later one. So a worker that
wakes from a pause can add a stale snapshot, but can never spoil the newest.
"""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from aiokafka import ConsumerRecord
from pydantic import ValidationError

from heeler.agents.state.store import Row
from heeler.errors import HeelerError
from heeler.events.record import MAX_RECORD_BYTES, Model

_MANIFEST = "manifest"


class Manifest(Model):
    version: Literal[1] = 1
    offset: int  # of the first inbox record that the state does not include
    chunks: int
    sha256: str


@dataclass(frozen=True)
class StateSnapshot:
    offset: int
    rows: list[Row]


class EncodedRows:
    """A state's rows as JSON. To encode them all afresh would stall a large fleet's owner for seconds."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], bytes] = {}

    def after(self, changes: Iterable[Row]) -> list[bytes]:
        for row in changes:
            if row.value is None:
                self._rows.pop((row.table, row.key), None)
            else:
                self._rows[row.table, row.key] = json.dumps(row).encode()
        return list(self._rows.values())


def encode(cluster: str, offset: int, rows: Iterable[bytes]) -> list[tuple[str, bytes]]:
    """A snapshot's keys and values, with the manifest last."""
    packer = zlib.compressobj(1)
    packed = b"".join([*map(packer.compress, (b"[", b",".join(rows), b"]")), packer.flush()])
    chunks = [packed[at : at + MAX_RECORD_BYTES] for at in range(0, len(packed), MAX_RECORD_BYTES)]
    manifest = Manifest(offset=offset, chunks=len(chunks), sha256=hashlib.sha256(packed).hexdigest())
    name = f"{cluster}/{offset}-{manifest.sha256[:16]}"
    parts = [*enumerate(chunks), (_MANIFEST, manifest.model_dump_json().encode())]
    return [(f"{name}/{part}", value) for part, value in parts]


class SnapshotIndex:
    """One cluster's records on the snapshots topic, folded as compaction would fold them."""

    def __init__(self) -> None:
        self._snapshots: dict[str, dict[str, bytes]] = defaultdict(dict)

    def add(self, record: ConsumerRecord) -> None:
        name, _, part = (record.key or b"").decode(errors="replace").rpartition("/")
        if record.value is None:
            self._snapshots[name].pop(part, None)
        else:
            self._snapshots[name][part] = record.value

    def keys(self) -> set[str]:
        return {f"{name}/{part}" for name, parts in self._snapshots.items() for part in parts}

    def newest(self) -> StateSnapshot | None:
        """The latest that is whole."""
        found = [
            (_manifest(name, parts[_MANIFEST]), parts)
            for name, parts in self._snapshots.items()
            if _MANIFEST in parts
        ]
        for manifest, parts in sorted(found, key=lambda pair: pair[0].offset, reverse=True):
            packed = b"".join(parts.get(str(number), b"") for number in range(manifest.chunks))
            if hashlib.sha256(packed).hexdigest() == manifest.sha256:
                return StateSnapshot(
                    manifest.offset, [Row(*row) for row in json.loads(zlib.decompress(packed))]
                )
        return None


def is_before(key: str, offset: int) -> bool:
    """Whether a key belongs to a snapshot from before an inbox offset."""
    number = key.partition("/")[2].partition("-")[0]
    return number.isdecimal() and int(number) < offset


def _manifest(name: str, value: bytes) -> Manifest:
    try:
        return Manifest.model_validate_json(value)
    except ValidationError:
        raise HeelerError(f"the snapshot {name} is from a later Heeler, or is damaged") from None

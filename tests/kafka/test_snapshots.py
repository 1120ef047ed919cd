from random import Random
from types import SimpleNamespace

import pytest

from heeler.agents.state.store import Row
from heeler.errors import HeelerError
from heeler.events.record import MAX_RECORD_BYTES
from heeler.streams.kafka import snapshots

ROWS = [Row("table", str(number), Random(number).randbytes(100_000).hex()) for number in range(12)]


def encode(offset, rows):
    return snapshots.encode("c", offset, snapshots.EncodedRows().after(rows))


def newest(*parts):
    shelf = snapshots.SnapshotIndex()
    for key, value in parts:
        shelf.add(SimpleNamespace(key=key.encode(), value=value))
    return shelf.newest()


def test_a_large_state_goes_in_chunks_that_each_fit_in_a_record():
    parts = encode(7, ROWS)
    assert (len(parts), max(len(value) for _, value in parts)) == (4, MAX_RECORD_BYTES)
    assert newest(*parts) == snapshots.StateSnapshot(7, ROWS)


def test_a_snapshot_counts_only_when_it_is_whole_and_a_stale_one_never_wins():
    old, new = encode(7, ROWS[:1]), encode(12, ROWS)
    assert newest(*old, *new[:-1]).offset == 7
    assert newest(*old, *new, (new[0][0], None)).offset == 7
    assert newest(*new, *old).offset == 12
    assert [snapshots.is_before(parts[0][0], 12) for parts in (old, new)] == [True, False]


def test_a_draft_follows_the_changes_and_leaves_alone_a_snapshot_that_is_being_written():
    draft, kept, changed = snapshots.EncodedRows(), Row("a", "1", "{}"), Row("b", "1", '"é"')
    first = [kept, Row("a", "2", "{}"), Row("b", "1", "{}")]
    early = draft.after(first)
    late = draft.after([Row("a", "2", None), Row("a", "never stored", None), changed])
    assert [newest(*snapshots.encode("c", 7, rows)).rows for rows in (early, late)] == [
        first,
        [kept, changed],
    ]


def test_a_snapshot_from_a_later_release_is_refused():
    *chunks, (key, manifest) = encode(7, [])
    with pytest.raises(HeelerError, match="later Heeler"):
        newest(*chunks, (key, manifest.replace(b'"version":1', b'"version":2')))

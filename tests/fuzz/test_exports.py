import gzip
import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from heeler.errors import HeelerError
from heeler.streams.audit.export import lines
from heeler.streams.audit.replay import replay
from heeler.views.fleet_report import fleet_report
from heeler.views.past.history import History
from heeler.views.render.audit_csv import csv_lines
from tests.fuzz import damage
from tests.fuzz.exports import exported, opened, resealed
from tests.fuzz.runs import fuzzed


def read_in_every_way(content):
    for use in (
        lambda records: [*map(str.encode, csv_lines(records))],
        replay,
        lambda records: fleet_report(History(records), None).model_dump_json(),
    ):
        with suppress(HeelerError):
            use(opened(content))


def test_resealing_changes_nothing_by_itself():
    assert b"".join(resealed([*map(json.loads, exported().splitlines())])) == exported()


@fuzzed(40)
@given(st.data(), st.booleans())
def test_a_damaged_export_is_refused_or_says_the_same(data, packed):
    content = data.draw(damage.spliced(gzip.compress(exported(), mtime=0) if packed else exported()))
    with suppress(HeelerError):
        assert b"".join(lines(list(opened(content)))) == exported()


@fuzzed(40)
@given(st.data())
def test_a_damaged_export_that_was_sealed_again_is_refused_or_read(data):
    values = [*map(json.loads, exported().splitlines())]
    at = data.draw(st.integers(0, len(values) - 1))
    values[at] = data.draw(damage.values(values[at]).filter(lambda value: isinstance(value, dict)))
    content = b"".join(resealed(values))
    read_in_every_way(content)

import json
from pathlib import Path

import pytest

from tests.audit.trails import exported, four_days
from tests.service.process import Service, fresh_xid
from tests.support.log_builder import DAY, LogBuilder
from tests.support.needs import until


def names(result):
    assert result.returncode == 0, result.stderr
    return [one["component"]["node"] for one in json.loads(result.stdout)["nodes"]]


def test_files_are_ranked_as_triage_reads_them(heeler):
    logs = LogBuilder().xid("[red]n2", 48, when=-DAY)
    for day in (4, 2, 0):
        logs.xid("n1", 79, when=-day * DAY).boot("n1", -day * DAY + 600)
    folder = logs.write(Path("logs"))
    report = heeler("lemons", folder).stdout
    assert report.startswith("2 nodes with a record, and 1 lemon")
    assert "n1, GPU 0000:" in report
    assert "[red]n2" in report
    assert "And 1 more" in heeler("lemons", folder, "--top", "1").stdout
    assert heeler("lemons", folder, "--at", "2026-02-01T00:00Z").stdout.startswith("No node has a fault")


def test_an_export_that_begins_at_a_snapshot_has_the_whole_record(heeler):
    records = four_days()
    last = max(number for number, entry in enumerate(records) if entry.begins_state)
    assert names(heeler("lemons", "--export", exported(records[last:]), "--json")) == [
        "n04",
        "n03",
        "n02",
        "n01",
    ]


def test_a_service_and_the_directory_that_it_leaves_give_one_ranking(heeler):
    with Service() as service:
        service.http.post("/v1/ingest?node=n7", content=fresh_xid("n7")).raise_for_status()
        until(lambda: names(heeler("lemons", "--url", service.url, "--json")) == ["n7"])
    assert names(heeler("lemons", "--data-dir", "heeler-data", "--json")) == ["n7"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["logs", "--data-dir", "data"], "name either files"),
        (["--data-dir", "data", "--at", "2026-03-01"], "are for files"),
        (["--data-dir", "data"], "not a data directory"),
        (["missing.log"], "nothing could be read"),
    ],
)
def test_a_mistake_is_named(heeler, arguments, complaint):
    result = heeler("lemons", *arguments)
    assert (result.returncode, complaint in result.stderr) == (2, True), result.stderr

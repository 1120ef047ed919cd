"""One case of each kind of failure that damaged input has caused."""

import io
import json
import os
import tarfile
from pathlib import Path

import pytest

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.cli import settings
from heeler.errors import BadInput, HeelerError
from heeler.events.signals import Signal
from heeler.sources.input import files, tar
from heeler.sources.reading import Context
from heeler.streams import decoding
from heeler.views.past.history import History
from heeler.views.render.audit_csv import csv_lines
from tests.fuzz.delivery import delivered
from tests.fuzz.downstream import NOW, default_policy, follow
from tests.fuzz.exports import exported, opened, resealed
from tests.support.log_builder import read

XID = "n01 kernel: NVRM: Xid (PCI:0000:01:00): 79, gone\n"
JOB = {"type": "job", "id": "1", "nodes": "n01", "started": NOW}
MESSAGE = {
    "type": "message",
    "kind": "xid",
    "component": {"type": "gpu", "node": "n01", "id": "GPU0"},
    "text": "",
}


def signal(*facts):
    entries = [{"id": str(number), "time": NOW, "fact": fact} for number, fact in enumerate(facts)]
    about = {"cluster": "default", "id": "1", "subject": "fleet", "source": "test", "origin": "test"}
    return Signal.model_validate({**about, "time": NOW, "received": NOW, "entries": entries})


@pytest.mark.parametrize(
    "time", ["1969-01-01T00:00:00+23:59", "1969-01-01T00:00:00Z", "2999-12-31T23:59:59-23:59"]
)
def test_a_time_at_the_edge_of_those_that_are_read_costs_at_most_its_lines(time):
    reading = read(f"-- Reboot --\n{time} {XID}2026-03-01T10:00:00Z {XID}")
    follow(delivered(reading).signals)
    assert reading.observations[-1].time.year == 2026


def test_triage_judges_at_the_last_moment_that_it_accepts(heeler):
    assert heeler("triage", "-", "--at", "2999-12-31T23:59:59Z", input=XID).returncode == 0


def test_a_file_or_a_bundle_that_was_written_at_no_real_time_is_still_read():
    Path("dmesg").write_text(XID)
    os.utime("dmesg", (0, -(10**9)))
    with tarfile.open("bundle", "w") as bundle:
        member = tarfile.TarInfo("dmesg")
        member.size, member.mtime = len(XID), 10**15
        bundle.addfile(member, io.BytesIO(XID.encode()))
    readings = [one for found in files.find(["dmesg", "bundle"]) for one in tar.read(found, Context(NOW))]
    assert [(one.format, one.modified) for one in readings] == [("kernel", None)] * 2


def test_a_job_whose_nodes_are_all_control_characters_is_skipped():
    job = {"job_id": 1, "job_state": "RUNNING", "nodes": "\0", "start_time": 9}
    assert "names no node" in read(json.dumps({"meta": {}, "jobs": [job]})).problem


@pytest.mark.parametrize(
    "text",
    [
        f'<system><cpu numaid="{"1" * 5000}"/></system>',
        f'{{"meta": {{}}, "jobs": [], "last_update": {10**400}}}',
    ],
    ids=["xml", "json"],
)
def test_a_huge_number_outside_any_record_costs_only_its_file(text):
    assert read(text).problem


@pytest.mark.parametrize(
    "fact",
    [
        {**JOB, "nodes": "n["},
        {**JOB, "nodes": ""},
        {**JOB, "holds": {"n[2-1]": [0]}},
        {"type": "groups", "kind": "switch", "groups": [{"name": "s", "switches": "s[1-99999999]"}]},
        {**MESSAGE, "component": {"type": "switch", "id": "s"}},
    ],
)
def test_detect_refuses_a_fact_that_would_stop_the_owner(fact):
    with pytest.raises(BadInput):
        detect(SubjectState(), signal(fact), default_policy())


def test_any_source_may_name_a_nodes_nvlink_domain():
    sources = ("scheduler", "cabling")
    follow(
        [signal(*({"type": "node", "source": source, "name": "n01", "domain": "d"} for source in sources))]
    )


def test_a_signal_leaves_room_for_the_records_that_will_wrap_its_parts():
    with pytest.raises(ValueError, match="at most 1000 characters"):
        signal({**MESSAGE, "text": "a" * 1001})
    node = {"type": "node", "source": "scheduler", "name": "n01", "closed": "a" * 520_000}
    with pytest.raises(BadInput, match="the limit is"):
        decoding.signal(signal(node).model_dump_json().encode())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            'owners.nhc.match = "a{99999999999999999999}"',
            "owners.nhc.match: it is not a valid regular expression",
        ),
        (f'owners.nhc.match = "{"(" * 2000}"', "owners.nhc.match: it is not a valid regular expression"),
        (f'faults.unknown.dcgm_flag = ["{"a" * 500_000}"]', "the policy takes"),
        (f"prices.gpu_hour = {'9' * 5000}", "not valid TOML"),
    ],
    ids=["repeats", "groups", "size", "digits"],
)
def test_settings_that_could_not_be_put_in_force_are_refused(text, reason):
    Path("heeler.toml").write_text(text)
    with pytest.raises(HeelerError, match=reason):
        settings.load(None)


@pytest.mark.parametrize("use", [History, lambda records: list(csv_lines(records))], ids=["history", "csv"])
@pytest.mark.parametrize("record", [None, {"type": "snapshot", "facts": 1}])
def test_a_record_that_is_sealed_but_malformed_is_named(use, record):
    values = [*map(json.loads, exported().splitlines())]
    values[2]["record"] = record
    with pytest.raises(HeelerError, match=r"line 3|record 2"):
        use(opened(b"".join(resealed(values))))

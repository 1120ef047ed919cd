import gzip
import json
import os
from random import Random

import pytest

from heeler.settings.limits import Limits
from heeler.sim.demo import formats
from heeler.sources.input import files
from heeler.sources.reading import Context
from heeler.sources.signals import Stamping
from tests.support.log_builder import T0, facts, read

XID = "[ 1.0] NVRM: Xid (PCI:0000:01:00): 79, gone\n"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "empty"),
        (b" \r\n\n", "empty"),
        (b"\0" * 500, "NUL"),
        (Random(0).randbytes(4000), "binary"),
        (gzip.compress(XID.encode())[:8], "gzip"),
        (gzip.compress(gzip.compress(XID.encode())), "doubly packed"),
        (b"Dear operator,\nall is well.\n", "no known format"),
        (b'{"hello": 1}', "no known format"),
        (b'{"Members": [\n{"Id": "1", "Mess', "cut short at line 2"),
        (b'{"Members": [,], "padding": "to keep it from the end"}', "malformed"),
        (b"[" * 70 + b"]" * 70, "limits.nesting"),
        (b"[" * 100_000, "limits.nesting"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(content, problem):
    reading = read(content)
    assert reading.format is None
    assert problem in reading.problem


@pytest.mark.parametrize(
    "content",
    [
        XID.encode("utf-16"),
        XID.replace("\n", "\r\n").encode("utf-8-sig"),
        b"\0" * 900 + XID.encode() + b"caf\xe9\n",
    ],
)
def test_a_log_is_read_in_any_usual_encoding_and_after_a_crash(content):
    assert [message.code for message in facts(read(content))] == [79]


@pytest.mark.parametrize("length", [1024 * 1024 + 1, 3 * 1024 * 1024])
def test_a_line_over_the_limit_is_skipped_and_the_next_is_read(length):
    reading = read(XID + "x" * length + "\n" + XID)
    assert (len(facts(reading)), reading.records, reading.skipped) == (2, 2, 1)
    assert (reading.rejects[0].where, "limits.line_bytes" in reading.rejects[0].reason) == ("line 2", True)


def test_limits_on_size_name_their_key():
    assert "limits.file_bytes" in read(XID, limits=Limits(file_bytes=10)).problem
    assert "limits.whole_file_bytes" in read('{"Members": []}', limits=Limits(whole_file_bytes=10)).problem
    assert "limits.whole_file_bytes" in read("node\ng1\ng2\ng3\n", limits=Limits(whole_file_bytes=10)).problem


def test_a_folder_with_a_pipe_a_loop_and_a_broken_link_is_read_to_its_end(tmp_path):
    (tmp_path / "good").write_text(XID)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to(tmp_path / "gone")
    readings = {input.name: files.read(input, Context(T0)) for input in files.find([str(tmp_path)])}
    assert {name: reading.format for name, reading in readings.items()} == {
        "good": "kernel",
        "pipe": None,
        "broken": None,
    }
    assert "not a regular file" in readings["pipe"].problem


def test_a_fact_too_large_for_a_record_becomes_a_dead_letter():
    step = {
        "type": "step",
        "job": "1",
        "step": 1,
        "seconds": 1,
        "nodes": {f"node{n:06}": 1.5 for n in range(35_000)},
    }
    delivery = Stamping("default", T0, T0, imported=True).deliver([read(json.dumps(step))])
    assert delivery.signals == ()
    assert "more than fits in a record" in delivery.dead_letters[0].reason


@pytest.mark.parametrize(
    "page", ['DCGM_FI_DEV_GPU_TEMP{gpu="0"} 60\n', formats.slurm_node("n1", "IDLE", "h100")]
)
def test_a_fault_pasted_into_a_page_of_another_format_is_not_lost(page):
    reading = read(page + XID + formats.watchdog(T0, 0))
    assert {fact.kind for fact in facts(reading) if fact.type == "message"} == {"xid", "watchdog"}
    assert len([fact for fact in facts(reading) if fact.type != "rank_event"]) == 3


def test_a_drain_reason_that_quotes_the_driver_is_not_a_fault():
    reading = read(f"NodeName=n1 Arch=x86_64 State=DOWN Reason={XID}          {XID}")
    assert [fact.type for fact in facts(reading)] == ["node"]

"""Whatever is stored has a version, and what a later release has written is refused in plain words."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from heeler.agents.detect.subject_state import SubjectState
from heeler.connectors.handoff import Handoff
from heeler.errors import explain
from heeler.events.audit import seal
from heeler.events.inbox import InboxRecord
from heeler.events.signals import Signal
from heeler.streams.kafka.snapshots import Manifest
from tests.compat.keep import RELEASES, unpack
from tools import schemas

KEPT = max(RELEASES.iterdir())
RUN = "run", "--listen", "127.0.0.1:0"
STORED = [
    *(one.model for one in schemas.OUTPUTS.values()),
    InboxRecord,
    Signal,
    SubjectState,
    Manifest,
    Handoff,
]


def change(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        assert connection.execute(statement).rowcount


def refuses(result, words="from a later"):
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("model", STORED, ids=lambda model: getattr(model, "__name__", "outcome"))
def test_a_record_names_the_version_that_it_cannot_read(model):
    with pytest.raises(ValueError, match="version") as refusal:
        TypeAdapter(model).validate_python({"version": 99, "type": "tick"})
    assert "version: 99 is from a later Heeler, and this one reads 1" in explain(refusal.value)


def test_settings(heeler):
    Path("heeler.toml").write_text("version = 99\n[novelty]\n")
    refuses(heeler(*RUN))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 99", "from a later"),
        ("UPDATE state SET value = json_set(value, '$.version', 99) WHERE name = 'progress'", "from a later"),
        ("UPDATE state SET name = 'novelties' WHERE name = 'known'", "from a later"),
        (
            "UPDATE state SET value = json_set(value, '$.release', '99.0', '$.policy.novelty', 1) WHERE name = 'configuration'",
            "stored by Heeler 99.0",
        ),
    ],
    ids=["format", "state", "table", "policy"],
)
def test_a_data_directory(heeler, statement, words):
    unpack(KEPT / "heeler-data.tar.xz")
    change("heeler-data/log.sqlite", statement)
    refuses(heeler(*RUN), words)


def test_a_data_directorys_trail(heeler):
    unpack(KEPT / "heeler-data.tar.xz")
    change("heeler-data/log.sqlite", "PRAGMA user_version = 99")
    refuses(heeler("audit", "verify", "--data-dir", "heeler-data"))


def test_an_export(heeler):
    first, rest = gzip.decompress((KEPT / "audit.jsonl.gz").read_bytes()).split(b"\n", 1)
    header = json.loads(first) | {"version": 99}
    line = json.dumps(header | {"hash": seal(header)}, separators=(",", ":"))
    Path("later.jsonl").write_bytes(line.encode() + b"\n" + rest)
    refuses(heeler("audit", "verify", "later.jsonl"))


def test_a_spool(heeler, dead_port):
    unpack(KEPT / "heeler-spool.tar.xz")
    change("heeler-spool/spool.sqlite", "PRAGMA user_version = 99")
    Path("heeler.toml").write_text('[[collect.logs]]\npath = "kern.log"\n')
    refuses(heeler("collect", "--once", "--url", f"http://127.0.0.1:{dead_port}"))

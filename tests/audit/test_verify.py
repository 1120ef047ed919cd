import csv
import gzip
import io
import json
import re
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from heeler.events.audit import AuditRecord, heard_at
from heeler.events.commands import Pause
from heeler.streams.audit import reader
from heeler.streams.audit.export import Export
from heeler.streams.audit.verify import ChainVerifier, Damaged, Link
from heeler.views.render.audit_csv import csv_lines
from tests.audit.trails import exported, resealed
from tests.support.log_builder import DAY, OwnerDriver, at


def chained(records):
    return ChainVerifier(
        Link(f"offset {n}", entry.model_dump(mode="json")) for n, entry in enumerate(records)
    )


def altered(demo, statement):
    shutil.copytree(demo, "data")
    with closing(sqlite3.connect("data/log.sqlite")) as db, db:
        assert db.execute(statement).rowcount == 1
    return "data"


@pytest.mark.parametrize(
    "delivered",
    [
        lambda r: r[:9] + r[4:],  # a worker took over from an earlier snapshot
        lambda r: r[:5] + r[8:11] + r[5:],  # a write failed in its middle, and was made again
        lambda r: r + r,
    ],
)
def test_a_redelivery_is_accepted_and_each_record_given_once(days, delivered):
    assert list(chained(delivered(days))) == days


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: r[:5] + r[6:], "record 6 is missing before offset 5"),
        (lambda r: r[:5] + r[9:], "records 6 to 9 are missing"),
        (lambda r: [*r[:5], r[6], r[5], *r[7:]], r"record 7 \(offset 5\) is out of order"),
        (lambda r: [*r[:5], r[5].model_copy(update={"segment": 2}), *r[6:]], "record 6 .* has been edited"),
        (lambda r: [*r[:5], r[5].sealed({"type": "tick"}), *r[6:]], "record 7 .* not follow from record 6"),
        (lambda r: [*r, r[5].sealed({"type": "tick"})], "record 6 comes again .* not the same"),
    ],
)
def test_damage_is_named(days, damage, message):
    with pytest.raises(Damaged, match=message):
        list(chained(damage(days)))


def test_a_forger_who_seals_every_record_again_changes_only_the_head(days):
    chain = chained(resealed(days, lambda record: {**record, "note": "forged"}))
    assert len(list(chain)) == len(days)
    assert chain.head != days[-1].hash


def test_any_changed_byte_of_an_export_is_found_and_its_record_named(days):
    path, random = exported(days[:30]), Random(8)
    lines = path.read_bytes().splitlines(keepends=True)
    for _ in range(300):
        number = random.randrange(len(lines))
        line = bytearray(lines[number])
        line[random.randrange(len(line))] ^= 1 << random.randrange(8)
        path.write_bytes(b"".join([*lines[:number], line, *lines[number + 1 :]]))
        with pytest.raises(Damaged, match=rf"record {number}\b" if number else "header"):
            list(Export(path))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [*lines[:-2], lines[-2][:40]], "cut short"),
        (lambda lines: [*lines[:-2], lines[-1]], "record 30 is missing"),
        (lambda lines: [lines[0], *lines[2:]], "record 1 is missing"),
        (lambda lines: lines + lines, "goes on after its trailer"),
        (lambda lines: [gzip.compress(b"".join(lines))[:-99]], "cannot be unpacked"),
        (lambda lines: [b"[" * 100_000], "not an audit export"),
        (lambda lines: [], "not an audit export"),
    ],
)
def test_an_export_that_is_not_whole_is_refused(days, damage, message):
    path = exported(days[:30])
    path.write_bytes(b"".join(damage(path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(Damaged, match=message):
        list(Export(path))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE records SET value = replace(value, 'default', 'defaulT') WHERE {} = 99", "record 100 "),
        ("DELETE FROM records WHERE {} = 0", "record 1 is missing"),
        ("DELETE FROM records WHERE {} = (SELECT max(offset) FROM records)", "is missing: the owner has"),
    ],
)
def test_damage_to_a_data_directory_is_named_even_at_its_ends(heeler, demo, statement, message):
    data = altered(demo, statement.format("topic = 'audit' AND offset"))
    result = heeler("audit", "verify", "--data-dir", data, "--json")
    assert (result.returncode, json.loads(result.stdout)["intact"]) == (2, False)
    assert message in result.stderr


def test_a_failed_export_leaves_the_last_good_one(heeler, demo):
    assert heeler("audit", "export", demo, "-o", "kept.jsonl.gz").returncode == 0
    data = altered(demo, "DELETE FROM records WHERE topic = 'audit' AND offset = 500")
    assert heeler("audit", "export", data, "-o", "kept.jsonl.gz").returncode == 2
    assert sorted(path.name for path in Path().iterdir()) == ["data", "kept.jsonl.gz"]
    *_, last, trailer = map(json.loads, gzip.decompress(Path("kept.jsonl.gz").read_bytes()).splitlines())
    assert (trailer["count"], trailer["head"]) == (last["sequence"], last["hash"])
    assert last["hash"] in heeler("audit", "verify", "kept.jsonl.gz").stdout


def test_an_export_since_some_time_begins_with_the_snapshot_before_it(heeler, days):
    result = heeler("audit", "export", exported(days), "--since", at(2 * DAY).isoformat())
    header, first, *_ = map(json.loads, result.stdout.splitlines())
    assert (header["snapshot"], first["direction"]) == ("follows", "state")
    assert at(DAY) < AuditRecord.model_validate(first).time <= at(2 * DAY)


def test_with_no_service_running_the_configured_data_directory_is_read(heeler, demo):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        Path("heeler.toml").write_text(f'[service]\nlisten = "127.0.0.1:{held.getsockname()[1]}"\n')
        assert "there is no heeler-data" in heeler("audit", "verify").stderr
        shutil.copytree(demo, "heeler-data")
        assert re.match(r"Intact: [\d,]+ records in heeler-data", heeler("audit", "verify").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.jsonl"], "cannot read absent.jsonl"),
        (["--data-dir", "."], "not a data directory"),
        (["a.jsonl", "--data-dir", "."], "only one"),
        (["a.jsonl", "--since", "yesterday"], "--since: 'yesterday' is not a time"),
    ],
)
def test_a_mistake_is_explained(heeler, arguments, message):
    result = heeler("audit", "export", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_no_cell_of_the_csv_is_a_formula():
    texts = ["=HYPERLINK(1)", "+1", "-1", "@SUM(1)", "\t=1", 'a",=1\r\n=2']
    driver = OwnerDriver()
    for number, text in enumerate(texts):
        said = {"id": f"={number}", "by": text, "via": "api", "note": text}
        driver.step(Pause(cluster="default", time=at(0), paused=True, **said))
    records = driver.wait(60).said(AuditRecord)
    rows = list(csv.DictReader(io.StringIO("".join(csv_lines(records)))))
    assert len(rows) == len(records)
    assert "'=HYPERLINK(1)" in {row["text"] for row in rows}
    assert not [cell for row in rows for cell in row.values() if re.match(r"\s*[=+@-]|.*[\r\n]", cell)]


def test_a_time_is_found_in_a_long_trail_with_a_few_small_reads(days):
    ticks = [entry.model_dump(mode="json") for entry in days if entry.record["type"] == "tick"]
    ticks, read = [tick for tick in ticks for _ in range(1000)], []

    def pager(start, most):
        read.append(most)
        found = list(enumerate(ticks[start : start + most], start))
        return reader.Leaf(found, start + len(found))

    offset = reader.seek(pager, at(2 * DAY))
    before, after = (heard_at(AuditRecord.model_validate(one)) for one in ticks[offset - 1 : offset + 1])
    assert before < at(2 * DAY) <= after
    assert sum(read) < len(ticks) / 50
    assert reader.newest(pager) == max(filter(None, map(heard_at, days)))

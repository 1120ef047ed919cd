import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from benchmarks import soak
from heeler.errors import HeelerError
from heeler.events.signals import DeadLetter, Delivery
from heeler.policies.policy import load_policy
from heeler.streams.embedded.audit_reader import StoredTrail
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.retention import Retention
from heeler.streams.embedded.runtime import Embedded
from heeler.streams.topics import Topic
from heeler.views.database import DEAD_LETTERS, INCIDENTS, Views
from heeler.views.incident_index import Filter
from tests.support.log_builder import DAY, T0, LogBuilder, at, cascade

HOUR = DAY // 24
RETENTION = Retention(input=timedelta(hours=1), output=timedelta(days=1))
POLICY = load_policy({"correlation": {"review": "6h"}})


@pytest.fixture
def runtime():
    with closing(SqliteLog(Path("data"))) as log:
        yield Embedded(log, "default", POLICY, T0, RETENTION)


def run(runtime, start, end, every=HOUR):
    for seconds in range(start, end + 1, every):
        while runtime.step(at(seconds)):
            pass


def hear(runtime, logs, seconds):
    runtime.accept(logs.delivery(seconds, False), at(seconds))
    run(runtime, seconds, seconds + 5, 5)


def kept(runtime, topic):
    return runtime.log.read(topic, 0, 10**6, 10**9)


def test_a_soak_levels_off_and_what_is_left_of_its_trail_replays(heeler):
    world = replace(soak.WORLD, nodes=16, days=8, failures=20, teams=(1 / 2, 1 / 4))
    days = list(soak.soak(Path("data"), world, RETENTION, 4 * HOUR))
    chain = soak.replayed(Path("data"))
    assert chain.last == days[-1].written > 3 * chain.count
    assert days[-1].log < 1.5 * days[3].log
    assert days[-1].views < 1.5 * days[3].views
    assert "have expired" in heeler("audit", "verify", "data").stdout


def test_telemetry_goes_once_it_is_read_and_no_offset_is_used_again(runtime):
    for end, seconds in enumerate((10, 20), 1):
        runtime.accept(
            LogBuilder().scrape("n1", when=seconds, GPU_TEMP=60).delivery(seconds, False), at(seconds)
        )
        assert len(kept(runtime, Topic.SIGNALS)) == 1
        run(runtime, seconds, seconds)
        assert (kept(runtime, Topic.SIGNALS), runtime.log.end(Topic.SIGNALS)) == ([], end)


def test_input_expires_soon_and_a_line_that_comes_again_still_counts_once(runtime):
    hear(runtime, LogBuilder().xid("n1", 79), 1)
    run(runtime, 60, HOUR, 60)
    assert len(kept(runtime, Topic.SIGNALS)) == 1
    run(runtime, HOUR, 2 * HOUR, 60)
    assert kept(runtime, Topic.SIGNALS) == kept(runtime, Topic.INBOX) == []
    hear(runtime, LogBuilder().xid("n1", 79), 2 * HOUR)
    assert [json.loads(stored.value)["count"] for stored in kept(runtime, Topic.FINDINGS)] == [1]


def test_neither_a_jump_of_the_clock_nor_a_long_stop_makes_anything_expire(runtime):
    hear(runtime, LogBuilder().xid("n1", 79), 1)
    run(runtime, HOUR, 3 * HOUR)
    run(runtime, 400 * DAY, 402 * DAY, DAY)
    run(Embedded(runtime.log, "default", POLICY, at(900 * DAY), RETENTION), 900 * DAY, 900 * DAY + HOUR)
    assert kept(runtime, Topic.AUDIT)[0].offset == kept(runtime, Topic.INCIDENTS)[0].offset == 0


def test_a_trimmed_trail_tells_expiry_from_damage(runtime, heeler):
    hear(runtime, LogBuilder().xid("n1", 79), 1)
    with closing(StoredTrail(Path("data"))) as slow:
        run(runtime, HOUR, 3 * DAY)
        with pytest.raises(HeelerError, match="expired while they were being read"):
            slow.page(1, 10)
    first = kept(runtime, Topic.AUDIT)[0]
    assert json.loads(first.value)["direction"] == "state"
    with closing(sqlite3.connect("data/log.sqlite")) as db, db:
        db.execute("DELETE FROM records WHERE topic = 'audit' AND offset = ?", (first.offset,))
    assert f"record {first.offset + 1} is missing" in heeler("audit", "verify", "data").stderr


def test_a_record_that_was_set_aside_is_kept_as_long_as_its_dead_letter(runtime):
    log, later = runtime.log, cascade().delivery().signals[0].model_copy(update={"version": 2})
    with log.transaction():
        log.append(Topic.SIGNALS, "key", later)
    run(runtime, 0, DAY - HOUR)
    assert log.original(Topic.SIGNALS, 0) == later.model_dump_json()
    run(runtime, DAY, DAY + 3 * HOUR)
    assert (kept(runtime, Topic.DEAD_LETTERS), log.original(Topic.SIGNALS, 0)) == ([], None)


def test_the_file_gives_back_the_room_of_what_has_expired(runtime):
    letters = (
        DeadLetter(cluster="c", time=T0, id=str(n), origin="o", reason="r", content="x" * 400_000)
        for n in range(100)
    )
    runtime.accept(Delivery(dead_letters=tuple(letters)), T0)
    run(runtime, 0, DAY + 3 * HOUR)
    runtime.log.close()
    assert Path("data/log.sqlite").stat().st_size < 20_000_000


def test_the_views_lose_what_the_topics_have_but_for_an_open_incident():
    incident = cascade().incident()
    states = [("open", "open", 1), ("old", "resolved", 1), ("late", "open", 1), ("late", "resolved", 2)]
    values = (incident.model_copy(update={"id": id, "status": s, "sequence": n}) for id, s, n in states)
    letter = DeadLetter(cluster="c", time=T0, id="1", origin="o", reason="r")
    with closing(Views(Path("views.sqlite"))) as views:
        views.fold(INCIDENTS, enumerate(value.model_dump_json() for value in values), 4)
        views.fold(DEAD_LETTERS, [(0, letter.model_dump_json())], 1)
        views.expire(INCIDENTS, 3)
        views.expire(DEAD_LETTERS, 1)
        found = views.register.find(Filter(node=incident.cause.component.node), None, 10).values
        assert [json.loads(value)["id"] for value in found] == ["open", "late"]
        assert views.timeline.of("old", 0, 10) == []
        assert (views.page(DEAD_LETTERS, 0, 10), views.letters()) == ([], 1)

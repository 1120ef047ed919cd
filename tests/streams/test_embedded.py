import json
import sqlite3
from contextlib import closing, suppress
from itertools import count

import pytest

from heeler.errors import BadInput, HeelerError
from heeler.events.signals import DeadLetter
from heeler.policies.policy import load_policy
from heeler.streams.embedded import runtime as embedded_runtime
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.runtime import Embedded
from heeler.streams.runtime import Unavailable
from heeler.streams.topics import Topic
from heeler.views.database import INCIDENTS, Views
from tests.support.log_builder import T0, LogBuilder, at, cascade

POLICY = load_policy()
DELIVERY = cascade().add("noise", "not a log\n").delivery(700)


def contents(log):
    return {topic: log.read(topic, 0, 10_000, 10**9) for topic in Topic}


def values(log, topic):
    return [json.loads(stored.value) for stored in log.read(topic, 0, 10_000)]


def night(log, delivery=DELIVERY):
    runtime = Embedded(log, "default", POLICY, at(700))
    receipt = runtime.accept(delivery, at(700))
    for now in (at(700), at(705)):
        while runtime.step(now):
            pass
    return receipt


@pytest.fixture
def log(tmp_path):
    with closing(SqliteLog(tmp_path / "data")) as opened:
        yield opened


class Crash(BaseException):
    pass


class Doomed(SqliteLog):
    """Dies at its nth write, in the middle of whatever transaction that is in."""

    def arm(self, writes):
        self._left = writes
        for name in ("append", "advance", "store"):
            setattr(self, name, self._fatal(getattr(self, name)))

    def _fatal(self, write):
        def counted(*arguments, **keywords):
            result = write(*arguments, **keywords)
            self._left -= 1
            if self._left < 0:
                raise Crash
            return result

        return counted


def test_a_crash_at_any_write_and_a_restart_leave_every_topic_byte_for_byte_the_same(log, tmp_path):
    delivery = (
        LogBuilder()
        .job("7", ["n1", "n2"])
        .xid("n1", 79)
        .xid("n1", 74, 1)
        .xid("n2", 45)
        .add("noise", "?")
        .delivery()
    )
    night(log, delivery)
    for writes in count():
        with closing(Doomed(tmp_path / str(writes))) as doomed, suppress(Crash):
            doomed.arm(writes)
            night(doomed, delivery)
            break
        with closing(SqliteLog(tmp_path / str(writes))) as reopened:
            night(reopened, delivery)
            assert contents(reopened) == contents(log), f"after a crash at write {writes}"
    assert writes > 25


def test_the_same_delivery_again_adds_nothing_to_any_topic(log):
    first = night(log)
    before = contents(log)
    second = night(log)
    assert (second.stored, second.repeated) == (0, first.stored)
    assert contents(log) == before


def test_it_reaches_the_conclusions_that_triage_does(log):
    night(log)
    assert values(log, Topic.INCIDENTS) == [
        incident.model_dump(mode="json") for incident in cascade().incidents(700)
    ]


def test_a_backlog_settles_as_a_whole(log, monkeypatch):
    monkeypatch.setattr(embedded_runtime, "_SIGNALS_A_STEP", 1)
    runtime = Embedded(log, "default", POLICY, T0)
    runtime.accept(DELIVERY, at(700))
    while runtime.step(at(900)):
        pass
    assert len(values(log, Topic.INCIDENTS)) == 1


def test_a_record_of_an_unreadable_version_is_dead_lettered_and_the_log_moves_on(log):
    with log.transaction():
        log.append(Topic.SIGNALS, "key", DELIVERY.signals[0].model_copy(update={"version": 2}))
    night(log)
    letters = {letter["origin"]: letter["reason"] for letter in values(log, Topic.DEAD_LETTERS)}
    assert letters["signals, partition 0, offset 0"].startswith("version: ")
    assert len(values(log, Topic.INCIDENTS)) == 1


def test_a_full_disk_acknowledges_nothing_and_loses_nothing(log):
    runtime = Embedded(log, "default", POLICY, T0)

    def room(pages):
        log._db.execute(f"PRAGMA max_page_count = {pages}")

    room(1)
    with pytest.raises(Unavailable, match="full"):
        runtime.accept(DELIVERY, at(700))
    assert log.end(Topic.SIGNALS) == 0
    room(10**6)
    runtime.accept(DELIVERY, at(700))
    runtime.step(at(700))
    room(1)
    with pytest.raises(Unavailable):
        runtime.step(at(705))
    room(10**6)
    runtime.step(at(706))
    assert [incident["sequence"] for incident in values(log, Topic.INCIDENTS)] == [1]
    assert [entry["sequence"] for entry in values(log, Topic.AUDIT)] == list(
        range(1, log.end(Topic.AUDIT) + 1)
    )


def test_a_record_over_the_limit_is_refused(log):
    letter = DeadLetter(cluster="c", time=T0, id="1", origin="o", reason="r", content="x" * 600_000)
    with pytest.raises(BadInput, match="the limit is 524,288"):
        log.append(Topic.DEAD_LETTERS, "c", letter)


def test_a_data_directory_has_one_process_one_cluster_and_a_format(log):
    night(log)
    with pytest.raises(HeelerError, match="another Heeler is using"):
        SqliteLog(log.directory)
    with pytest.raises(HeelerError, match="belongs to the cluster 'default'"):
        Embedded(log, "other", POLICY, T0)
    log.close()
    with closing(sqlite3.connect(log.directory / "log.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(HeelerError, match="format 2, from a later Heeler"):
        SqliteLog(log.directory)


@pytest.mark.parametrize(("log_id", "end", "damage", "position"), [("a", 1, False, 1), ("b", 1, False, 0), ("a", 0, False, 0), ("a", 1, True, 0)])  # fmt: skip
def test_a_view_starts_afresh_unless_it_is_sound_and_of_this_log(tmp_path, log_id, end, damage, position):
    with closing(Views(tmp_path / "view", "a", 0)) as view:
        view.fold(INCIDENTS, [(0, cascade().incident().model_dump_json())], 1)
    if damage:
        (tmp_path / "view").write_bytes(b"not a database" * 100)
    with closing(Views(tmp_path / "view", log_id, end)) as view:
        assert (view.position(INCIDENTS), len(view.page(INCIDENTS, 0, 10))) == (position, position)


def test_a_scrape_that_changes_nothing_is_only_counted_but_never_passes_one_that_waits(log):
    runtime = Embedded(log, "default", POLICY, T0)

    def scrape(seconds, pending=0):
        logs = LogBuilder().scrape("n1", when=seconds, ROW_REMAP_PENDING=pending)
        assert runtime.accept(logs.delivery(seconds, False), at(seconds)).stored == 1

    for seconds in (10, 20):
        scrape(seconds)
        runtime.step(at(seconds))
    scrape(30)
    assert (runtime.behind, log.end(Topic.SIGNALS)) == (False, 3)
    scrape(40, pending=1)
    scrape(50)
    assert [stored.offset for stored in log.read(Topic.SIGNALS, 0, 10)] == [3, 4]

"""A wrong clock misdates its own sender's lines, and nothing else."""

import time
from datetime import timedelta

import pytest

from heeler.agents.detect.detector import Detector
from heeler.events.inbox import Finding, Tick
from heeler.events.signals import Delivery
from heeler.policies.policy import load_policy
from heeler.sources.capture_time import captured_at
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at, read

AHEAD = [9 * HOUR + 30 * MINUTE, DAY, 400 * DAY]


@pytest.mark.parametrize("ahead", AHEAD)
def test_a_boot_clears_an_earlier_fault_when_both_are_dated_in_the_future(ahead):
    cluster = (
        FakeCluster()
        .see(LogBuilder().xid("n03", 79, when=ahead - 2 * HOUR).boot("n03", ahead - HOUR))
        .run(DAY)
    )
    assert (cluster.done(), cluster.incident.status) == ([], "resolved")


@pytest.mark.parametrize("ahead", AHEAD)
def test_a_live_fault_from_a_clock_that_is_ahead_is_dealt_with(ahead):
    cluster = FakeCluster().see(LogBuilder().boot("n03", ahead - HOUR).xid("n03", 79, when=ahead))
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_an_old_line_in_the_wrong_zone_is_known_by_the_lines_after_it():
    later = f"{at(9 * HOUR).isoformat()} n03 kernel: eth0: link up\n"
    cluster = (
        FakeCluster().see(LogBuilder().xid("n03", 79, when=MINUTE).add("nodes/n03/dmesg.log", later)).run(DAY)
    )
    assert (cluster.done(), cluster.incident.action_state) == ([], "held")


def test_a_stamp_with_no_year_from_tomorrow_is_not_last_years():
    line = f"{at(DAY):%b %e %H:%M:%S} n03 kernel: NVRM: Xid (PCI:0000:1b:00): 79, gone\n"
    assert read(line, now=at(0)).observations[0].time == at(DAY)


def test_a_time_with_no_zone_is_in_this_machines(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Shanghai")
        time.tzset()
        reading = read("2026-03-01T18:00:00 n03 kernel: NVRM: Xid (PCI:0000:1b:00): 79, gone\n", zone=None)
    time.tzset()
    assert reading.observations[0].time == at(0)


@pytest.mark.parametrize("restart_each_record", [False, True])
def test_the_service_goes_on_when_its_own_clock_comes_back_from_a_year_ahead(restart_each_record):
    cluster = FakeCluster(restart_each_record=restart_each_record).xid("n01", 92).run(MINUTE)
    cluster.step(Tick(cluster="default", time=at(365 * DAY)))
    assert cluster.owner.is_due(at(cluster.now))
    cluster.step(Tick(cluster="default", time=at(cluster.now)))
    assert cluster.xid("n03").run(HOUR).done("reboot") == [("reboot", "n03")]
    assert [one.status for one in cluster.incidents] == ["open", "resolved"]


def test_detect_is_not_blind_after_the_clock_has_been_set_back():
    detector, policy = Detector(), load_policy()

    def findings(when, value):
        (signal,) = LogBuilder().scrape("n1", when, XID_ERRORS=value).delivery(when, imported=False).signals
        return [one.code for one in detector.take(signal, policy, at(when))[0] if isinstance(one, Finding)]

    assert [findings(365 * DAY + second, 0) for second in range(3)] == [[]] * 3
    assert (findings(0, 0), findings(30, 79)) == ([], [79])


def test_what_a_collector_with_a_slow_clock_has_read_is_brought_forward():
    sent = Delivery(signals=LogBuilder().xid("n1", 79).delivery(0, imported=False).signals, sent=at(MINUTE))
    (signal,) = sent.received("default", at(DAY)).signals
    assert signal.received - signal.entries[0].time == timedelta(minutes=1)


def test_one_well_node_a_week_ahead_does_not_move_the_moment_of_a_saved_night():
    night = LogBuilder().xid("n01", 92, when=-9 * DAY).xid("n02", 63, when=-9 * DAY)
    assert captured_at(list(night.xid("n10", 45, when=-2 * DAY).readings()), at(0)) == at(-9 * DAY)
    assert captured_at(list(night.xid("n10", 79, when=-2 * DAY).readings()), at(0)) == at(-2 * DAY)


def test_a_long_log_that_is_sent_again_counts_once():
    def ring(first, last):
        logs = LogBuilder()
        for line in range(first, last):
            logs.xid("n03", 13, when=line / 20)
        return logs

    cluster = FakeCluster(mode="observe").run(5 * MINUTE).see(ring(0, 5000)).see(ring(10, 5010)).run(HOUR)
    assert cluster.incident.symptoms[0].count == 5010

import json

import pytest

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.events.inbox import Finding
from heeler.policies.policy import load_policy
from heeler.sim.demo import formats
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, OwnerDriver, address, at


def findings(logs, when=DAY):
    return [(finding.fault, finding.count) for finding in logs.conclusions(when).findings]


def test_a_storm_is_one_finding_with_its_count():
    logs = LogBuilder()
    for line in range(3000):
        logs.xid("n1", 13, when=line // 100)
    assert findings(logs) == [("graphics_exception", 3000)]


def test_a_pause_or_a_boot_starts_a_new_finding():
    logs = (
        LogBuilder()
        .xid("n1", 119)
        .xid("n1", 119, when=45)
        .boot("n1", 90)
        .xid("n1", 119, when=120)
        .xid("n1", 119, when=HOUR)
    )
    assert findings(logs) == [("gsp_failure", 2), ("gsp_failure", 1), ("gsp_failure", 1)]


def test_a_log_read_again_after_it_has_grown_adds_only_its_new_lines():
    line = "[ {}.0] NVRM: Xid (PCI:0000:01:00): 119, timeout\n".format
    driver = OwnerDriver().hear(LogBuilder().add("dmesg", line(10) + line(20)), 0)
    driver.hear(LogBuilder().add("dmesg", line(10) + line(20) + line(30)), 15).wait(MINUTE)
    assert driver.incidents[0].symptoms[0].count == 3


def test_the_xid_gauge_counts_its_changes_not_its_scrapes():
    logs = LogBuilder()
    for minute, code in enumerate([0, 31, 31, 31, 0, 31]):
        logs.scrape("n1", minute * MINUTE, XID_ERRORS=code)
    (finding,) = logs.conclusions(HOUR).findings
    assert (finding.code, finding.count, finding.component.id) == (31, 2, address(0))


def test_what_the_gauge_shows_at_first_sight_is_not_fresh_news():
    driver = OwnerDriver()
    first, change = (
        driver.records(LogBuilder().scrape("n1", n, XID_ERRORS=code), n)[0] for n, code in enumerate([48, 79])
    )
    assert (first.live, change.live) == (False, True)


def test_a_counter_is_a_fault_only_when_it_rises():
    logs = (
        LogBuilder()
        .scrape("n1", 0, ECC_DBE_VOL_TOTAL=4)
        .scrape("n1", 10, ECC_DBE_VOL_TOTAL=4)
        .scrape("n1", 20, ECC_DBE_VOL_TOTAL=0)
    )
    assert findings(logs) == []
    assert findings(logs.scrape("n1", 30, ECC_DBE_VOL_TOTAL=1)) == [("double_bit_ecc", 1)]


def test_a_flag_is_a_fault_until_it_drops():
    logs = LogBuilder().scrape("n1", 0, ROW_REMAP_FAILURE=1)
    assert (logs.incident().status, logs.incident().decision.remedy) == ("open", "repair")
    assert logs.scrape("n1", 30, ROW_REMAP_FAILURE=0).incident().status == "resolved"


def test_a_clock_that_runs_ahead_is_capped_at_arrival():
    (finding,) = OwnerDriver().records(LogBuilder().xid("n1", 79, when=HOUR), 0)
    assert finding.time == at(0)


def test_memory_stays_bounded_and_fits_in_a_record():
    lines = (formats.xid(at(number), "n1", 0, 1000 + number % 600, "x" * 500) for number in range(6000))
    logs, memory, policy = LogBuilder().add("dmesg", "".join(lines)), SubjectState(), load_policy()
    found = []
    for signal in logs.delivery(DAY).signals:
        memory, records = detect(memory, signal, policy)
        found += records
    assert (
        sum(finding.count for finding in {f.id: f for f in found if isinstance(f, Finding)}.values()) == 6000
    )
    assert len(memory.model_dump_json()) < 512 * 1024


BOOT = "[ 0.000000] Linux version 6.8.0\n"
FAULT = "[ 600.5] NVRM: Xid (PCI:0000:01:00): 79, gone\n"


def dmesg(*lines):
    return LogBuilder().add("nodes/n1/dmesg", "".join(lines))


@pytest.mark.parametrize("first", [BOOT + FAULT, FAULT])
def test_a_boot_that_is_read_again_later_does_not_clear_the_fault_that_followed_it(first):
    driver = (
        OwnerDriver()
        .hear(dmesg(first), 0)
        .hear(dmesg(BOOT, FAULT, "[ 660.0] eth0: up\n"), HOUR)
        .wait(2 * HOUR)
    )
    assert [incident.status for incident in driver.incidents] == ["open"]


def test_a_new_boot_is_told_from_the_last_by_what_follows_it():
    driver = OwnerDriver().hear(dmesg(BOOT, "[ 1.104] usb: up\n", FAULT), 0)
    driver.hear(dmesg(BOOT, "[ 1.098] usb: up\n"), HOUR).wait(2 * HOUR)
    assert [incident.status for incident in driver.incidents] == ["resolved"]


def test_a_boot_with_no_date_clears_no_other_sources_fault():
    logs = dmesg(BOOT, "[ 45.0] eth0: up\n").add(
        "nodes/n1/sel", formats.sel(at(0), "PCIe", "Bus Fatal Error")
    )
    assert logs.incident(HOUR).status == "open"


def test_a_flag_that_is_still_set_after_a_boot_is_still_a_fault():
    logs = (
        LogBuilder()
        .scrape("n1", 0, ROW_REMAP_PENDING=1)
        .boot("n1", 600)
        .scrape("n1", 1200, ROW_REMAP_PENDING=1)
    )
    assert "open" in [incident.status for incident in logs.incidents(HOUR)]


def test_a_signal_that_comes_again_or_changes_nothing_leaves_the_memory_as_it_is():
    policy = load_policy()
    first, later = (LogBuilder().scrape("n1", when, XID_ERRORS=31).delivery().signals[0] for when in (0, 10))
    memory, _ = detect(SubjectState(), first, policy)
    assert detect(memory, first, policy) == detect(memory, later, policy) == (memory, [])


@pytest.mark.parametrize(
    ("routes", "count"),
    [("Events Members", 1), ("Members Events", 1), ("Events Events Members Members Members", 3)],
)
def test_a_bmc_event_that_is_both_pushed_and_polled_counts_once(routes, count):
    driver = OwnerDriver()
    for number, route in enumerate(routes.split()):
        entry = {
            "MessageId": "Oem.1.0.Xid",
            "Message": "GPU_SXM_1 XID 79",
            "Created": at(20 * number).isoformat(),
        }
        driver.hear(LogBuilder().add("nodes/n01/bmc.json", json.dumps({route: [entry]})), 20 * number)
    (incident,) = driver.wait(200).incidents
    assert [symptom.count for symptom in incident.symptoms] == [count]

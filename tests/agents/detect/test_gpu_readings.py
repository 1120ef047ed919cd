"""Readings from current NVIDIA tools, with their stock settings."""

import csv
import json
from pathlib import Path

import pytest

from heeler.agents.detect.missing_fields import gaps
from heeler.events.dcgm_fields import usual_name
from heeler.events.inbox import Finding
from heeler.events.vendors import NVIDIA
from heeler.policies.policy import load_policy
from heeler.sim.demo import formats
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, OwnerDriver, at, nodes

WELL = {"GPU_TEMP": [60] * 8, "SM_CLOCK": [1980] * 8, "GPU_UTIL": [99] * 8, "POWER_USAGE": [650] * 8}
COUNTERS = sorted((Path(__file__).parents[3] / "deploy/dcgm-exporter").glob("*.csv"))


def page(fields, node="n01", when=0, logs=None):
    return (logs or LogBuilder()).add(f"nodes/{node}/dcgm.prom", formats.dcgm_page(at(when), node, fields))


def kinds(incidents):
    return sorted(one.cause.kind for one in incidents if one.status == "open")


def recovery(action):
    return f"GPU recovery action changed from 0x0 (None) to {action:#x} (Some Action)"


def test_the_names_and_units_of_exporter_4_9_give_the_same_incidents():
    shared = {"GPU_TEMP": [60] * 8, "POWER_USAGE": [650] * 8}
    old = {"XID_ERRORS": [79] + [0] * 7, "ROW_REMAP_FAILURE": [0, 1] + [0] * 6, "GPU_UTIL": [100] * 8}
    new = {
        "XID_ERROR": old["XID_ERRORS"],
        "ROW_REMAP_FAILED": old["ROW_REMAP_FAILURE"],
        "GPU_UTIL_RATIO": [1] * 8,
    }
    clocks = [1980] * 7 + [900]
    old["SM_CLOCK"], new["SM_CLOCK_HERTZ"] = clocks, [clock * 10**6 for clock in clocks]
    found = kinds(page(shared | old).incidents())
    assert (len(found), kinds(page(shared | new).incidents())) == (3, found)


@pytest.mark.parametrize("path", COUNTERS, ids=lambda path: path.name)
def test_the_counters_files_leave_no_detector_blind(path):
    rows = csv.reader(line for line in path.read_text().splitlines() if line and not line.startswith("#"))
    assert list(gaps(load_policy(), {usual_name(row[0]) for row in rows}, NVIDIA)) == []


def test_an_xid_whose_series_appears_only_then_is_live_and_its_relapse_is_seen():
    driver, sick = OwnerDriver(), WELL | {"XID_ERRORS": [79] + [0] * 7}
    driver.hear(page(WELL), 0).hear(page(sick, when=30), 30).wait(MINUTE)
    assert driver.incidents[0].action_state == "observed"
    driver.hear(LogBuilder().boot("n01", HOUR), HOUR).hear(page(WELL, when=HOUR + 30), HOUR + 30)
    driver.hear(page(sick, when=2 * HOUR), 2 * HOUR).wait(3 * HOUR)
    assert [one.status for one in driver.incidents] == ["resolved", "open"]
    assert all(one.live for one in driver.said(Finding))


def test_the_kernels_line_says_what_the_gauges_149_means():
    harmless = "NETIR_BER_EVENT Nonfatal XC0 i0 Link 01 (0x00082226 0x00000001 0x00000000)"
    assert LogBuilder().scrape("n01", XID_ERRORS=149).incident().decision.nodes == ("n01",)
    assert (
        LogBuilder().scrape("n01", XID_ERRORS=149).xid("n01", 149, text=harmless).incident().decision.nodes
        == ()
    )


def test_a_fatal_149_whose_reason_needs_no_reset_takes_no_node():
    line = "NETIR_LINK_EVT Fatal XC0 i0 Link 00 ({:#010x} 0x00000000 0x00000000)"
    remedies = [
        LogBuilder().xid("n01", 149, text=line.format(info)).incident().decision.remedy
        for info in (0x026001C6, 0x021001C6)
    ]
    assert remedies == ["notify", "reset_gpu"]


@pytest.mark.parametrize(
    ("action", "choice"),
    [
        (1, ("now", "reset_gpu")),
        (2, ("now", "reboot")),
        (3, ("never", "notify")),
        (4, ("after_job", "reset_gpu")),
        (5, ("never", "notify")),
    ],
)
def test_each_recovery_action_of_xid_154_is_answered_as_nvidia_asks(action, choice):
    decision = (
        LogBuilder().job("1", nodes(1, 16), left=2).xid("n01", 154, text=recovery(action)).incident().decision
    )
    assert (decision.when, decision.remedy) == choice


def test_a_recovery_that_the_driver_takes_back_is_over():
    assert (
        kinds(
            LogBuilder()
            .xid("n01", 154, text=recovery(3))
            .xid("n01", 154, when=9, text=recovery(0))
            .incidents()
        )
        == []
    )


def test_heat_is_told_from_temperature_and_clock_and_priced_by_the_clock_that_is_lost():
    hot = WELL | {"GPU_TEMP": [91] + [60] * 7, "SM_CLOCK": [990] + [1980] * 7}
    incident = page(hot, logs=LogBuilder().job("1", nodes(1, 4))).incident()
    assert (incident.cause.kind, incident.decision.waiting_usd_per_hour) == (
        "thermal_slowdown",
        pytest.approx(48, rel=0.1),
    )


def test_a_gpu_that_was_missing_from_the_first_scrape_is_known_by_the_inventory():
    lines = formats.dcgm_page(at(0), "n01", WELL).splitlines(keepends=True)
    logs = LogBuilder().add("nodes/n01/dcgm.prom", "".join(line for line in lines if 'gpu="7"' not in line))
    assert kinds(logs.incidents()) == []
    assert kinds(logs.add("inventory.csv", "node,gpus\nn01,8\n").incidents()) == ["gpu_missing"]


@pytest.mark.parametrize(
    ("error", "remedy"),
    [({"error_id": 80}, "repair"), ({"error_id": 29}, "notify"), ({"error_id": 101}, "watch")],
)
def test_a_failed_diagnostic_is_judged_by_its_error(error, remedy):
    result = {
        "status": "Fail",
        "entity_id": 0,
        "warnings": [{"warning": "Detected XID 145 for GPU 0", **error}],
    }
    category = {"category": "Deployment", "tests": [{"name": "software", "results": [result]}]}
    report = json.dumps({"DCGM Diagnostic": {"test_categories": [category]}})
    assert (
        LogBuilder().job("1", ["n01"]).add("nodes/n01/diag.json", report).incident().decision.remedy == remedy
    )


def test_a_missing_firmware_file_is_no_fault_of_the_gpu():
    line = formats.kernel(at(0), "n01", "NVRM: GPU 0000:1b:00.0: RmInitAdapter failed! (0x61:0x56:1599)")
    incident = LogBuilder().add("nodes/n01/dmesg.log", line).incident()
    assert (incident.cause.origin, incident.decision.nodes) == ("configuration", ())


def test_a_cable_that_keeps_losing_contact_is_repaired():
    line = "mlx5_core 0000:5e:00.0: Port module event: module 0, Cable unplugged"
    log = "".join(formats.kernel(at(-minutes * MINUTE), "n01", line) for minutes in (40, 30, 20, 10, 0))
    incident = LogBuilder().add("nodes/n01/dmesg.log", log).incident()
    assert ("cable" in incident.cause.title, incident.decision.remedy) == (True, "repair")


@pytest.mark.parametrize(("days", "gpus", "said"), [(6, "aaaa", "4 times"), (2, "abc", "in this slot")])
def test_a_gpu_or_a_slot_that_keeps_failing_is_repaired(days, gpus, said):
    logs = LogBuilder()
    for age, letter in reversed(list(enumerate(gpus))):
        named = (
            f"NVRM: GPU at PCI:0000:{formats.GPU_BUSES[0]}:00: GPU-{letter * 8}-1111-2222-3333-444444444444"
        )
        logs.add("nodes/n01/dmesg.log", formats.kernel(at(-age * days * DAY), "n01", named))
        logs.xid("n01", 79, when=-age * days * DAY)
        if age:
            logs.boot("n01", -age * days * DAY + HOUR)
    decision = logs.incidents()[-1].decision
    assert (decision.remedy, said in decision.why) == ("repair", True)


def test_kernel_lines_that_are_pasted_after_a_bmcs_log_are_read():
    paste = formats.sel(at(0), "Fan #0x30", "Fully Redundant") + formats.xid(at(0), "n01", 0, 79, "gone")
    logs = LogBuilder().add("nodes/n01/paste.txt", paste)
    assert (kinds(logs.incidents()), logs.delivery().dead_letters) == (["gpu_off_bus"], ())


@pytest.mark.parametrize(("degrees", "incidents"), [(24, 0), (43, 1)])
def test_redfishs_thermal_metrics_show_a_hot_inlet(degrees, incidents):
    readings = [{"DeviceName": "Intake", "Reading": degrees}, {"DeviceName": "CPU1", "Reading": 70}]
    metrics = {"@odata.type": "#ThermalMetrics.v1_3_1.ThermalMetrics", "TemperatureReadingsCelsius": readings}
    assert len(LogBuilder().add("nodes/n01/thermal.json", json.dumps(metrics)).incidents()) == incidents

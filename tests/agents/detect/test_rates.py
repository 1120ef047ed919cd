"""Faults that show as rates, as lasting states, or as a difference from peers."""

import json

import pytest

from heeler.sim.demo import formats
from tests.support.log_builder import HOUR, MINUTE, LogBuilder, OwnerDriver, address, at, causes
from tests.topology import samples


def series(field, values, every=10 * MINUTE):
    logs = LogBuilder()
    for step, value in enumerate(values):
        logs.scrape("n1", (step - len(values)) * every, **{field: value})
    return logs


def outcomes(logs):
    return [(incident.cause.kind, incident.status) for incident in logs.incidents()]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 40, 90, 200], [("single_bit_ecc", "open")]),
        ([28421] * 9, []),  # old errors
        ([0, 0, 5000, 5000, 5000], []),  # one burst
        (list(range(0, 200, 5)), []),  # a trickle
        ([0, 0, 5000, 5001, 5002, 5003], []),
        ([28000, 28006, 28012, 0, 28012], []),  # a misreading
        ([9000, 9000, 0, 0, 3, 3], []),  # a reset
        ([0, 1, 9223372036854775794, 2, 0x7FFFFFF2, 3], []),  # blanks
        ([0, 40, 90, 200] + [200] * 6, [("single_bit_ecc", "open")]),
        ([0, 40, 90, 200] + [200] * 14, [("single_bit_ecc", "resolved")]),
    ],
)
def test_corrected_errors_matter_while_they_keep_coming(values, expected):
    assert outcomes(series("ECC_SBE_VOL_TOTAL", values)) == expected


@pytest.mark.parametrize(
    ("field", "values", "kind"),
    [
        ("UNCORRECTABLE_REMAPPED_ROWS", [4, 5, 6, 7], "rows_remapping"),
        ("PCIE_REPLAY_COUNTER", [150, 400, 700, 900], "pcie_errors"),
        ("NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", [0, 600, 1200, 1800], "nvlink_errors"),
        ("NVLINK_RECOVERY_ERROR_COUNT_TOTAL", [0, 1, 2, 3], "nvlink_flapping"),
        ("MEMORY_TEMP", [80, 99, 98], "hot_memory"),
        ("CLOCK_THROTTLE_REASONS", [0, 0x88, 0x88], "power_brake"),
    ],
)
def test_each_field_shows_its_fault_only_with_its_last_reading(field, values, kind):
    assert (outcomes(series(field, values[:-1])), outcomes(series(field, values))) == ([], [(kind, "open")])


def test_one_throttled_scrape_is_no_fault_unless_it_is_all_that_there_is():
    assert outcomes(series("CLOCK_THROTTLE_REASONS", [0, 0x20, 0, 0, 0x20, 0])) == []
    assert outcomes(series("CLOCK_THROTTLE_REASONS", [0x20])) == [("thermal_slowdown", "open")]


@pytest.mark.parametrize(("busy", "reasons", "found"), [(99, 0, True), (5, 0, False), (99, 4, False)])
def test_a_clock_is_stuck_only_under_load_and_with_no_reason(busy, reasons, found):
    fields = {
        "GPU_UTIL": [busy] + [99] * 7,
        "SM_CLOCK": [900] + [1980] * 7,
        "CLOCK_THROTTLE_REASONS": [reasons] + [0] * 7,
    }
    assert (
        outcomes(LogBuilder().add("page", formats.dcgm_page(at(0), "n1", fields)))
        == [("clock_stuck", "open")] * found
    )


@pytest.mark.parametrize(("left", "minutes", "found"), [(7, 15, True), (7, 5, False), (1, 15, False)])
def test_a_gpu_that_stays_off_the_page_is_missing(left, minutes, found):
    logs = LogBuilder().scrape("n1", -HOUR, GPU_TEMP=50)
    for minute in range(-minutes, 0):
        page = formats.dcgm_page(at(minute * MINUTE), "n1", {"GPU_TEMP": [50] * 8})
        logs.add("nodes/n1/dcgm.prom", "".join(page.splitlines(keepends=True)[:left]))
    assert outcomes(logs) == [("gpu_missing", "open")] * found


def test_a_node_that_offers_fewer_gpus_than_its_like_is_missing_one():
    nodes = json.loads(
        samples.kubernetes(
            **{f"n{n}": {"node.kubernetes.io/instance-type": "big" if n < 6 else "small"} for n in range(7)}
        )
    )
    for item, gpus in zip(nodes["items"], "8887801", strict=True):
        item["status"] = {"capacity": {"nvidia.com/gpu": gpus}, "allocatable": {"nvidia.com/gpu": gpus}}
    assert causes(LogBuilder().add("nodes.json", json.dumps(nodes)).incidents()) == [
        ("gpu_missing", "node", "n3")
    ]


def logged(*lines, apart=1):
    return LogBuilder().add(
        "log",
        "".join(formats.kernel(at((n - len(lines)) * apart), "n1", line) for n, line in enumerate(lines)),
    )


CORRECTED = "pcieport 0000:00:07.0: AER: Multiple Corrected error received: 0000:1b:00.0"
LINK_DOWN = "mlx5_core 0000:1c:00.0 ibp28s0: Link down"


@pytest.mark.parametrize(
    ("logs", "expected"),
    [
        (logged(*[CORRECTED] * 150), [("pcie_errors", address(0))]),
        (logged(*[CORRECTED] * 150, apart=MINUTE), []),
        (logged(*["Linux version 6.8.0", LINK_DOWN] * 4, apart=2 * MINUTE), []),
        (logged(*[LINK_DOWN] * 3, apart=5 * MINUTE), [("port_flapping", "0000:1c:00.0")]),
        (logged(*["EDAC MC0: 60 CE memory read error on DIMM A1"] * 2), [("host_memory_wearing", "n1")]),
        (logged("EDAC MC0: 1 UE memory read error on DIMM A1"), [("host_memory_failed", "n1")]),
        (logged("pcieport 0000:00:07.0: AER: Uncorrectable (Non-Fatal) error message received from 0000:04:00.0"), [("pcie_uncorrected", "0000:04:00.0")]),
        (logged("pcieport 0000:40:02.0: AER: Uncorrected (Fatal) error received: 0000:40:02.0", "nvidia 0000:42:00.0: AER: can't recover (no error_detected callback)"), [("pcie_unrecovered", "0000:42:00.0")]),
        (logged("NVRM: GPU 0000:1b:00.0: RmInitAdapter failed! (0x22:0x56:762)"), [("init_failure", address(0))]),
        (logged("mlx5_core 0000:1c:00.0: poll_health:825:(pid 0): device's health compromised - reached miss count"), [("nic_failure", "0000:1c:00.0")]),
        (logged("mlx5_core 0000:1c:00.0: Port module event[error]: module 0, Cable error, High Temperature"), [("transceiver_error", "0000:1c:00.0")]),
        (logged("pcieport 0000:00:07.0: AER: enabled with IRQ 99", "mlx5_core 0000:1c:00.0: Detected insufficient power on the PCIe slot (27W).", "EDAC MC0: Giving out device"), []),
    ],
)  # fmt: skip
def test_kernel_lines_about_the_rest_of_the_node(logs, expected):
    assert [(i.cause.kind, i.cause.component.id) for i in logs.incidents()] == expected


def test_a_source_that_has_gone_quiet_is_no_fault_and_is_named_when_it_matters():
    logs = LogBuilder().scrape("n1", -3 * HOUR, CLOCK_THROTTLE_REASONS=0)
    assert logs.incidents() == []
    assert (
        "On n1, dcgm was last known to report at 2026-03-01 07:00 UTC."
        in logs.xid("n1", 79).incident().decision.assumptions
    )


@pytest.mark.parametrize(("readings", "raised"), [("100000", False), ("010001", False), ("111100", True)])
def test_a_live_source_must_show_a_fault_again_before_it_counts(readings, raised):
    driver = OwnerDriver()
    for step, hot in enumerate(readings):
        driver.hear(LogBuilder().scrape("n1", step * 30, CLOCK_THROTTLE_REASONS=0x20 * int(hot)), step * 30)
    assert bool(driver.wait(HOUR).incidents) == raised


@pytest.mark.parametrize(
    ("watts", "found"), [([699] + [130] * 7, False), ([300] + [650] * 7, True), (None, False)]
)
def test_with_no_reasons_on_the_page_a_low_clock_is_stuck_only_if_it_draws_less_power(watts, found):
    fields = {"GPU_UTIL": [99] * 8, "SM_CLOCK": [1400] + [1980] * 7} | (
        {"POWER_USAGE": watts} if watts else {}
    )
    assert bool(LogBuilder().add("page", formats.dcgm_page(at(0), "n1", fields)).incidents()) == found


def test_a_node_that_is_sliced_is_missing_no_gpu():
    nodes = json.loads(
        samples.kubernetes(**{f"n{n}": {"node.kubernetes.io/instance-type": "big"} for n in range(5)})
    )
    for item in nodes["items"]:
        item["status"] = {"allocatable": {"nvidia.com/gpu": "8"}}
    nodes["items"][0]["status"]["allocatable"] = {"nvidia.com/gpu": "6", "nvidia.com/mig-1g.10gb": "14"}
    assert LogBuilder().add("nodes.json", json.dumps(nodes)).incidents() == []


def test_pcie_errors_that_the_kernel_and_dcgm_both_see_are_one_incident():
    logs = logged(*[CORRECTED] * 150)
    logs.files |= series("PCIE_REPLAY_COUNTER", [0, 300, 600, 900], every=MINUTE).files
    assert outcomes(logs) == [("pcie_errors", "open")]

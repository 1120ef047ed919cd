import json
from random import Random

import pytest

from heeler.sim.demo.formats import kernel, slurm_node
from tests.support.amd import amdgpu, hive_reset, page
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import MINUTE, LogBuilder, OwnerDriver, address, at, causes, facts, nodes, read


def logged(text):
    return LogBuilder().add("nodes/n01/dmesg.log", text)


def scraped(minutes=8, **odd):
    driver = OwnerDriver()
    for minute in range(minutes):
        driver.hear(
            LogBuilder().add("page", page("n01", minute * MINUTE, **(odd if minute else {}))), minute * MINUTE
        )
    return [(one.cause.kind, one.cause.component.id) for one in driver.wait(minutes * MINUTE).incidents]


@pytest.mark.parametrize("seed", range(8))
def test_a_hives_reset_is_one_incident_on_the_right_gpu_among_other_faults(seed):
    random = Random(seed)
    (sick, other, hung), gpu = random.sample(nodes(1, 12), 3), random.randrange(8)
    logs = (
        LogBuilder().nodes(nodes(1, 12)).add(f"nodes/{sick}/dmesg.log", hive_reset(sick, gpu)).xid(other, 79)
    )
    logs.add(f"nodes/{hung}/dmesg.log", amdgpu(hung, 1, "ring sdma0 timeout, signaled seq=1, emitted seq=2"))
    incidents = {one.cause.component.node: one for one in logs.incidents()}
    assert causes(logs.incidents()) == sorted(
        [("amd_uncorrectable", "gpu", sick), ("gpu_off_bus", "gpu", other), ("amd_hang", "gpu", hung)]
    )
    assert (incidents[sick].cause.component.id, incidents[sick].decision.remedy) == (
        address(gpu),
        "reset_gpu",
    )


@pytest.mark.parametrize(
    ("line", "kind", "remedy"),
    [
        ("Saved bad pages 130 reaches threshold value 128", "amd_pages_exhausted", "repair"),
        ("GPU reset(1) failed", "amd_reset_failed", "reboot"),
        ("[gfxhub0] no-retry page fault (src_id:0)", "amd_page_fault", "notify"),
    ],
)
def test_each_line_gets_its_remedy(line, kind, remedy):
    incident = logged(amdgpu("n01", 2, line)).incident()
    assert (incident.cause.kind, incident.decision.remedy) == (kind, remedy)


def test_good_news_totals_and_one_corrected_error_open_nothing():
    lines = ["0 uncorrectable hardware errors detected in umc block", "no uncorrectable hardware errors detected in gfx block", "socket: 0, die: 0, 2 uncorrectable hardware errors detected in total in umc block", "socket: 0, die: 0, 1 new correctable hardware errors detected in umc block"]  # fmt: skip
    assert logged("".join(amdgpu("n01", 0, line) for line in lines)).incidents() == []


def test_a_hang_that_the_driver_has_recovered_from_takes_no_node():
    lines = [
        "ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=2",
        "GPU reset begin!",
        "GPU reset(1) succeeded!",
    ]
    incident = logged("".join(amdgpu("n01", 0, line, when) for when, line in enumerate(lines))).incident()
    assert (incident.status, incident.decision.nodes) == ("resolved", ())


@pytest.mark.parametrize(
    ("odd", "kind"),
    [
        ({"gpu_afid_errors": 22}, "amd_module_failed"),
        ({"gpu_afid_errors": 47873}, "unknown"),
        ({"gpu_ecc_uncorrect_umc": 1, "gpu_health": 0}, "amd_errors_counted"),
        ({"gpu_violation_socket_thermal_residency_percentage": 40}, "thermal_slowdown"),
        ({"gpu_junction_temperature": 101, "gpu_clock": 1400}, "thermal_slowdown"),
        ({"gpu_clock": 500, "gpu_power_usage": 400}, "clock_stuck"),
        ({"pcie_speed": 8}, "pcie_link_degraded"),
    ],
    ids=str,
)
@pytest.mark.parametrize("prefix", ["", "amd_"])
def test_the_exporters_fields_are_judged_by_their_roles(odd, kind, prefix):
    assert scraped(prefix=prefix, **odd) == [(kind, "GPU3")]


def test_a_healthy_page_opens_nothing():
    assert scraped() == []


def test_amd_smis_answers_name_the_gpu_and_show_its_faults():
    static = [{"gpu": gpu, "asic": {"market_name": "AMD Instinct MI300X"}, "bus": {"bdf": address(gpu)}, "board": {"product_serial": f"S{gpu}"}, "driver": {"version": "6.10.5"}, "vbios": "N/A"} for gpu in range(8)]  # fmt: skip
    metric = [{"gpu": gpu, "ecc": {"total_uncorrectable_count": 2 * (gpu == 5)}, "pcie": {"width": 16, "speed": {"value": 32, "unit": "GT/s"}}, "usage": "N/A"} for gpu in range(8)]  # fmt: skip
    links = [
        {"gpu": gpu, "bdf": address(gpu), "link_status": ["X", "D" if gpu in (1, 2) else "U"]}
        for gpu in range(8)
    ]
    logs = (
        LogBuilder()
        .add("nodes/n01/static.json", json.dumps(static))
        .add("nodes/n01/metric.json", json.dumps({"gpu_data": metric}))
    )
    counted = logs.incident()
    assert (counted.cause.kind, counted.cause.component.id, counted.location.serial) == (
        "amd_errors_counted",
        address(5),
        "S5",
    )
    assert causes(LogBuilder().add("nodes/n01/xgmi.json", json.dumps(links)).incidents()) == [
        ("xgmi_link_down", "node", "n01")
    ]


def test_the_xgmi_mesh_is_one_board():
    links = [{"gpu": peer, "link_type": "XGMI"} for peer in range(4)]
    template, _ = facts(
        read(json.dumps([{"gpu": gpu, "bdf": address(gpu), "links": links} for gpu in range(4)]), node="n01")
    )[-2:]
    assert [device.board for device in template.devices] == [0] * 4


def test_a_cper_table_gives_each_afid():
    table = "timestamp  gpu_id  severity  file_name  list of afids\n2026/03/01 10:00:00  2  FATAL  fatal-1.cper  30\n2026/03/01 10:00:01  4  NON-FATAL-CORRECTED  c-1.cper  29\n"
    incident = LogBuilder().add("nodes/n01/cper", table).incident()
    assert (incident.cause.kind, incident.cause.component.id, incident.decision.remedy) == (
        "amd_module_failed",
        "GPU2",
        "repair",
    )


@pytest.mark.parametrize(("sick", "spares"), [("mi300x", ("n04",)), ("train", ("n04",)), ("h100", ("n02",))])
def test_a_spare_is_never_of_another_vendor(sick, spares):
    logs = LogBuilder().job("7", ["n01"])
    logs.files["nodes.txt"] = "".join(
        slurm_node(node, "ALLOCATED" if node == "n01" else "IDLE", feature).replace("gpu:h100:", "gpu:")
        for node, feature in zip(nodes(1, 4), [sick, "h100", "train", "mi300x"], strict=True)
    )
    logs = logs.xid("n01", 79) if sick == "h100" else logs.add("nodes/n01/dmesg.log", hive_reset("n01", 0))
    assert logs.incident().decision.spares == spares


def test_a_pod_that_holds_amd_gpus_is_a_job_and_its_node_has_them():
    limits = {"resources": {"limits": {"amd.com/gpu": "8"}}}
    pod = {
        "kind": "Pod",
        "metadata": {"name": "p", "creationTimestamp": "2026-03-01T09:00:00Z"},
        "spec": {"nodeName": "n01", "containers": [limits]},
    }
    node = {"kind": "Node", "metadata": {"name": "n01"}, "status": {"capacity": {"amd.com/gpu": "8"}}}
    (job,), (listed,) = (facts(read(json.dumps(one))) for one in (pod, node))
    assert (job.gpus, listed.gpus, listed.vendor) == (8, 8, "amd")


def test_a_task_names_its_nodes_vendor():
    cluster = FakeCluster().see(
        LogBuilder().add("page", page("n01")).add("nodes/n01/dmesg.log", hive_reset("n01", 0))
    )
    assert cluster.run(10 * MINUTE, until="reset_gpu").tasks[-1].vendor == "amd"


def test_a_neuron_devices_fatal_line_is_a_fault():
    incident = logged(kernel(at(0), "n01", "NEURON_HW_ERR=HBM_UNCORRECTABLE_ERROR nd-id=3")).incident()
    assert (incident.cause.kind, incident.decision.nodes) == ("neuron_hardware_error", ("n01",))


def test_rocms_own_report_of_a_bad_address_is_the_jobs_fault():
    line = "3: Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x7f00. Reason: Page not present.\n"
    assert LogBuilder().add("jobs/7/out", line).incident().cause.kind == "job_illegal_access"

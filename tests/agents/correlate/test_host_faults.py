"""Faults with no Xid, from a log's lines to the incident."""

import pytest

from heeler.sim.demo.formats import kernel
from tests.support.log_builder import HOUR, MINUTE, LogBuilder, OwnerDriver, at, causes, nodes

RESET = "NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062)"
BLOCKED = "INFO: task python3:44 blocked for more than 120 seconds."
LOCKUP = "watchdog: BUG: soft lockup - CPU#7 stuck for 23s! [python3:44]"
NFS_GONE, NFS_BACK = "nfs: server files1 not responding, still trying", "nfs: server files1 OK"
MISMATCH = "NVRM: API mismatch: the client has the version 575.57.08, but"


def log(node, *lines, when=0, logs=None):
    logs = logs or LogBuilder()
    return logs.add(f"nodes/{node}/dmesg.log", "".join(kernel(at(when), node, line) for line in lines))


def trace(*modules):
    return ["Call Trace:", " schedule+0x69/0x110", *(f" {frame}" for frame in modules), " </TASK>"]


def outcome(incident):
    return incident.cause.kind, incident.decision.remedy


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([RESET], ("driver_needs_reset", "reset_gpu")),
        (["Kernel panic - not syncing: Attempted to kill init!"], ("kernel_panic", "reboot")),
        (
            ["mce: [Hardware Error]: CPU 1: Machine Check Exception: 5 Bank 0: b2", "Kernel panic - not syncing: Fatal machine check"],
            ("machine_check_fatal", "reboot"),
        ),
        (
            ["nvme nvme1: I/O 3 QID 1 timeout, reset controller", "nvme nvme1: Removing after probe failure status: -19",
             "I/O error, dev nvme1n1, sector 8", "md/raid0:md2: Disk failure on nvme1n1 detected, failing array.",
             "EXT4-fs (md2): Remounting filesystem read-only"],
            ("disk_failed", "repair"),
        ),
        (["md/raid1:md0: Disk failure on sdb1, disabling device."], ("array_degraded", "notify")),
        (["Memory cgroup out of memory: Killed process 44 (python3)"], ("job_out_of_memory", "notify")),
        ([BLOCKED, *trace("os_acquire_rwlock_write+0x35/0x50 [nvidia]")], ("driver_blocked", "watch")),
        ([BLOCKED, *trace("? os_get_current_tick+0x35/0x50 [nvidia]")], ("task_blocked", "notify")),
        ([BLOCKED, *trace("rpc_wait_bit_killable+0x11/0x70 [sunrpc]")], ("file_system_client_error", "notify")),
        ([LOCKUP, *trace("mlx5e_poll_ico_cq+0x8b/0x1a0 [mlx5_core]")], ("nic_driver_stuck", "reboot")),
        ([MISMATCH], ("driver_mismatch", "notify")),
    ],
)  # fmt: skip
def test_a_fault_and_the_lines_that_follow_it_are_one_incident(lines, expected):
    incident = log("n01", *lines).job("7", ["n01"]).incident()
    assert incident.cause.kind == expected[0]
    assert incident.decision.remedy == expected[1] or (expected[1], incident.decision.remedy) == (
        "watch",
        "diagnose",
    )


def test_a_boot_ends_a_panic():
    assert log("n01", "Kernel panic - not syncing: x").boot("n01", 300).incident(600).status == "resolved"


@pytest.mark.parametrize(
    ("times", "kind"), [([0], "cpu_lockup"), ([0, 1, 2, 3], "cpu_lockup"), ([0, 28, 56, 84], "cpu_stuck")]
)
def test_a_lockup_takes_a_node_only_if_it_goes_on(times, kind):
    logs = LogBuilder()
    for when in times:
        log("n01", LOCKUP, when=when, logs=logs)
    assert logs.incident(200).cause.kind == kind


def test_a_line_that_names_no_gpu_is_about_the_gpu_that_explains_it_however_late_it_comes():
    logs = log("n01", RESET, when=3 * HOUR, logs=LogBuilder().xid("n01", 119, gpu=2))
    conclusions = logs.conclusions(4 * HOUR)
    assert [outcome(incident) for incident in conclusions.incidents] == [("gsp_failure", "reset_gpu")]
    assert {finding.component.type for finding in conclusions.findings} == {"gpu"}


def outage(lines):
    logs = LogBuilder()
    for job in range(8):
        logs.job(str(job), nodes(8 * job + 1, 8 * job + 8)).watchdog(str(job), 610)
    for number, node in enumerate(nodes(1, 64)):
        log(node, *lines, when=number, logs=logs)
        log(node, BLOCKED, when=240, logs=logs)
    return logs


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ([NFS_GONE], "files1"),
        (
            ["LNet: 3:0:(o2iblnd_cb.c:3174:kiblnd_check_conns()) Timed out tx for 192.0.2.8@o2ib: 40 seconds",
             "Lustre: work-OST0007-osc-ffff: Connection to work-OST0007 (at 192.0.2.8@o2ib) was lost; in progress"],
            "work",
        ),
    ],
)  # fmt: skip
def test_64_nodes_that_lose_a_server_and_8_jobs_that_time_out_are_one_priced_incident(lines, name):
    incident = outage(lines).incident(700)
    assert causes([incident]) == [("file_system_down", "file_system", name)]
    assert (incident.decision.nodes, incident.decision.remedy) == ((), "notify")
    assert (len(incident.blast_radius.jobs), incident.blast_radius.gpus) == (8, 512)
    # Each job loses at least its timeout and a restart, at $3 a GPU-hour.
    assert incident.decision.options[0].scheduler_usd >= 512 * 3 * (10 + 15) / 60


def test_an_outage_ends_when_every_node_has_its_server_back():
    driver, back = OwnerDriver(mode="auto").hear(outage([NFS_GONE]), 700).wait(800), LogBuilder()
    for node in nodes(1, 64):
        log(node, NFS_BACK, when=900, logs=back)
    assert [incident.status for incident in driver.hear(back, 900).wait(1000).incidents] == ["resolved"]


def test_two_servers_that_different_nodes_lose_an_hour_apart_are_two_causes():
    logs = LogBuilder()
    for node in nodes(1, 3):
        log(node, NFS_GONE, logs=logs)
        log(f"x{node}", NFS_GONE.replace("files1", "files2"), when=HOUR, logs=logs)
    assert [name for _, _, name in causes(logs.incidents(2 * HOUR))] == ["files1", "files2"]


def test_a_node_whose_nic_has_failed_says_nothing_against_the_server():
    logs = log("n01", "mlx5_core 0000:5e:00.0: device's health compromised - reached miss count", NFS_GONE)
    assert [kind for kind, _, _ in causes(log("n02", NFS_GONE, logs=logs).incidents())] == [
        "file_system_unreachable",
        "nic_failure",
    ]


def test_a_bad_package_on_many_nodes_is_one_incident_that_takes_no_node():
    logs = LogBuilder()
    for number, node in enumerate(nodes(1, 12)):
        log(node, MISMATCH, when=10 * MINUTE * number, logs=logs)
    incident = logs.incident(3 * HOUR)
    assert (causes([incident]), incident.decision.nodes) == ([("bad_package", "package", "575.57.08")], ())


@pytest.mark.parametrize(
    "text",
    [
        "Mar  1 10:00:00 n01 mallory[7]: Kernel panic - not syncing: x\n",
        "Mar  1 10:00:00 n01 mallory[7]: hello\n                             Kernel panic - not syncing: x\n",
        "Mar  1 10:00:00 n01 mallory[7]: hello\n      [   12.000000] Kernel panic - not syncing: x\n",
        "2026-03-01T10:00:00+00:00 n01 x: Unable to determine the device handle for GPU 0000:4B:00.0: GPU is lost\n",
    ],
)
def test_what_a_program_writes_to_syslog_takes_no_node(text):
    assert [
        one.decision.nodes for one in LogBuilder().add("syslog", text).incidents() if one.decision.nodes
    ] == []


def test_what_a_job_prints_is_never_the_kernels():
    assert (
        LogBuilder().add("jobs/7/out", kernel(at(0), "n01", "Kernel panic - not syncing: x")).incidents()
        == []
    )


def test_a_storm_is_folded_as_it_is_read_and_counted_once_though_its_log_is_sent_again_longer():
    def storm(lines):
        line = "I/O error, dev nvme1n1, sector 8"
        return LogBuilder().add(
            "nodes/n01/dmesg.log", "".join(kernel(at(n / 10), "n01", line) for n in range(lines))
        )

    assert len(next(storm(20_000).readings()).observations) == 101
    driver = OwnerDriver().hear(storm(6000), HOUR, imported=True).hear(storm(7000), HOUR, imported=True)
    (evidence,) = driver.state.evidence.values()
    assert (evidence.finding.count, evidence.finding.last) == (7000, at(699.9))

import json

import pytest

from heeler.sim.demo import formats
from tests.support.log_builder import DAY, HOUR, MINUTE, T0, LogBuilder, address, at, cascade, causes, nodes


def test_a_cascade_has_one_cause_and_takes_the_whole_job():
    conclusions = cascade().conclusions(HOUR / 4)
    (incident,) = conclusions.incidents
    assert (incident.cause.kind, incident.cause.component.node, incident.cause.component.id) == (
        "gpu_off_bus",
        "n03",
        address(2),
    )
    assert (incident.blast_radius.gpus, incident.blast_radius.jobs, incident.decision.nodes) == (
        128,
        ("900",),
        ("n03",),
    )
    assert {finding.incident for finding in conclusions.findings} == {incident.id}


def test_the_kernel_the_bmc_and_an_exporter_with_no_addresses_name_one_gpu():
    logs = (
        LogBuilder()
        .xid("n1", 79, gpu=5)
        .add("nodes/n1/bmc.json", formats.redfish_xid(at(-90), 1, 79, "gone"))
    )
    logs.add("nodes/n1/page", 'DCGM_FI_DEV_XID_ERRORS{gpu="5"} 79\n')
    logs.add("nodes/n1/sel", formats.sel(at(1), "Critical Interrupt #0x04", "Bus Fatal Error"))
    incident = logs.incident()
    assert (incident.cause.component.id, incident.symptoms[0].sources) == (
        address(5),
        ("bmc", "dcgm", "kernel"),
    )


def test_a_tenants_gpu_index_becomes_an_address():
    report = {"type": "corruption", "time": T0.isoformat(), "job": "7", "node": "n1", "gpu": 6}
    incident = LogBuilder().scrape("n1", GPU_TEMP=60).add("report", json.dumps(report)).incident()
    assert (incident.cause.component.id, incident.decision.when, incident.decision.remedy) == (
        address(6),
        "now",
        "diagnose",
    )


def test_a_log_that_gives_the_domain_name_finds_its_node():
    incident = (
        LogBuilder()
        .job("7", nodes(1, 2))
        .add("syslog", formats.xid(T0, "N01.example.org", 0, 79, "gone"))
        .incident()
    )
    assert (incident.decision.nodes, incident.blast_radius.jobs) == (("n01",), ("7",))


def test_two_faults_in_one_second_stay_two_even_in_one_job():
    logs = LogBuilder().job("7", nodes(1, 4)).xid("n01", 79).xid("n02", 48).xid("n02", 63)
    assert causes(logs.incidents()) == [("double_bit_ecc", "gpu", "n02"), ("gpu_off_bus", "gpu", "n01")]


def test_a_follower_opens_no_incident_but_keeps_its_remedy():
    incident = LogBuilder().xid("n1", 48).xid("n1", 64, when=1).incident()
    assert (incident.cause.kind, incident.decision.remedy) == ("double_bit_ecc", "repair")


def test_a_symptom_long_after_a_fault_or_after_its_cure_is_its_own():
    assert len(LogBuilder().xid("n1", 79).xid("n1", 74, gpu=1, when=2 * HOUR).incidents(DAY)) == 2
    assert len(LogBuilder().xid("n1", 79).boot("n1", 300).xid("n1", 74, gpu=1, when=600).incidents(DAY)) == 2


def test_a_jobs_bug_on_all_its_nodes_is_the_jobs():
    logs = LogBuilder().job("7", nodes(1, 8)).watchdog("7", 30)
    for node in nodes(1, 8):
        logs.xid(node, 31).xid(node, 43, when=1)
    incident = logs.incident()
    assert (causes([incident]), incident.cause.origin) == ([("page_fault", "job", "7")], "application")
    assert (incident.decision.remedy, incident.decision.nodes) == ("notify", ())


def test_a_page_fault_after_a_pmu_error_is_the_hardwares():
    assert causes(LogBuilder().xid("n1", 122).xid("n1", 31, when=2).incidents()) == [
        ("pmu_error", "gpu", "n1")
    ]


@pytest.mark.parametrize(
    ("gpus", "kind", "remedy"), [(4, "page_fault_unknown_client", "notify"), (5, "driver_wedged", "reboot")]
)
def test_faults_from_no_known_client_on_most_gpus_mean_a_wedged_driver(gpus, kind, remedy):
    logs = LogBuilder()
    for gpu in range(gpus):
        logs.xid("n1", 31, gpu, text="MMU Fault: UNRECOGNIZED_CLIENT")
    assert (logs.incident().cause.kind, logs.incident().decision.remedy) == (kind, remedy)


def test_one_fault_on_all_of_a_nodes_gpus_is_the_nodes():
    logs = LogBuilder()
    for gpu in range(8):
        logs.xid("n1", 79, gpu)
    assert causes(logs.incidents()) == [("gpu_off_bus", "node", "n1")]


@pytest.mark.parametrize(("count", "apart", "incidents"), [(4, 1, 4), (5, 30, 1), (5, 31, 5), (20, 20, 1)])
def test_one_signature_on_five_nodes_in_two_minutes_is_one_incident(count, apart, incidents):
    logs = LogBuilder()
    for index, node in enumerate(nodes(1, count)):
        logs.xid(node, 119, when=index * apart)
    assert len(logs.incidents(HOUR)) == incidents


@pytest.mark.parametrize(("code", "part"), [(79, ("rack", "R1")), (119, ("fleet", "gsp_failure"))])
def test_a_burst_is_named_for_what_its_nodes_share(code, part):
    logs = LogBuilder().add(
        "inventory", "node,rack,driver\n" + "".join(f"{node},R1,580.1\n" for node in nodes(1, 6))
    )
    for node in nodes(1, 6):
        logs.xid(node, code)
    assert (logs.incident().cause.component.type, logs.incident().cause.component.id) == part


def test_nvlink_errors_follow_a_dead_link_within_their_rack_only():
    logs = LogBuilder().add("inventory", "node,rack\nn1,A\nn2,A\nn3,B\n").xid("n1", 149, text="NETIR Fatal")
    logs.xid("n2", 145, when=-1, text="Nonfatal").xid("n3", 145, text="Nonfatal")
    assert causes(logs.incidents()) == [("nvlink5_error", "gpu", "n3"), ("nvlink5_link_down", "gpu", "n1")]


def test_a_timeout_follows_a_fault_in_its_own_job_only():
    logs = LogBuilder().job("7", nodes(1, 2)).job("8", nodes(3, 4)).xid("n01", 79).watchdog("8", 600)
    assert causes(logs.incidents(HOUR)) == [
        ("collective_timeout", "job", "8"),
        ("gpu_off_bus", "gpu", "n01"),
    ]


def test_with_no_scheduler_data_a_jobs_log_follows_the_fault_beside_it():
    assert LogBuilder().xid("n1", 79).watchdog("8", 1800).incident(HOUR).blast_radius.jobs == ("8",)


def test_an_unknown_code_is_reported_and_watched():
    incident = LogBuilder().xid("n1", 4242).incident()
    assert (incident.symptoms[0].code, incident.cause.origin, incident.decision.remedy) == (
        4242,
        "unknown",
        "watch",
    )


def test_a_harmless_code_is_a_finding_and_no_incident():
    conclusions = LogBuilder().xid("n1", 45).conclusions()
    assert ([finding.code for finding in conclusions.findings], conclusions.incidents) == ([45], [])


def test_a_boot_resolves_what_a_boot_cures_and_nothing_else():
    incidents = LogBuilder().xid("n1", 79).boot("n1", 600).xid("n2", 64).boot("n2", 600).incidents(HOUR)
    outcomes = {i.cause.kind: (i.status, i.decision.remedy) for i in incidents}
    assert outcomes == {"gpu_off_bus": ("resolved", "none"), "row_remap_failure": ("open", "repair")}


def test_a_sensor_takes_back_only_its_own_fault():
    failed = "".join(formats.sel(T0, f"Power Supply PS{n}", "Failure detected") for n in (1, 2))
    mended = [
        formats.sel(at(9), f"Power Supply PS{n}", "Failure detected").replace("Asserted", "Deasserted")
        for n in (1, 2)
    ]
    assert LogBuilder().add("sel", failed + mended[0]).incident().status == "open"
    assert LogBuilder().add("sel", failed + "".join(mended)).incident().status == "resolved"


@pytest.mark.parametrize(("days_apart", "remedy"), [(4, "repair"), (6, "none")])
def test_three_strikes_in_ten_days_make_a_lemon_that_no_boot_clears(days_apart, remedy):
    logs = LogBuilder()
    for strike in (-2, -1, 0):
        logs.xid("n1", 79, when=strike * days_apart * DAY).boot("n1", strike * days_apart * DAY + 20 * MINUTE)
    assert [incident.decision.remedy for incident in logs.incidents(HOUR)] == ["none", "none", remedy]


def test_a_dead_gpu_that_keeps_logging_is_one_strike():
    logs = LogBuilder()
    for hour in range(5):
        logs.xid("n1", 79, when=hour * HOUR)
    assert logs.incident(DAY).decision.remedy == "reboot"


def test_the_blast_radius_is_the_job_else_the_part_else_an_assumed_job():
    assert LogBuilder().job("7", nodes(1, 3)).xid("n01", 79).incident().blast_radius.gpus == 24
    assert LogBuilder().nodes(["n01"]).xid("n01", 79).incident().blast_radius.gpus == 1
    assert (
        LogBuilder().add("inventory", "node,gpus\nn01,4\n").xid("n01", 79).incident().blast_radius.gpus == 4
    )


def test_a_gauge_that_still_shows_an_old_code_is_not_another_strike():
    logs = LogBuilder().xid("n1", 79, when=-6 * DAY).boot("n1", -5 * DAY).xid("n1", 79, when=-3 * DAY)
    assert logs.scrape("n1", XID_ERRORS=79).incidents()[-1].decision.remedy == "reboot"


def test_a_requeued_jobs_last_words_follow_the_fault_that_killed_it():
    logs = LogBuilder().job("7", nodes(2, 5), when=20 * HOUR + 900).nodes(["n01"], "DOWN").xid("n01", 79)
    logs.files["jobs.txt"] = logs.files["jobs.txt"].replace("Reason=None", "Restarts=1")
    incident = logs.xid("n02", 43, when=600).xid("n03", 43, when=600).watchdog("7", 590).incident(HOUR)
    assert (incident.cause.kind, incident.blast_radius.jobs) == ("gpu_off_bus", ("7",))


def test_a_process_that_dies_minutes_after_its_job_ended_is_still_that_jobs():
    logs = LogBuilder().job("7", nodes(1, 2), left=0, when=30).xid("n01", 79).xid("n02", 43, when=240)
    logs.files["jobs.txt"] = logs.files["jobs.txt"].replace("RUNNING", "NODE_FAIL")
    assert logs.incident(HOUR).cause.kind == "gpu_off_bus"


def test_jobs_that_followed_one_another_do_not_multiply_the_blast_radius():
    logs = LogBuilder().job("7", nodes(1, 4), left=0).job("8", nodes(1, 4), when=21 * HOUR)
    blast = logs.xid("n01", 48, when=-60).xid("n01", 48, when=2 * HOUR).incident(21 * HOUR).blast_radius
    assert (blast.jobs, blast.gpus) == (("7", "8"), 32)

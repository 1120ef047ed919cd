"""PCIe hops, fabric ports and the cables between switches."""

import pytest

from heeler.sim.demo import formats
from tests.support.log_builder import (
    DAY,
    HOUR,
    MINUTE,
    TRAINING,
    LogBuilder,
    OwnerDriver,
    address,
    at,
    causes,
    nodes,
)
from tests.support.site import Site

UPLINK = formats.upstream_port(2)


def narrow(hints, left=48, on=("n01",), **links):
    logs = LogBuilder().job("7", list(on), hints, left).nodes(["n99"])
    return logs.add("nodes/n01/lspci", formats.lspci(**(links or {"widths": {UPLINK: 8}})))


def test_a_switchs_uplink_at_x8_is_found_though_its_gpu_reads_x16():
    conclusions = narrow(TRAINING).conclusions()
    assert causes(conclusions.incidents) == [("pcie_link_degraded", "pcie_link", "n01")]
    assert [(f.component.id, f.loss) for f in conclusions.findings] == [(UPLINK, 0.5)]


def test_a_gpu_may_idle_at_gen1_but_a_switch_may_not():
    assert narrow(TRAINING, speeds={address(2): 2.5}).incidents() == []
    assert narrow(TRAINING, speeds={UPLINK: 16}).incident().cause.component.id == UPLINK


def test_a_link_is_held_to_the_lesser_of_its_ends_and_a_disk_to_nothing():
    tree = formats.lspci(widths={address(0): 8, "0000:3d:00.0": 2})
    tree = tree.replace(
        "3d:00.0 Infiniband controller: Mellanox", "3d:00.0 Non-Volatile memory controller: Acme"
    )
    port = "secondary=1b\n\tCapabilities: [40] Express (v2) Downstream Port, MSI 00\n\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x"
    assert len(LogBuilder().add("lspci", tree).incidents()) == 1
    assert LogBuilder().add("lspci", tree.replace(port + "16", port + "8")).incidents() == []


@pytest.mark.parametrize(("busy", "found"), [(95, [address(3)]), (0, [])])
def test_a_gpu_that_stays_at_gen1_under_load_is_a_fault(busy, found):
    fields = {
        "GPU_UTIL": [99, 99, 99, busy] + [99] * 4,
        "PCIE_LINK_GEN": [5, 5, 5, 1] + [5] * 4,
        "PCIE_LINK_WIDTH": [16] * 8,
    }
    incidents = LogBuilder().add("page", formats.dcgm_page(at(0), "n01", fields)).incidents()
    assert [incident.cause.component.id for incident in incidents] == found


def test_compute_bound_work_stays_on_a_narrow_link_and_the_node_is_labelled():
    decision = narrow(f"{TRAINING} pcie_share=0.01", left=700).incident().decision
    assert (decision.when, decision.remedy, decision.nodes, decision.targets) == (
        "never",
        "restrict",
        (),
        ("n01",),
    )
    assert "$0.24 an hour" in decision.why  # 8 GPUs x $3 x (1 - 1/1.01)


def test_transfer_bound_work_moves_at_once():
    decision = narrow("kind=inference restart=20m pcie_share=0.6").incident().decision
    assert (decision.when, decision.remedy, decision.spares) == ("now", "restrict", ("n99",))
    assert "$9.00 an hour" in decision.why  # 8 GPUs x $3 x (1 - 1/1.6)


def test_a_large_job_leaves_even_if_it_barely_uses_the_link():
    decision = narrow(f"{TRAINING} pcie_share=0.01", on=nodes(1, 90)).incident().decision
    assert (decision.when, decision.remedy) == ("at_checkpoint", "restrict")


def test_a_link_too_slow_for_any_work_is_repaired():
    logs = narrow(TRAINING, widths={UPLINK: 1}, speeds={UPLINK: 2.5})
    assert logs.incident().decision.remedy == "repair"


def test_a_share_that_was_not_given_is_listed_as_assumed():
    assert (
        "Job 7 spends 5% of each step on PCIe transfers." in narrow(TRAINING).incident().decision.assumptions
    )


def test_a_narrow_link_outlasts_silence_and_a_boot_and_ends_when_it_is_seen_whole():
    driver = OwnerDriver().hear(narrow(TRAINING), 0).hear(LogBuilder().boot("n01", HOUR), HOUR).wait(2 * DAY)
    assert [incident.status for incident in driver.incidents] == ["open"]
    driver.hear(LogBuilder().add("nodes/n01/lspci", formats.lspci()), 2 * DAY).wait(2 * DAY + MINUTE)
    assert [incident.status for incident in driver.incidents] == ["resolved"]


def test_a_port_that_no_one_cabled_is_no_fault():
    site = Site()
    conclusions = site.poll(site.scene()).conclusions()
    assert (conclusions.incidents, {finding.fault for finding in conclusions.findings}) == (
        [],
        {"port_unused"},
    )


def test_a_port_should_be_up_if_it_is_cabled_or_its_peers_are_or_it_was():
    site, down = Site(), [("n02", 1)]
    cabled = site.poll(site.scene(), down, nodes=["n02"]).incidents()
    by_peers = site.poll(LogBuilder(), down).incidents()
    before = (
        OwnerDriver()
        .hear(site.poll(LogBuilder(), nodes=["n02"]), 0)
        .hear(site.poll(LogBuilder(), down, ["n02"]), 60)
        .wait(70)
    )
    for incidents in (cabled, by_peers, before.incidents):
        assert [(i.cause.kind, i.cause.component.node, i.cause.component.id) for i in incidents] == [
            ("port_down", "n02", "mlx5_1")
        ]
    assert site.poll(LogBuilder(), down, nodes=["n02"]).incidents() == []
    assert (
        "The switch behind mlx5_1 is not known, so it could not be ruled out."
        in by_peers[0].decision.assumptions
    )


def test_the_fabrics_names_for_nics_are_matched_to_the_nodes_by_guid():
    site = Site()
    logs = LogBuilder().add(
        "fabric", site.survey(named=lambda node, rail: "MT4129 ConnectX7   Mellanox Technologies")
    )
    assert causes(site.poll(logs, site.on("leaf-1-2")).incidents()) == [("switch_down", "switch", "leaf-1-2")]


def test_a_jobs_network_error_joins_the_port_that_a_later_poll_finds_down():
    site = Site()
    error = f"{at(100):%FT%TZ} n01:1:2 [0] NCCL WARN NET/IB : Got completion from peer n02 with error 12\n"
    driver = (
        OwnerDriver()
        .hear(site.poll(site.scene().job("7", nodes(1, 4))), 0)
        .hear(LogBuilder().add("jobs/7/out", error), 100)
    )
    driver.hear(site.poll(LogBuilder(), [("n02", 0)]), 400).wait(410)
    (incident,) = (incident for incident in driver.incidents if not incident.merged_into)
    assert (incident.cause.kind, incident.decision.when, incident.decision.nodes) == (
        "port_down",
        "now",
        ("n02",),
    )


def test_lost_uplinks_are_the_leafs_and_slow_only_the_jobs_that_leave_it():
    site = Site(unit=4, units=3)
    logs = site.scene().job("wide", nodes(3, 6)).job("within", nodes(1, 2)).job("elsewhere", nodes(7, 12))
    logs.files["jobs.txt"] = logs.files["jobs.txt"].replace("JobId=", "JobId=1")
    logs.add(
        "after", site.survey(0, lambda lower, upper, n: lower == "leaf-0-1" and (upper, n) != ("spine-0", 0))
    )
    incident = logs.incident()
    assert causes([incident]) == [("cables_lost", "switch", "leaf-0-1")]
    assert (incident.blast_radius.jobs, incident.decision.nodes, incident.decision.remedy) == (
        ("1wide",),
        (),
        "notify",
    )


@pytest.mark.parametrize(
    ("without", "expected"),
    [
        (lambda lower, upper, n: upper == "spine-1", [("switch_down", "switch", "spine-1")]),
        (lambda lower, upper, n: "leaf-1-3" in (lower, upper), [("switch_down", "switch", "leaf-1-3")]),
        (lambda lower, upper, n: (upper, n) == ("spine-1", 0), [("cables_lost", "switch", "spine-1")]),
        (
            lambda lower, upper, n: lower in ("leaf-0-0", "leaf-1-1") and (upper, n) == ("spine-1", 0),
            [("cables_lost", "switch", "leaf-0-0"), ("cables_lost", "switch", "leaf-1-1")],
        ),
    ],
)
def test_cables_are_put_down_to_the_switch_that_explains_them(without, expected):
    site = Site()
    assert causes(site.scene().add("after", site.survey(0, without)).incidents()) == expected


def one_uplink(lower, upper, number):
    return (lower, upper, number) == ("leaf-0-0", "spine-0", 0)


def test_a_survey_that_was_cut_short_loses_no_cable():
    site = Site()
    after = site.survey(0)
    for end in range(200, len(after), 499):
        assert site.scene().add("after", after[:end]).incidents() == []


def test_surveys_may_come_in_any_order_and_a_mended_cable_resolves():
    site = Site()
    driver = (
        OwnerDriver()
        .hear(LogBuilder().add("after", site.survey(0, one_uplink)), 0)
        .hear(site.scene(), 60)
        .wait(70)
    )
    assert [(i.cause.component.id, i.status) for i in driver.incidents] == [("leaf-0-0", "open")]
    driver.hear(LogBuilder().add("mended", site.survey(HOUR)), HOUR).wait(HOUR + 10)
    assert [(i.cause.component.id, i.status) for i in driver.incidents] == [("leaf-0-0", "resolved")]


def test_a_cable_that_stays_away_for_a_week_was_removed():
    site = Site()
    driver = OwnerDriver(correlation={"review": "12h"}).hear(site.scene(), -1)
    for day in range(9):
        driver.hear(LogBuilder().add("after", site.survey(day * DAY, one_uplink)), day * DAY)
    assert [incident.status for incident in driver.wait(8 * DAY + 10).incidents] == ["resolved"]


def test_a_survey_from_after_the_moment_gives_the_cabling_and_no_loss():
    site = Site()
    assert site.scene().add("later", site.survey(DAY, one_uplink)).incidents() == []
    logs = site.poll(LogBuilder().add("later", site.survey(DAY)), site.on("leaf-0-0"))
    assert causes(logs.incidents()) == [("switch_down", "switch", "leaf-0-0")]


def test_moving_a_cable_to_another_spine_is_no_fault():
    site, moved = Site(spines=3, trunk=1), Site(spines=3, trunk=1)
    site.trunks = lambda: [cable for cable in Site.trunks(site) if cable != ("leaf-1-3", "spine-2", 0)]
    moved.trunks = lambda: [cable for cable in Site.trunks(site) if cable != ("leaf-1-3", "spine-1", 0)]
    assert site.scene().add("after", moved.survey(0)).incidents() == []


def test_swapping_the_leaf_mends_its_cable():
    site = Site()
    driver = (
        OwnerDriver().hear(site.scene(), -1).hear(LogBuilder().add("after", site.survey(0, one_uplink)), 0)
    )
    driver.hear(LogBuilder().add("swapped", site.survey(HOUR).replace("b000", "c000")), HOUR)
    assert [incident.status for incident in driver.wait(HOUR + 10).incidents] == ["resolved"]


def test_a_port_that_waits_for_the_subnet_manager_is_neither_sick_nor_well():
    site = Site()
    waiting = site.ibstat("n01").replace("Active", "Initializing")
    assert site.scene().add("nodes/n01/ibstat", waiting).incidents() == []


def test_a_port_has_five_minutes_to_come_up_after_a_boot():
    site = Site()
    logs = site.poll(site.scene().boot("n01", 0), [("n01", 0)])
    assert (len(logs.incidents(MINUTE)), len(logs.incidents(6 * MINUTE))) == (0, 1)


def from_behind(leaf, site, when):
    """The survey of a host whose leaf has no uplinks left."""
    return site.survey(when, lambda lower, upper, n: upper != leaf)


def test_a_survey_from_behind_a_leaf_with_no_uplinks_blames_that_leaf_and_no_spine():
    site = Site()
    incident = site.scene().add("after", from_behind("leaf-0-0", site, 0)).incident()
    assert causes([incident]) == [("cables_lost", "switch", "leaf-0-0")]


def test_a_switch_that_is_renamed_ends_the_incident_under_its_old_name():
    site = Site()
    driver = OwnerDriver().hear(site.scene(), 0).hear(LogBuilder().add("s", site.survey(60, one_uplink)), 60)
    renamed = site.survey(600, one_uplink).replace("leaf-0-0", "leaf-a")
    driver.hear(LogBuilder().add("s", renamed), 600).wait(700)
    assert causes(one for one in driver.incidents if one.status == "open") == [
        ("cables_lost", "switch", "leaf-a")
    ]
    driver.hear(LogBuilder().add("s", site.survey(900).replace("leaf-0-0", "leaf-a")), 900).wait(1000)
    assert not any(one.status == "open" for one in driver.incidents)


def test_a_switch_that_has_been_missing_for_a_week_leaves_the_graph():
    site = Site()
    driver, known = OwnerDriver().hear(site.scene(), 0), []
    for when in (60, 8 * DAY):
        survey = site.survey(when, lambda lower, upper, n: upper == "spine-1")
        driver.hear(LogBuilder().add("s", survey), when).wait(when + 60)
        known.append("spine-1" in driver.owner.fleet.fabric.named("switch"))
    assert known == [True, False]
    assert len(driver.owner.fleet.fabric.named("switch")) == len(site.leaves) + 1

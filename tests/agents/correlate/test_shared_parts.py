"""A shared part against its dependants."""

from itertools import product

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

LEAF = [("switch_down", "switch", "leaf-0-1")]


def cables(*names):
    return [("port_down", "nic", name) for name in names]


@pytest.mark.parametrize(
    ("down", "polled", "expected"),
    [
        (1, 8, cables("n01")),
        (4, 8, cables("n01", "n02", "n03", "n04")),  # as many healthy ports speak for the leaf
        (5, 8, LEAF),
        (2, 2, cables("n01", "n02")),  # too little is seen
        (3, 3, LEAF),
    ],
)
def test_a_leaf_is_blamed_when_its_sick_ports_outnumber_its_healthy(down, polled, expected):
    site = Site(unit=8)
    assert (
        causes(site.poll(site.scene(), site.on("leaf-0-1")[:down], nodes(1, polled)).incidents()) == expected
    )


def test_a_dead_leaf_takes_the_jobs_of_its_silent_nodes_too_and_says_that_they_were_silent():
    site = Site(unit=8)
    logs = site.scene().job("7", nodes(1, 4)).job("8", nodes(5, 10)).job("9", nodes(11, 16))
    incident = site.poll(logs, site.on("leaf-0-1"), nodes(1, 3)).incident()
    assert (incident.blast_radius.jobs, incident.blast_radius.gpus, incident.decision.nodes) == (
        ("7", "8"),
        80,
        (),
    )
    assert "Nothing is known of 5 of the 8 nodes that share it." in incident.decision.assumptions


def test_a_leaf_absorbs_the_cables_that_were_seen_first_and_withdraws_their_plans():
    site, down = Site(), Site().on("leaf-0-1")
    driver = (
        OwnerDriver()
        .hear(site.poll(site.scene()), 0)
        .hear(site.poll(LogBuilder(), down, nodes(1, 2)), 60)
        .wait(70)
    )
    assert [incident.decision.nodes for incident in driver.incidents] == [("n01",), ("n02",)]
    driver.hear(site.poll(LogBuilder(), down, nodes(3, 4)), 120).wait(130)
    wide, absorbed = driver.incidents
    assert (causes([wide]), wide.revision, absorbed.merged_into) == (LEAF, 2, wide.id)
    latest = {action.id: (action.state, action.nodes) for action in driver.actions}
    assert latest == {wide.id: ("observed", ()), absorbed.id: ("withdrawn", ())}
    driver.hear(site.poll(LogBuilder()), 600).wait(610)
    assert (causes(driver.incidents[:1]), driver.incidents[0].status) == (LEAF, "resolved")


def test_health_that_was_seen_long_ago_speaks_for_nothing():
    site = Site(unit=8)
    driver = (
        OwnerDriver()
        .hear(site.poll(site.scene()), 0)
        .hear(site.poll(LogBuilder(), site.on("leaf-0-1"), nodes(1, 3)), DAY)
    )
    assert causes(driver.wait(DAY + 10).incidents) == LEAF


def test_five_leaves_at_once_are_their_rail():
    site = Site(units=5)
    down = [(node, 2) for node in site.nodes]
    assert causes(site.poll(site.scene(), down).incidents()) == [("switch_down", "rail", "2")]


def test_a_node_whose_ports_are_all_down_is_the_cause():
    site = Site()
    assert causes(site.poll(site.scene(), [("n03", rail) for rail in range(4)]).incidents()) == [
        ("port_down", "node", "n03")
    ]


def test_roce_cabling_from_the_inventory_serves_as_a_survey_does():
    site = Site()
    rows = "".join(
        f"{node},mlx5_{rail},{site.leaf(node, rail)}\n" for node in site.nodes for rail in range(4)
    )
    assert (
        causes(
            site.poll(
                LogBuilder().add("cables.csv", "node,nic,switch\n" + rows), site.on("leaf-0-1")
            ).incidents()
        )
        == LEAF
    )


def off_the_bus(*gpus, tree=True):
    logs = LogBuilder().add("nodes/n01/lspci", formats.lspci(gpus_a_switch=2) * tree + "\n" * (not tree))
    for gpu in gpus:
        logs.xid("n01", 79, gpu)
    return logs


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ((2, 3), [("pcie_switch", formats.upstream_port(2))]),
        ((2,), [("gpu", address(2))]),
        ((1, 2), [("gpu", address(1)), ("gpu", address(2))]),
        ((2, 3, 6), [("gpu", address(6)), ("pcie_switch", formats.upstream_port(2))]),
        (range(8), [("node", "n01")]),
    ],
)
def test_a_pcie_switch_is_blamed_for_all_that_is_behind_it_and_no_more(gpus, expected):
    incidents = off_the_bus(*gpus).incidents()
    assert sorted((i.cause.component.type, i.cause.component.id) for i in incidents) == expected


@pytest.mark.parametrize(("down", "part"), [([], "gpu"), ([0], "pcie_switch")])
def test_the_nic_behind_a_pcie_switch_speaks_for_it_or_against_it(down, part):
    tree = (
        '<system><cpu numaid="0"><pci busid="0000:19:00.0" class="0x060400">'
        f'<pci busid="{address(0)}" class="0x030200"/><pci busid="{address(1)}" class="0x030200"/>'
        '<pci busid="0000:1c:00.0" class="0x020700"><nic><net name="mlx5_0"/></nic></pci></pci></cpu></system>'
    )
    site = Site()
    logs = site.scene().add("nodes/n01/nccl.xml", tree).add("nodes/n01/ibstat", site.ibstat("n01", down))
    incidents = logs.xid("n01", 79, 0).xid("n01", 79, 1).incidents()
    assert [incident.cause.component.type for incident in incidents] == [part] * (1 if down else 2)


def test_a_tree_that_is_not_known_is_named_as_such():
    doubt = "The PCIe tree of n01 is not known, so no switch in it could be ruled out."
    assert doubt in off_the_bus(0, 1, 2, tree=False).incident().decision.assumptions


@pytest.mark.parametrize(
    ("hot", "expected"),
    [
        ([("n01", 3)], [("thermal_slowdown", "gpu", "n01")]),
        ([(node, 3) for node in nodes(1, 3)], [("thermal_slowdown", "gpu", node) for node in nodes(1, 3)]),
        (list(product(["n01"], range(8))), [("thermal_slowdown", "node", "n01")]),
        (list(product(nodes(1, 3), range(3))), [("hot_rack", "rack", "R0")]),
    ],
)
def test_one_hot_gpu_is_not_a_hot_rack(hot, expected):
    site = Site()
    assert causes(site.heat(site.scene(), hot).incidents()) == expected


def inlet(logs, node):
    return logs.add(
        f"nodes/{node}/sel", formats.sel(at(0), "Temperature Inlet Temp", "Upper Critical going high")
    )


def test_a_hot_rack_is_capped_and_no_node_is_drained():
    site = Site()
    logs = site.heat(inlet(site.scene().job("7", nodes(1, 8)), "n04"), list(product(nodes(1, 3), range(8))))
    incident = logs.incident()
    decision = incident.decision
    assert (incident.cause.origin, decision.remedy, decision.nodes, decision.targets) == (
        "facility",
        "power_cap",
        (),
        tuple(nodes(1, 4)),
    )


def test_inlet_alerts_alone_name_the_rack_and_cap_nothing():
    incident = inlet(inlet(Site().scene(), "n01"), "n02").incident()
    assert (causes([incident]), incident.decision.remedy) == ([("hot_rack", "rack", "R0")], "notify")


@pytest.mark.parametrize(("left", "when"), [(2, "after_job"), (48, "at_checkpoint")])
def test_a_hot_gpu_under_a_large_job_is_capped_and_then_drained(left, when):
    logs = Site().heat(
        LogBuilder().job("7", nodes(1, 32), TRAINING, left).nodes(["n40"]), [("n01", 0)], nodes=["n01"]
    )
    (action,) = OwnerDriver().hear(logs, 0, imported=True).wait(10).actions
    assert (action.when, action.remedy, [step.kind for step in action.steps][:2]) == (
        when,
        "repair",
        ["contain", "power_cap"],
    )


def test_throttling_that_comes_and_goes_is_one_incident_which_ends_after_ten_calm_minutes():
    site, driver = Site(), OwnerDriver()
    for minute in range(60):
        hot = [("n01", 0)] * (minute < 30 and minute % 3 < 2)
        driver.hear(site.heat(LogBuilder(), hot, minute * MINUTE, ["n01"]), minute * MINUTE)
    assert [(i.status, i.revision) for i in driver.wait(HOUR).incidents] == [("resolved", 2)]


def nvl72():
    return LogBuilder().add("topology.conf", "BlockName=a Nodes=n[01-18]\nBlockName=b Nodes=n[19-36]\n")


def test_a_dead_gpu_explains_its_peers_links_within_its_domain_only():
    logs = nvl72().xid("n01", 79)
    for node in (*nodes(2, 18), "n19"):
        logs.xid(node, 149, when=1, text="NETIR Fatal")
    assert causes(logs.incidents()) == [("gpu_off_bus", "gpu", "n01"), ("nvlink5_link_down", "gpu", "n19")]


def test_each_finding_records_the_rules_that_attributed_it():
    logs = nvl72().xid("n01", 79).xid("n02", 149, when=1, text="NETIR Fatal")
    for node in nodes(19, 30):
        logs.xid(node, 149, when=10 * MINUTE, text="NETIR Fatal")
    diagnoses, _ = OwnerDriver().hear(logs, 11 * MINUTE).owner.diagnose(at(11 * MINUTE))
    rules = {finding.node: finding.attributed_by for one in diagnoses for finding in one.findings}
    assert rules["n01"] == ()
    assert rules["n02"] == ("attach_symptoms",)
    assert rules["n19"] == ("attribute_to_shared_parts",)


def test_links_that_fail_all_over_a_domain_are_the_domains():
    logs = nvl72()
    for node in nodes(19, 30):
        logs.xid(node, 149, text="NETIR Fatal")
    assert causes(logs.incidents()) == [("nvlink_domain_failure", "nvlink_domain", "b")]


def test_a_domain_is_repaired_once_however_many_of_its_nodes_wait():
    def repair(last):
        logs = nvl72()
        for node in nodes(19, last):
            logs.xid(node, 149, text="NETIR Fatal")
        return logs.incident().decision

    fewer, more = repair(30), repair(36)
    assert (fewer.remedy, more.remedy) == ("repair", "repair")
    assert fewer.options[0].operator_usd == more.options[0].operator_usd
    assert "behind other repairs" not in " ".join(more.assumptions)


def test_a_switch_trays_failure_explains_its_racks_links_and_takes_its_jobs():
    logs = (
        nvl72()
        .add("inventory", "node,rack,role\nn01,A,compute\nsw1,A,NVLink switch\n")
        .job("7", nodes(1, 16))
    )
    incident = logs.sxid("sw1", 22003).xid("n04", 149, when=1, text="NETIR Fatal").incident()
    assert (incident.cause.component.node, incident.blast_radius.jobs) == ("sw1", ("7",))


def test_a_cable_that_stays_down_when_its_leaf_is_back_is_its_own_again():
    site = Site()
    driver = (
        OwnerDriver().hear(site.poll(site.scene()), -1).hear(site.poll(LogBuilder(), site.on("leaf-0-1")), 0)
    )
    for minute in (10, 20):
        driver.hear(site.poll(LogBuilder(), [("n03", 1)]), minute * MINUTE)
    outcomes = {(i.cause.kind, i.status) for i in driver.wait(HOUR).incidents}
    assert outcomes == {("switch_down", "resolved"), ("port_down", "open")}


def test_a_leaf_that_a_survey_has_lost_explains_even_one_port():
    site = Site()
    logs = site.scene().add("after", site.survey(0, lambda lower, upper, _: "leaf-0-1" in (lower, upper)))
    assert causes(site.poll(logs, [("n01", 1)], ["n01"]).incidents()) == LEAF


def test_topology_conf_is_enough_to_blame_a_switch():
    site = Site()
    logs = LogBuilder().add("conf", "SwitchName=a Nodes=n[01-04]\nSwitchName=b Nodes=n[05-08]\n")
    down = list(product(nodes(1, 4), range(4)))
    assert causes(site.poll(logs, down).incidents()) == [("switch_down", "switch", "a")]

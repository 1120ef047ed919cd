import pytest

from tests.support.log_builder import HOUR, LogBuilder, OwnerDriver, nodes
from tests.support.site import Site

BLOCKS = "BlockName=a Nodes=n[01-18]\nBlockName=b Nodes=n[19-36]\nBlockName=c Nodes=n[37-54]\n"


def racks():
    """Two jobs of 16 trays, each with two to spare, and an empty rack."""
    logs = LogBuilder().add("topology.conf", BLOCKS).job("7", nodes(1, 16)).job("8", nodes(19, 34))
    return logs.nodes(nodes(17, 18)).nodes(nodes(35, 36)).nodes(nodes(37, 54), features="spare")


def spares(logs):
    return [incident.decision.spares for incident in logs.incidents()]


def test_a_job_that_spans_a_domain_gets_that_domains_spares_and_then_one_whole_rack():
    logs = racks().xid("n20", 79).xid("n21", 48, when=1)
    assert spares(logs) == [("n35",), ("n36",)]
    assert spares(logs.xid("n22", 62, when=2)) == [tuple(nodes(37, 52)), (), ()]
    assert logs.incidents()[1].decision.summary.endswith("another plan moves job 8 to another NVLink domain.")


def test_a_rack_is_promised_once():
    logs, codes = racks(), [79, 48, 62, 110, 143, 140]
    for when, node in enumerate([*nodes(1, 3), *nodes(20, 22)]):
        logs.xid(node, codes[when], when=when)
    assert spares(logs) == [tuple(nodes(37, 52)), (), (), ("n35",), ("n36",), ()]


def test_a_job_on_one_node_of_a_domain_may_go_anywhere():
    logs = LogBuilder().add("topology.conf", BLOCKS).job("7", ["n01"]).nodes(["n40"])
    assert spares(logs.xid("n01", 79)) == [("n40",)]


def test_a_spare_on_the_same_leaves_comes_before_a_marked_one():
    logs = Site().scene().job("7", nodes(5, 7)).nodes(["n01"], features="spare").nodes(["n08"])
    assert spares(logs.xid("n05", 79)) == [("n08",)]


def test_a_spare_that_lacks_a_rail_does_not_fit():
    site = Site()
    logs = LogBuilder().add(
        "fabric", site.survey(without=lambda node, leaf, rail: (node, rail) == ("n04", 2))
    )
    assert spares(logs.job("7", nodes(1, 3)).nodes(["n04", "n08"]).xid("n01", 79)) == [("n08",)]


def test_a_spare_of_unknown_cabling_is_the_last_resort_and_is_named():
    logs = Site().scene().job("7", nodes(1, 3)).nodes(["a1"]).xid("n01", 79)
    assert "The cabling of a1 is not known, so it may lack a rail." in logs.incident().decision.assumptions
    assert spares(logs.nodes(["n08"])) == [("n08",)]


def test_a_plan_keeps_its_spare_when_a_better_one_comes_free():
    driver = OwnerDriver().hear(Site().scene().job("7", nodes(1, 3)).nodes(["n08"]).xid("n01", 79), 0)
    driver.hear(LogBuilder().nodes(["n04"]), 60).wait(70)
    assert [(i.decision.spares, i.revision) for i in driver.incidents] == [(("n08",), 1)]


def test_no_spare_comes_from_behind_a_dead_leaf():
    site = Site(units=3)
    logs = site.scene().job("7", nodes(1, 4)).nodes(nodes(5, 12)).xid("n01", 79)
    assert spares(site.poll(logs, site.on("leaf-1-0"), nodes(6, 8))) == [("n09",), ()]


@pytest.mark.parametrize(("idle", "chosen"), [(40, nodes(9, 12)), (8, nodes(5, 8))])
def test_a_node_that_runs_the_bad_version_is_the_last_resort(idle, chosen):
    inventory = Site(units=10).inventory(driver=lambda node: 580 if node in nodes(1, 8) else 570)
    logs = LogBuilder().add("inventory", inventory).job("7", nodes(1, 4)).nodes(nodes(5, idle))
    for node in nodes(1, 4):
        logs.xid(node, 119)
    assert spares(logs) == [tuple(chosen)]


def test_plans_whose_reservations_have_lapsed_still_do_not_share_a_spare():
    logs = LogBuilder().job("7", nodes(1, 2)).nodes(nodes(3, 4)).xid("n01", 79).xid("n02", 48, when=1)
    assert [incident.decision.spares for incident in logs.incidents(2 * HOUR)] == [("n03",), ("n04",)]

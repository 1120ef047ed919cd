"""What the console says of the fleet."""

from heeler.console.fleet.overview import fleet_overview
from heeler.console.fleet.profile import profile
from heeler.console.fleet.racks import in_racks
from heeler.console.fleet.radius import radius
from heeler.topology.nodes import Machine
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import HOUR, MINUTE, LogBuilder, OwnerDriver, address, at, nodes
from tests.support.site import Site

ROW_REMAP_PENDING = 63


def seen(driver, when):
    return fleet_overview(driver.owner, at(when))


def drawn(driver, when=MINUTE):
    (incident,) = driver.incidents
    return radius(incident, driver.owner.fleet, seen(driver, when).racks)


def parts(pieces):
    return {piece.name: piece.part for piece in pieces if piece.part != "clear"}


def test_each_node_gets_the_colour_of_its_part_in_things():
    logs = (
        LogBuilder().job("1", nodes(1, 3)).job("2", nodes(4, 5)).xid("n02", 79).xid("n04", ROW_REMAP_PENDING)
    )
    logs.nodes(["n06", "n07"], features="spare").nodes(["n08"], "DOWN").add(
        "inventory.csv", "node,rack\nn09,R1\n"
    )
    found = seen(OwnerDriver().hear(logs, 0).wait(MINUTE), MINUTE)
    assert found.health == {
        "n01": "affected",
        "n02": "faulty",
        "n03": "affected",
        "n04": "faulty",
        "n05": "well",  # its job is only at risk
        "n06": "spare",
        "n07": "spare",
        "n08": "out",
        "n09": "unknown",
    }
    standing = found.standing
    assert (standing.spares.free, standing.spares.promised) == (1, 1)
    assert (standing.gpus, standing.budget.out, standing.idle_usd_per_hour) == (72, 1, 8 * 3)


def test_a_source_that_falls_silent_is_counted_and_its_nodes_are_not_called_well():
    site = Site(units=1)
    driver = OwnerDriver().hear(site.heat(site.scene()), 0)
    driver.hear(site.heat(LogBuilder(), when=2 * HOUR, nodes=site.nodes[1:]), 2 * HOUR)
    found = seen(driver, 2 * HOUR)
    assert [(one.name, one.nodes, one.quiet) for one in found.standing.sources] == [("dcgm", 4, 1)]
    assert list(found.health.values()) == ["quiet", "well", "well", "well"]
    assert profile(driver.owner, "n01", "quiet", at(2 * HOUR)).heard == {"dcgm": at(0)}


def test_the_loss_falls_to_the_nodes_own_once_its_job_has_moved():
    cluster = FakeCluster(mode="approve").job("900", nodes(1, 4)).xid("n03").run(MINUTE)
    assert cluster.incident.decision.waiting_usd_per_hour == 4 * 8 * 3
    cluster.answer(when="now", remedy="repair")
    cluster.run(HOUR)
    assert cluster.incident.decision.waiting_usd_per_hour == 8 * 3
    found = seen(cluster, cluster.now)
    assert (found.health["n03"], found.standing.idle_usd_per_hour) == ("treating", 0)
    assert profile(cluster.owner, "n03", "treating", at(cluster.now)).treatment.step == "repair"


def test_a_blast_radius_is_laid_out_under_its_switches():
    site = Site()
    logs = (
        site.heat(site.scene()).job("1", nodes(3, 5)).nodes(["n08"], features="spare").xid("n04", 79, gpu=2)
    )
    found = drawn(OwnerDriver().hear(logs, 0).wait(MINUTE))
    assert [spine.name for spine in found.spines] == ["spine-0", "spine-1"]
    assert [(pod.leaves[0].name, parts(pod.racks[0].nodes)) for pod in found.pods] == [
        ("leaf-0-0", {"n03": "affected", "n04": "cause"}),
        ("leaf-1-0", {"n05": "affected", "n08": "spare"}),
    ]
    assert (len(found.gpus), parts(found.gpus), len(found.nics)) == (8, {address(2): "cause"}, 4)


def test_a_wide_one_shows_the_rack_at_fault_and_counts_those_left_out():
    site = Site(units=70, rails=1)
    driver = OwnerDriver().hear(site.scene().job("1", site.nodes).xid(site.nodes[-1], 79), 0).wait(MINUTE)
    found = drawn(driver)
    racks = [rack for pod in found.pods for rack in pod.racks]
    assert (len(racks), found.racks_left_out, racks[-1].nodes[-1].part) == (64, 6, "cause")
    unplaced = radius(driver.incidents[0], None, {})
    assert (unplaced.placed, sum(len(rack.nodes) for rack in unplaced.pods[0].racks)) == (False, 280)


def test_racks_and_nodes_come_in_counting_order_and_those_with_no_rack_in_rows():
    machines = [Machine("a10", rack="R10"), Machine("a9", rack="R10"), Machine("b", rack="R9")]
    racks = in_racks([*machines, *(Machine(f"x{n}") for n in range(17))])
    assert (list(racks), racks["R10"]) == (["R9", "R10", "x0 to x15", "x16"], ["a9", "a10"])

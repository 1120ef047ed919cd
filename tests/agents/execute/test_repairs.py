"""A repair's record, from its plan to the node's return."""

from heeler.events.commands import Handback, RepairOrder, RepairUpdate
from heeler.views.gpu_history import gpu_history
from tests.support.fake_cluster import FakeCluster
from tests.support.gpu_identities import OLD, seen, strike
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, nodes

UNASKED = {"approval": {"threshold_usd": 1e6, "usd_per_hour": 1e6}}


def state(cluster):
    return cluster.owner.repairs()[0].state


def repair(cluster, node, takes):
    cluster.order(RepairOrder, node=node, now=True, note="a fan rattles")
    cluster.run(takes).order(Handback, node=node, done=True, repair=True)
    return cluster.run(2 * HOUR)


def test_a_repair_by_hand_is_followed_until_the_node_is_back():
    cluster = FakeCluster(restart_each_record=True, **UNASKED).job("7", nodes(1, 2), left=HOUR)
    assert cluster.order(RepairOrder, node="n01", note="a fan rattles").accepted
    cluster.run(10 * MINUTE)
    assert cluster.done("move_job") == []
    assert not cluster.order(Handback, node="n01", done=True, repair=True).accepted
    cluster.run(50 * MINUTE).end("7").run(HOUR)
    assert state(cluster) == "in_repair"
    cluster.order(RepairUpdate, node="n01", ticket="T-1", vendor_state="shipped")
    cluster.order(RepairUpdate, node="n01", new_serial="2")
    assert cluster.order(Handback, node="n01", done=True, repair=True).accepted
    assert state(cluster.run(MINUTE)) == "validating"
    assert (state(cluster.run(2 * HOUR)), cluster.cordoned, cluster.incident.status) == (
        "returned",
        {},
        "resolved",
    )
    (record,) = cluster.owner.repairs()
    assert (record.ticket, record.vendor_state, record.new_serial) == ("T-1", "shipped", "2")


def test_a_ticket_system_cannot_end_a_step_that_is_no_repair():
    cluster = FakeCluster()
    cluster.script["contain"] = ["error"] * 99
    assert cluster.xid("n01").run(HOUR).incident.action_state == "stuck"
    assert "has no repair" in cluster.order(Handback, node="n01", done=True, repair=True).text
    assert "has no repair" in cluster.order(RepairUpdate, node="n01", ticket="T-1").text


def test_the_sites_own_repair_times_replace_the_assumed_one():
    def next_repair(cluster):
        cluster.order(RepairOrder, node="n10", now=True, note="a fan rattles")
        return next(one for one in cluster.run(MINUTE).incidents if one.status == "open").decision

    cluster = FakeCluster(**UNASKED)
    for node in nodes(1, 5):
        repair(cluster, node, 2 * HOUR)
    learned, assumed = next_repair(cluster), next_repair(FakeCluster(**UNASKED))
    assert round(cluster.owner.repair_hours()) == 2
    assert learned.options[0].cfo_usd < assumed.options[0].cfo_usd / 2
    assert any("as the latest here did" in one for one in learned.assumptions)


def test_a_gpu_is_followed_from_node_to_node():
    cluster = FakeCluster(mode="observe").see(strike(LogBuilder(), "n01", 0, OLD, -DAY))
    cluster.run(HOUR).see(seen(LogBuilder(), "n02", 3, OLD, HOUR)).run(HOUR)
    found = gpu_history(OLD, cluster.owner)
    assert ([one.node for one in found.stays], [one.node for one in found.faults]) == (
        ["n01", "n02"],
        ["n01"],
    )
    assert gpu_history("GPU-0", cluster.owner) is None

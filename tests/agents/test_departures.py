"""Nodes under several spellings, nodes that leave, and listings that say nothing new."""

from datetime import timedelta

import pytest

from heeler.events.audit import AuditRecord
from heeler.events.facts import Node
from heeler.events.hardware import Status
from heeler.events.listings import Listing
from heeler.streams.audit.replay import replay
from heeler.topology.nodes import MachineIndex
from heeler.views.fleet_report import fleet_report
from heeler.views.past.history import History
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, T0, LogBuilder, at, nodes


def listed(cluster, names):
    return cluster.see(LogBuilder().nodes(names))


@pytest.mark.parametrize("spelling", ["n03", "N03", "n03.dc.example.org"])
@pytest.mark.parametrize("mark", ["ignore", "leased"])
def test_a_mark_holds_however_the_inventory_spells_the_node(spelling, mark):
    cluster = (
        FakeCluster()
        .see(LogBuilder().add("inventory.csv", f"node,rack,{mark}\n{spelling},r1,yes\n"))
        .xid("n03")
        .run(DAY)
    )
    machines = cluster.owner.fleet.machines
    assert (cluster.done(), len(machines), machines["n03"].rack) == ([], 20, "r1")


def test_a_pool_holds_its_nodes_under_any_spelling():
    assert (
        FakeCluster(pools={"out": {"nodes": "N03.example.org", "marks": ["ignore"]}})
        .xid("n03")
        .run(DAY)
        .done()
        == []
    )


def test_names_that_could_be_two_nodes_stay_apart_in_any_order():
    accounts = [Node(source="inventory", name=f"n1.{site}.org", marks=("ignore",)) for site in "ab"]
    accounts.append(Node(source="scheduler", name="n1"))
    for order in (accounts, accounts[::-1]):
        machines = MachineIndex()
        for account in order:
            machines.learn(account, T0)
        assert (sorted(one.name for one in machines), machines["n1"].marks) == (
            ["n1", "n1.a.org", "n1.b.org"],
            {"ignore"},
        )


def test_nodes_that_drop_out_of_the_listing_use_no_budget_and_are_no_spares():
    cluster = FakeCluster()
    for node in nodes(17, 20):
        cluster.cordon(node, "decommissioned")
    listed(cluster.run(2 * HOUR), nodes(1, 15)).job("1", nodes(1, 15)).xid("n03").run(6)
    assert (cluster.incident.decision.needs_approval, cluster.incident.decision.spares) == (False, ())


def test_a_listing_of_a_few_nodes_makes_none_leave():
    assert len(listed(FakeCluster().run(DAY), nodes(1, 4)).owner.fleet.machines) == 20


@pytest.mark.parametrize("restart_each_record", [False, True])
def test_a_node_that_comes_back_has_its_marks(restart_each_record):
    cluster = FakeCluster(restart_each_record=restart_each_record).see(
        LogBuilder().add("inventory.csv", "node,rack,ignore\nn20,r1,yes\n")
    )
    assert "n20" not in listed(cluster.run(2 * HOUR), nodes(1, 19)).owner.fleet.machines
    listed(cluster.xid("n01", 13).run(2 * DAY), nodes(1, 20))
    assert cluster.owner.fleet.machines["n20"].marks == {"ignore"}


def test_a_removal_closes_the_nodes_incident_and_takes_it_out_of_the_report():
    cluster = FakeCluster(approval={"threshold_usd": 10**6}).xid("n03", 64).run(HOUR)
    assert (cluster.remove("n99").accepted, cluster.remove("n03").accepted) == (False, True)
    cluster.names.remove("n03")
    cluster.listed_for(9 * HOUR)
    assert (
        cluster.incident.status,
        dict(cluster.state.remediations),
        len(cluster.owner.fleet.machines),
    ) == (
        "expired",
        {},
        19,
    )
    hours = fleet_report(History(cluster.said(AuditRecord))).gpu_hours
    assert (hours.installed, hours.out_of_service) == pytest.approx((8 * (19 * 10 + 1), 8), abs=0.1)


def test_an_unchanged_listing_adds_almost_nothing_to_the_trail_and_still_counts_as_heard():
    cluster, names = FakeCluster(size=0), [f"n{number:04}" for number in range(500)]
    sizes = []
    for _ in range(3):
        listed(cluster.run(5 * MINUTE), names)
        sizes.append(sum(len(one.model_dump_json()) for one in cluster.said(AuditRecord)))
    assert sizes[2] - sizes[1] < 4000 < sizes[0] / 25
    assert {one.seen for one in cluster.owner.fleet.machines} == {T0.replace(minute=15)}
    assert replay(cluster.said(AuditRecord)).differing == 0


def test_a_line_that_repeats_in_an_open_incident_is_published_less_and_less_often():
    cluster = FakeCluster(mode="observe")
    for _ in range(600):
        cluster.xid("n03").run(1)
    assert cluster.incident.sequence < 25
    assert cluster.run(HOUR).incident.symptoms[0].count == 600


def test_a_job_whose_pods_went_while_no_collector_watched_has_ended():
    cluster = FakeCluster().job("ml/gone", ["n01"]).job("ml/still", ["n02"]).job("7", ["n03"]).run(MINUTE)
    cluster._tell(Listing(source="kubernetes", of="jobs", names=("ml/still",), whole=True))
    assert sorted(run.job.id for run in cluster.owner.fleet.schedule.running(at(HOUR))) == ["7", "ml/still"]


@pytest.mark.parametrize("restart_each_record", [False, True])
def test_reports_that_nodes_are_still_well_share_a_record_and_stay_fresh(restart_each_record):
    cluster, counts = FakeCluster(size=30, restart_each_record=restart_each_record), []
    for _ in range(4):
        for node in cluster.names:
            cluster._tell(Status(node=node, source="dcgm", healthy=("GPU0",), since=T0)).run(1)
        counts.append(len(cluster.run(30 * MINUTE).said(AuditRecord)))
    assert counts[3] - counts[2] <= 3
    assert at(cluster.now) - cluster.owner.fleet.status("n30", "dcgm")[0] < timedelta(minutes=45)
    assert replay(cluster.said(AuditRecord)).differing == 0

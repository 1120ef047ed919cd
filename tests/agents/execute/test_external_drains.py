"""Heeler never fights a person, another tool or itself."""

import pytest

from tests.support.approvals import asking
from tests.support.drain_reasons import ADMIN, NHC
from tests.support.fake_cluster import DISRUPTIVE, FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at
from tests.support.nccl_tests import benchmark
from tests.support.sick_clusters import MAIN, SMALL, off_the_bus

ADOPT = {"nhc": {"stance": "adopt"}}


@pytest.mark.parametrize("reason", [ADMIN, NHC])
def test_a_node_that_another_has_closed_keeps_its_reason_and_is_not_released(reason):
    cluster = FakeCluster().cordon("n03", reason).run(MINUTE).xid("n03").run(DAY)
    assert (cluster.done(), cluster.cordoned) == ([], {"n03": reason})
    assert cluster.incident.action_state == "held"


def test_a_drain_that_no_collector_has_seen_yet_is_respected_too():
    cluster = FakeCluster().xid("n03")
    cluster.cordoned["n03"] = ADMIN
    assert (cluster.run(DAY).done(), cluster.cordoned) == ([], {"n03": ADMIN})
    assert len(cluster.tasks) == 1


def test_a_node_under_an_adopted_drain_is_treated_and_left_for_its_owner_to_open():
    cluster = FakeCluster(owners=ADOPT).cordon("n03", NHC).run(MINUTE).xid("n03").run(HOUR)
    assert cluster.done(*MAIN) == [("save_evidence", "n03"), ("reboot", "n03"), ("validate", "n03")]
    assert cluster.cordoned == {"n03": NHC}
    assert "left to whoever cordoned it" in cluster.treatment("n03").detail


@pytest.mark.parametrize("step", ["move_job", "save_evidence", "reboot", "validate"])
def test_a_person_who_takes_the_node_over_keeps_it(step):
    cluster = off_the_bus().run(HOUR, until=step)
    before = cluster.cordon("n03", ADMIN).done(*DISRUPTIVE)
    assert (cluster.run(DAY).done(*DISRUPTIVE), cluster.cordoned) == (before, {"n03": ADMIN})
    assert cluster.treatment("n03").state == "cancelled"


@pytest.mark.parametrize("step", ["contain", "move_job", "save_evidence"])
def test_a_person_who_resumes_the_node_cancels_what_is_queued(step):
    cluster = off_the_bus().run(HOUR, until=step).uncordon("n03").run(DAY)
    assert cluster.done("contain", *DISRUPTIVE) == [("contain", "n03")]
    assert (cluster.cordoned, cluster.incident.action_state) == ({}, "cancelled")


def test_a_resume_cancels_a_plan_that_waits_for_approval_unless_a_person_then_insists():
    cluster = asking().uncordon("n03").run(HOUR)
    assert cluster.incident.action_state == "cancelled"
    assert cluster.answer().accepted
    assert cluster.run(HOUR).done("reboot", "release")[-2:] == [("reboot", "n03"), ("release", "n03")]


def test_a_tool_that_keeps_resuming_the_node_starts_no_loop():
    cluster = FakeCluster().xid("n03")
    for _ in range(10):
        cluster.run(6)
        if "n03" in cluster.cordoned:
            cluster.uncordon("n03")
        cluster.run(10 * MINUTE).xid("n03")
    assert cluster.done("contain") == [("contain", "n03")]


def test_heelers_own_release_is_not_taken_for_a_persons():
    cluster = FakeCluster().xid("n03", 48).run(DAY).xid("n03", 79, gpu=4).run(HOUR)
    assert cluster.done("release") == [("release", "n03")] * 2


def test_a_node_that_has_opted_out_is_not_touched_even_with_approval():
    cluster = FakeCluster(marks={"n03": ("ignore",)}).xid("n03").run(HOUR)
    assert "opted out" in cluster.incident.action_detail
    cluster.answer(when="now", remedy="reboot")
    assert cluster.run(DAY).done() == []


def test_a_maintenance_window_is_waited_out():
    window = {"nodes": "n[01-05]", "start": at(-HOUR), "end": at(2 * HOUR)}
    cluster = FakeCluster(maintenance=[window]).xid("n03").run(2 * HOUR - 1)
    assert (cluster.done(), cluster.incident.action_state) == ([], "held")
    assert (cluster.run(HOUR).done(), cluster.incident.approval.about) == ([], "old_news")
    cluster.answer()
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_validation_closes_tests_and_releases_and_counts_against_no_budget():
    cluster = FakeCluster()
    assert cluster.validate("n[01-10]").accepted
    cluster.run(MINUTE).xid("n15").run(MINUTE)
    assert cluster.incident.action_state == "running"
    assert cluster.run(HOUR).cordoned == {}
    assert len(cluster.done("validate")) == 11


def test_validation_waits_for_a_job_and_never_moves_it():
    cluster = FakeCluster().job("900", SMALL)
    cluster.validate("n03")
    assert cluster.run(HOUR).done() == [("contain", "n03")]
    assert cluster.end("900").run(HOUR).done(*MAIN)[1:] == [("validate", "n03"), ("release", "n03")]


def test_a_node_that_fails_validation_stays_out_under_an_incident():
    cluster = FakeCluster()
    cluster.script["validate"] = ["failed"]
    cluster.validate("n03")
    incident = cluster.run(DAY).incident
    assert (incident.cause.kind, incident.decision.remedy) == ("validation_failed", "repair")
    assert list(cluster.cordoned) == ["n03"]


def test_a_node_that_is_slower_than_its_peers_stays_out_though_its_own_test_passed():
    cluster = FakeCluster()
    cluster.validate("n[01-06]")
    cluster.run(MINUTE)
    logs = LogBuilder()
    for node in cluster.names[:6]:
        logs.add(f"nodes/{node}/nccl.txt", benchmark(node, 300 if node == "n03" else 480))
    cluster.see(logs).run(HOUR)
    assert cluster.incident.cause.kind == "low_bandwidth"
    assert list(cluster.cordoned) == ["n03"]


@pytest.mark.parametrize(
    ("names", "settings", "why"),
    [
        ("n[01-99]", {}, "No inventory or scheduler"),
        ("n[", {}, "host list"),
        ("n01", {"mode": "observe"}, "only observes"),
        ("n01", {"marks": {"n01": ("leased",)}}, "tenant holds"),
    ],
)
def test_validation_is_refused_with_the_reason(names, settings, why):
    reply = FakeCluster(**settings).validate(names)
    assert (reply.accepted, why in reply.text) == (False, True)


def test_idle_nodes_are_validated_in_turn_a_few_at_a_time():
    cluster = FakeCluster(size=8, execution={"validate_every": "7d", "validate_at_once": 2}).job("900", SMALL)
    assert len(cluster.run(MINUTE).cordoned) == 2
    assert sorted(node for _, node in cluster.run(DAY).done("validate")) == ["n05", "n06", "n07", "n08"]
    assert cluster.cordoned == {}

"""Silences and maintenance windows, as the owner keeps them."""

import pytest

from heeler.events.commands import Silence, Unsilence
from heeler.events.incidents import is_muted
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, at, nodes


def silence(cluster, lasts=2 * HOUR, **fields):
    return cluster.order(Silence, **{"note": "known", "end": at(cluster.now + lasts)} | fields)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("matcher", [{"nodes": "n[01-03]"}, {"fault": "gpu_off_bus"}, {"job": "7"}])
def test_a_silenced_fault_is_recorded_and_is_acted_on_when_the_silence_ends(matcher, restart):
    cluster = FakeCluster(restart_each_record=restart).job("7", nodes(1, 2))
    assert silence(cluster, 10 * MINUTE, **matcher).accepted
    cluster.xid("n01").run(9 * MINUTE)
    assert (cluster.done(), cluster.incident.action_state, is_muted(cluster.incident)) == ([], "held", True)
    cluster.run(2 * MINUTE)
    assert (cluster.done()[0], cluster.incident.silences) == (("contain", "n01"), ())


@pytest.mark.parametrize(
    "matchers", [{"nodes": "n02"}, {"nodes": "n01", "fault": "nvlink_error"}, {"job": "8"}]
)
def test_a_silence_covers_only_what_all_of_its_matchers_fit(matchers):
    cluster = FakeCluster().job("7", nodes(1, 2))
    assert silence(cluster, **matchers).accepted
    assert ("contain", "n01") in cluster.xid("n01").run(MINUTE).done()


@pytest.mark.parametrize(("stops", "acts", "muted"), [("notices", True, True), ("actions", False, False)])
def test_notices_and_actions_stop_apart(stops, acts, muted):
    cluster = FakeCluster()
    silence(cluster, nodes="n01", stops=stops)
    cluster.xid("n01").run(MINUTE)
    assert (bool(cluster.done()), is_muted(cluster.incident)) == (acts, muted)


def test_a_silence_stops_a_plan_that_is_under_way_and_its_end_lets_the_plan_go_on():
    cluster = FakeCluster().job("7", nodes(1, 2)).xid("n01").run(MINUTE, until="contain")
    made = silence(cluster, incident=cluster.incident.id)
    assert cluster.run(10 * MINUTE).done("move_job", "reboot") == []
    assert cluster.order(Unsilence, silence=made.id).accepted
    assert cluster.run(HOUR).done("move_job", "reboot") == [("move_job", "7"), ("reboot", "n01")]


def test_no_silence_hides_a_coolant_leak():
    cluster = FakeCluster()
    silence(cluster, nodes="n01", maintenance=True)
    cluster.leak("n01").run(MINUTE)
    assert (("power_off", "n01") in cluster.done(), is_muted(cluster.incident)) == (True, False)
    assert "danger" in silence(cluster, incident=cluster.incident.id).text


def test_maintenance_reserves_its_nodes_and_its_faults_count_against_no_part():
    cluster = FakeCluster()
    made = silence(cluster, 3 * HOUR, nodes="n[01-02]", start=at(HOUR), maintenance=True)
    cluster.run(2 * HOUR).xid("n01").run(10 * MINUTE)
    (reserve,) = cluster.tasks
    assert (reserve.kind, reserve.nodes, reserve.started, reserve.until) == (
        "reserve",
        ("n01", "n02"),
        at(HOUR),
        at(3 * HOUR),
    )
    cluster.hand_back("n01")
    cluster.run(MINUTE).order(Unsilence, silence=made.id)
    cluster.run(DAY)
    assert [kind for kind, _ in cluster.done()] == ["reserve", "unreserve"]
    assert cluster.owner.ranking(at(cluster.now)).nodes == ()


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({}, "Say what it is about"),
        ({"nodes": "n01", "note": " "}, "needs a reason"),
        ({"nodes": "n01", "lasts": -1}, "must end after"),
        ({"nodes": "n01", "lasts": 400 * DAY}, "within a year"),
        ({"rack": "nowhere"}, "No node"),
        ({"fault": "gremlins"}, "no fault gremlins"),
        ({"incident": "inc-0"}, "no open incident"),
        ({"fault": "gpu_off_bus", "maintenance": True}, "Say what it is about"),
    ],
)
def test_a_silence_that_could_not_work_is_refused(fields, refusal):
    reply = silence(FakeCluster(), **fields)
    assert (reply.accepted, refusal in reply.text) == (False, True)

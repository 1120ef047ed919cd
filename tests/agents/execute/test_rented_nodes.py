import json
from email.utils import format_datetime

import pytest

from heeler.events.facts import Hints, Node
from heeler.events.hardware import Gpu, Gpus
from heeler.views.fleet_report import fleet_report
from tests.audit.trails import history
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, address, at, facts, nodes, read

DUE = 6 * HOUR + 30 * MINUTE


def instance(node):
    return f"i-{int(node[1:]):08x}"


def rented(**settings):
    cluster = FakeCluster(**settings)
    return cluster._tell(
        *(Node(source="cloud", name=node, instance=instance(node)) for node in cluster.names)
    )


def aws(code="system-reboot", due=DUE, state="active"):
    event = {
        "Code": code,
        "State": state,
        "EventId": "e-1",
        "NotBefore": format_datetime(at(due), usegmt=True)[5:],
    }
    return LogBuilder().add("nodes/n01/events", json.dumps([event]))


def announced(cluster, until, saves=True, **notice):
    """The collector repeats the notice, and the job checkpoints on the hour."""
    while cluster.now < until:
        if saves and not cluster.now % HOUR and "7" in cluster.jobs:
            cluster.checkpoint("7")
        cluster.see(aws(**notice)).run(4 * MINUTE)
    return cluster


def moved_at(cluster):
    (effect,) = [
        one for one in cluster.outputs if getattr(one, "kind", "") == "move_job" and one.state == "done"
    ]
    return (effect.time - at(0)).total_seconds()


def test_a_checkpoint_that_takes_a_minute_longer_than_its_interval_is_waited_for():
    due = 6 * HOUR + 20 * MINUTE
    cluster = announced(rented().job("7", nodes(1, 16)), 6 * HOUR, due=due)
    assert cluster.run(20).job("8", ["n20"]).run(40).done("move_job") == []
    assert cluster.checkpoint("7").run(MINUTE).done("move_job") == [("move_job", "7")]


def test_the_job_moves_at_its_last_checkpoint_before_the_deadline_and_the_node_returns_after_it():
    cluster = announced(rented().job("7", nodes(1, 16)), 5 * HOUR)
    assert (cluster.cordoned, cluster.done()) == ({}, [("notify", "n01")])
    assert "last checkpoint" in cluster.incident.decision.summary
    announced(cluster, DUE)
    assert 6 * HOUR <= moved_at(cluster) < 6 * HOUR + MINUTE
    assert (list(cluster.cordoned), cluster.incident.decision.remedy) == (["n01"], "stand_by")
    cluster.see(aws(state="completed")).run(HOUR)
    assert (cluster.incident.status, cluster.cordoned, cluster.done("validate")) == (
        "resolved",
        {},
        [("validate", "n01")],
    )


def test_a_job_that_saves_on_request_is_asked_just_before_the_deadline():
    cluster = announced(rented().job("7", nodes(1, 16), Hints(checkpoint_signal="USR1")), DUE, saves=False)
    assert cluster.done("checkpoint", "move_job") == [("checkpoint", "7"), ("move_job", "7")]
    assert DUE - 15 * MINUTE < moved_at(cluster) < DUE - 2 * MINUTE


def test_a_job_whose_checkpoint_does_not_come_still_leaves_in_time():
    assert moved_at(announced(rented().job("7", nodes(1, 16)), DUE, saves=False)) <= DUE - MINUTE


def test_a_job_that_ends_before_the_deadline_is_not_moved():
    cluster = announced(rented().job("7", nodes(1, 16), left=DUE - 20 * MINUTE), DUE - 24 * MINUTE)
    assert (cluster.incident.decision.when, cluster.done("move_job")) == ("after_job", [])


def test_a_notice_that_is_put_off_frees_the_node():
    cluster = announced(announced(rented(), DUE - 5 * MINUTE), DUE + HOUR, due=5 * DAY)
    assert (cluster.done("contain"), cluster.cordoned) == ([("contain", "n01")], {})


def test_a_retirement_is_answered_by_one_replacement():
    cluster = rented()
    while not cluster.done("replace"):
        announced(cluster, cluster.now + 1, code="instance-retirement")
    cluster.see(aws(state="completed")).run(2 * HOUR)
    assert (cluster.done("replace", "validate"), cluster.cordoned) == (
        [("replace", "n01"), ("validate", "n01")],
        {},
    )
    assert not cluster.state.returned_gpus


def gpus(node, serial):
    return Gpus(
        node=node,
        source="driver",
        gpus=tuple(Gpu(n, address=address(n), serial=f"{serial}{n}") for n in range(8)),
    )


@pytest.fixture
def replaced():
    return rented()._tell(gpus("n01", "bad")).run(MINUTE).xid("n01", 64).run(HOUR)


def test_a_rented_node_is_replaced_and_validated_where_another_would_be_repaired(replaced):
    assert [kind for kind, _ in replaced.did] == [
        "contain",
        "save_evidence",
        "replace",
        "validate",
        "mark",
        "release",
    ]
    assert next(task.instance for task in replaced.tasks if task.kind == "replace") == instance("n01")
    (claim,) = fleet_report(history(replaced)).claims
    assert (claim.node, claim.instance, claim.incident) == ("n01", instance("n01"), replaced.incident.id)
    assert claim.hours == pytest.approx(0.19, abs=0.02)


def test_a_bad_host_is_known_under_a_new_name_by_its_gpus_serial_number(replaced):
    replaced.listed_for(2 * DAY)._tell(gpus("n01", "new"), gpus("n09", "bad")).run(MINUTE)
    cause = replaced.incidents[-1].cause
    assert (cause.kind, cause.component.node, len(replaced.incidents)) == ("bad_host_returned", "n09", 2)
    assert replaced.run(3 * HOUR).done("diagnose") == [("diagnose", "n09")]


def test_with_no_connector_a_replacement_is_a_ticket():
    cluster = rented()
    cluster.script["replace"] = ["unsupported"]
    assert cluster.xid("n01", 64).run(HOUR).done("ticket") == [("ticket", "n01")]
    cluster.hand_back("n01")
    assert cluster.run(HOUR).cordoned == {}


def test_a_replacement_whose_outcome_is_unknown_waits_for_a_person():
    cluster = rented()
    cluster.script["replace"] = ["unknown"]
    cluster.xid("n01", 64).run(DAY)
    assert (cluster.treatment("n01").state, [task.kind for task in cluster.tasks].count("replace")) == (
        "stuck",
        1,
    )


def one_given_back():
    cluster = rented()
    cluster.script["replace"] = ["given_back"]
    cluster.xid("n01", 64).run(10 * MINUTE).remove("n01")
    return cluster


def joins(cluster, node):
    return cluster._tell(cluster._node(node), Node(source="cloud", name=node, instance=instance(node)))


def test_the_node_that_joins_in_place_of_one_given_back_is_validated_once():
    cluster = joins(one_given_back(), "n99")
    assert cluster.run(MINUTE).done("contain")[-1] == ("contain", "n99")
    assert joins(cluster.run(HOUR), "n99").run(HOUR).done("validate") == [("validate", "n99")]


def test_a_new_node_that_a_job_takes_at_once_is_validated_when_the_job_ends():
    cluster = joins(one_given_back(), "n99").job("8", ["n99"]).listed_for(DAY)
    assert cluster.done("validate") == []
    assert cluster.end("8").listed_for(HOUR).done("validate") == [("validate", "n99")]


def test_a_node_that_joins_when_none_was_given_back_is_not_validated():
    assert joins(rented(), "n99").run(HOUR).done("validate") == []


@pytest.mark.parametrize(
    ("document", "kind"),
    [
        ({"action": "terminate", "time": "2026-03-01T10:02:00Z"}, "preemption"),
        ({"type": "SCHEDULED", "can_reschedule": "true", "window_start_time": "2026-03-01T10:02:00Z"}, "maintenance"),
        ({"DocumentIncarnation": 2, "Events": [{"EventId": "e", "EventType": "Freeze", "Resources": ["vm_3"], "NotBefore": "Sun, 01 Mar 2026 10:02:00 GMT"}]}, "pause"),
        ({"data": [{"id": "e", "maintenance-category": "MANDATORY", "instance-action": "TERMINATE", "time-window-start": "2026-03-01T10:02:00+00:00"}]}, "retirement"),
    ],
)  # fmt: skip
def test_each_clouds_notice_is_read(document, kind):
    (listed,) = facts(read(json.dumps(document), node="n01"))
    assert [(listed.node, one.kind, one.due) for one in listed.notices] == [("n01", kind, at(120))]


def test_a_notice_that_is_given_once_days_ahead_is_not_forgotten():
    logs = aws(due=3 * DAY)
    cluster = rented(mode="observe").see(logs).run(2 * DAY)
    assert cluster.incident.status == "open"

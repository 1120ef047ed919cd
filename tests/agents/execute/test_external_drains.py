"""Heeler never fights a person, another tool or itself."""

import pytest

from tests.agents.decide.test_approval import asking
from tests.agents.execute.test_execute import MAIN, SMALL, off_the_bus
from tests.sources.test_health import benchmark
from tests.support.fake_cluster import DISRUPTIVE, Floor
from tests.support.log_builder import DAY, HOUR, MINUTE, Scene, at

ADMIN, NHC = "admin: swapping a cable", "NHC: check_nvsmi failed"
ADOPT = {"nhc": {"stance": "adopt"}}


@pytest.mark.parametrize("reason", [ADMIN, NHC])
def test_a_node_that_another_has_closed_keeps_its_reason_and_is_not_released(reason):
    floor = Floor().close("n03", reason).run(MINUTE).xid("n03").run(DAY)
    assert (floor.done(), floor.closed) == ([], {"n03": reason})
    assert floor.incident.action_state == "held"


def test_a_drain_that_no_collector_has_seen_yet_is_respected_too():
    floor = Floor().xid("n03")
    floor.closed["n03"] = ADMIN
    assert (floor.run(DAY).done(), floor.closed) == ([], {"n03": ADMIN})
    assert len(floor.tasks) == 1


def test_a_node_under_an_adopted_drain_is_treated_and_left_for_its_owner_to_open():
    floor = Floor(owners=ADOPT).close("n03", NHC).run(MINUTE).xid("n03").run(HOUR)
    assert floor.done(*MAIN) == [("save_evidence", "n03"), ("reboot", "n03"), ("validate", "n03")]
    assert floor.closed == {"n03": NHC}
    assert "left to whoever closed it" in floor.treatment("n03").detail


@pytest.mark.parametrize("step", ["move_job", "save_evidence", "reboot", "validate"])
def test_a_person_who_takes_the_node_over_keeps_it(step):
    floor = off_the_bus().run(HOUR, until=step)
    before = floor.close("n03", ADMIN).done(*DISRUPTIVE)
    assert (floor.run(DAY).done(*DISRUPTIVE), floor.closed) == (before, {"n03": ADMIN})
    assert floor.treatment("n03").state == "cancelled"


@pytest.mark.parametrize("step", ["contain", "move_job", "save_evidence"])
def test_a_person_who_resumes_the_node_cancels_what_is_queued(step):
    floor = off_the_bus().run(HOUR, until=step).open("n03").run(DAY)
    assert floor.done("contain", *DISRUPTIVE) == [("contain", "n03")]
    assert (floor.closed, floor.incident.action_state) == ({}, "cancelled")


def test_a_resume_cancels_a_plan_that_waits_for_approval_unless_a_person_then_insists():
    floor = asking().open("n03").run(HOUR)
    assert floor.incident.action_state == "cancelled"
    assert floor.answer().accepted
    assert floor.run(HOUR).done("reboot", "release")[-2:] == [("reboot", "n03"), ("release", "n03")]


def test_a_tool_that_keeps_resuming_the_node_starts_no_loop():
    floor = Floor().xid("n03")
    for _ in range(10):
        floor.run(6)
        if "n03" in floor.closed:
            floor.open("n03")
        floor.run(10 * MINUTE).xid("n03")
    assert floor.done("contain") == [("contain", "n03")]


def test_heelers_own_release_is_not_taken_for_a_persons():
    floor = Floor().xid("n03", 48).run(DAY).xid("n03", 79, gpu=4).run(HOUR)
    assert floor.done("release") == [("release", "n03")] * 2


def test_a_node_that_has_opted_out_is_not_touched_even_with_approval():
    floor = Floor(marks={"n03": ("ignore",)}).xid("n03").run(HOUR)
    assert "opted out" in floor.incident.action_detail
    floor.answer(when="now", remedy="reboot")
    assert floor.run(DAY).done() == []


def test_a_maintenance_window_is_waited_out():
    window = {"nodes": "n[01-05]", "start": at(-HOUR), "end": at(2 * HOUR)}
    floor = Floor(maintenance=[window]).xid("n03").run(2 * HOUR - 1)
    assert (floor.done(), floor.incident.action_state) == ([], "held")
    assert (floor.run(HOUR).done(), floor.incident.approval.about) == ([], "old_news")
    floor.answer()
    assert floor.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_validation_closes_tests_and_releases_and_counts_against_no_budget():
    floor = Floor()
    assert floor.validate("n[01-10]").accepted
    floor.run(MINUTE).xid("n15").run(MINUTE)
    assert floor.incident.action_state == "running"
    assert floor.run(HOUR).closed == {}
    assert len(floor.done("validate")) == 11


def test_validation_waits_for_a_job_and_never_moves_it():
    floor = Floor().job("900", SMALL)
    floor.validate("n03")
    assert floor.run(HOUR).done() == [("contain", "n03")]
    assert floor.end("900").run(HOUR).done(*MAIN)[1:] == [("validate", "n03"), ("release", "n03")]


def test_a_node_that_fails_validation_stays_out_under_an_incident():
    floor = Floor()
    floor.script["validate"] = ["failed"]
    floor.validate("n03")
    incident = floor.run(DAY).incident
    assert (incident.cause.kind, incident.decision.remedy) == ("validation_failed", "repair")
    assert list(floor.closed) == ["n03"]


def test_a_node_that_is_slower_than_its_peers_stays_out_though_its_own_test_passed():
    floor = Floor()
    floor.validate("n[01-06]")
    floor.run(MINUTE)
    scene = Scene()
    for node in floor.names[:6]:
        scene.add(f"nodes/{node}/nccl.txt", benchmark(node, 300 if node == "n03" else 480))
    floor.see(scene).run(HOUR)
    assert floor.incident.cause.kind == "low_bandwidth"
    assert list(floor.closed) == ["n03"]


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
    reply = Floor(**settings).validate(names)
    assert (reply.accepted, why in reply.text) == (False, True)


def test_idle_nodes_are_validated_in_turn_a_few_at_a_time():
    floor = Floor(size=8, execution={"validate_every": "7d", "validate_at_once": 2}).job("900", SMALL)
    assert len(floor.run(MINUTE).closed) == 2
    assert sorted(node for _, node in floor.run(DAY).done("validate")) == ["n05", "n06", "n07", "n08"]
    assert floor.closed == {}

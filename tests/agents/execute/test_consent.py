"""No step runs on stale evidence, or after someone has said no."""

import pytest

from tests.support.fake_cluster import DISRUPTIVE, Floor
from tests.support.log_builder import DAY, HOUR, MINUTE, Scene, nodes


def test_a_wrong_verdict_closes_the_incident_and_clears_the_nodes_history():
    floor = Floor(mode="observe").xid("n03").run(MINUTE)
    assert floor.verdict(floor.incident).accepted
    floor.job("1", nodes(1, 4), ran=0).run(MINUTE).switch(mode="auto").run(DAY)
    assert (floor.done(), floor.incident.status, dict(floor.owner.state.strikes)) == ([], "dismissed", {})


def test_a_wrong_verdict_stops_a_plan_that_has_begun_and_uncordons_its_node():
    floor = Floor().job("1", nodes(1, 4)).xid("n03").run(MINUTE, until="contain")
    floor.verdict(floor.incident)
    assert (floor.run(DAY).done("move_job", "reboot"), floor.closed) == ([], {})


def test_a_fault_that_comes_again_after_a_wrong_verdict_is_an_open_incident():
    floor = Floor(mode="observe").xid("n03").run(MINUTE)
    floor.verdict(floor.incident)
    assert [one.status for one in floor.run(HOUR).xid("n03").run(MINUTE).incidents].count("open") == 1


@pytest.mark.parametrize("how", ["mode", "pause"])
def test_evidence_that_grew_old_while_heeler_could_not_act_waits_for_a_person(how):
    floor = Floor(mode="observe" if how == "mode" else "auto")
    floor.pause(how == "pause")
    floor.xid("n03").run(HOUR).switch(mode="auto").pause(False)
    assert (floor.run(DAY).done(), floor.incident.approval.about) == ([], "old_news")
    assert floor.answer().accepted
    assert floor.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_fresh_evidence_acts_once_the_mode_changes():
    floor = Floor(mode="observe").xid("n03").run(MINUTE).switch(mode="auto")
    assert floor.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_later_work_that_runs_well_on_a_dead_gpu_resolves_its_incident():
    floor = Floor(mode="observe").xid("n03").run(MINUTE).job("2", ["n03"], ran=0).run(HOUR)
    assert floor.checkpoint("2").run(3 * HOUR).incident.status == "resolved"


def test_an_approval_after_a_rejection_names_who_rejected_it_and_needs_an_override():
    floor = Floor(mode="approve").xid("n03").run(MINUTE)
    seen = floor.incident
    floor.answer(False, by="ana", note="the tenant has a deadline")
    refused = floor.answer(incident=seen)
    assert (refused.accepted, 'ana has rejected it: "the tenant has a deadline"' in refused.text) == (
        False,
        True,
    )
    assert floor.run(MINUTE).done() == []
    assert floor.answer(override=True).accepted
    assert floor.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_one_revision_never_numbers_its_options_in_two_ways():
    floor = Floor(mode="approve").job("1", nodes(1, 16)).checkpoint("1").xid("n03", 63)
    for _ in range(4):
        floor.run(55 * MINUTE).checkpoint("1")
    orders = {}
    for incident in (one for one in floor.outputs if getattr(one, "type", "") == "incident"):
        order = [(one.when, one.remedy) for one in incident.decision.options if one.allowed]
        assert orders.setdefault(incident.revision, order) == order
    assert len(orders) > 1


def test_a_fault_whose_row_is_renamed_keeps_its_node_out():
    row = {"title": "Dead board", "xid": [999], "origin": "hardware", "effect": "dead", "remedy": "repair"}
    floor = Floor(faults={"dead_bord": row}).xid("n03", 999).run(HOUR)
    floor.switch(mode="auto", faults={"dead_board": row}).run(DAY)
    assert (list(floor.closed), floor.incident.status) == (["n03"], "open")


@pytest.mark.parametrize(
    "begin", [lambda floor: floor.mark("n03", "maintenance"), lambda floor: floor.close("n03", "flashing")]
)
def test_faults_during_planned_work_make_no_plan_and_no_history(begin):
    floor = begin(Floor()).run(MINUTE).xid("n03").run(MINUTE)
    assert (floor.incident.decision.nodes, floor.incident.action_state) == ((), "held")
    floor.see(Scene().boot("n03", floor.now)).run(2 * DAY)
    assert (floor.done(), floor.incident.status, dict(floor.owner.state.strikes)) == ([], "resolved", {})


def test_a_plan_that_has_finished_does_not_ask_again_after_a_resume():
    floor = Floor(mode="approve").job("1", ["n03"]).xid("n03", 13).run(MINUTE)
    floor.answer()
    assert floor.run(MINUTE).incident.action_state == "done"
    floor.pause()
    floor.run(MINUTE).pause(False)
    assert (floor.run(MINUTE).incident.action_state, len(floor.done("notify"))) == ("done", 1)


def test_a_notice_with_no_connector_says_that_nobody_was_told():
    floor = Floor()
    floor.script["notify"].append("unsupported")
    incident = floor.job("1", ["n03"]).xid("n03", 13).run(MINUTE).incident
    assert (incident.action_state, incident.action_detail[:15]) == ("skipped", "Nobody was told")


def test_a_job_that_nothing_would_restart_is_ended_only_with_approval():
    floor = Floor().job("1", ["n03"], lost_if_stopped="it has no controller").xid("n03").run(DAY)
    assert (floor.done("move_job", *DISRUPTIVE), floor.incident.approval.about) == ([], "job")
    assert "Nothing will restart job 1" in floor.incident.decision.summary
    floor.answer()
    assert floor.run(HOUR, until="move_job").tasks[-1].may_lose_work


@pytest.mark.parametrize("reason", ["Kill task failed (JobId=6 StepId=batch)", "Not responding"])
def test_a_node_stays_heelers_when_slurm_replaces_the_reason(reason):
    floor = Floor().job("1", ["n03"]).xid("n03").run(MINUTE, until="move_job").close("n03", reason)
    assert (floor.run(HOUR).done("reboot", "release"), floor.closed) == (
        [("reboot", "n03"), ("release", "n03")],
        {},
    )


def test_a_failed_remap_is_repaired_whatever_a_diagnosis_would_say():
    floor = Floor(approval={"threshold_usd": 10**6}).xid("n03", 64).run(DAY)
    assert (floor.done("diagnose", "ticket", "release"), list(floor.closed)) == ([("ticket", "n03")], ["n03"])


def test_a_stuck_validation_that_a_person_asked_for_is_an_incident():
    floor = Floor()
    floor.script["validate"].append("unsupported")
    floor.validate("n03")
    assert (floor.run(HOUR).incident.cause.kind, floor.incident.action_state) == ("stuck_step", "stuck")
    floor.hand_back("n03", done=False)
    assert (floor.run(HOUR).incident.status, floor.closed) == ("resolved", {})


def test_a_notice_that_was_sent_does_not_ask_again_when_the_nodes_jobs_change():
    floor = Floor(mode="approve").job("1", ["n03"]).xid("n03", 163).run(MINUTE)
    floor.answer()
    assert floor.run(MINUTE).end("1").job("2", ["n03"], ran=0).run(HOUR).incident.action_state == "done"

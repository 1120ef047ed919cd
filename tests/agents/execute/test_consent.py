"""No step runs on stale evidence, or after someone has said no."""

import pytest

from tests.support.fake_cluster import DISRUPTIVE, FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, nodes


def test_a_wrong_verdict_closes_the_incident_and_clears_the_nodes_history():
    cluster = FakeCluster(mode="observe").xid("n03").run(MINUTE)
    assert cluster.verdict(cluster.incident).accepted
    cluster.job("1", nodes(1, 4), ran=0).run(MINUTE).switch(mode="auto").run(DAY)
    assert (cluster.done(), cluster.incident.status, dict(cluster.state.past_faults)) == (
        [],
        "dismissed",
        {},
    )


def test_a_wrong_verdict_stops_a_plan_that_has_begun_and_uncordons_its_node():
    cluster = FakeCluster().job("1", nodes(1, 4)).xid("n03").run(MINUTE, until="contain")
    cluster.verdict(cluster.incident)
    assert (cluster.run(DAY).done("move_job", "reboot"), cluster.cordoned) == ([], {})


def test_a_fault_that_comes_again_after_a_wrong_verdict_is_an_open_incident():
    cluster = FakeCluster(mode="observe").xid("n03").run(MINUTE)
    cluster.verdict(cluster.incident)
    assert [one.status for one in cluster.run(HOUR).xid("n03").run(MINUTE).incidents].count("open") == 1


@pytest.mark.parametrize("how", ["mode", "pause"])
def test_evidence_that_grew_old_while_heeler_could_not_act_waits_for_a_person(how):
    cluster = FakeCluster(mode="observe" if how == "mode" else "auto")
    cluster.pause(how == "pause")
    cluster.xid("n03").run(HOUR).switch(mode="auto").pause(False)
    assert (cluster.run(DAY).done(), cluster.incident.approval.about) == ([], "old_news")
    assert cluster.answer().accepted
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_fresh_evidence_acts_once_the_mode_changes():
    cluster = FakeCluster(mode="observe").xid("n03").run(MINUTE).switch(mode="auto")
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_later_work_that_runs_well_on_a_dead_gpu_resolves_its_incident():
    cluster = FakeCluster(mode="observe").xid("n03").run(MINUTE).job("2", ["n03"], ran=0).run(HOUR)
    assert cluster.checkpoint("2").run(3 * HOUR).incident.status == "resolved"


def test_an_approval_after_a_rejection_names_who_rejected_it_and_needs_an_override():
    cluster = FakeCluster(mode="approve").xid("n03").run(MINUTE)
    seen = cluster.incident
    cluster.answer(False, by="ana", note="the tenant has a deadline")
    refused = cluster.answer(incident=seen)
    assert (refused.accepted, 'ana has rejected it: "the tenant has a deadline"' in refused.text) == (
        False,
        True,
    )
    assert cluster.run(MINUTE).done() == []
    assert cluster.answer(override=True).accepted
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_one_revision_never_numbers_its_options_in_two_ways():
    cluster = FakeCluster(mode="approve").job("1", nodes(1, 16)).checkpoint("1").xid("n03", 63)
    for _ in range(4):
        cluster.run(55 * MINUTE).checkpoint("1")
    orders = {}
    for incident in (one for one in cluster.outputs if getattr(one, "type", "") == "incident"):
        order = [(one.when, one.remedy) for one in incident.decision.options if one.allowed]
        assert orders.setdefault(incident.revision, order) == order
    assert len(orders) > 1


def test_a_fault_whose_row_is_renamed_keeps_its_node_out():
    row = {"title": "Dead board", "xid": [999], "origin": "hardware", "effect": "dead", "remedy": "repair"}
    cluster = FakeCluster(faults={"dead_bord": row}).xid("n03", 999).run(HOUR)
    cluster.switch(mode="auto", faults={"dead_board": row}).run(DAY)
    assert (list(cluster.cordoned), cluster.incident.status) == (["n03"], "open")


@pytest.mark.parametrize(
    "begin",
    [lambda cluster: cluster.mark("n03", "maintenance"), lambda cluster: cluster.cordon("n03", "flashing")],
)
def test_faults_during_planned_work_make_no_plan_and_no_history(begin):
    cluster = begin(FakeCluster()).run(MINUTE).xid("n03").run(MINUTE)
    assert (cluster.incident.decision.nodes, cluster.incident.action_state) == ((), "held")
    cluster.see(LogBuilder().boot("n03", cluster.now)).run(2 * DAY)
    assert (cluster.done(), cluster.incident.status, dict(cluster.state.past_faults)) == (
        [],
        "resolved",
        {},
    )


def test_a_plan_that_has_finished_does_not_ask_again_after_a_resume():
    cluster = FakeCluster(mode="approve").job("1", ["n03"]).xid("n03", 13).run(MINUTE)
    cluster.answer()
    assert cluster.run(MINUTE).incident.action_state == "done"
    cluster.pause()
    cluster.run(MINUTE).pause(False)
    assert (cluster.run(MINUTE).incident.action_state, len(cluster.done("notify"))) == ("done", 1)


def test_a_notice_with_no_connector_says_that_nobody_was_told():
    cluster = FakeCluster()
    cluster.script["notify"].append("unsupported")
    incident = cluster.job("1", ["n03"]).xid("n03", 13).run(MINUTE).incident
    assert (incident.action_state, incident.action_detail[:15]) == ("skipped", "Nobody was told")


def test_a_job_that_nothing_would_restart_is_ended_only_with_approval():
    cluster = FakeCluster().job("1", ["n03"], lost_if_stopped="it has no controller").xid("n03").run(DAY)
    assert (cluster.done("move_job", *DISRUPTIVE), cluster.incident.approval.about) == ([], "job")
    assert "Nothing will restart job 1" in cluster.incident.decision.summary
    cluster.answer()
    assert cluster.run(HOUR, until="move_job").tasks[-1].may_lose_work


@pytest.mark.parametrize("reason", ["Kill task failed (JobId=6 StepId=batch)", "Not responding"])
def test_a_node_stays_heelers_when_slurm_replaces_the_reason(reason):
    cluster = FakeCluster().job("1", ["n03"]).xid("n03").run(MINUTE, until="move_job").cordon("n03", reason)
    assert (cluster.run(HOUR).done("reboot", "release"), cluster.cordoned) == (
        [("reboot", "n03"), ("release", "n03")],
        {},
    )


def test_a_failed_remap_is_repaired_whatever_a_diagnosis_would_say():
    cluster = FakeCluster(approval={"threshold_usd": 10**6}).xid("n03", 64).run(DAY)
    assert (cluster.done("diagnose", "ticket", "release"), list(cluster.cordoned)) == (
        [("ticket", "n03")],
        ["n03"],
    )


def test_a_stuck_validation_that_a_person_asked_for_is_an_incident():
    cluster = FakeCluster()
    cluster.script["validate"].append("unsupported")
    cluster.validate("n03")
    assert (cluster.run(HOUR).incident.cause.kind, cluster.incident.action_state) == ("stuck_step", "stuck")
    cluster.hand_back("n03", done=False)
    assert (cluster.run(HOUR).incident.status, cluster.cordoned) == ("resolved", {})


def test_a_notice_that_was_sent_does_not_ask_again_when_the_nodes_jobs_change():
    cluster = FakeCluster(mode="approve").job("1", ["n03"]).xid("n03", 163).run(MINUTE)
    cluster.answer()
    assert cluster.run(MINUTE).end("1").job("2", ["n03"], ran=0).run(HOUR).incident.action_state == "done"

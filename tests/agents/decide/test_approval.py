"""Who must be asked, and what their answer, or their silence, allows."""

import pytest

from heeler.events.audit import AuditRecord
from heeler.events.commands import Pause
from heeler.sim.demo import formats
from tests.support.approvals import LOW_LIMITS, asking
from tests.support.fake_cluster import DISRUPTIVE, FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at, nodes
from tests.support.sick_clusters import HUNGRY, MAIN, ROW_REMAP_PENDING, SMALL, narrow, off_the_bus
from tests.support.tenant_reports import Sent, report


def test_a_costly_plan_closes_the_dead_node_waits_and_runs_once_when_approved():
    cluster = asking()
    assert cluster.done() == [("contain", "n03")]
    assert cluster.incident.decision.waiting_usd_per_hour == 32 * 3
    assert cluster.answer().accepted
    assert not cluster.answer().accepted
    assert cluster.run(HOUR).done("move_job", "reboot") == [("move_job", "900"), ("reboot", "n03")]
    approval = cluster.incident.approval
    assert (cluster.incident.status, approval.answer, approval.by) == ("resolved", "approved", "operator")


def test_in_approve_mode_nothing_at_all_is_done_unasked():
    cluster = off_the_bus(mode="approve").run(DAY)
    assert (cluster.done(), cluster.incident.approval.about) == ([], "mode")
    cluster.answer()
    assert cluster.run(HOUR).done("release") == [("release", "n03")]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"revision": 7}, "revision 7"),
        ({"refusal": "U1 may not answer."}, "may not answer"),
        ({"when": "never", "remedy": "none"}, "ruled out"),
        ({"when": "soon", "remedy": "reboot"}, "not among the options"),
    ],
)
def test_a_bad_answer_does_nothing_and_is_audited(fields, why):
    cluster = asking()
    reply = cluster.answer(**fields)
    assert (reply.accepted, why in reply.text) == (False, True)
    assert [one.record["type"] for one in cluster.said(AuditRecord)[-2:]] == ["answer", "reply"]
    assert cluster.run(10 * MINUTE).done() == [("contain", "n03")]


def test_a_command_that_comes_twice_counts_once():
    cluster = FakeCluster()
    cluster.order(Pause, paused=True, id="first")
    cluster.pause(False)
    assert not cluster.order(Pause, paused=True, id="first").accepted
    assert cluster.xid("n03").run(HOUR).done("reboot") == [("reboot", "n03")]


def test_another_option_can_be_approved_in_the_plans_place():
    cluster = asking()
    assert cluster.answer(when="now", remedy="repair").accepted
    assert cluster.run(HOUR).done("reboot", "ticket") == [("ticket", "n03")]


def test_a_rejected_plan_does_not_run_and_a_dead_gpus_node_stays_closed():
    cluster = asking()
    assert cluster.answer(approve=False).accepted
    assert not cluster.answer(via="slack").accepted
    assert cluster.run(DAY).done() == [("contain", "n03")]
    assert cluster.incident.action_state == "rejected"


def test_a_plan_that_asked_nothing_can_be_rejected_until_work_leaves():
    cluster = FakeCluster().job("900", SMALL, HUNGRY).see(narrow()).run(MINUTE, until="contain").run(MINUTE)
    assert cluster.answer(approve=False).accepted
    assert cluster.run(DAY).done(*MAIN) == [("contain", "n03"), ("release", "n03")]
    assert "too far" in off_the_bus().run(HOUR, until="reboot").answer(approve=False).text


def test_an_approval_is_for_its_revision_and_lapses_when_the_plan_grows():
    cluster = asking(mode="approve")
    before = cluster.incident
    cluster.xid("n03", 64).run(MINUTE)
    assert not cluster.answer(incident=before).accepted
    assert cluster.run(MINUTE).done() == []


@pytest.mark.parametrize(("price", "runs"), [(3.5, True), (30, False)])
def test_a_plan_is_priced_again_before_it_runs(price, runs):
    cluster = asking(mode="approve")
    cluster.answer()
    cluster.configure(cluster.now, mode="approve", approval=LOW_LIMITS, prices={"gpu_hour": price})
    assert bool(cluster.run(HOUR).done("reboot")) == runs


def test_silence_brings_a_reminder_and_never_runs_the_costly_plan():
    cluster = asking()
    assert not cluster.run(13 * MINUTE).incident.approval.overdue
    assert cluster.run(2 * MINUTE).incident.approval.overdue
    assert cluster.run(3 * DAY).done() == [("contain", "n03")]
    assert cluster.incident.action_state == "awaiting_approval"


@pytest.mark.parametrize(("mode", "state"), [("auto", "expired"), ("approve", None)])
def test_in_auto_only_silence_then_takes_the_cheapest_option_that_needs_no_approval(mode, state):
    cluster = FakeCluster(mode=mode, approval={"threshold_usd": 30}).job("900", nodes(1, 16), HUNGRY)
    costly = cluster.see(narrow()).run(MINUTE).incident
    assert (costly.action_state, costly.decision.when != "never") == ("awaiting_approval", True)
    incident = cluster.run(2 * HOUR).incident
    assert incident.approval.answer == state
    assert (incident.decision.when == "never") == (mode == "auto")
    assert cluster.done("move_job") == []


def test_a_question_stays_open_where_silence_would_only_wait_for_the_job_to_end():
    cluster = FakeCluster(approval={"threshold_usd": 60}).job("900", nodes(1, 16), left=20 * DAY)
    stuck = {"GPU_UTIL": [99] * 8, "SM_CLOCK": [900] + [1980] * 7, "CLOCK_THROTTLE_REASONS": [0] * 8}
    for _ in range(6):
        cluster.see(LogBuilder().add("page", formats.dcgm_page(at(cluster.now), "n03", stuck))).run(
            5 * MINUTE
        )
    assert (cluster.incident.action_state, cluster.done()) == ("awaiting_approval", [])
    cluster.run(HOUR)
    assert (cluster.incident.action_state, cluster.done()) == ("awaiting_approval", [("contain", "n03")])
    assert cluster.answer(when="now", remedy="reset_gpu").accepted
    assert cluster.run(10 * MINUTE).done("move_job") == [("move_job", "900")]


def test_past_the_budget_of_nodes_it_stops_and_asks_and_counts_those_that_others_took_out():
    cluster = FakeCluster(size=30).cordon("n30", "admin: cabling").run(MINUTE)
    for node in ("n01", "n02", "n03"):
        cluster.xid(node).run(20)
    assert cluster.done("contain") == [("contain", "n01"), ("contain", "n02")]
    assert cluster.incidents[-1].approval.about == "budget"
    assert cluster.run(HOUR).done("reboot")[-1] == ("reboot", "n03")  # there is room again


def test_a_fault_on_most_of_the_fleet_closes_nothing_unasked():
    cluster = FakeCluster()
    for node in nodes(1, 16):
        cluster.xid(node)
    assert (cluster.run(DAY).done(), cluster.incident.approval.about) == ([], "budget")


def test_a_pool_has_a_budget_of_its_own():
    cluster = FakeCluster(size=60, pools={"small": {"nodes": "n[01-04]", "budget": 0.25}})
    for node in ("n01", "n02", "n30"):
        cluster.xid(node).run(20)
    assert cluster.done("contain") == [("contain", "n01"), ("contain", "n30")]


@pytest.mark.parametrize("limit", ["drains_per_hour", "usd_per_hour"])
def test_an_hourly_budget_holds_the_second_plan_until_the_hour_is_over(limit):
    one = {
        "drains_per_hour": 1,
        "usd_per_hour": FakeCluster().xid("n01").run(6).incident.decision.options[0].stake_usd,
    }
    cluster = (
        FakeCluster(approval={limit: one[limit]}).xid("n01").run(30 * MINUTE).xid("n02").run(20 * MINUTE)
    )
    assert cluster.done("reboot") == [("reboot", "n01")]
    assert cluster.incidents[-1].approval.about == "budget"
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n01"), ("reboot", "n02")]


def test_a_leased_node_asks_whatever_the_price():
    cluster = FakeCluster(marks={"n03": ("leased",)}).xid("n03").run(DAY)
    assert (cluster.done(), cluster.incident.approval.about) == ([], "lease")
    cluster.answer()
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_a_tenants_word_alone_takes_no_node_without_approval():
    cluster = FakeCluster(approval={"threshold_usd": 1e6}).job("900", SMALL)
    cluster.see(Sent(None, report("corruption", "900", node="n03", gpu=2))).run(DAY)
    assert (cluster.done(*MAIN), cluster.incident.approval.about) == ([], "tenant")


def test_old_news_is_held_until_a_person_approves():
    cluster = FakeCluster()
    cluster.hear(LogBuilder().xid("n03", 79), 0, imported=True)
    assert (cluster.run(HOUR).done(), cluster.incident.action_state) == ([], "held")
    cluster.answer()
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_one_remedy_can_be_automated_in_one_pool_while_the_rest_is_observed():
    rule = {"pool": "trial", "remedy": "reset_gpu", "mode": "auto"}
    cluster = FakeCluster(size=60, mode="observe", pools={"trial": {"nodes": "n[01-10]"}}, modes=[rule])
    cluster.xid("n01", 48).xid("n02", 79).xid("n30", 48).run(HOUR)
    assert {target for _, target in cluster.done()} == {"n01"}
    assert cluster.cordoned == {}


def test_a_mode_can_be_set_for_one_kind_of_fault():
    cluster = FakeCluster(modes=[{"fault": "gpu_off_bus", "mode": "approve"}]).xid("n01", 48).xid("n02", 79)
    assert cluster.run(HOUR).done(*DISRUPTIVE) == [("reset_gpu", "n01"), ("validate", "n01")]


def test_a_change_to_observe_stops_a_plan_where_it_is():
    cluster = off_the_bus().run(MINUTE, until="move_job")
    cluster.configure(cluster.now, mode="observe")
    assert cluster.run(DAY).done(*MAIN) == [("contain", "n03"), ("move_job", "900")]


def test_pause_stops_every_effect_and_resume_goes_on():
    cluster = off_the_bus().run(MINUTE, until="move_job")
    cluster.pause()
    before = cluster.done()
    assert cluster.xid("n09").run(DAY).done() == before
    assert {incident.action_state for incident in cluster.incidents} == {"paused"}
    cluster.pause(False)
    assert cluster.run(HOUR).done("reboot") == [("reboot", "n03")]  # it was cordoned, and n09 was not
    assert (cluster.incidents[-1].action_state, cluster.incidents[-1].approval.about) == ("held", "old_news")


def test_resume_decides_afresh_and_does_not_act_on_what_has_passed_or_on_an_old_approval():
    cluster = asking(mode="approve")
    cluster.answer()
    cluster.pause()
    cluster.xid("n09", ROW_REMAP_PENDING).run(HOUR).see(LogBuilder().boot("n09", cluster.now)).run(DAY)
    cluster.pause(False)
    assert cluster.run(HOUR).done() == []
    assert cluster.incidents[0].action_state == "awaiting_approval"

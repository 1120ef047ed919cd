"""Who must be asked, and what their answer, or their silence, allows."""

import pytest

from heeler.events.audit import AuditRecord
from heeler.events.commands import Pause
from tests.agents.execute.test_execute import HUNGRY, MAIN, ROW_REMAP_PENDING, SMALL, narrow, off_the_bus
from tests.agents.test_tenants import Sent, report
from tests.support.fake_cluster import DISRUPTIVE, Floor
from tests.support.log_builder import DAY, HOUR, MINUTE, Scene, nodes

STINGY = {"threshold_usd": 1}


def asking(**settings):
    floor = off_the_bus(**{"approval": STINGY, **settings}).run(MINUTE)
    assert floor.incident.action_state == "awaiting_approval"
    return floor


def test_a_costly_plan_closes_the_dead_node_waits_and_runs_once_when_approved():
    floor = asking()
    assert floor.done() == [("contain", "n03")]
    assert floor.incident.decision.waiting_usd_per_hour == 32 * 3
    assert floor.answer().accepted
    assert not floor.answer().accepted
    assert floor.run(HOUR).done("move_job", "reboot") == [("move_job", "900"), ("reboot", "n03")]
    approval = floor.incident.approval
    assert (floor.incident.status, approval.answer, approval.by) == ("resolved", "approved", "operator")


def test_in_approve_mode_nothing_at_all_is_done_unasked():
    floor = off_the_bus(mode="approve").run(DAY)
    assert (floor.done(), floor.incident.approval.about) == ([], "mode")
    floor.answer()
    assert floor.run(HOUR).done("release") == [("release", "n03")]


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
    floor = asking()
    reply = floor.answer(**fields)
    assert (reply.accepted, why in reply.text) == (False, True)
    assert [one.record["type"] for one in floor.said(AuditRecord)[-2:]] == ["answer", "reply"]
    assert floor.run(10 * MINUTE).done() == [("contain", "n03")]


def test_a_command_that_comes_twice_counts_once():
    floor = Floor()
    floor.order(Pause, paused=True, id="first")
    floor.pause(False)
    assert not floor.order(Pause, paused=True, id="first").accepted
    assert floor.xid("n03").run(HOUR).done("reboot") == [("reboot", "n03")]


def test_another_option_can_be_approved_in_the_plans_place():
    floor = asking()
    assert floor.answer(when="now", remedy="repair").accepted
    assert floor.run(HOUR).done("reboot", "ticket") == [("ticket", "n03")]


def test_a_rejected_plan_does_not_run_and_a_dead_gpus_node_stays_closed():
    floor = asking()
    assert floor.answer(approve=False).accepted
    assert not floor.answer(via="slack").accepted
    assert floor.run(DAY).done() == [("contain", "n03")]
    assert floor.incident.action_state == "rejected"


def test_a_plan_that_asked_nothing_can_be_rejected_until_work_leaves():
    floor = Floor().job("900", SMALL, HUNGRY).see(narrow()).run(MINUTE, until="contain").run(MINUTE)
    assert floor.answer(approve=False).accepted
    assert floor.run(DAY).done(*MAIN) == [("contain", "n03"), ("release", "n03")]
    assert "too far" in off_the_bus().run(HOUR, until="reboot").answer(approve=False).text


def test_an_approval_is_for_its_revision_and_lapses_when_the_plan_grows():
    floor = asking(mode="approve")
    before = floor.incident
    floor.xid("n03", 64).run(MINUTE)
    assert not floor.answer(incident=before).accepted
    assert floor.run(MINUTE).done() == []


@pytest.mark.parametrize(("price", "runs"), [(3.5, True), (30, False)])
def test_a_plan_is_priced_again_before_it_runs(price, runs):
    floor = asking(mode="approve")
    floor.answer()
    floor.configure(floor.now, mode="approve", approval=STINGY, prices={"gpu_hour": price})
    assert bool(floor.run(HOUR).done("reboot")) == runs


def test_silence_brings_a_reminder_and_never_runs_the_costly_plan():
    floor = asking()
    assert not floor.run(13 * MINUTE).incident.approval.overdue
    assert floor.run(2 * MINUTE).incident.approval.overdue
    assert floor.run(3 * DAY).done() == [("contain", "n03")]
    assert floor.incident.action_state == "awaiting_approval"


@pytest.mark.parametrize(("mode", "state"), [("auto", "expired"), ("approve", None)])
def test_in_auto_only_silence_then_takes_the_cheapest_option_that_needs_no_approval(mode, state):
    floor = Floor(mode=mode, approval={"threshold_usd": 30}).job("900", nodes(1, 16), HUNGRY)
    costly = floor.see(narrow()).run(MINUTE).incident
    assert (costly.action_state, costly.decision.when != "never") == ("awaiting_approval", True)
    incident = floor.run(2 * HOUR).incident
    assert incident.approval.answer == state
    assert (incident.decision.when == "never") == (mode == "auto")
    assert floor.done("move_job") == []


def test_past_the_budget_of_nodes_it_stops_and_asks_and_counts_those_that_others_took_out():
    floor = Floor(size=30).close("n30", "admin: cabling").run(MINUTE)
    for node in ("n01", "n02", "n03"):
        floor.xid(node).run(20)
    assert floor.done("contain") == [("contain", "n01"), ("contain", "n02")]
    assert floor.incidents[-1].approval.about == "budget"
    assert floor.run(HOUR).done("reboot")[-1] == ("reboot", "n03")  # there is room again


def test_a_fault_on_most_of_the_fleet_closes_nothing_unasked():
    floor = Floor()
    for node in nodes(1, 16):
        floor.xid(node)
    assert (floor.run(DAY).done(), floor.incident.approval.about) == ([], "budget")


def test_a_pool_has_a_budget_of_its_own():
    floor = Floor(size=60, pools={"small": {"nodes": "n[01-04]", "budget": 0.25}})
    for node in ("n01", "n02", "n30"):
        floor.xid(node).run(20)
    assert floor.done("contain") == [("contain", "n01"), ("contain", "n30")]


@pytest.mark.parametrize("limit", ["drains_per_hour", "usd_per_hour"])
def test_an_hourly_budget_holds_the_second_plan_until_the_hour_is_over(limit):
    one = {
        "drains_per_hour": 1,
        "usd_per_hour": Floor().xid("n01").run(6).incident.decision.options[0].stake_usd,
    }
    floor = Floor(approval={limit: one[limit]}).xid("n01").run(30 * MINUTE).xid("n02").run(20 * MINUTE)
    assert floor.done("reboot") == [("reboot", "n01")]
    assert floor.incidents[-1].approval.about == "budget"
    assert floor.run(HOUR).done("reboot") == [("reboot", "n01"), ("reboot", "n02")]


def test_a_leased_node_asks_whatever_the_price():
    floor = Floor(marks={"n03": ("leased",)}).xid("n03").run(DAY)
    assert (floor.done(), floor.incident.approval.about) == ([], "lease")
    floor.answer()
    assert floor.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_a_tenants_word_alone_takes_no_node_without_approval():
    floor = Floor(approval={"threshold_usd": 1e6}).job("900", SMALL)
    floor.see(Sent(None, report("corruption", "900", node="n03", gpu=2))).run(DAY)
    assert (floor.done(*MAIN), floor.incident.approval.about) == ([], "tenant")


def test_old_news_is_held_until_a_person_approves():
    floor = Floor()
    floor.hear(Scene().xid("n03", 79), 0, imported=True)
    assert (floor.run(HOUR).done(), floor.incident.action_state) == ([], "held")
    floor.answer()
    assert floor.run(HOUR).done("reboot") == [("reboot", "n03")]


def test_one_remedy_can_be_automated_in_one_pool_while_the_rest_is_observed():
    rule = {"pool": "trial", "remedy": "reset_gpu", "mode": "auto"}
    floor = Floor(size=60, mode="observe", pools={"trial": {"nodes": "n[01-10]"}}, modes=[rule])
    floor.xid("n01", 48).xid("n02", 79).xid("n30", 48).run(HOUR)
    assert {target for _, target in floor.done()} == {"n01"}
    assert floor.closed == {}


def test_a_mode_can_be_set_for_one_kind_of_fault():
    floor = Floor(modes=[{"fault": "gpu_off_bus", "mode": "approve"}]).xid("n01", 48).xid("n02", 79)
    assert floor.run(HOUR).done(*DISRUPTIVE) == [("reset_gpu", "n01"), ("validate", "n01")]


def test_a_change_to_observe_stops_a_plan_where_it_is():
    floor = off_the_bus().run(MINUTE, until="move_job")
    floor.configure(floor.now, mode="observe")
    assert floor.run(DAY).done(*MAIN) == [("contain", "n03"), ("move_job", "900")]


def test_pause_stops_every_effect_and_resume_goes_on():
    floor = off_the_bus().run(MINUTE, until="move_job")
    floor.pause()
    before = floor.done()
    assert floor.xid("n09").run(DAY).done() == before
    assert {incident.action_state for incident in floor.incidents} == {"paused"}
    floor.pause(False)
    assert floor.run(HOUR).done("reboot") == [("reboot", "n03")]  # it was cordoned, and n09 was not
    assert (floor.incidents[-1].action_state, floor.incidents[-1].approval.about) == ("held", "old_news")


def test_resume_decides_afresh_and_does_not_act_on_what_has_passed_or_on_an_old_approval():
    floor = asking(mode="approve")
    floor.answer()
    floor.pause()
    floor.xid("n09", ROW_REMAP_PENDING).run(HOUR).see(Scene().boot("n09", floor.now)).run(DAY)
    floor.pause(False)
    assert floor.run(HOUR).done() == []
    assert floor.incidents[0].action_state == "awaiting_approval"

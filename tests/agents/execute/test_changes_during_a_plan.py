"""The world moves on while a plan runs: incidents merge, people step in, and the policy changes."""

import pytest

from heeler.events.incidents import Incident
from tests.agents.correlate.test_cohorts import NEW, fleet
from tests.agents.decide.test_approval import STINGY
from tests.agents.execute.test_execute import HUNGRY, MAIN, ROW_REMAP_PENDING, SMALL, narrow, off_the_bus
from tests.agents.execute.test_external_drains import ADMIN, NHC
from tests.support.fake_cluster import DISRUPTIVE, TAKES, Floor
from tests.support.log_builder import DAY, HOUR, MINUTE, Scene, at, nodes

POWER_CABLE = 54  # it needs a repair
FIVE = nodes(1, 5)
LAVISH = {"threshold_usd": 1e6, "usd_per_hour": 1e7, "budget": 1}


def burst(floor, code, on=FIVE):
    for node in on:
        floor.xid(node, code)
    return floor


def about(floor, node):
    (only,) = (one for one in floor.incidents if one.action and node in one.decision.nodes)
    return only


def about_to_reboot():
    floor = Floor().xid("n03").run(MINUTE, until="save_evidence")
    floor.idle = True
    floor.run(2).idle = False
    assert floor.treatment("n03").step == "reboot"
    return floor


def test_a_step_that_was_queued_when_its_plan_was_rejected_is_not_taken():
    floor = about_to_reboot()
    assert floor.answer(approve=False).accepted
    assert floor.run(HOUR).done("reboot") == []


@pytest.mark.parametrize("mode", ["observe", "approve"])
def test_a_step_that_was_queued_when_the_mode_changed_is_not_taken(mode):
    floor = about_to_reboot()
    floor.configure(floor.now, mode=mode)
    assert floor.run(HOUR).done("reboot") == []


def test_a_step_that_was_queued_outlives_a_change_of_prices():
    floor = about_to_reboot()
    floor.configure(floor.now, mode="auto", prices={"gpu_hour": 4})
    assert floor.run(HOUR).done("reboot", "release") == [("reboot", "n03"), ("release", "n03")]


def test_a_node_that_moves_to_a_more_cautious_pool_is_decided_afresh():
    rules = [{"pool": "rare", "mode": "approve"}]
    floor = Floor(pools={"rare": {"nodes": "n09"}}, modes=rules).xid("n03").run(MINUTE, until="contain")
    floor.configure(floor.now, mode="auto", pools={"rare": {"nodes": "n03"}}, modes=rules)
    assert floor.run(HOUR).done("reboot") == []


@pytest.mark.parametrize(("code", "kind"), [(48, "reset_gpu"), (POWER_CABLE, "ticket")])
def test_a_remedy_is_not_given_again_after_a_long_pause(code, kind):
    floor = Floor(approval=LAVISH).xid("n03", code).run(HOUR, until=kind)
    floor.pause()
    floor.run(DAY).pause(False)
    assert floor.run(HOUR).done(kind) == [(kind, "n03")]


def test_the_option_that_silence_has_chosen_stays():
    floor = Floor(approval={"threshold_usd": 30}).job("900", nodes(1, 16), HUNGRY).see(narrow())
    answers = [one.approval.answer for one in floor.run(5 * HOUR).said(Incident) if one.approval]
    assert set(answers[answers.index("expired") :]) == {"expired"}


def test_scheduled_validation_leaves_a_node_that_a_person_has_put_back():
    floor = Floor(size=2, execution={"validate_every": "7d", "validate_at_once": 1}).run(MINUTE)
    assert floor.open("n01").run(5 * HOUR).done("contain") == [("contain", "n01"), ("contain", "n02")]


@pytest.mark.parametrize("remedy", ["validate", "reboot"])
def test_a_node_goes_back_once_a_person_has_given_it_a_remedy_that_heeler_only_observes(remedy):
    floor = Floor(mode="observe", modes=[{"remedy": remedy, "mode": "auto"}])
    floor.script["validate"] = ["failed"]
    floor.validate("n03") if remedy == "validate" else floor.xid("n03")
    assert floor.run(2 * HOUR).hand_back("n03").accepted
    assert floor.run(HOUR).done(*MAIN)[-2:] == [("validate", "n03"), ("release", "n03")]


def test_a_rejection_outlives_the_incident_that_named_the_plan():
    floor = Floor(approval=LAVISH).job("900", SMALL).see(narrow()).run(MINUTE)
    floor.xid("n03", ROW_REMAP_PENDING, gpu=5).run(MINUTE)
    assert floor.answer(False, floor.incidents[-1]).accepted
    floor.run(MINUTE).see(narrow(16)).run(MINUTE).end("900").run(DAY)
    assert floor.done(*DISRUPTIVE, "ticket") == []


def test_a_rejection_is_not_lost_when_its_incident_merges():
    floor = Floor(approval=LAVISH).job("900", FIVE).xid("n01", ROW_REMAP_PENDING).run(10)
    floor.xid("n02", ROW_REMAP_PENDING).run(10)
    assert floor.answer(False, about(floor, "n02")).accepted
    burst(floor.run(10), ROW_REMAP_PENDING, FIVE[2:]).run(MINUTE).end("900").run(HOUR)
    assert ("reset_gpu", "n02") not in floor.done()


def test_a_node_that_is_stuck_still_shows_when_its_incident_has_merged():
    floor = Floor(approval=LAVISH).xid("n01").run(20)
    floor.script["reboot"] = ["unknown"]
    floor.xid("n02").run(20)
    incident = about(burst(floor, 79, FIVE[2:]).run(2 * HOUR), "n02")
    assert (incident.action_state, incident.action_detail[:3]) == ("stuck", "n02")


def under_repair_but_for_one(**settings):
    """Four idle nodes have their tickets, and the fifth waits for its job."""
    floor = burst(Floor(**settings).job("900", ["n05"]), POWER_CABLE)
    floor.script["move_job"] = ["blocked"] * 40
    floor.run(10).answer()
    assert len(floor.run(MINUTE).done("ticket")) == 4
    return floor


def test_resume_drops_the_approval_for_the_nodes_whose_remedy_has_not_begun():
    floor = under_repair_but_for_one(mode="approve")
    floor.pause()
    floor.run(MINUTE).pause(False)
    assert floor.run(HOUR).done("move_job") == []
    assert floor.incident.action_state == "awaiting_approval"


@pytest.mark.parametrize("settings", [{"approval": LAVISH}, {"mode": "approve"}])
def test_one_of_a_plans_nodes_that_a_person_has_put_back_is_not_taken_again_unasked(settings):
    floor = under_repair_but_for_one(**settings).open("n01").run(10 * MINUTE)
    floor.xid("n01", POWER_CABLE).run(HOUR)
    assert floor.done("contain").count(("contain", "n01")) == 1


def test_a_node_that_a_plan_has_finished_with_can_be_validated_and_can_have_another_plan():
    floor = under_repair_but_for_one(approval=LAVISH).run(HOUR)
    floor.hand_back("n01")
    assert floor.run(HOUR).validate("n01").accepted
    assert floor.run(HOUR).done("release") == [("release", "n01")] * 2
    assert about(floor.xid("n01", 48, gpu=3).run(MINUTE), "n01").decision.remedy == "reset_gpu"


def test_a_node_that_recovers_does_not_wait_for_the_rest_of_its_plan():
    floor = burst(Floor(approval=LAVISH).job("900", FIVE), 79)
    floor.script["move_job"] = ["unsupported"]
    floor.run(MINUTE).see(Scene().boot("n01", floor.now)).run(HOUR)
    assert sorted(floor.closed) == FIVE[1:]


@pytest.mark.parametrize("settings", [{}, {"approval": STINGY}])
def test_a_node_that_is_leased_before_its_remedy_asks(settings):
    window = {"nodes": "n03", "start": at(6), "end": at(HOUR)}
    floor = Floor(maintenance=[window], **settings).xid("n03").run(5)
    floor.answer()
    floor.run(MINUTE).mark("n03", "leased")
    assert floor.run(DAY).done("reboot") == []
    assert floor.incident.approval.about == "lease"


def test_an_approval_to_work_under_one_drain_does_not_cover_the_next():
    floor = Floor().job("900", SMALL).close("n03", NHC).run(MINUTE).xid("n03", ROW_REMAP_PENDING).run(MINUTE)
    assert floor.answer(incident=floor.incidents[-1], when="after_job", remedy="reset_gpu").accepted
    floor.run(HOUR).close("n03", ADMIN).run(HOUR).end("900").run(HOUR)
    assert floor.done(*DISRUPTIVE) == []


def test_a_member_of_a_cohort_that_no_remedy_has_cured_can_be_handed_back():
    floor = Floor(size=64, approval=LAVISH).see(fleet())
    floor.script["diagnose"] = ["failed"]
    burst(floor, POWER_CABLE, NEW[:5]).run(DAY)
    (node,) = floor.closed
    assert "Every remedy" in floor.incident.action_detail
    assert floor.hand_back(node).accepted
    assert floor.run(HOUR).closed == {}


def test_a_job_with_two_plans_has_the_spares_of_both():
    floor = Floor(approval=LAVISH).job("900", SMALL).xid("n03")
    floor.script["move_job"] = ["blocked"] * 2
    floor.run(20).xid("n01", 48).run(HOUR)
    assert len(floor.done("free_spare")) == 2


@pytest.mark.parametrize("when", ["after_job", "at_checkpoint"])
def test_a_tenants_work_that_no_scheduler_shows_is_not_taken_to_have_ended(when):
    floor = Floor(pools={"rented": {"nodes": "vm01", "marks": ["leased"]}})
    floor.script["contain"] = ["unsupported"]
    floor.xid("vm01", ROW_REMAP_PENDING).run(MINUTE)
    assert floor.answer(when=when, remedy="reset_gpu").accepted
    assert "reset_gpu" not in [task.kind for task in floor.run(HOUR).tasks]
    assert "heeler done vm01" in floor.incident.action_detail
    assert floor.hand_back("vm01").accepted
    floor.run(MINUTE, until="reset_gpu")


def test_a_tenant_is_told_though_its_jobs_end_is_heard_before_the_outcome_of_the_move(monkeypatch):
    monkeypatch.setitem(TAKES, "move_job", 30)
    floor = off_the_bus().run(HOUR)
    assert floor.done("notify") == [("notify", "900")]


def test_a_routine_test_that_cannot_run_keeps_no_node_out():
    floor = Floor(size=2, execution={"validate_every": "7d"})
    floor.script["validate"] = ["unsupported"] * 2
    assert floor.run(DAY).closed == {}
    assert len(floor.done("contain")) == 2


def test_an_approval_still_covers_the_rest_when_one_of_its_jobs_has_ended():
    floor = Floor(mode="approve").job("1", nodes(1, 3)).job("2", nodes(4, 6))
    for node in nodes(1, 6):
        floor.xid(node, 63)
    assert floor.run(MINUTE).answer(when="after_job", remedy="reset_gpu").accepted
    assert sorted(floor.run(HOUR).end("1").run(HOUR).closed) == nodes(4, 6)
    assert floor.end("2").run(HOUR).closed == {}


def test_a_wait_within_a_jobs_time_limit_needs_no_person_however_long():
    floor = Floor(mode="approve").job("1", nodes(1, 3), left=10 * DAY).xid("n01", ROW_REMAP_PENDING)
    assert floor.run(MINUTE).answer(when="after_job", remedy="reset_gpu").accepted
    assert floor.run(8 * DAY).treatment("n01").state == "waiting"
    assert floor.end("1").run(HOUR).done("reset_gpu") == [("reset_gpu", "n01")]

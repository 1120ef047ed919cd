"""The world moves on while a plan runs: incidents merge, people step in, and the policy changes."""

import pytest

from heeler.events.incidents import Incident
from tests.support.approvals import LOW_LIMITS
from tests.support.drain_reasons import ADMIN, NHC
from tests.support.fake_cluster import DISRUPTIVE, TAKES, FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at, nodes
from tests.support.sick_clusters import HUNGRY, MAIN, ROW_REMAP_PENDING, SMALL, narrow, off_the_bus
from tests.support.versions import NEW, fleet

POWER_CABLE = 54  # it needs a repair
FIVE = nodes(1, 5)
HIGH_LIMITS = {"threshold_usd": 1e6, "usd_per_hour": 1e7, "budget": 1}


def burst(cluster, code, on=FIVE):
    for node in on:
        cluster.xid(node, code)
    return cluster


def about(cluster, node):
    (only,) = (one for one in cluster.incidents if one.action and node in one.decision.nodes)
    return only


def about_to_reboot():
    cluster = FakeCluster().xid("n03").run(MINUTE, until="save_evidence")
    cluster.idle = True
    cluster.run(2).idle = False
    assert cluster.treatment("n03").step == "reboot"
    return cluster


def test_a_step_that_was_queued_when_its_plan_was_rejected_is_not_taken():
    cluster = about_to_reboot()
    assert cluster.answer(approve=False).accepted
    assert cluster.run(HOUR).done("reboot") == []


@pytest.mark.parametrize("mode", ["observe", "approve"])
def test_a_step_that_was_queued_when_the_mode_changed_is_not_taken(mode):
    cluster = about_to_reboot()
    cluster.configure(cluster.now, mode=mode)
    assert cluster.run(HOUR).done("reboot") == []


def test_a_step_that_was_queued_outlives_a_change_of_prices():
    cluster = about_to_reboot()
    cluster.configure(cluster.now, mode="auto", prices={"gpu_hour": 4})
    assert cluster.run(HOUR).done("reboot", "release") == [("reboot", "n03"), ("release", "n03")]


def test_a_node_that_moves_to_a_more_cautious_pool_is_decided_afresh():
    rules = [{"pool": "rare", "mode": "approve"}]
    cluster = (
        FakeCluster(pools={"rare": {"nodes": "n09"}}, modes=rules).xid("n03").run(MINUTE, until="contain")
    )
    cluster.configure(cluster.now, mode="auto", pools={"rare": {"nodes": "n03"}}, modes=rules)
    assert cluster.run(HOUR).done("reboot") == []


@pytest.mark.parametrize(("code", "kind"), [(48, "reset_gpu"), (POWER_CABLE, "ticket")])
def test_a_remedy_is_not_given_again_after_a_long_pause(code, kind):
    cluster = FakeCluster(approval=HIGH_LIMITS).xid("n03", code).run(HOUR, until=kind)
    cluster.pause()
    cluster.run(DAY).pause(False)
    assert cluster.run(HOUR).done(kind) == [(kind, "n03")]


def test_the_option_that_silence_has_chosen_stays():
    cluster = FakeCluster(approval={"threshold_usd": 30}).job("900", nodes(1, 16), HUNGRY).see(narrow())
    answers = [one.approval.answer for one in cluster.run(5 * HOUR).said(Incident) if one.approval]
    assert set(answers[answers.index("expired") :]) == {"expired"}


def test_scheduled_validation_leaves_a_node_that_a_person_has_put_back():
    cluster = FakeCluster(size=2, execution={"validate_every": "7d", "validate_at_once": 1}).run(MINUTE)
    assert cluster.uncordon("n01").run(5 * HOUR).done("contain") == [("contain", "n01"), ("contain", "n02")]


@pytest.mark.parametrize("remedy", ["validate", "reboot"])
def test_a_node_goes_back_once_a_person_has_given_it_a_remedy_that_heeler_only_observes(remedy):
    cluster = FakeCluster(mode="observe", modes=[{"remedy": remedy, "mode": "auto"}])
    cluster.script["validate"] = ["failed"]
    cluster.validate("n03") if remedy == "validate" else cluster.xid("n03")
    assert cluster.run(2 * HOUR).hand_back("n03").accepted
    assert cluster.run(HOUR).done(*MAIN)[-2:] == [("validate", "n03"), ("release", "n03")]


def test_a_rejection_outlives_the_incident_that_named_the_plan():
    cluster = FakeCluster(approval=HIGH_LIMITS).job("900", SMALL).see(narrow()).run(MINUTE)
    cluster.xid("n03", ROW_REMAP_PENDING, gpu=5).run(MINUTE)
    assert cluster.answer(False, cluster.incidents[-1]).accepted
    cluster.run(MINUTE).see(narrow(16)).run(MINUTE).end("900").run(DAY)
    assert cluster.done(*DISRUPTIVE, "ticket") == []


def test_a_rejection_is_not_lost_when_its_incident_merges():
    cluster = FakeCluster(approval=HIGH_LIMITS).job("900", FIVE).xid("n01", ROW_REMAP_PENDING).run(10)
    cluster.xid("n02", ROW_REMAP_PENDING).run(10)
    assert cluster.answer(False, about(cluster, "n02")).accepted
    burst(cluster.run(10), ROW_REMAP_PENDING, FIVE[2:]).run(MINUTE).end("900").run(HOUR)
    assert ("reset_gpu", "n02") not in cluster.done()


def test_a_node_that_is_stuck_still_shows_when_its_incident_has_merged():
    cluster = FakeCluster(approval=HIGH_LIMITS).xid("n01").run(20)
    cluster.script["reboot"] = ["unknown"]
    cluster.xid("n02").run(20)
    incident = about(burst(cluster, 79, FIVE[2:]).run(2 * HOUR), "n02")
    assert (incident.action_state, incident.action_detail[:3]) == ("stuck", "n02")


def under_repair_but_for_one(**settings):
    """Four idle nodes have their tickets, and the fifth waits for its job."""
    cluster = burst(FakeCluster(**settings).job("900", ["n05"]), POWER_CABLE)
    cluster.script["move_job"] = ["blocked"] * 40
    cluster.run(10).answer()
    assert len(cluster.run(MINUTE).done("ticket")) == 4
    return cluster


def test_resume_drops_the_approval_for_the_nodes_whose_remedy_has_not_begun():
    cluster = under_repair_but_for_one(mode="approve")
    cluster.pause()
    cluster.run(MINUTE).pause(False)
    assert cluster.run(HOUR).done("move_job") == []
    assert cluster.incident.action_state == "awaiting_approval"


@pytest.mark.parametrize("settings", [{"approval": HIGH_LIMITS}, {"mode": "approve"}])
def test_one_of_a_plans_nodes_that_a_person_has_put_back_is_not_taken_again_unasked(settings):
    cluster = under_repair_but_for_one(**settings).uncordon("n01").run(10 * MINUTE)
    cluster.xid("n01", POWER_CABLE).run(HOUR)
    assert cluster.done("contain").count(("contain", "n01")) == 1


def test_a_node_that_a_plan_has_finished_with_can_be_validated_and_can_have_another_plan():
    cluster = under_repair_but_for_one(approval=HIGH_LIMITS).run(HOUR)
    cluster.hand_back("n01")
    assert cluster.run(HOUR).validate("n01").accepted
    assert cluster.run(HOUR).done("release") == [("release", "n01")] * 2
    assert about(cluster.xid("n01", 48, gpu=3).run(MINUTE), "n01").decision.remedy == "reset_gpu"


def test_a_node_that_recovers_does_not_wait_for_the_rest_of_its_plan():
    cluster = burst(FakeCluster(approval=HIGH_LIMITS).job("900", FIVE), 79)
    cluster.script["move_job"] = ["unsupported"]
    cluster.run(MINUTE).see(LogBuilder().boot("n01", cluster.now)).run(HOUR)
    assert sorted(cluster.cordoned) == FIVE[1:]


@pytest.mark.parametrize("settings", [{}, {"approval": LOW_LIMITS}])
def test_a_node_that_is_leased_before_its_remedy_asks(settings):
    window = {"nodes": "n03", "start": at(6), "end": at(HOUR)}
    cluster = FakeCluster(maintenance=[window], **settings).xid("n03").run(5)
    cluster.answer()
    cluster.run(MINUTE).mark("n03", "leased")
    assert cluster.run(DAY).done("reboot") == []
    assert cluster.incident.approval.about == "lease"


def test_an_approval_to_work_under_one_drain_does_not_cover_the_next():
    cluster = (
        FakeCluster()
        .job("900", SMALL)
        .cordon("n03", NHC)
        .run(MINUTE)
        .xid("n03", ROW_REMAP_PENDING)
        .run(MINUTE)
    )
    assert cluster.answer(incident=cluster.incidents[-1], when="after_job", remedy="reset_gpu").accepted
    cluster.run(HOUR).cordon("n03", ADMIN).run(HOUR).end("900").run(HOUR)
    assert cluster.done(*DISRUPTIVE) == []


def test_a_member_of_a_cohort_that_no_remedy_has_cured_can_be_handed_back():
    cluster = FakeCluster(size=64, approval=HIGH_LIMITS).see(fleet())
    cluster.script["diagnose"] = ["failed"]
    burst(cluster, POWER_CABLE, NEW[:5]).run(DAY)
    (node,) = cluster.cordoned
    assert "Every remedy" in cluster.incident.action_detail
    assert cluster.hand_back(node).accepted
    assert cluster.run(HOUR).cordoned == {}


def test_a_job_with_two_plans_has_the_spares_of_both():
    cluster = FakeCluster(approval=HIGH_LIMITS).job("900", SMALL).xid("n03")
    cluster.script["move_job"] = ["blocked"] * 2
    cluster.run(20).xid("n01", 48).run(HOUR)
    assert len(cluster.done("free_spare")) == 2


@pytest.mark.parametrize("when", ["after_job", "at_checkpoint"])
def test_a_tenants_work_that_no_scheduler_shows_is_not_taken_to_have_ended(when):
    cluster = FakeCluster(pools={"rented": {"nodes": "vm01", "marks": ["leased"]}})
    cluster.script["contain"] = ["unsupported"]
    cluster.xid("vm01", ROW_REMAP_PENDING).run(MINUTE)
    assert cluster.answer(when=when, remedy="reset_gpu").accepted
    assert "reset_gpu" not in [task.kind for task in cluster.run(HOUR).tasks]
    assert "heeler done vm01" in cluster.incident.action_detail
    assert cluster.hand_back("vm01").accepted
    cluster.run(MINUTE, until="reset_gpu")


def test_a_tenant_is_told_though_its_jobs_end_is_heard_before_the_outcome_of_the_move(monkeypatch):
    monkeypatch.setitem(TAKES, "move_job", 30)
    cluster = off_the_bus().run(HOUR)
    assert cluster.done("notify") == [("notify", "900")]


def test_a_routine_test_that_cannot_run_keeps_no_node_out():
    cluster = FakeCluster(size=2, execution={"validate_every": "7d"})
    cluster.script["validate"] = ["unsupported"] * 2
    assert cluster.run(DAY).cordoned == {}
    assert len(cluster.done("contain")) == 2


def test_an_approval_still_covers_the_rest_when_one_of_its_jobs_has_ended():
    cluster = FakeCluster(mode="approve").job("1", nodes(1, 3)).job("2", nodes(4, 6))
    for node in nodes(1, 6):
        cluster.xid(node, 63)
    assert cluster.run(MINUTE).answer(when="after_job", remedy="reset_gpu").accepted
    assert sorted(cluster.run(HOUR).end("1").run(HOUR).cordoned) == nodes(4, 6)
    assert cluster.end("2").run(HOUR).cordoned == {}


def test_a_wait_within_a_jobs_time_limit_needs_no_person_however_long():
    cluster = FakeCluster(mode="approve").job("1", nodes(1, 3), left=10 * DAY).xid("n01", ROW_REMAP_PENDING)
    assert cluster.run(MINUTE).answer(when="after_job", remedy="reset_gpu").accepted
    assert cluster.run(8 * DAY).treatment("n01").state == "waiting"
    assert cluster.end("1").run(HOUR).done("reset_gpu") == [("reset_gpu", "n01")]

"""A plan runs to its end, and each of its steps has a deadline and a way out."""

import pytest

from heeler.events.effects import Claim, Effect, Outcome, Treatment
from tests.support.fake_cluster import DISRUPTIVE, FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at
from tests.support.sick_clusters import (
    HUNGRY,
    MAIN,
    ROW_REMAP_FAILED,
    ROW_REMAP_PENDING,
    SMALL,
    narrow,
    off_the_bus,
)


def test_a_dead_gpus_node_is_closed_emptied_rebooted_validated_and_released():
    cluster = off_the_bus().run(HOUR)
    assert cluster.done(*MAIN) == [
        ("contain", "n03"),
        ("move_job", "900"),
        ("save_evidence", "n03"),
        ("reboot", "n03"),
        ("validate", "n03"),
        ("release", "n03"),
    ]
    assert cluster.jobs["900"].nodes == "n[01-02,04-05]"
    assert cluster.cordoned == {}
    assert (cluster.incident.status, cluster.actions[-1].state) == ("resolved", "done")
    assert {action.revision for action in cluster.actions} == {1}
    assert "It had a reboot" in cluster.incident.decision.why


def test_a_released_node_is_on_probation_and_is_the_last_choice_as_a_spare():
    cluster = off_the_bus(size=6).run(HOUR)
    assert cluster.labels["n03"] == {"probation"}
    assert cluster.xid("n01").run(10).incidents[-1].decision.spares == ("n06",)
    assert cluster.run(6 * DAY).labels["n03"] == {"probation"}
    assert cluster.run(DAY).labels["n03"] == set()


def test_observe_touches_nothing():
    cluster = off_the_bus(mode="observe").run(DAY)
    assert cluster.incident.action_state == "observed"
    assert cluster.said(Effect) == cluster.said(Treatment) == []


def test_an_owner_that_restarts_after_every_record_says_the_same():
    steady, restarting = (
        off_the_bus(restart_each_record=restart_each_record) for restart_each_record in (False, True)
    )
    for cluster in (steady, restarting):
        cluster.script["validate"] = ["failed"]
        cluster.run(2 * HOUR).answer()
        cluster.run(HOUR).hand_back("n03")
        cluster.run(HOUR)
    assert steady.cordoned == {}
    assert restarting.outputs == steady.outputs


def test_two_faults_in_one_job_requeue_it_once_and_only_when_both_nodes_are_closed():
    cluster = off_the_bus().xid("n01", 48).run(HOUR)
    assert [kind for kind, _ in cluster.done("contain", "move_job")] == ["contain", "contain", "move_job"]
    assert cluster.cordoned == {}


def test_the_boot_of_a_reboot_does_not_end_the_plan_before_validation():
    cluster = off_the_bus().run(HOUR, until="validate").run(MINUTE)
    assert (cluster.incident.status, cluster.incident.action_state) == ("open", "running")
    assert "n03" in cluster.cordoned


def test_a_node_that_has_rebooted_by_itself_is_validated_and_not_rebooted():
    cluster = off_the_bus()
    cluster.script["move_job"] = ["blocked"] * 4
    cluster.run(MINUTE).end("900").see(LogBuilder().boot("n03", MINUTE)).run(HOUR)
    assert cluster.done(*MAIN) == [("contain", "n03"), ("validate", "n03"), ("release", "n03")]


def test_a_plan_that_ends_while_its_node_is_being_closed_opens_it_again():
    cluster = FakeCluster().xid("n03").run(MINUTE, until="contain")
    cluster.see(LogBuilder().boot("n03", cluster.now)).run(HOUR)
    assert cluster.done("reboot") == []
    assert cluster.cordoned == {}


def test_a_node_that_fails_under_load_goes_for_repair_and_not_back_to_work():
    cluster = off_the_bus()
    cluster.script["validate"] = ["failed"]
    incident = cluster.run(DAY).incident
    assert (incident.decision.remedy, incident.revision) == ("repair", 2)
    assert "A reboot did not cure it" in incident.decision.why
    cluster.answer()
    assert cluster.run(DAY).done("reboot", "ticket", "release") == [("reboot", "n03"), ("ticket", "n03")]
    ticket = next(task for task in cluster.tasks if task.kind == "ticket").dossier
    assert ticket.symptoms[0].code == 79
    assert any("reboot: failed" in line for line in ticket.history)


def test_a_repaired_node_is_validated_before_it_goes_back():
    cluster = FakeCluster(mode="approve").xid("n03", ROW_REMAP_FAILED).run(DAY)
    cluster.answer(when="now", remedy="repair")
    assert "heeler done n03" in cluster.run(DAY).incident.action_detail
    assert cluster.hand_back("n03").accepted
    assert cluster.run(HOUR).done(*MAIN)[-3:] == [("ticket", "n03"), ("validate", "n03"), ("release", "n03")]
    assert cluster.incident.status == "resolved"


def test_a_reset_that_cannot_be_done_gives_way_to_a_reboot():
    cluster = FakeCluster().xid("n03", 48)
    cluster.script["reset_gpu"] = ["unsupported"]
    assert cluster.run(HOUR).done(*DISRUPTIVE) == [("reboot", "n03"), ("validate", "n03")]
    assert cluster.cordoned == {}


def test_a_reboot_that_fails_escalates():
    cluster = off_the_bus()
    cluster.script["reboot"] = ["failed"]
    assert cluster.run(HOUR).incident.decision.remedy == "repair"
    assert cluster.done("validate", "release") == []


def test_a_fault_that_comes_back_soon_gets_a_stronger_remedy_and_never_a_loop():
    cluster = FakeCluster(approval={"threshold_usd": 1e6}).xid("n03", 48)
    for _ in range(4):
        cluster.run(HOUR).xid("n03", 48)
    remedies = [kind for kind, _ in cluster.run(DAY).done("reset_gpu", "reboot", "ticket")]
    assert remedies == ["reset_gpu", "reboot", "ticket"]
    assert "n03" in cluster.cordoned


def test_a_fault_that_arrives_as_a_remedy_ends_is_not_lost():
    cluster = FakeCluster().xid("n03", 48).run(HOUR, until="validate").run(10 * MINUTE + 30)
    cluster.xid("n03", 79, gpu=5).run(2 * HOUR)
    assert [kind for kind, _ in cluster.done("reset_gpu", "reboot", "release")] == [
        "reset_gpu",
        "reboot",
        "release",
    ]
    assert {incident.status for incident in cluster.incidents} <= {"resolved", "merged"}


@pytest.mark.parametrize(
    ("results", "why"),
    [
        (["error"] * 3, "failed"),
        (["blocked"] * 200, "ran out of time"),
        (["unknown"], "cannot be told"),
        (["unsupported"], "No connector"),
    ],
)
def test_a_step_that_cannot_be_finished_asks_a_person_who_can_have_it_tried_again(results, why):
    cluster = off_the_bus()
    cluster.script["reboot"] = list(results)
    incident = cluster.run(DAY).incident
    assert incident.action_state == "stuck"
    assert why in incident.action_detail
    cluster.script.clear()
    assert cluster.hand_back("n03", done=False).accepted
    assert cluster.run(HOUR).done("reboot", "release") == [("reboot", "n03"), ("release", "n03")]


def test_a_stuck_step_that_a_person_has_done_is_not_done_again():
    cluster = off_the_bus()
    cluster.script["reboot"] = ["unsupported"]
    assert cluster.run(HOUR).hand_back("n03").accepted
    assert cluster.run(HOUR).done(*DISRUPTIVE, "release") == [("validate", "n03"), ("release", "n03")]


def test_a_step_that_no_worker_takes_does_not_look_in_progress_for_ever():
    cluster = off_the_bus()
    assert cluster.wait(DAY).incident.action_state == "stuck"


def test_only_the_first_claim_on_a_turn_stands_and_a_silent_one_is_taken_over_as_unsettled():
    cluster = off_the_bus()
    (id,) = cluster.wait(10).state.tasks

    def claim(name, turn, when):
        cluster.step(Claim(cluster="default", time=at(when), id=name, task=id, turn=turn, worker=name))
        held = cluster.state.tasks[id]
        return held.claim, held.task.unsettled

    assert claim("a", 1, 10) == claim("b", 1, 11) == claim("c", 2, 39) == ("a", False)
    assert claim("d", 2, 40) == ("d", True)
    cluster.step(Outcome(cluster="default", time=at(41), task=id, claim="a", result="done"))
    assert cluster.state.tasks[id].result is None


def sent_for_repair():
    cluster = FakeCluster(approval={"threshold_usd": 1e6}).job("900", SMALL).see(narrow()).run(MINUTE)
    assert cluster.answer(when="now", remedy="repair").accepted
    assert cluster.run(DAY).done("ticket") == [("ticket", "n03")]
    return cluster


def test_a_link_that_is_still_narrow_after_a_repair_goes_back_to_the_technician():
    cluster = sent_for_repair()
    for visit in (2, 3):
        cluster.hand_back("n03")
        cluster.run(5 * MINUTE).see(narrow()).run(HOUR)
        assert len(cluster.done("ticket")) == visit
    assert cluster.done("release") == []
    cluster.hand_back("n03")
    cluster.run(5 * MINUTE).see(narrow(16)).run(HOUR)
    assert (cluster.cordoned, cluster.incident.status) == ({}, "resolved")


def test_a_symptom_that_nothing_has_looked_at_again_keeps_the_node_out_until_a_person_vouches():
    cluster = sent_for_repair()
    cluster.hand_back("n03")
    assert "Nothing has looked again" in cluster.run(HOUR).incident.action_detail
    assert "n03" in cluster.cordoned
    cluster.hand_back("n03")
    assert (cluster.run(HOUR).cordoned, cluster.incident.status) == ({}, "resolved")


def test_a_restriction_is_put_on_the_node_and_comes_off_with_the_fault():
    cluster = FakeCluster().see(narrow()).run(HOUR)
    assert (cluster.labels["n03"], cluster.cordoned) == ({"restricted"}, {})
    assert cluster.see(narrow(16)).run(HOUR).labels["n03"] == set()


def test_a_job_is_moved_off_a_narrow_link_once_and_starts_elsewhere():
    cluster = FakeCluster(mode="approve").job("900", SMALL, HUNGRY).see(narrow()).run(MINUTE)
    cluster.answer(when="now", remedy="restrict")
    assert cluster.run(DAY).done(*MAIN) == [("contain", "n03"), ("move_job", "900"), ("release", "n03")]
    assert (cluster.jobs["900"].nodes, cluster.labels["n03"]) == ("n[01-02,04-05]", {"restricted"})
    assert cluster.incident.action_state == "done"


def test_a_fault_that_comes_and_goes_closes_its_node_only_so_often():
    cluster = FakeCluster().job("900", SMALL, HUNGRY)
    for _ in range(8):
        cluster.see(narrow()).run(MINUTE).see(narrow(16)).run(MINUTE)
    assert len(cluster.done("contain")) == 3


def at_the_checkpoint(hints):
    cluster = FakeCluster().job("900", SMALL, hints).checkpoint("900").run(30 * MINUTE)
    cluster.xid("n03", ROW_REMAP_PENDING).run(10)
    assert cluster.answer(when="at_checkpoint", remedy="reset_gpu").accepted
    return cluster


def test_a_job_is_moved_when_it_has_checkpointed_and_not_before():
    cluster = at_the_checkpoint(HUNGRY).run(29 * MINUTE)
    assert cluster.done(*MAIN) == [("contain", "n03")]
    assert cluster.checkpoint("900").run(MINUTE).done("move_job") == [("move_job", "900")]
    assert cluster.run(HOUR).cordoned == {}


def test_a_job_that_can_is_asked_to_checkpoint():
    cluster = at_the_checkpoint(HUNGRY.model_copy(update={"checkpoint_signal": "USR1"})).run(MINUTE)
    assert cluster.done("checkpoint", "move_job") == [("checkpoint", "900")]
    assert cluster.checkpoint("900").run(MINUTE).done("move_job") == [("move_job", "900")]


def test_a_checkpoint_that_never_comes_has_the_plan_decided_again():
    cluster = at_the_checkpoint(HUNGRY).run(2 * HOUR)
    assert not any(one.allowed for one in cluster.incident.decision.options if one.when == "at_checkpoint")


def test_an_applications_fault_is_told_once_and_drains_nothing():
    cluster = FakeCluster().job("900", SMALL).xid("n03", 13).run(2 * DAY)
    assert [(task.kind, task.dossier.jobs) for task in cluster.tasks] == [("notify", ("900",))]
    assert cluster.actions[-1].state == "done"


def test_nothing_is_kept_once_all_is_long_over():
    cluster = off_the_bus().run(HOUR)
    cluster.pause()
    cluster.pause(False)
    state = cluster.run(8 * DAY).state
    assert not any(
        (state.tasks, state.remediations, state.marks, state.plan_records, state.spending, state.replies)
    )
    assert cluster.owner.due is None


def test_a_spare_that_is_being_freed_is_repaid_though_it_no_longer_looks_like_one():
    cluster = off_the_bus(size=5).run(HOUR, until="free_spare").job("901", ["n05"], ran=0).run(HOUR)
    assert cluster.done("free_spare", "keep_spare") == [("free_spare", "n05"), ("keep_spare", "n03")]


def test_a_node_that_someone_uncordons_gives_back_the_place_of_the_spare_that_it_took():
    cluster = off_the_bus(size=5).run(HOUR, until="reboot").run(10 * MINUTE).uncordon("n03").run(HOUR)
    freed = [(task.node, task.replaces) for task in cluster.tasks if task.kind == "free_spare"]
    assert freed == [("n05", "n03"), ("n03", "n05")]

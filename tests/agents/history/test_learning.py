"""What the owner makes of time, of a node's record, and of what has worked before."""

import pytest

from heeler.agents.state.rows import Tally
from heeler.agents.state.store import State
from heeler.events.facts import Hints
from heeler.sim.demo import formats
from tests.support.decisions import assumed, choice, hot
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, OwnerDriver, at, nodes
from tests.support.step_reports import from_step, steps

SELDOM = {"correlation": {"review": "2h"}}


def large(logs=None):
    return (
        (logs or LogBuilder()).job("7", [f"n{number:03}" for number in range(128)]).nodes(["s1", "s2", "s3"])
    )


def test_each_further_warning_calls_for_more():
    logs = large().xid("n001", 92, when=-2 * HOUR)
    assert choice(logs.incident()) == ("never", "watch")
    assert choice(logs.xid("n001", 92, when=-HOUR).incident()) == ("after_job", "diagnose")
    assert choice(logs.xid("n001", 92).incident()) == ("at_checkpoint", "diagnose")


def test_a_warning_is_priced_lower_as_nothing_comes_of_it():
    driver = OwnerDriver().hear(large().xid("n001", 92), 0)
    first, later = (driver.wait(until).incidents[0] for until in (MINUTE, 13 * HOUR))
    assert later.decision.options[0].total_usd < first.decision.options[0].total_usd / 2
    assert later.decision.summary == first.decision.summary


def test_a_straggler_is_waited_out_at_first_and_moved_once_it_has_lasted():
    def lagging_for(minutes):
        logs = LogBuilder().job("7", nodes(1, 8), "kind=training checkpoint_signal=USR1").nodes(["spare"])
        return choice(steps(from_step(20, 1.2, "n03"), 20 + minutes, logs=logs).incident())

    assert (lagging_for(8), lagging_for(90)) == (("never", "watch"), ("at_checkpoint", "diagnose"))


def test_a_hot_node_is_capped_for_an_hour_and_drained_only_if_the_heat_is_then_back():
    cluster = FakeCluster(size=34, approval={"threshold_usd": 1e4}).job("7", nodes(1, 32)).checkpoint("7")
    assert choice(hot(cluster, 3).incident) == ("never", "power_cap")
    hot(cluster, 12, on=False).run(2 * HOUR, until="uncap")
    assert cluster.done("contain") == []
    assert choice(hot(cluster, 3).incidents[-1])[0] in ("now", "at_checkpoint")


def test_a_node_is_not_drained_for_lagging_under_our_own_cap():
    cluster = FakeCluster(size=34, approval={"threshold_usd": 1e4}).job("7", nodes(1, 32)).checkpoint("7")
    hot(hot(cluster, 3), 12, on=False).run(25 * MINUTE)
    lagging = steps(from_step(20, 1.08, "n01"), 60, on=nodes(1, 32), logs=LogBuilder(), end=cluster.now)
    incident = cluster.see(lagging).run(MINUTE).incidents[-1]
    assert ("straggler" in {one.fault for one in incident.symptoms}, incident.decision.when) == (
        True,
        "never",
    )
    assert {option.when for option in incident.decision.options if option.allowed} == {"never"}
    assert cluster.run(HOUR).done("uncap") == [("uncap", "n01")]


def test_a_cap_that_hides_the_heat_does_not_call_off_the_drain():
    cluster = FakeCluster(
        size=34, approval={"threshold_usd": 1e4}, faults={"thermal_slowdown": {"passes": 0}}
    )
    hot(cluster.job("7", nodes(1, 32)).run(30 * MINUTE), 3)
    assert cluster.done("contain", "power_cap") == [("contain", "n01"), ("power_cap", "n01")]
    hot(cluster, 12, on=False).checkpoint("7").run(10 * MINUTE)
    assert cluster.done("move_job", "ticket") == [("move_job", "7"), ("ticket", "n01")]


def test_an_earlier_fault_raises_the_price_of_leaving_a_warning():
    clean = large().xid("n001", 92).incident()
    logs = large().xid("n001", 79, gpu=5, when=-DAY).boot("n001", -DAY + 600).xid("n001", 92)
    marked = logs.incidents()[-1]
    assert marked.decision.options[0].total_usd > clean.decision.options[0].total_usd + 100
    assert (choice(clean), choice(marked)) == (("never", "watch"), ("after_job", "diagnose"))


def test_a_record_is_dropped_once_it_has_faded():
    driver = OwnerDriver(**SELDOM).hear(LogBuilder().xid("n1", 79).boot("n1", 600), 600)
    for day, kept in ((20, 1), (31, 0)):
        driver.hear(LogBuilder().xid("n2", 38, when=day * DAY), day * DAY).wait(day * DAY + 12 * HOUR)
        assert len(driver.state.past_faults) == kept


def test_a_site_where_resets_fail_learns_to_reboot_first():
    site = {"risk": {"prior_trials": 0.5}, "jobs": {"lull": "0s"}, "approval": {"budget": 1}}
    cluster = FakeCluster(size=8, restart_each_record=True, **site, **SELDOM)
    cluster.script["reset_gpu"] = ["failed"] * 5
    for node in nodes(1, 5):
        cluster.xid(node, 119).run(HOUR)
    first, last = ([task.kind for task in cluster.tasks if task.node == node] for node in ("n01", "n05"))
    assert ("reset_gpu" in first, "reset_gpu" in last, "reboot" in last) == (True, False, True)


@pytest.mark.parametrize(("code", "remedies"), [(119, ["reset_gpu", "reboot"]), (79, ["reboot", "reboot"])])
def test_a_fault_that_is_back_after_days_rules_out_another_reset_but_not_another_reboot(code, remedies):
    cluster = FakeCluster(size=4, **SELDOM).xid("n01", code).run(2 * DAY).xid("n01", code).run(HOUR)
    assert [kind for kind, _ in cluster.done("reset_gpu", "reboot", "ticket")] == remedies


def test_a_cure_is_taken_back_once_if_the_fault_returns():
    cluster = FakeCluster(size=4, **SELDOM).xid("n01").run(2 * DAY)
    tallies = cluster.state.tallies
    assert tallies["gpu_off_bus/reboot"] == Tally(hits=1, trials=1)
    cluster.xid("n01").run(MINUTE)
    assert "here, 0 of 1 so far" in assumed(cluster.incidents[-1], "is enough")
    cluster.run(HOUR)
    assert tallies["gpu_off_bus/reboot"] == Tally(hits=1, trials=2)
    assert State(cluster.owner.rows()).rows() == cluster.owner.rows()


@pytest.mark.parametrize(("crashes", "chance"), [(False, "11%"), (True, "53%")])
def test_warnings_are_believed_as_often_as_they_have_come_true(crashes, chance):
    driver = OwnerDriver(**SELDOM)
    for number, node in enumerate(nodes(1, 3)):
        start = number * 2 * HOUR
        driver.hear(LogBuilder().xid(node, 92, when=start), start)
        if crashes:
            driver.hear(LogBuilder().xid(node, 48, when=start + 600).boot(node, start + HOUR), start + HOUR)
    driver.hear(LogBuilder().xid("n09", 92, when=3 * DAY), 3 * DAY).wait(3 * DAY + MINUTE)
    assert chance in assumed(driver.incidents[-1], "chance of crashing")


def test_false_alarms_of_one_kind_count_against_the_others():
    driver = OwnerDriver(**SELDOM)
    for number, node in enumerate(nodes(1, 4)):
        driver.hear(LogBuilder().xid(node, 92, when=number * HOUR), number * HOUR)
    driver.hear(LogBuilder().xid("n09", 157, when=3 * DAY), 3 * DAY).wait(3 * DAY + MINUTE)
    assert "13%" in assumed(driver.incidents[-1], "chance of crashing")


def test_a_warning_that_was_diagnosed_away_counts_as_far_as_a_diagnosis_can_see():
    cluster = FakeCluster(size=70, **SELDOM).job("7", nodes(1, 64)).xid("n70", 92).run(DAY)
    assert cluster.done("diagnose") == [("diagnose", "n70")]
    tally = cluster.state.tallies["single_bit_ecc/once"]
    assert (tally.hits, tally.trials) == pytest.approx((0, 0.71), abs=0.01)


def test_plans_queue_for_the_technicians_in_the_order_in_which_they_open():
    first, second = LogBuilder().xid("n1", 54).xid("n2", 54, when=30).incidents()
    assert "behind" not in assumed(first, "A repair takes")
    assert "after 4 h behind other repairs" in assumed(second, "A repair takes")


@pytest.mark.parametrize(("features", "cfo"), [("spare", 4536), ("h100", 4248)])
def test_an_idle_node_that_is_not_held_back_shows_that_no_work_is_queued(features, cfo):
    logs = LogBuilder().job("7", nodes(1, 2)).nodes(nodes(3, 6), features=features).xid("n01", 54)
    assert logs.incident().decision.options[0].cfo_usd == cfo


def test_a_nodes_model_sets_the_price_and_the_decision_says_so():
    logs = LogBuilder().job("7", nodes(1, 2)).nodes(["n03"], features="spare").xid("n01", 54)
    incident = logs.incident(prices={"models": {"H100": 6}}, weights={"cfo": 0.5})
    assert incident.decision.options[0].cfo_usd == 4536
    assert "$6.00" in assumed(incident, "A GPU-hour")
    assert "the CFO's by 0.5" in assumed(incident, "weighted")


@pytest.mark.parametrize(("hints", "usd"), [("", 8), ("snapshot=1m", 0.4), ("replicas=4 load=0.8", 2)])
def test_a_replicas_hints_price_its_move(hints, usd):
    logs = LogBuilder().job("7", ["n01"], f"kind=inference restart=20m {hints}").nodes(nodes(2, 9))
    option = logs.sxid("n01", 11004, text="Non-fatal").incident().decision.options[0]
    assert (option.when, option.scheduler_usd) == ("now", usd)


def test_a_load_over_one_is_refused():
    with pytest.raises(ValueError, match="less than or equal to 1"):
        Hints(load=80)


def test_a_job_that_starts_on_a_restricted_node_is_taken_to_suit_it():
    def narrow(cluster):
        widths = {"PCIE_LINK_WIDTH": [8] + [16] * 7, "GPU_UTIL": [100] * 8}
        return cluster.see(
            LogBuilder().add("nodes/n01/dcgm.prom", formats.dcgm_page(at(cluster.now), "n01", widths))
        )

    cluster = FakeCluster(size=40, **SELDOM)
    for _ in range(3):
        narrow(cluster).run(10 * MINUTE)
    assert cluster.labels["n01"] == {"restricted"}
    cluster.job("7", ["n01"], Hints(), ran=0).run(HOUR)
    assert cluster.done("contain", "move_job") == []


def test_a_job_that_a_fault_has_killed_is_requeued_and_not_left_to_time_out():
    assert choice(large().xid("n001", 94).incident())[0] == "now"

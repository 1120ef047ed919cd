"""When it pays to wait, and when a decision to wait is priced again."""

import pytest

from heeler.agents.decide import planner
from heeler.events.facts import Hints
from heeler.events.inbox import Tick
from heeler.policies.pricing.costs import price
from heeler.policies.pricing.inputs import FleetCapacity
from heeler.policies.pricing.options import options
from heeler.sim.demo import formats
from tests.support.decisions import assumed, choice, hot
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at, nodes
from tests.support.pricing_inputs import LARGE, POLICY, chosen, inputs
from tests.support.site import Site
from tests.support.step_reports import from_step, steps

UNASKED = {"approval": {"threshold_usd": 1e5}}


def test_a_part_that_is_as_likely_sound_is_left_until_it_warns_again():
    warned = inputs(crash_chance=0.5, capacity=FleetCapacity(next_job=LARGE))
    assert price(warned, "at_checkpoint", "diagnose", POLICY).scheduler < 0.5 * 2816
    assert chosen(warned)[0] in ("never", "after_job")
    assert chosen(warned, risk={"warns_again": 0}) == ("at_checkpoint", "diagnose")


@pytest.mark.parametrize("chance", [0.01, 0.2, 0.5, 0.9, 0.999])
def test_news_is_never_worth_less_than_nothing(chance):
    menu = {(one.when, one.remedy): one for one in options(inputs(crash_chance=chance), POLICY)}
    assert menu["never", "watch"].total_usd <= menu["never", "none"].total_usd + 0.01


def test_a_closed_node_that_would_leave_its_job_short_of_a_spare_costs_that_wait():
    def cost(spares_left):
        work, capacity = (
            LARGE._replace(stops_after=12),
            FleetCapacity(spares_left=spares_left, busy_nodes=500),
        )
        return price(inputs(work, capacity=capacity), "after_job", "diagnose", POLICY).scheduler

    assert cost(0) == pytest.approx(3072 * 1.75, rel=0.02)  # it waits out the diagnosis
    assert cost(5) < 1


def test_a_node_that_was_closed_on_a_warning_is_opened_when_nothing_comes_of_it():
    cluster = FakeCluster(size=200, **UNASKED).job("7", nodes(1, 190)).xid("n01", 92).run(HOUR).xid("n01", 92)
    assert cluster.run(HOUR).done("contain", "release") == [("contain", "n01")]
    assert cluster.run(20 * HOUR).done("release", "diagnose", "move_job") == [("release", "n01")]


def ports(cluster, state):
    return cluster.see(LogBuilder().add("nodes/n01/ibstat", Site().ibstat("n01").replace("Active", state, 1)))


@pytest.mark.parametrize(("on", "moves"), [(nodes(1, 32), [("move_job", "7")]), (["n01"], [])])
def test_a_job_on_several_nodes_does_not_wait_for_its_timeout_when_a_port_goes_down(on, moves):
    cluster = ports(FakeCluster(size=34).job("7", on).checkpoint("7"), "Active").run(20 * MINUTE)
    assert ports(cluster, "Down").run(MINUTE).done("move_job") == moves
    if moves:
        assert "80% chance" in assumed(cluster.incident, "hung")


def test_a_port_that_was_never_seen_up_hangs_no_job():
    cluster = FakeCluster(size=34).job("7", nodes(1, 32)).checkpoint("7").run(20 * MINUTE)
    assert ports(cluster, "Down").run(MINUTE).done("move_job") == []


def test_time_under_a_cap_does_not_make_heat_look_permanent():
    cluster = (
        FakeCluster(size=34, **UNASKED).job("7", nodes(1, 32), Hints(checkpoint_every="6h")).checkpoint("7")
    )
    hot(cluster.run(HOUR), 3)
    hot(cluster, 12, on=False).run(2 * HOUR, until="uncap")
    hot(hot(cluster, 3), 12, on=False).run(3 * HOUR)
    assert cluster.done("contain") == [("contain", "n01")]
    assert choice(cluster.incidents[-1])[1] == "diagnose"


def test_one_jobs_lag_on_a_narrow_link_is_not_held_against_the_next():
    cluster = FakeCluster(size=10).job("7", nodes(1, 8)).checkpoint("7")
    narrow = LogBuilder().add("nodes/n01/lspci", formats.lspci(widths={formats.upstream_port(2): 8}))
    cluster.see(narrow).see(steps(from_step(20, 1.2, "n01"), 60, logs=LogBuilder())).run(10 * MINUTE)
    assert cluster.done("move_job", "release") == [("move_job", "7"), ("release", "n01")]
    cluster.end("7").job("8", ["n01"], Hints(pcie_share=0.01), ran=0, left=5 * DAY).run(3 * HOUR)
    assert cluster.done("move_job") == [("move_job", "7")]


@pytest.fixture
def pricings(monkeypatch):
    seen = []
    monkeypatch.setattr(planner, "options", lambda *given: seen.append(given) or options(*given))
    return seen


@pytest.mark.parametrize(
    "news",
    [
        lambda cluster: cluster.xid("n01", 92),
        lambda cluster: cluster.end("7"),
        lambda cluster: cluster.configure(cluster.now, mode="auto", prices={"gpu_hour": 4}),
        lambda cluster: cluster.run(4 * HOUR),
    ],
)
def test_a_watched_warning_is_priced_again_only_on_news_of_its_own_or_after_hours(news, pricings):
    cluster = FakeCluster().job("7", nodes(1, 8)).xid("n01", 92).run(MINUTE)
    cluster.job("8", ["n12"]).run(HOUR)
    assert (choice(cluster.incident), len(pricings)) == (("never", "watch"), 1)
    news(cluster)
    cluster.run(MINUTE)
    assert len(pricings) > 1


def observed_move(pricings):
    cluster = FakeCluster(mode="observe").job("7", nodes(1, 8)).xid("n01", 79).run(10)
    assert (cluster.incident.decision.when, len(pricings)) == ("now", 1)
    return cluster


def tick(cluster):
    cluster.step(Tick(cluster="default", time=at(cluster.now)))


@pytest.mark.parametrize(
    "news",
    [
        lambda cluster: cluster.checkpoint("7"),
        lambda cluster: cluster.job("8", list(cluster.incident.decision.spares)),
        lambda cluster: cluster.end("7"),
        lambda cluster: cluster.run(30),
    ],
)
def test_a_move_is_not_priced_at_each_of_a_run_of_ticks_unless_there_is_news_of_it(news, pricings):
    cluster = observed_move(pricings)
    tick(cluster.run(1))
    tick(cluster.run(1))
    assert len(pricings) == 1
    tick(news(cluster))
    assert len(pricings) > 1


def test_a_move_that_stands_on_its_price_keeps_its_spare_from_a_later_plan(pricings):
    cluster = observed_move(pricings).job("8", nodes(15, 18)).xid("n15", 79).run(10)
    first, second = (incident.decision.spares for incident in cluster.incidents)
    assert (len(pricings), len({*first, *second})) == (2, 2)


def test_a_move_is_priced_afresh_as_it_starts(pricings):
    cluster = FakeCluster(**UNASKED).job("7", nodes(1, 8))
    cluster.pause()
    cluster.xid("n01", 79).run(10)
    assert (cluster.incident.action_state, len(pricings)) == ("paused", 1)
    cluster.pause(False)
    cluster.run(MINUTE, until="contain")
    assert len(pricings) == 2

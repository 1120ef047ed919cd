"""When it pays to wait, and when a decision to wait is priced again."""

import pytest

from heeler.agents.decide import planner
from heeler.events.facts import Hints
from heeler.events.inbox import Tick
from heeler.policies.pricing.costs import price
from heeler.policies.pricing.inputs import Market
from heeler.policies.pricing.options import options
from heeler.sim.demo import formats
from tests.agents.detect.test_slow_jobs import from_step, steps
from tests.agents.history.test_learning import assumed, choice, hot
from tests.policies.test_costs import LARGE, POLICY, chosen, situation
from tests.support.fake_cluster import Floor
from tests.support.log_builder import DAY, HOUR, MINUTE, Scene, at, nodes
from tests.support.site import Site

UNASKED = {"approval": {"threshold_usd": 1e5}}


def test_a_part_that_is_as_likely_sound_is_left_until_it_warns_again():
    warned = situation(crash_chance=0.5, market=Market(next_job=LARGE))
    assert price(warned, "at_checkpoint", "diagnose", POLICY).scheduler < 0.5 * 2816
    assert chosen(warned)[0] in ("never", "after_job")
    assert chosen(warned, risk={"warns_again": 0}) == ("at_checkpoint", "diagnose")


@pytest.mark.parametrize("chance", [0.01, 0.2, 0.5, 0.9, 0.999])
def test_news_is_never_worth_less_than_nothing(chance):
    menu = {(one.when, one.remedy): one for one in options(situation(crash_chance=chance), POLICY)}
    assert menu["never", "watch"].total_usd <= menu["never", "none"].total_usd + 0.01


def test_a_closed_node_that_would_leave_its_job_short_of_a_spare_costs_that_wait():
    def cost(spares_left):
        work, market = LARGE._replace(stops_after=12), Market(spares_left=spares_left, busy_nodes=500)
        return price(situation(work, market=market), "after_job", "diagnose", POLICY).scheduler

    assert cost(0) == pytest.approx(3072 * 1.75, rel=0.02)  # it waits out the diagnosis
    assert cost(5) < 1


def test_a_node_that_was_closed_on_a_warning_is_opened_when_nothing_comes_of_it():
    floor = Floor(size=200, **UNASKED).job("7", nodes(1, 190)).xid("n01", 92).run(HOUR).xid("n01", 92)
    assert floor.run(HOUR).done("contain", "release") == [("contain", "n01")]
    assert floor.run(20 * HOUR).done("release", "diagnose", "move_job") == [("release", "n01")]


def ports(floor, state):
    return floor.see(Scene().add("nodes/n01/ibstat", Site().ibstat("n01").replace("Active", state, 1)))


@pytest.mark.parametrize(("on", "moves"), [(nodes(1, 32), [("move_job", "7")]), (["n01"], [])])
def test_a_job_on_several_nodes_does_not_wait_for_its_timeout_when_a_port_goes_down(on, moves):
    floor = ports(Floor(size=34).job("7", on).checkpoint("7"), "Active").run(20 * MINUTE)
    assert ports(floor, "Down").run(MINUTE).done("move_job") == moves
    if moves:
        assert "80% chance" in assumed(floor.incident, "hung")


def test_a_port_that_was_never_seen_up_hangs_no_job():
    floor = Floor(size=34).job("7", nodes(1, 32)).checkpoint("7").run(20 * MINUTE)
    assert ports(floor, "Down").run(MINUTE).done("move_job") == []


def test_time_under_a_cap_does_not_make_heat_look_permanent():
    floor = Floor(size=34, **UNASKED).job("7", nodes(1, 32), Hints(checkpoint_every="6h")).checkpoint("7")
    hot(floor.run(HOUR), 3)
    hot(floor, 12, on=False).run(2 * HOUR, until="uncap")
    hot(hot(floor, 3), 12, on=False).run(3 * HOUR)
    assert floor.done("contain") == [("contain", "n01")]
    assert choice(floor.incidents[-1])[1] == "diagnose"


def test_one_jobs_lag_on_a_narrow_link_is_not_held_against_the_next():
    floor = Floor(size=10).job("7", nodes(1, 8)).checkpoint("7")
    narrow = Scene().add("nodes/n01/lspci", formats.lspci(widths={formats.upstream_port(2): 8}))
    floor.see(narrow).see(steps(from_step(20, 1.2, "n01"), 60, scene=Scene())).run(10 * MINUTE)
    assert floor.done("move_job", "release") == [("move_job", "7"), ("release", "n01")]
    floor.end("7").job("8", ["n01"], Hints(pcie_share=0.01), ran=0, left=5 * DAY).run(3 * HOUR)
    assert floor.done("move_job") == [("move_job", "7")]


@pytest.fixture
def pricings(monkeypatch):
    seen = []
    monkeypatch.setattr(planner, "options", lambda *given: seen.append(given) or options(*given))
    return seen


@pytest.mark.parametrize(
    "news",
    [
        lambda floor: floor.xid("n01", 92),
        lambda floor: floor.end("7"),
        lambda floor: floor.configure(floor.now, mode="auto", prices={"gpu_hour": 4}),
        lambda floor: floor.run(4 * HOUR),
    ],
)
def test_a_watched_warning_is_priced_again_only_on_news_of_its_own_or_after_hours(news, pricings):
    floor = Floor().job("7", nodes(1, 8)).xid("n01", 92).run(MINUTE)
    floor.job("8", ["n12"]).run(HOUR)
    assert (choice(floor.incident), len(pricings)) == (("never", "watch"), 1)
    news(floor)
    floor.run(MINUTE)
    assert len(pricings) > 1


def observed_move(pricings):
    floor = Floor(mode="observe").job("7", nodes(1, 8)).xid("n01", 79).run(10)
    assert (floor.incident.decision.when, len(pricings)) == ("now", 1)
    return floor


def tick(floor):
    floor.step(Tick(cluster="default", time=at(floor.now)))


@pytest.mark.parametrize(
    "news",
    [
        lambda floor: floor.checkpoint("7"),
        lambda floor: floor.job("8", list(floor.incident.decision.spares)),
        lambda floor: floor.end("7"),
        lambda floor: floor.run(30),
    ],
)
def test_a_move_is_not_priced_at_each_of_a_run_of_ticks_unless_there_is_news_of_it(news, pricings):
    floor = observed_move(pricings)
    tick(floor.run(1))
    tick(floor.run(1))
    assert len(pricings) == 1
    tick(news(floor))
    assert len(pricings) > 1


def test_a_move_that_stands_on_its_price_keeps_its_spare_from_a_later_plan(pricings):
    floor = observed_move(pricings).job("8", nodes(15, 18)).xid("n15", 79).run(10)
    first, second = (incident.decision.spares for incident in floor.incidents)
    assert (len(pricings), len({*first, *second})) == (2, 2)


def test_a_move_is_priced_afresh_as_it_starts(pricings):
    floor = Floor(**UNASKED).job("7", nodes(1, 8))
    floor.pause()
    floor.xid("n01", 79).run(10)
    assert (floor.incident.action_state, len(pricings)) == ("paused", 1)
    floor.pause(False)
    floor.run(MINUTE, until="contain")
    assert len(pricings) == 2

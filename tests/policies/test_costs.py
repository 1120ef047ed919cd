"""Expected figures are worked by hand from the formulas in docs/pricing.md."""

from itertools import product

import pytest

from heeler.policies.catalogue import EFFECTS
from heeler.policies.policy import load_policy
from heeler.policies.pricing.costs import price
from heeler.policies.pricing.inputs import FleetCapacity, PricingInputs, Work
from heeler.policies.pricing.job_losses import unserved
from heeler.policies.pricing.options import options
from heeler.policies.remedies import NEEDS_EMPTY_NODE, REMEDIES, is_enough
from tests.support.pricing_inputs import LARGE, POLICY, SMALL, chosen, inputs, scheduler, total


def test_a_dead_jobs_unsaved_work_is_sunk_and_its_restart_is_not_the_plans_doing():
    dead = inputs(LARGE._replace(stopped=True), effect="dead", min_remedy="reboot")
    cost = price(dead, "now", "reboot", POLICY)
    relapse = 0.225 * 0.5 * 2816  # the reboot fails, validation misses that, and another job crashes
    assert (cost.scheduler, cost.own) == pytest.approx((768 + relapse, 24 * 0.75))
    assert (cost.cfo, cost.operator) == pytest.approx((24 * (0.75 + 0.225 * 189), 0.225 * 300))


def test_a_repair_costs_its_outage_and_its_labour():
    idle = inputs(effect="dead", min_remedy="repair", work=LARGE)
    assert price(idle._replace(work=()), "now", "repair", POLICY).own == 4836


def test_a_gpu_hour_spent_waiting_is_on_one_ledger():
    pending = inputs(min_remedy="reboot", work=LARGE._replace(gpus=8))
    spared, waiting = (
        price(pending._replace(spared=spare), "now", "reboot", POLICY) for spare in (True, False)
    )
    assert (spared.cfo, waiting.cfo) == (18, 0)
    assert waiting.scheduler == spared.scheduler + 18


def test_a_repair_that_often_fails_is_paid_for_as_often_as_it_takes():
    broken = PricingInputs("dead", "repair", 1, 8, success={"repair": 0.5})
    assert total(broken, "now", "repair") == 2 * 4836


def test_a_repair_waits_for_the_technicians():
    behind = PricingInputs("dead", "repair", 1, 8, capacity=FleetCapacity(repairs_ahead=10))
    assert total(behind, "now", "repair") == 4836 + 24 * 42  # twenty hours' labour, at eighty a week
    assert total(behind, "now", "repair", repairs={"hours_a_week": 168}) == 4836 + 24 * 20


def test_hardware_that_no_work_is_queued_for_costs_nothing_until_some_is():
    idle = PricingInputs("dead", "repair", 1, 8, capacity=FleetCapacity(idle=1))
    assert total(idle, "now", "repair") == 4836 - 24 * 4
    assert total(idle, "now", "repair", jobs={"lull": "0s"}) == 4836
    assert total(idle._replace(capacity=FleetCapacity(idle=200)), "now", "repair") < 800


def test_a_spare_costs_more_the_fewer_are_left():
    def cost(left):
        capacity = FleetCapacity(next_job=LARGE, spares_left=left, busy_nodes=512)
        return scheduler(
            inputs(SMALL, effect="dead", min_remedy="repair", capacity=capacity), "now", "repair"
        )

    move, others_wait = 18, 3072 * (0.75 + 0.225 * 3.25)
    assert move + others_wait > cost(0) > 0.9 * others_wait > cost(2) > cost(6) > cost(30) == move


def test_a_diagnosis_is_bought_when_what_it_may_find_is_worth_more():
    def on_an_idle_node(gpus, **settings):
        capacity = FleetCapacity(next_job=LARGE._replace(gpus=gpus))
        return chosen(PricingInputs("risk", "watch", 1, 8, crash_chance=0.2, capacity=capacity), **settings)

    # It finds 70% of a 20% chance of a crash at $2.75 a GPU, and its $117 is wasted 80% of the time.
    assert (on_an_idle_node(240), on_an_idle_node(248)) == (("never", "watch"), ("now", "diagnose"))
    assert on_an_idle_node(1024, risk={"diagnosis_finds": 0.1}) == ("never", "watch")


def test_a_nodes_record_adds_to_a_warning_and_fades():
    def staying(*earlier):
        return scheduler(inputs(crash_chance=0.2, earlier=earlier), "after_job", "repair")

    assert staying(0.1) > staying(24, 48) > staying(24) > staying(24 * 30) >= staying() == 553


@pytest.mark.parametrize(
    ("passes", "choice"), [(0.8, ("never", "watch")), (0.1, ("at_checkpoint", "diagnose"))]
)
def test_a_slowdown_is_waited_out_while_it_may_well_pass(passes, choice):
    slow = inputs(LARGE._replace(saves_on_request=True), slowdown=0.13, fades=0.4, passes=passes)
    assert chosen(slow) == choice


def test_watching_costs_a_wait_and_then_a_move_and_not_the_whole_job():
    slow = inputs(LARGE._replace(saves_on_request=True), slowdown=0.13, fades=0.4, passes=0.8)
    wait, still = 400 * (0.8 * 0.4 / 1.4 + 0.2), 0.2 + 0.8 * (0.4 / 1.4) ** 2  # for an hour
    assert options(slow, POLICY)[0].total_usd == pytest.approx(wait + still * (819 + 117), rel=0.01)


def test_a_job_that_other_faults_often_stop_soon_leaves_a_closed_node_for_nothing():
    warned = inputs(LARGE._replace(stops_after=12), crash_chance=0.2)
    assert scheduler(warned, "after_job", "repair") == pytest.approx(0.2 * 2816 / 2, rel=0.05)  # an even race


def test_a_live_replica_is_restored_from_its_snapshot_and_any_other_starts_cold():
    replica = Work(gpus=8, left=720, restart=1 / 3, snapshot=1 / 60)
    assert price(inputs(replica), "now", "repair", POLICY).scheduler == pytest.approx(0.4)
    for harmed in (
        inputs(replica._replace(stopped=True), effect="dead", min_remedy="repair"),
        inputs(replica, effect="unsafe", min_remedy="repair"),
    ):
        assert scheduler(harmed, "now", "repair") == 8


@pytest.mark.parametrize(("replicas", "load", "share"), [(1, 0.3, 1), (4, 1, 1), (4, 0.8, 0.25), (4, 0.7, 0)])
def test_surviving_replicas_take_what_they_have_room_for(replicas, load, share):
    assert unserved(replicas, load) == pytest.approx(share)


def test_a_weight_scales_its_ledger_and_can_change_the_choice_but_not_what_is_approved():
    suspect = PricingInputs("risk", "watch", 1, 8, crash_chance=0.2, capacity=FleetCapacity(next_job=LARGE))
    plain, weighted = (
        next(
            o
            for o in options(suspect, load_policy({"weights": {"operator": weight}}))
            if o.remedy == "diagnose"
        )
        for weight in (1, 10)
    )
    assert (weighted.operator_usd, weighted.stake_usd) == (10 * plain.operator_usd, plain.stake_usd)
    assert (chosen(suspect), chosen(suspect, weights={"operator": 10})) == (
        ("now", "diagnose"),
        ("never", "watch"),
    )


def test_the_longest_key_in_a_models_name_gives_its_price():
    prices = load_policy({"prices": {"models": {"B200": 6, "gb200": 7}}}).prices
    assert [prices.of(model) for model in ("NVIDIA-B200", "NVIDIA GB200", "h100", None)] == [6, 7, 3, 3]


def test_every_situation_leaves_an_option_and_no_price_overrides_a_guardrail():
    for effect, least, work, spared in product(
        EFFECTS, REMEDIES, [(), (LARGE,), (LARGE._replace(stopped=True),)], [True, False]
    ):
        grave = effect in ("dead", "unsafe")
        if grave and least not in NEEDS_EMPTY_NODE:
            continue  # the catalogue refuses such a row
        menu = options(PricingInputs(effect, least, 1, 8, work, spared, crash_chance=0.3), POLICY)
        allowed = [option for option in menu if option.allowed]
        assert menu[0] == min(allowed, key=lambda option: option.total_usd)
        assert all(is_enough(option.remedy, least) for option in allowed)
        assert not grave or {option.when for option in allowed} == {"now"}
        assert all(
            option.total_usd == pytest.approx(option.scheduler_usd + option.cfo_usd + option.operator_usd)
            for option in menu
        )

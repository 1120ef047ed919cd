"""Expected figures are worked by hand from the formulas in docs/decisions.md."""

from dataclasses import replace
from itertools import product

import pytest

from heeler.policies.catalogue import EFFECTS, HANDS_ON, REMEDIES
from heeler.policies.costs import price
from heeler.policies.options import options
from heeler.policies.policy import load_policy
from heeler.policies.situation import Situation, Work

POLICY = load_policy()
LARGE = Work(
    gpus=1024, left=48, restart=0.25, interval=1, unsaved=0.5, until_checkpoint=0.5
)  # $3,072 an hour


def situation(work=LARGE, **changes):
    return replace(Situation("risk", "watch", nodes=1, gpus=8, work=(work,), spared=True), **changes)


def scheduler(of, when, remedy="diagnose"):
    return round(price(of, when, remedy, POLICY).scheduler)


def chosen(of):
    best = options(of, POLICY)[0]
    return best.when, best.remedy


@pytest.mark.parametrize(
    ("minutes", "now", "checkpoint", "winner"), [(5, 1024, 1135, "now"), (55, 3584, 801, "at_checkpoint")]
)
def test_a_slow_node_goes_now_only_just_after_a_checkpoint(minutes, now, checkpoint, winner):
    slow = situation(
        replace(LARGE, unsaved=minutes / 60, until_checkpoint=1 - minutes / 60), slowdown=1 - 1 / 1.15
    )
    assert [scheduler(slow, when) for when in ("now", "at_checkpoint", "after_job")] == [
        now,
        checkpoint,
        19233,
    ]
    assert chosen(slow)[0] == winner


def test_a_job_that_can_checkpoint_on_request_is_asked_to():
    work = replace(LARGE, unsaved=5 / 60, until_checkpoint=55 / 60, saves_on_request=True)
    slow = situation(work, slowdown=1 - 1 / 1.15)
    assert (scheduler(slow, "at_checkpoint"), chosen(slow)[0]) == (819, "at_checkpoint")


def test_a_slowdown_that_fades_is_waited_out():
    passing = situation(slowdown=1 - 1 / 1.15, fades=24 / 60)
    assert (scheduler(passing, "never", "watch"), chosen(passing)) == (160, ("never", "watch"))


def test_a_likely_crash_is_pre_empted_and_an_unlikely_one_is_watched():
    assert scheduler(situation(crash_chance=0.2), "after_job", "repair") == 553
    assert chosen(situation(crash_chance=0.2)) == ("never", "watch")
    assert chosen(situation(crash_chance=0.86)) == ("at_checkpoint", "diagnose")


def test_a_dead_jobs_unsaved_work_is_sunk_and_its_restart_is_not_the_plans_doing():
    dead = situation(replace(LARGE, stopped=True), effect="dead", least="reboot")
    cost = price(dead, "now", "reboot", POLICY)
    relapse = 0.225 * 0.5 * 2816  # the reboot fails, validation misses that, and another job crashes
    assert (cost.scheduler, cost.own) == pytest.approx((768 + relapse, 24 * 0.75))
    assert (cost.cfo, cost.operator) == pytest.approx((24 * (0.75 + 0.225 * 189), 0.225 * 300))


def test_a_repair_costs_its_outage_and_its_labour():
    idle = situation(effect="dead", least="repair", work=LARGE)
    assert price(replace(idle, work=()), "now", "repair", POLICY).own == 4836


def test_a_gpu_hour_spent_waiting_is_on_one_ledger():
    pending = situation(least="reboot", work=replace(LARGE, gpus=8))
    spared, waiting = (
        price(replace(pending, spared=spare), "now", "reboot", POLICY) for spare in (True, False)
    )
    assert (spared.cfo, waiting.cfo) == (18, 0)
    assert waiting.scheduler == spared.scheduler + 18


def test_a_reset_is_tried_before_a_reboot_unless_it_seldom_works():
    hung = situation(replace(LARGE, stopped=True), effect="dead", least="reset_gpu", spared=False)
    assert chosen(hung) == ("now", "reset_gpu")
    assert options(hung, load_policy({"remedies": {"reset_gpu": {"success": 0.05}}}))[0].remedy == "reboot"


def test_every_situation_leaves_an_option_and_no_price_overrides_a_guardrail():
    for effect, least, work, spared in product(
        EFFECTS, REMEDIES, [(), (LARGE,), (replace(LARGE, stopped=True),)], [True, False]
    ):
        grave = effect in ("dead", "unsafe")
        if grave and least not in HANDS_ON:
            continue  # the catalogue refuses such a row
        menu = options(Situation(effect, least, 1, 8, work, spared, crash_chance=0.3), POLICY)
        allowed = [option for option in menu if option.allowed]
        assert menu[0] == min(allowed, key=lambda option: option.total_usd)
        assert all(REMEDIES.index(option.remedy) >= REMEDIES.index(least) for option in allowed)
        assert not grave or {option.when for option in allowed} == {"now"}
        assert all(
            option.total_usd == pytest.approx(option.scheduler_usd + option.cfo_usd + option.operator_usd)
            for option in menu
        )

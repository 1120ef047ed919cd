"""Eight cases that were worked on paper before the cost model was written. The figures are the paper's.

Unless a case says otherwise, a GPU-hour is $3, and a job checkpoints hourly and restarts in 15 minutes.
"""

import pytest

from heeler.policies.pricing.inputs import FleetCapacity, PricingInputs, Work
from heeler.policies.pricing.job_losses import starved
from heeler.policies.pricing.options import options
from heeler.policies.pricing.probability import given
from tests.support.log_builder import DAY, LogBuilder, nodes
from tests.support.pricing_inputs import LARGE, POLICY, SMALL, STOPPED, chosen, inputs, scheduler, total

HALF_WIDTH = 1 - 19 / 35  # GB/s
QUICK_REPAIR = {"remedies": {"repair": {"takes": "72h"}}}


def narrow_link(work, pcie_share):
    slowdown, tolerant = starved(HALF_WIDTH, pcie_share), starved(HALF_WIDTH, 0.01)
    return inputs(work, slowdown=slowdown, eased_by="restrict", eased=tolerant)


def test_1_a_narrow_link_under_compute_bound_work_is_labelled_and_left():
    small = narrow_link(SMALL, 0.01)._replace(capacity=FleetCapacity(next_job=LARGE))
    assert small.slowdown == pytest.approx(0.0084, abs=1e-4)
    assert total(small._replace(work=()), "now", "repair", **QUICK_REPAIR) == 2028
    assert chosen(small, **QUICK_REPAIR) == ("never", "restrict")


def test_1_and_is_kept_out_of_large_jobs():
    large = narrow_link(LARGE._replace(unsaved=0, until_checkpoint=1), 0.01)
    assert (scheduler(large, "after_job", "repair"), scheduler(large, "now", "repair")) == (1231, 768)
    assert chosen(large, **QUICK_REPAIR) == ("now", "restrict")


def test_2_transfer_bound_inference_moves_off_the_same_link_at_once():
    serving = narrow_link(Work(gpus=8, left=720, restart=1 / 3), 0.6)
    assert serving.slowdown == pytest.approx(0.336, abs=1e-3)
    assert scheduler(serving, "after_job", "repair") == pytest.approx(5800, abs=5)
    assert scheduler(serving, "now", "repair") == 8
    assert chosen(serving, **QUICK_REPAIR) == ("now", "restrict")


def slow(minutes, **changes):
    work = LARGE._replace(unsaved=minutes / 60, until_checkpoint=1 - minutes / 60, **changes)
    return inputs(work, slowdown=1 - 1 / 1.15)


@pytest.mark.parametrize(
    ("minutes", "costs", "winner"),
    [(5, [1024, 1135, 19233], "now"), (55, [3584, 801, 19233], "at_checkpoint")],
)
def test_3_a_slow_node_goes_now_only_just_after_a_checkpoint(minutes, costs, winner):
    assert [scheduler(slow(minutes), when) for when in ("now", "at_checkpoint", "after_job")] == costs
    assert chosen(slow(minutes))[0] == winner


def test_3_a_job_that_can_checkpoint_on_request_is_asked_to():
    asked = slow(5, saves_on_request=True)
    assert (scheduler(asked, "at_checkpoint"), chosen(asked)[0]) == (819, "at_checkpoint")


def test_3_a_slowdown_that_will_pass_is_watched():
    passing = slow(30)._replace(fades=24 / 60)
    assert (scheduler(passing, "never", "watch"), chosen(passing)) == (160, ("never", "watch"))


@pytest.mark.parametrize(
    ("work", "warnings", "costs", "winner"),
    [
        (LARGE, 1, [553, 951, 2464], ("never", "watch")),
        (LARGE, 2, [2383, 895, 2332], ("at_checkpoint", "diagnose")),
        (SMALL, 2, [19, 34, 46], ("after_job", "diagnose")),
    ],
)
def test_4_memory_warnings_move_a_job_only_if_it_is_large_and_they_repeat(work, warnings, costs, winner):
    sick = given(0.2, 25 ** (warnings - 1))  # the paper takes a second warning to 86%
    warned = inputs(work, crash_chance=sick, capacity=FleetCapacity(next_job=LARGE))
    needless = 200 * (1 - sick)  # the paper's price for pulling a sound node, where Heeler has a diagnosis
    stay, at_checkpoint, now = (scheduler(warned, w, "repair") for w in ("after_job", "at_checkpoint", "now"))
    assert [stay, at_checkpoint + needless, now + needless] == pytest.approx(costs, abs=1, rel=0.003)
    assert chosen(warned) == winner


def test_5_a_dead_tray_of_a_large_job_is_swapped_for_a_spare():
    dead = PricingInputs("dead", "reboot", 1, 4, (STOPPED._replace(gpus=4096),), spared=True, gpu_hour=6)
    alone = dead._replace(spared=False)
    assert (scheduler(dead, "now", "repair"), scheduler(alone, "now", "repair")) == (6144, 104448)
    # The paper has $25,549 for a reboot with no spare. Heeler's takes longer, and may end in a repair.
    assert options(dead, POLICY)[0].total_usd < 25549 < options(alone, POLICY)[0].total_usd
    assert (chosen(dead)[0], chosen(alone)) == ("now", ("now", "reboot"))


@pytest.mark.parametrize(
    ("left", "costs", "when"), [(2, [307, 92, 215], "after_job"), (48, [7373, 2212, 215], "at_checkpoint")]
)
def test_6_a_hot_node_is_capped_and_then_drained(left, costs, when):
    hot = inputs(LARGE._replace(gpus=256, left=left), slowdown=0.2, eased_by="power_cap", eased=0.06)
    leave = scheduler(hot._replace(eased_by=None), "after_job", "repair")
    assert [leave, scheduler(hot, "after_job", "repair"), scheduler(hot, "at_checkpoint", "repair")] == costs
    assert chosen(hot) == (when, "repair")


def test_7_a_hung_gpu_is_reset_first_unless_that_works_under_13_percent_of_the_time():
    hung = inputs(STOPPED._replace(restart=0), effect="dead", min_remedy="reset_gpu", spared=False)

    def site(success):
        reset, reboot = {"takes": "2m", "success": success}, {"takes": "15m", "success": 1}
        return {"remedies": {"reset_gpu": reset, "reboot": reboot}}

    assert [total(hung, "now", remedy, **site(0.7)) for remedy in ("reset_gpu", "reboot")] == [333, 768]
    assert [chosen(hung, **site(success))[1] for success in (0.7, 0.14, 0.13)] == [
        *["reset_gpu"] * 2,
        "reboot",
    ]


@pytest.mark.parametrize(("earlier", "remedy"), [((), "reboot"), ((9, 4), "repair")])
def test_8_a_gpu_that_falls_off_the_bus_a_third_time_in_ten_days_is_sent_back(earlier, remedy):
    logs = LogBuilder().job("7", nodes(1, 64)).nodes(["n65"], features="spare")
    for days in earlier:
        logs.xid("n01", 79, when=-days * DAY).boot("n01", -days * DAY + 600)
    decision = logs.xid("n01", 79).incidents()[-1].decision
    repair = next(option for option in decision.options if option.remedy == "repair")
    assert (decision.remedy, repair.own_usd) == (remedy, 4836)

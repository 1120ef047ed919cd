import json
from math import sqrt
from pathlib import Path

import pytest

from heeler.sim.results import estimate
from heeler.sim.runner import POLICIES
from tests.sim.trace_events import event

BRIEF = ("backtest", "--gpus", 512, "--days", 2, "--seeds", 2, "--tuning")


def test_backtest_gives_each_policys_loss_and_heelers_paired_saving(heeler):
    result = heeler(*BRIEF, "--world", "typical", "--world", "noisy", "--json", "--report", "report.html")
    found = json.loads(result.stdout)
    assert [world["name"] for world in found["worlds"]] == ["typical", "noisy"]
    for world in (*found["worlds"], found["overall"]):
        loss = world["loss_usd"]
        assert tuple(loss) == POLICIES
        assert sum(world["policies"]["heeler"]["by_ledger"].values()) == pytest.approx(
            loss["heeler"], abs=0.05
        )
        assert world["saving"]["runbook"]["usd"]["mean"] == pytest.approx(
            loss["runbook"] - loss["heeler"], abs=0.05
        )
    assert "4 of 4 done" in result.stderr
    assert Path("report.html").read_text().count("<svg") == 3 * 4


def test_the_result_owes_nothing_to_the_number_of_workers(heeler):
    one, two = (heeler(*BRIEF, "--world", "sudden", "--workers", workers).stdout for workers in (1, 2))
    assert one == two
    assert "Heeler saves (95%)" in one


def test_a_recorded_outage_is_charged_at_the_sites_own_prices(heeler):
    Path("faults.json").write_text(json.dumps([event("a", 0.5, "start"), event("a", 1.5, "end")]))
    Path("jobs.csv").write_text("job_id,submission_time,duration,num_gpu\na,1,36000,16\n")
    Path("heeler.toml").write_text("[prices]\ngpu_hour = 5\nlabour_hour = 100\n")
    result = heeler(
        *BRIEF, "--faults", "faults.json", "--jobs", "jobs.csv", "--policy", "clairvoyant", "--json"
    )
    ledgers = json.loads(result.stdout)["worlds"][0]["policies"]["clairvoyant"]["by_ledger"]
    assert ledgers["operator"] == 200
    assert 24 * 8 * 5 <= ledgers["cfo"] <= 26 * 8 * 5  # it closes the node at the checkpoint before


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("backtest", "--world", "typo"), "there is no world 'typo'; there are typical,"),
        (("backtest", "--report", "no/such.html"), "cannot write no/such.html"),
        (("backtest", "--faults", "absent.json"), "cannot read absent.json"),
        (("spares", "--domain", 70), "a whole number of nodes of 4 GPUs"),
        (("spares", "--outage", "long"), "--outage: 'long' is not a duration"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(heeler, arguments, complaint):
    result = heeler(*arguments)
    assert (result.returncode, complaint in result.stderr) == (2, True)


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (6, 2.571), (10, 2.262), (30, 2.045)])
def test_an_interval_is_students(count, t):
    found = estimate([-1, 1] * (count // 2), digits=6)
    assert found.high == pytest.approx(t / sqrt(count - 1), rel=0.01)


def test_a_large_job_on_nvl72_should_run_64_of_72_and_a_lone_one_needs_no_spare_tray(heeler):
    def best(gpus):
        return json.loads(heeler("spares", "--gpus", gpus, "--domain", 72, "--price", 6, "--json").stdout)[
            "spares"
        ]

    large = best(4096)
    assert (large["spare_nodes"], large["domains"], large["idle_usd_per_day"]) == (2, 64, 64 * 1152)
    assert best(64)["spare_nodes"] == 0


def test_the_best_interval_is_near_youngs_and_steady_failures_need_poissons_spares(heeler):
    found = json.loads(heeler("spares", "--rate", 6.5, "--write", "5m", "--spread", 0, "--json").stdout)
    assert found["checkpoint"]["minutes"] == pytest.approx(2.19 * 60, rel=0.03)
    assert found["checkpoint"]["usd_per_day"] == min(one["usd_per_day"] for one in found["intervals"])
    # 4.61 nodes are out on average, and Poisson gives five or more a chance of 0.489.
    assert found["reserves"][5]["no_spare"] == pytest.approx(0.489, abs=0.002)

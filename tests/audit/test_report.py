import re
from dataclasses import replace

import pytest

from benchmarks.accounts import compare
from heeler.errors import BadInput
from heeler.events.audit import AuditRecord
from heeler.events.facts import Hints
from heeler.sim.worlds import WORLDS
from heeler.views.fleet_report import fleet_report
from heeler.views.past.history import History
from heeler.views.render.markdown import markdown
from heeler.views.review import review
from heeler.views.shadow import shadow
from heeler.views.tenant_report import tenant_report
from heeler.views.writeups import write_up
from tests.audit.step_times import steps
from tests.audit.trails import exported, history, resealed
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at, nodes


def lost(report):
    return {one.name: one.gpu_hours for one in report.by_kind if one.gpu_hours}


def run(cluster, id, on, tenant, **fields):
    cluster.job(id, on, ran=0)
    cluster.jobs[id] = cluster.jobs[id].model_copy(update={"tenant": tenant, **fields})
    return cluster._tell(cluster.jobs[id])


def test_every_installed_gpu_hour_is_in_one_place():
    cluster = (
        FakeCluster().job("900", nodes(1, 16), ran=0).run(HOUR).checkpoint("900").run(30 * MINUTE).xid("n03")
    )
    report = fleet_report(history(cluster.run(8.5 * HOUR)))
    hours = report.gpu_hours
    assert hours.installed == 20 * 8 * 10
    assert hours.productive == pytest.approx(128 * (10 - (30 + 1 + 15) / 60), abs=0.5)
    assert hours.productive + hours.lost_by_jobs + hours.out_of_service + hours.idle == pytest.approx(
        1600, abs=0.05
    )
    for rows in (report.by_cause, report.by_model, report.by_kind):
        assert sum(one.total_usd for one in rows) == pytest.approx(report.losses.total_usd, abs=0.05)
    assert [one.name for one in report.by_cause] == ["GPU fell off the bus"]
    assert report.assumed_usd == 3 * 128 * 15 / 60  # the restart, which only the job's hint gives


def test_a_closed_node_is_lost_only_once_its_job_has_left_and_at_its_models_price():
    cluster = FakeCluster(prices={"models": {"b200": 6}}).job("900", ["n01"], ran=0)
    cluster.see(LogBuilder().add("inventory.csv", "node,model\nn01,B200\nn02,H100\n"))
    cluster.cordon("n01", "cables").cordon("n02", "cables").run(3 * HOUR).end("900").run(2 * HOUR)
    report = fleet_report(history(cluster))
    assert {one.name: round(one.cfo_usd) for one in report.by_model} == {"B200": 2 * 8 * 6, "H100": 5 * 8 * 3}
    assert [one.name for one in report.by_cause] == ["Closed with no incident"]


def test_a_loss_is_shared_between_the_months_that_it_spans():
    cluster = (
        FakeCluster(mode="observe").run(30 * DAY).cordon("n01", "cables").listed_for(DAY)
    )  # from 31 March, 10:00
    past = history(cluster)
    assert lost(fleet_report(past, "2026-03")) == pytest.approx({"out_of_service": 14 * 8}, abs=0.1)
    assert lost(fleet_report(past)) == {"out_of_service": 10 * 8}
    for month, message in (("2026-05", "nothing from 2026-05"), ("March", "not a month")):
        with pytest.raises(BadInput, match=message):
            fleet_report(past, month)


def test_a_job_that_survives_an_error_loses_nothing():
    cluster = (
        FakeCluster(mode="observe").job("900", nodes(1, 4)).xid("n01", 31).run(10 * MINUTE).checkpoint("900")
    )
    assert lost(fleet_report(history(cluster.run(10 * MINUTE).end("900").run(HOUR)))) == {}


def test_a_slowdown_is_measured_from_the_jobs_own_steps():
    cluster = steps(FakeCluster(mode="observe").job("900", nodes(1, 4)), "900", 10, until=3 * HOUR)
    steps(steps(cluster, "900", 12.5, until=13 * HOUR), "900", 10, until=15 * HOUR)
    report = fleet_report(history(cluster))
    assert lost(report) == pytest.approx({"slowed": 32 * 10 * 0.2}, rel=0.05)
    assert report.assumed_usd == 0


def test_a_job_that_stays_slow_is_shown_apart_once_its_pace_counts_as_normal():
    cluster = FakeCluster(mode="observe", detection={"new_normal": "2h"}).job("900", nodes(1, 4))
    steps(steps(cluster, "900", 10, until=3 * HOUR), "900", 12.5, until=13 * HOUR)
    assert lost(fleet_report(history(cluster))) == pytest.approx(
        {"slowed": 32 * 2 * 0.2, "stayed_slow": 32 * 7.5 * 0.2}, rel=0.05
    )


@pytest.mark.parametrize("mode", ["observe", "auto"])
def test_only_a_choice_that_took_effect_is_a_saving(mode):
    cluster = FakeCluster(mode=mode).job("900", nodes(1, 16)).xid("n03", 63).run(HOUR)
    report, options = fleet_report(history(cluster)), cluster.said(type(cluster.incident))[0].decision.options
    at_once = min(option.total_usd for option in options if option.allowed and option.when == "now")
    assert at_once > options[0].total_usd
    saving = report.savings[0]
    assert "draining at once" in saving.baseline
    assert saving.usd == pytest.approx((at_once - options[0].total_usd) * (mode == "auto"), abs=0.02)
    assert ("observing saves nothing" in markdown(write_up(report))) == (mode == "observe")


def test_another_releases_policy_still_gives_its_prices():
    cluster = FakeCluster(prices={"gpu_hour": 5}).cordon("n01", "cables").run(HOUR + 10)
    history(cluster)
    later = resealed(
        cluster.said(AuditRecord),
        lambda r: {**r, "policy": {**r["policy"], "new": 1}} if "policy" in r else r,
    )
    assert fleet_report(History(later)).losses.cfo_usd == 8 * 5


@pytest.fixture(scope="module")
def shared():
    """`vision` loses a job to a GPU and another to its own bug. It shares n09, which fails too, with `speech`."""
    cluster, serving = FakeCluster(mode="observe"), Hints(kind="inference")
    run(cluster, "7001", nodes(1, 4), "vision")
    run(cluster, "7002", ["n05"], "vision")
    run(cluster, "7003", ["n09"], "vision", gpus=4, hints=serving)
    run(cluster, "9009", ["n09"], "speech", gpus=4, hints=serving)
    for _ in range(4):
        cluster.see(LogBuilder().scrape("n01", cluster.now, CLOCK_THROTTLE_REASONS=0)).run(30 * MINUTE)
    cluster.checkpoint("7001").checkpoint("7002").run(30 * MINUTE)
    cluster.xid("n02", 79, text="GPU has fallen off the bus.").xid("n05", 31, text="pid=7, name=mine")
    cluster.xid("n09", 48, text="pid=1, name=secret-model").run(15 * MINUTE)
    for job in list(cluster.jobs):
        cluster.end(job)
    history(cluster.run(HOUR))
    return cluster


def test_a_tenant_is_told_what_was_the_hardwares_and_what_its_own(shared):
    report = tenant_report(history(shared), "vision")
    down = {one.side: one.down_gpu_hours for one in report.downtime}
    assert down == {"hardware": 32 * 0.75 + 4 * 0.25, "application": 8 * 0.75, "unknown": 0}
    assert report.held_gpu_hours == 44 * 2.75
    texts = [sign.text for episode in report.episodes for sign in episode.evidence]
    assert sorted(map(bool, texts)) == [False, True, True]


def test_a_tenant_is_told_when_nothing_was_watching(shared):
    report = tenant_report(history(shared), "vision")
    (gap,) = [gap for gap in report.gaps if gap.nodes == "n01"]
    assert (gap.start, gap.end) == (at(2.5 * HOUR), at(2.75 * HOUR))
    assert report.unwatched_gpu_hours == report.held_gpu_hours - 8 * 2.5


@pytest.mark.parametrize("format", [[], ["--format", "html"], ["--json"]])
def test_a_tenant_sees_no_price_and_nothing_of_another(heeler, shared, format):
    text = heeler("report", exported(shared.said(AuditRecord)), "--tenant", "vision", *format).stdout
    assert "GPU has fallen off the bus." in text
    assert not re.search(r"speech|\b9009\b|secret-model|\$|usd", text)


def test_an_unknown_tenant_is_not_told_the_others(shared):
    with pytest.raises(BadInput, match=r"^no job of the tenant 'visoin' ran in 2026-03$"):
        tenant_report(history(shared), "visoin")


def test_a_month_is_reported_from_whatever_is_left_of_a_trail(days):
    for start in range(0, len(days) - 10, 4):
        past = History(days[start:])
        report = fleet_report(past)
        assert report.start >= at(-1)
        told = [entry.record for entry in days[start:] if entry.record["type"] == "incident"]
        assert report.incidents <= len({record["id"] for record in told}) <= len(past.past_incidents)
        if any(entry.begins_state for entry in days[start:]):
            assert report.gpu_hours.installed > 0
        for subject in (report, shadow(past), *(review(past, id) for id in past.past_incidents)):
            assert markdown(write_up(subject)).startswith("# ")


def test_a_simulated_months_losses_agree_with_the_worlds_own_accounts():
    """Every team reports its steps: a slowdown that no source shows is in no trail."""
    pairs = compare(replace(WORLDS["typical"], nodes=64, reporting=1), seed=1)
    assert pairs["GPUs"].true > 1000
    for kind in ("GPUs", "restart", "out"):
        assert pairs[kind].reported == pytest.approx(pairs[kind].true, rel=0.05), kind


def test_a_job_whose_end_was_never_reported_hangs_only_until_its_node_is_seen_idle():
    cluster = FakeCluster(mode="observe").job("900", nodes(1, 4)).checkpoint("900").xid("n01").run(HOUR)
    del cluster.jobs["900"]
    cluster._tell(*map(cluster._node, nodes(1, 4)))
    assert lost(fleet_report(history(cluster.run(5 * HOUR)))) == {"hung": 32}


def test_a_repair_costs_its_labour_once_even_with_no_connector_for_its_ticket():
    cluster = FakeCluster(approval={"threshold_usd": 10**6}, remedies={"repair": {"parts_usd": 900}})
    cluster.script |= {"ticket": ["unsupported"]}
    cluster.xid("n01", 64).run(HOUR).hand_back("n01")
    report = fleet_report(history(cluster.run(HOUR)))
    usd = {one.name: one.total_usd for one in report.by_kind}
    assert (usd["labour"], usd["parts"]) == (2 * 150, 900)

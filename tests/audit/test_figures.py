"""One figure is the same wherever it is shown, and what Heeler did not see is unknown."""

import pytest

from heeler.views.fleet_report import fleet_report
from heeler.views.render.markdown import markdown
from heeler.views.review import review
from heeler.views.writeups import write_up
from heeler.wording import option_prices
from tests.audit.step_times import steps
from tests.audit.trails import history
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at, nodes
from tests.support.sick_clusters import HUNGRY, narrow


def test_a_plan_never_causes_more_than_its_total_and_its_ledgers_add_up_as_shown():
    for option in LogBuilder().nodes(nodes(1, 20)).xid("n01", 64).incident().decision.options:
        *parts, total = (float(text[1:].replace(",", "")) for text in option_prices(option))
        assert (option.own_usd <= option.total_usd, sum(parts)) == (True, pytest.approx(total))


def test_an_incident_costs_the_same_in_the_report_as_in_its_review():
    cluster = FakeCluster().job("1", nodes(1, 4)).xid("n01").run(2 * HOUR)
    past = history(cluster)
    reviewed = review(past, cluster.incident.id)
    assert fleet_report(past).costliest[0].usd == pytest.approx(
        reviewed.actual.total_usd + reviewed.sunk.total_usd, abs=0.02
    )


def test_a_month_in_which_heeler_did_not_run_is_unknown():
    report = fleet_report(history(FakeCluster().run(70 * DAY).listed_for(3 * HOUR)), "2026-04")
    assert (report.gpu_hours.unknown, report.gpu_hours.idle) == (report.gpu_hours.installed, 0)
    assert "$0" not in markdown(write_up(report)).partition("Where the GPU-hours went")[0]


def test_the_report_gives_the_share_of_gpu_hours_that_had_step_times():
    cluster = steps(FakeCluster().job("1", nodes(1, 3), ran=0).job("2", ["n04"], ran=0), "1", 10, HOUR)
    assert fleet_report(history(cluster.listed_for(3 * HOUR))).measured_share == 0.75


def test_the_time_to_decide_runs_until_the_approval():
    cluster = FakeCluster(mode="observe").xid("n01").run(MINUTE).switch(mode="approve").run(25 * MINUTE)
    cluster.answer()
    assert review(history(cluster.run(HOUR)), cluster.incident.id).durations.decide == pytest.approx(
        26 * MINUTE, abs=10
    )


def test_a_review_gives_the_revision_that_ran_last():
    cluster = FakeCluster()
    cluster.script["reset_gpu"].append("failed")
    assert (
        review(history(cluster.xid("n01", 48).run(2 * HOUR)), cluster.incident.id).decision.remedy == "reboot"
    )


def test_a_job_that_restarts_within_the_second_of_its_move_is_still_running():
    class Quick(FakeCluster):
        def _requeue(self, job):
            restarted = job.model_copy(
                update={"nodes": "n02", "started": at(int(self.now)), "requeued": True}
            )
            self.jobs[job.id] = restarted
            self._tell(restarted, self._node("n01"), self._node("n02"))

    cluster = Quick().job("1", ["n01"]).run(0.4).xid("n01").run(2 * HOUR)
    assert history(cluster).usage.past_runs["1"][-1].span.holds(at(HOUR))


def test_an_approved_plan_is_no_unasked_spending():
    cluster = FakeCluster(mode="approve").job("1", nodes(1, 2), HUNGRY).see(narrow(8)).run(MINUTE)
    assert (cluster.incident.decision.remedy, cluster.answer().accepted) == ("restrict", True)
    assert [spend.usd for spend in cluster.run(50 * MINUTE).state.spending.values() if spend.usd] == []

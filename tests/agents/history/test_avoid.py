"""The nodes that a job should stay off, and what would run in another mode."""

from heeler.policies.policy import load_policy
from heeler.views.preview import preview
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import HOUR, MINUTE, at, nodes


def avoided(cluster, gpus, hours=24):
    return [one.node for one in cluster.owner.avoid(gpus, hours, at(cluster.now))]


def test_a_node_on_probation_is_for_small_jobs_and_one_that_is_unfit_for_none():
    cured = FakeCluster().xid("n01").run(3 * HOUR)
    assert (cured.incident.status, avoided(cured, 8, 1), avoided(cured, 4096)) == ("resolved", [], ["n01"])
    assert avoided(FakeCluster(mode="observe").xid("n01").run(MINUTE), 1, 0.1) == ["n01"]


def test_a_preview_names_the_jobs_that_the_change_of_mode_then_interrupts():
    cluster = FakeCluster(mode="observe").job("7", nodes(1, 2), tenant="vision").job("8", nodes(3, 4))
    cluster.xid("n01").run(MINUTE)
    before = cluster.owner.rows()
    (plan,) = preview(cluster.owner, load_policy({"mode": "auto"}), at(cluster.now)).plans
    (asked,) = preview(cluster.owner, load_policy({"mode": "approve"}), at(cluster.now)).plans
    assert (plan.outcome, asked.outcome, cluster.owner.rows()) == ("runs", "asks", before)
    assert [(one.job, one.tenant, one.gpus) for one in plan.interrupts] == [("7", "vision", 16)]
    assert cluster.switch(mode="auto").run(HOUR).done("move_job") == [("move_job", "7")]

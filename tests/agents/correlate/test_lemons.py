"""An application's fault that keeps to one GPU, and the ranking of all that has failed."""

from heeler.events.facts import Job
from heeler.streams.offline import informed
from tests.support.fake_cluster import FakeCluster
from tests.support.gpu_identities import NEW, OLD, seen, strike
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, address, at, nodes


def crashes(tenants, on=lambda number: [("n01", 3)], cluster=None):
    """A job of each tenant in turn, half a day apart, dies of an Xid 31."""
    cluster = cluster or FakeCluster(size=4, mode="observe", correlation={"review": "6h"})
    for number, tenant in enumerate(tenants):
        id, places = f"job-{cluster.now}", on(number)
        cluster.jobs[id] = Job(id=id, nodes=places[0][0], gpus=8, started=at(cluster.now), tenant=tenant)
        cluster._tell(cluster.jobs[id]).run(MINUTE)
        for node, gpu in places:
            cluster.xid(node, 31, gpu=gpu)
        cluster.run(MINUTE).end(id).run(16 * HOUR)
    return cluster


def verdict(cluster):
    incident = cluster.incidents[-1]
    return incident.cause.origin, incident.cause.component.type, incident.decision.remedy


def test_a_gpu_that_crashes_three_tenants_jobs_is_a_lemon():
    cluster = crashes("ab")
    assert verdict(cluster) == ("application", "job", "notify")
    assert verdict(crashes("c", cluster=cluster)) == ("hardware", "gpu", "repair")
    assert "3 unrelated jobs" in cluster.incidents[-1].decision.why


def test_one_tenant_that_keeps_trying_does_not_make_a_lemon():
    assert verdict(crashes("aaab"))[0] == "application"


def test_jobs_that_crash_on_other_gpus_too_do_not():
    assert verdict(crashes("abc", lambda _: [("n01", 3), ("n01", 4)]))[0] == "application"


def test_nor_does_a_coincidence_in_a_fleet_where_many_jobs_crash():
    cluster = crashes("pqrstuvw", lambda number: [("n02", number)])
    assert verdict(crashes("abc", cluster=cluster))[0] == "application"


def ranked(logs, when=HOUR):
    return informed(logs.delivery(when).signals, "default", FakeCluster().policy, at(when)).ranking(at(when))


def test_lemons_come_first_and_then_the_latest_to_fail():
    logs = LogBuilder().xid("tenant", 13).xid("warned", 92)
    for node, days in (("lemon", (9, 8, 7)), ("old", (6, 5)), ("new", (0,))):
        for day in days:
            logs.xid(node, 79, when=-day * DAY).boot(node, -day * DAY + 600)
    assert [(one.component.id, one.lemon, one.faults, one.state) for one in ranked(logs).nodes] == [
        ("lemon", True, 3, "sick"),
        ("new", False, 1, "in_service"),
        ("old", False, 2, "in_service"),
    ]


def test_a_gpu_takes_its_record_to_another_node_and_a_new_one_starts_clean():
    logs = seen(strike(LogBuilder(), "n1", 0, OLD, -DAY), "n2", 4, OLD, 0)
    ranking = ranked(logs)
    (gpu,), (node,) = ranking.gpus, ranking.nodes
    assert (node.component.id, gpu.component.id, gpu.identity) == ("n2", address(4), OLD)
    assert ranked(seen(logs, "n2", 4, NEW, MINUTE)).nodes == ()


def test_a_node_is_in_care_and_then_on_probation_and_is_the_last_spare_to_be_taken():
    cluster = (
        FakeCluster(size=4, approval={"budget": 1}, correlation={"review": "6h"})
        .job("7", nodes(3, 4))
        .xid("n01")
    )

    def state_after(seconds):
        cluster.run(seconds)
        return cluster.owner.ranking(at(cluster.now)).nodes[-1].state

    assert (state_after(MINUTE), state_after(HOUR)) == ("in_care", "probation")
    assert cluster.xid("n03").run(10).incidents[-1].decision.spares == ("n02",)
    assert state_after(7 * DAY) == "in_service"

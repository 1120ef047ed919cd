"""A coolant leak waits for no price, budget, lease or maintenance."""

import pytest

from heeler.connectors.alertmanager import urgency
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import HOUR, MINUTE, nodes

STINGY = {"threshold_usd": 0, "budget": 0, "drains_per_hour": 0, "usd_per_hour": 0}
OBSTACLES = {
    "none": lambda cluster: cluster,
    "lease": lambda cluster: cluster.mark("n03", "leased"),
    "maintenance": lambda cluster: cluster.mark("n03", "maintenance"),
    "drain": lambda cluster: cluster.cordon("n03", "admin"),
    "resume": lambda cluster: cluster.xid("n03").run(MINUTE, until="contain").run(30).uncordon("n03"),
    "reboot": lambda cluster: cluster.end("1").switch(mode="auto").xid("n03").run(HOUR, until="reboot"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_the_node_is_powered_off_at_once_and_pages(obstacle):
    cluster = OBSTACLES[obstacle](
        FakeCluster(approval=STINGY if obstacle != "resume" else {"threshold_usd": 10**6}).job(
            "1", nodes(1, 16)
        )
    )
    cluster.run(MINUTE).leak("n03").run(3)
    leak = next(one for one in cluster.incidents if one.danger)
    assert (cluster.done("power_off"), leak.decision.needs_approval) == ([("power_off", "n03")], False)
    assert "danger" in urgency(leak, asks=False)
    assert (cluster.run(HOUR).done("power_off", "ticket"), "n03" in cluster.cordoned) == (
        [("power_off", "n03"), ("ticket", "n03")],
        True,
    )


def test_its_job_is_moved():
    assert FakeCluster(approval=STINGY).job("1", nodes(1, 16)).leak("n03").run(MINUTE).done("move_job") == [
        ("move_job", "1")
    ]


def test_with_no_way_to_power_it_off_a_person_is_told_to_and_the_work_still_leaves():
    cluster = FakeCluster().job("1", nodes(1, 4))
    cluster.script["power_off"].append("unsupported")
    incident = cluster.leak("n03").run(MINUTE).incident
    assert (incident.action_state, incident.action_detail[:22]) == ("stuck", "Power off n03 by hand.")
    assert cluster.done("move_job") == [("move_job", "1")]


def test_observe_touches_nothing_and_still_pages():
    cluster = FakeCluster(mode="observe").leak("n03").run(HOUR)
    assert (cluster.done(), bool(urgency(cluster.incident, asks=False))) == ([], True)

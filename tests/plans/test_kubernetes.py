"""The same on a real kube-apiserver, with the real Job controller or a disruption budget in the way."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.plans.site import acting, witnesses
from tests.support.needs import until

pytestmark = pytest.mark.kubernetes

THEIRS = {"key": "example.com/theirs", "effect": "PreferNoSchedule"}
SPARE = {"key": "heeler/spare", "effect": "NoSchedule"}


def test_nothing_is_evicted_or_rebooted_until_the_budget_allows_and_then_the_plan_runs_to_its_end(
    kubernetes_cluster, sushy
):
    cluster = kubernetes_cluster
    for name, taints in (("gpu1", [THEIRS]), ("gpu2", []), ("gpu3", [SPARE])):
        cluster.add_node(name, taints=taints)
    for node in ("gpu1", "gpu2"):
        cluster.add_pod(f"train-{node}", node, "train", datetime.now(UTC) - timedelta(hours=1))
    cluster.budget("train", 0)

    def open_nodes():
        specs = {name: cluster.node(name)["spec"] for name in ("gpu1", "gpu2", "gpu3")}
        return [
            name
            for name, spec in specs.items()
            if not spec.get("unschedulable") and all(one == THEIRS for one in spec.get("taints", ()))
        ]

    settings = f'[collect.kubernetes]\nevery = "1s"\n{cluster.access("heeler")}'
    settings += f"[act.kubernetes]\n{cluster.access('heeler-act')}{sushy.settings}{witnesses(sushy.log)}"
    with sushy.wired_to(cluster.boot), acting(settings) as site:
        site.has_heard_of("default/train")
        site.logs_xid("gpu1", 79)
        until(lambda: site.effects("blocked").count(("move_job", "gpu1")) >= 2)
        assert "disruption budget keep-train" in site.incident(status="open")["action_detail"]
        assert (len(cluster.pods()), sushy.resets(), open_nodes()) == (2, [], ["gpu2", "gpu3"])

        cluster.budget("train", 2)
        until(lambda: not cluster.pods())
        for node in ("gpu2", "gpu3"):
            cluster.add_pod(f"again-{node}", node, "train", datetime.now(UTC))
        site.incident(status="resolved")
        done = [kind for kind, _ in site.effects("done")]

    assert (
        " ".join(done) == "contain free_spare move_job save_evidence reboot validate keep_spare mark release"
    )
    assert (cluster.pods(), sushy.resets()) == (["again-gpu2", "again-gpu3"], ["gpu1"])
    assert sushy.resets(Path("validated-gpu1")) == ["gpu1"]
    node = cluster.node("gpu1")
    probation = {"key": "heeler/probation", "effect": "PreferNoSchedule"}
    assert (node["spec"].get("unschedulable"), node["spec"]["taints"]) == (None, [THEIRS, SPARE, probation])
    assert node["metadata"]["labels"] == {"heeler/spare": "true", "heeler/probation": "true"}
    assert "annotations" not in node["metadata"]


def test_a_job_of_eight_pods_with_default_limits_survives_a_fault(kubernetes_cluster, sushy):
    cluster = kubernetes_cluster
    for number in range(1, 10):
        cluster.add_node(f"gpu{number}", taints=[SPARE] * (number == 9))
    settings = f'[collect.kubernetes]\nevery = "1s"\n{cluster.access("heeler")}'
    settings += f"[act.kubernetes]\n{cluster.access('heeler-act')}{sushy.settings}{witnesses(sushy.log)}"
    with cluster.job_controller(), sushy.wired_to(cluster.boot):
        cluster.add_job("train", 8)
        until(lambda: len(cluster.schedule(datetime.now(UTC) - timedelta(hours=1))) == 8)
        before = cluster.running()
        with acting(settings) as site:
            site.has_heard_of("default/train")
            site.logs_xid("gpu1", 79)
            until(lambda: "gpu9" in cluster.schedule(datetime.now(UTC)))
            site.incident(status="resolved")
        status, after = cluster.job_status("train"), cluster.running()
    assert (status["active"], status["failed"], status.get("conditions"), sushy.resets()) == (
        8,
        1,
        None,
        ["gpu1"],
    )
    assert {node for node in after if after[node] != before.get(node)} == {"gpu9"}

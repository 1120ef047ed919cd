"""The chart is installed on a real kube-apiserver, and the collector has just the access that it grants."""

import json
from pathlib import Path

import pytest

from heeler.cli import settings
from heeler.errors import HeelerError
from heeler.sources.collectors.targets import kubernetes
from tests.collect.rig import Rig
from tests.daemons.kubernetes import CHART, PODS, VALUES

pytestmark = pytest.mark.kubernetes


@pytest.fixture
def cluster(kubernetes_cluster):
    kubernetes_cluster.settings = f'[kubernetes]\nevery = "1s"\n{kubernetes_cluster.access("heeler")}'
    return kubernetes_cluster


def pods(rig):
    """Those of the last poll, each with whether it is deleted."""
    lists = [value for value in map(json.loads, rig.bodies) if value["kind"] == "PodList"]
    return {
        pod["metadata"]["name"]: "deletionTimestamp" in pod["metadata"]
        for one in lists
        for pod in one["items"]
    }


def test_the_chart_lints_and_gives_each_collector_valid_settings(cluster):
    more = "--set=node.secret=a,central.secret=b,central.spoolClaim=c,kafka=tls = true"
    more += ",service.enabled=true,service.secret=d,service.evidenceClaim=e"
    cluster.helm("lint", "--strict", CHART, *VALUES)
    cluster.helm("install", "full", CHART, *VALUES, more)
    loaded = {}
    for name, text in cluster.http.get("/api/v1/namespaces/default/configmaps/full").json()["data"].items():
        Path(name).write_text(text)
        site = settings.load(Path(name)).site
        loaded[name] = (site.kafka.tls, site.collect.model_fields_set)
    assert loaded == {
        "node.toml": (True, {"kmsg", "sysfs"}),
        "central.toml": (True, {"kubernetes"}),
        "service.toml": (True, set()),
    }


def test_it_lists_then_watches_and_lists_again_when_its_place_is_gone(cluster, monkeypatch):
    monkeypatch.setattr(kubernetes, "_PAGE", "2")
    for name in ("gpu1", "gpu2", "gpu3"):
        cluster.add_node(name)
        cluster.add_pod(f"on-{name}")
    with Rig(cluster.settings) as rig:
        assert [node.gpus for node in rig.poll("node")] == [8] * 3
        assert pods(rig) == {"on-gpu1": False, "on-gpu2": False, "on-gpu3": False}
        assert "hunter2" not in "".join(rig.bodies)
        assert (rig.poll("node"), rig.bodies) == ([], [])

        patch = {"Content-Type": "application/merge-patch+json"}
        cluster.http.patch("/api/v1/nodes/gpu2", json={"spec": {"unschedulable": True}}, headers=patch)
        cluster.http.delete(f"{PODS}/on-gpu2")
        assert [(node.name, node.state) for node in rig.poll("node")] == [("gpu2", "out")]
        assert pods(rig) == {"on-gpu1": False, "on-gpu2": True, "on-gpu3": False}

        marked = {"labels": {"heeler/leased": "true"}, "annotations": {"heeler/reason": "heeler: Xid 79"}}
        spare = {"taints": [{"key": "heeler/spare", "effect": "NoSchedule"}]}
        sick = {"status": {"conditions": [{"type": "KernelDeadlock", "status": "True", "message": "hung"}]}}
        cluster.http.patch("/api/v1/nodes/gpu2", json={"metadata": marked, "spec": spare}, headers=patch)
        cluster.http.patch("/api/v1/nodes/gpu2/status", json=sick, headers=patch)
        (node,) = rig.poll("node")
        assert (node.cordon_reason, node.marks, node.spare) == ("heeler: Xid 79", ("leased",), True)
        assert node.conditions == (("KernelDeadlock", "hung"),)

        cluster.http.delete(f"{PODS}/on-gpu3")
        cluster.server.kill()
        cluster.server.wait()
        cluster.start()  # which forgets the changes that came before
        facts = rig.poll("node", "job")
        jobs = {fact.id: bool(fact.ended) for fact in facts if fact.type == "job"}
        assert (len(facts), jobs, rig.letters) == (5, {"default/on-gpu1": False, "default/on-gpu3": True}, [])
        assert pods(rig) == {"on-gpu1": False, "on-gpu3": True}


def test_a_refusal_is_no_empty_cluster(cluster):
    Path("token").write_text("expired")
    with Rig(cluster.settings.replace(f"{cluster.home}/heeler", "token")) as rig:
        with pytest.raises(HeelerError, match="401 Unauthorized"):
            rig.poll()
        assert rig.bodies == []

"""The chart is installed on a real kube-apiserver, and the collector has just the access that it grants."""

import json
import shutil
import ssl
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from heeler.cli import settings
from heeler.errors import HeelerError
from heeler.sources.collectors import kubernetes
from tests.collect.rig import Rig, running
from tests.needs import need, until
from tools.kafka import free_ports

CHART = Path(__file__).parents[2] / "deploy/helm"
VALUES = ["--set=image=heeler.invalid/heeler,broker=kafka://broker.invalid:9092"]
PODS = "/api/v1/namespaces/default/pods"


class Cluster:
    def __init__(self, home, tls, stack):
        self.home, (self.cert, self.key), self._stack = home, tls, stack
        client, peer, self._port = free_ports(3)
        self._etcd, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        self.url = f"https://127.0.0.1:{self._port}"
        flags = (
            f"--data-dir={home}/etcd --listen-client-urls={self._etcd} --advertise-client-urls={self._etcd} "
            f"--listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        )
        stack.enter_context(running("etcd", *flags.split(), log=home / "etcd.log"))
        (home / "tokens").write_text("admin-token,admin,1,system:masters\n")
        verify, admin = ssl.create_default_context(cafile=self.cert), {"Authorization": "Bearer admin-token"}
        self.http = stack.enter_context(
            httpx.Client(base_url=self.url, verify=verify, headers=admin, trust_env=False, timeout=60)
        )
        self.start()

    def start(self):
        flags = (
            f"--etcd-servers={self._etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
            f"--secure-port={self._port} --endpoint-reconciler-type=none --tls-cert-file={self.cert} "
            f"--tls-private-key-file={self.key} --token-auth-file={self.home}/tokens --authorization-mode=RBAC "
            f"--anonymous-auth=false --service-account-key-file={self.key} --allow-privileged=true "
            f"--service-account-signing-key-file={self.key} --service-account-issuer={self.url} "
            "--service-cluster-ip-range=10.96.0.0/24 --disable-admission-plugins=ServiceAccount"
        )
        self.server = self._stack.enter_context(
            running("kube-apiserver", *flags.split(), log=self.home / "api.log")
        )
        until(self._is_ready)

    def _is_ready(self):
        assert self.server.poll() is None, (self.home / "api.log").read_text()
        with suppress(httpx.TransportError):
            return (
                self.http.get("/readyz").is_success and self.http.get("/api/v1/namespaces/default").is_success
            )
        return False

    def create(self, path, body):
        return self.http.post(path, json=body).raise_for_status().json()

    def add_pod(self, name):
        container = {"name": "train", "image": "x", "env": [{"name": "KEY", "value": "hunter2"}]}
        container["resources"] = {"limits": {"nvidia.com/gpu": "8"}}
        spec = {"nodeName": "gpu1", "terminationGracePeriodSeconds": 0, "containers": [container]}
        self.create(PODS, {"metadata": {"name": name, "annotations": {"template": "hunter2"}}, "spec": spec})

    def helm(self, *arguments):
        server = [f"--kube-apiserver={self.url}", f"--kube-ca-file={self.cert}", "--kube-token=admin-token"]
        environment = {"HOME": str(self.home), "KUBECONFIG": str(self.home / "none")}
        subprocess.run([shutil.which("helm"), *arguments, *server], env=environment, check=True, timeout=120)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, tls):
    need(
        all(map(shutil.which, ("etcd", "kube-apiserver", "helm"))),
        "needs etcd, kube-apiserver and helm on PATH: conda-forge's etcd, kubernetes-server and kubernetes-helm",
    )
    with ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("kubernetes"), tls, stack)
        cluster.helm("install", "heeler", CHART, *VALUES)
        token = cluster.create("/api/v1/namespaces/default/serviceaccounts/heeler/token", {"spec": {}})
        (cluster.home / "token").write_text(token["status"]["token"])
        cluster.settings = (
            f'[kubernetes]\nurl = "{cluster.url}"\nca_file = "{cluster.cert}"\nevery = "1s"\n'
            f'token.file = "{cluster.home}/token"'
        )
        yield cluster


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
    cluster.helm("lint", "--strict", CHART, *VALUES)
    cluster.helm("install", "full", CHART, *VALUES, more)
    loaded = {}
    for name, text in cluster.http.get("/api/v1/namespaces/default/configmaps/full").json()["data"].items():
        Path(name).write_text(text)
        site = settings.load(Path(name)).site
        loaded[name] = (site.kafka.tls, site.collect.model_fields_set)
    assert loaded == {"node.toml": (True, {"kmsg", "sysfs"}), "central.toml": (True, {"kubernetes"})}


def test_it_lists_then_watches_and_lists_again_when_its_place_is_gone(cluster, monkeypatch):
    monkeypatch.setattr(kubernetes, "_PAGE", "2")
    for name in ("gpu1", "gpu2", "gpu3"):
        cluster.create(
            "/api/v1/nodes", {"metadata": {"name": name}, "status": {"capacity": {"nvidia.com/gpu": "8"}}}
        )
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
        assert (node.closed, node.marks, node.spare) == ("heeler: Xid 79", ("leased",), True)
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
    with Rig(cluster.settings.replace(f"{cluster.home}/token", "token")) as rig:
        with pytest.raises(HeelerError, match="401 Unauthorized"):
            rig.poll()
        assert rig.bodies == []

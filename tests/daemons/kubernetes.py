"""A real kube-apiserver and etcd on loopback, with the chart installed. Tests play the kubelets."""

import json
import shutil
import ssl
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tests.collect.rig import running
from tests.support.needs import need, until
from tools.kafka import free_ports

CHART = Path(__file__).parents[2] / "deploy/helm"
VALUES = ["--set=image=heeler.invalid/heeler,broker=kafka://broker.invalid:9092"]
PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
DEVICE_TAINTS = "--feature-gates=DRADeviceTaints=true"
JOB = "batch.kubernetes.io/job-name"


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
            "--service-cluster-ip-range=10.96.0.0/24 --disable-admission-plugins=ServiceAccount,TaintNodesByCondition "
            f"{DEVICE_TAINTS} --runtime-config=resource.k8s.io/v1alpha3=true"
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

    def patch(self, path, body, manager="kubectl"):
        headers, query = {"Content-Type": "application/merge-patch+json"}, {"fieldManager": manager}
        return self.http.patch(path, json=body, headers=headers, params=query).raise_for_status().json()

    def node(self, name):
        return self.http.get(f"{NODES}/{name}").json()

    def add_node(self, name, labels=None, taints=()):
        status = {"capacity": {"nvidia.com/gpu": "8"}, "nodeInfo": {"bootID": "first"}}
        status["conditions"] = [{"type": "Ready", "status": "True"}]
        # The server notes who sets each field only on an object that had some from the start, as a real node has.
        spec = {"providerID": f"rig://{name}", "taints": taints}
        self.create(NODES, {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status})

    def boot(self, name, ready=True, id=None):
        conditions = [{"type": "Ready", "status": "True" if ready else "Unknown"}]
        status = {"nodeInfo": {"bootID": id or str(uuid.uuid4())}, "conditions": conditions}
        self.patch(f"{NODES}/{name}/status", {"status": status})

    def add_pod(
        self,
        name,
        node="gpu1",
        job=None,
        started=None,
        grace=0,
        resource="nvidia.com/gpu",
        owner="StatefulSet",
    ):
        """There is no kubelet, so a pod runs once its status says so, and goes at once only with no grace."""
        container = {"name": "train", "image": "x", "env": [{"name": "KEY", "value": "hunter2"}]}
        container["resources"] = {"limits": {resource: "8"}}
        spec = {"nodeName": node, "terminationGracePeriodSeconds": grace, "containers": [container]}
        labels = {JOB: job} if job else {}
        metadata = {"name": name, "labels": labels, "annotations": {"template": "hunter2"}}
        if owner:
            controller = {"apiVersion": "apps/v1", "kind": owner, "name": job or name, "controller": True}
            metadata["ownerReferences"] = [{**controller, "uid": str(uuid.uuid4())}]
        self.create(PODS, {"metadata": metadata, "spec": spec})
        if started:
            self._run_pod(name, started)

    def _run_pod(self, name, started):
        status = {"phase": "Running", "startTime": f"{started:%Y-%m-%dT%H:%M:%SZ}"}
        status["conditions"] = [{"type": "Ready", "status": "True"}]
        self.patch(f"{PODS}/{name}/status", {"status": status})

    def _kubeconfig(self):
        cluster = {"server": self.url, "certificate-authority": str(self.cert)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": "admin-token"}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "admin"}}],
            "current-context": "rig",
        }
        (self.home / "kubeconfig").write_text(json.dumps(config))
        return self.home / "kubeconfig"

    @contextmanager
    def scheduler(self):
        """The real one. It serves nothing."""
        for node in self.http.get(NODES).json()["items"]:
            room = {"allocatable": {"pods": "110", "nvidia.com/gpu": "8"}}
            self.patch(f"{NODES}/{node['metadata']['name']}/status", {"status": room})
        flags = f"--kubeconfig={self._kubeconfig()} --leader-elect=false --secure-port=0 {DEVICE_TAINTS}"
        with running("kube-scheduler", *flags.split(), log=self.home / "scheduler.log"):
            yield

    @contextmanager
    def job_controller(self):
        """The real one. It serves nothing, and runs no other controller."""
        flags = f"--kubeconfig={self._kubeconfig()} --controllers=job --leader-elect=false --secure-port=0"
        with running("kube-controller-manager", *flags.split(), log=self.home / "controller.log"):
            try:
                yield
            finally:
                self.http.delete(JOBS, params={"propagationPolicy": "Background"}).raise_for_status()
        for name in self.pods():
            with suppress(httpx.HTTPStatusError):  # it has gone by itself
                self.patch(f"{PODS}/{name}", {"metadata": {"finalizers": None}})

    def add_job(self, name, pods, **spec):
        """An Indexed Job with the default limits, unless others are given."""
        container = {"name": "train", "image": "x", "resources": {"limits": {"nvidia.com/gpu": "8"}}}
        template = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]}
        spec |= {"completions": pods, "parallelism": pods, "completionMode": "Indexed"}
        self.create(JOBS, {"metadata": {"name": name}, "spec": {**spec, "template": {"spec": template}}})

    def job_status(self, name):
        return self.http.get(f"{JOBS}/{name}").json()["status"]

    def running(self):
        """The name of the pod that runs on each node."""
        pods = (
            pod for pod in self.http.get(PODS).json()["items"] if "deletionTimestamp" not in pod["metadata"]
        )
        return {pod["spec"]["nodeName"]: pod["metadata"]["name"] for pod in pods if "nodeName" in pod["spec"]}

    def schedule(self, started):
        """Play the scheduler and the kubelets."""
        busy, nodes = self.running(), self.http.get(NODES).json()["items"]
        open_nodes = [node for node in nodes if node["spec"].keys().isdisjoint(("unschedulable", "taints"))]
        free = [name for node in open_nodes if (name := node["metadata"]["name"]) not in busy]
        pending = [pod for pod in self.http.get(PODS).json()["items"] if "nodeName" not in pod["spec"]]
        for name, node in zip((pod["metadata"]["name"] for pod in pending), free, strict=False):
            self.create(f"{PODS}/{name}/binding", {"metadata": {"name": name}, "target": {"name": node}})
            self._run_pod(name, started)
        return self.running()

    def pods(self):
        return [pod["metadata"]["name"] for pod in self.http.get(PODS).json()["items"]]

    def budget(self, job, allowed):
        """Make or change the job's disruption budget, and play the controller that keeps its status."""
        spec = {"minAvailable": 1, "selector": {"matchLabels": {JOB: job}}}
        self.http.post(BUDGETS, json={"metadata": {"name": f"keep-{job}"}, "spec": spec})
        status = {
            "observedGeneration": 1,
            "disruptionsAllowed": allowed,
            "currentHealthy": 2,
            "expectedPods": 2,
        }
        self.patch(f"{BUDGETS}/keep-{job}/status", {"status": {**status, "desiredHealthy": 2 - allowed}})

    def empty(self):
        for path in (BUDGETS, PODS, NODES):
            self.http.delete(path, params={"gracePeriodSeconds": 0}).raise_for_status()

    def access(self, account, namespace="default"):
        """The keys that let Heeler in as that service account."""
        token = self.create(f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", {"spec": {}})
        (self.home / account).write_text(token["status"]["token"])
        return f'url = "{self.url}"\nca_file = "{self.cert}"\ntoken.file = "{self.home}/{account}"\n'

    @property
    def helm_environment(self):
        server = {"APISERVER": self.url, "CAFILE": str(self.cert), "TOKEN": "admin-token"}
        no_other = {"HOME": str(self.home), "KUBECONFIG": str(self.home / "none")}
        return no_other | {f"HELM_KUBE{name}": value for name, value in server.items()}

    def helm(self, *arguments):
        subprocess.run([shutil.which("helm"), *arguments], env=self.helm_environment, check=True, timeout=600)


@contextmanager
def started(home, tls):
    need(
        all(
            map(shutil.which, ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "helm"))
        ),
        "needs etcd, kube-apiserver and helm on PATH: conda-forge's etcd, kubernetes-server and kubernetes-helm",
    )
    with ExitStack() as stack:
        cluster = Cluster(home, tls, stack)
        cluster.helm("install", "heeler", CHART, *VALUES, "--set=act.enabled=true")
        yield cluster

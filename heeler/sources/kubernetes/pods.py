"""Kubernetes pods, as `kubectl get pods -A -o json` prints them. Those that stop together are one job."""

from collections import Counter, defaultdict
from fractions import Fraction
from functools import cached_property
from math import ceil
from typing import Any

from pydantic import Field

from heeler.errors import BadInput
from heeler.events.component import node_component
from heeler.events.constraints import Constraints
from heeler.events.facts import Job, Message, Queue
from heeler.events.job_failures import EvidenceLine, JobOutcome, RankEvent
from heeler.events.record import Time, plain
from heeler.sources.input import normalise
from heeler.sources.kubernetes import constraints, gpu_requests, nodes
from heeler.sources.kubernetes.constraints import Scheduling
from heeler.sources.kubernetes.gpu_requests import Claims
from heeler.sources.kubernetes.nodes import Part
from heeler.sources.reading import Reading
from heeler.sources.workload import job_hints
from heeler.topology import hostlist

_GPU = "nvidia.com/gpu"
# The widest owner first: a JobSet's pods also carry the label of their Job.
_OWNERS = (
    ("jobset.sigs.k8s.io/jobset-name",),
    ("leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"),
    ("training.kubeflow.org/job-name",),
    ("batch.kubernetes.io/job-name",),
)
_HINT = "heeler/"
_MOST_WAITING = 256  # kinds of request
_SERVICES = ("ReplicaSet", "ReplicationController", "DaemonSet")
_LEADER_WORKER_SET = "leaderworkerset.sigs.k8s.io/name"
_RUN_ONCE = ("Workflow", "TaskRun")  # Argo's and Tekton's, which by default do not make a pod again


class _Owner(Part):
    kind: str
    name: str
    controller: bool = False
    api_version: str = ""


class _Metadata(Part):
    name: str
    namespace: str = "default"
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    owner_references: tuple[_Owner, ...] = ()
    creation_timestamp: Time
    deletion_timestamp: Time | None = None


class _Resources(Part):
    limits: dict[str, str] = Field(default_factory=dict)


_MOST_NAMED = 2048  # pods of one job, so that it fits in a record
_ENDINGS: dict[str, JobOutcome] = {"DeadlineExceeded": "timed_out", "Preempting": "preempted"}


class _Container(Part):
    name: str = ""
    resources: _Resources = Field(default_factory=_Resources)
    restart_policy: str = ""  # "Always" on an init container that runs beside the others


class _Claim(Part):
    name: str
    resource_claim_name: str = ""


class _Spec(Scheduling):
    restart_policy: str = "Always"
    node_name: str = ""
    hostname: str = ""
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resource_claims: tuple[_Claim, ...] = ()
    scheduling_gates: tuple[Any, ...] = ()


class _Ending(Part):
    finished_at: Time | None = None
    reason: str = ""


class _State(Part):
    terminated: _Ending = Field(default_factory=_Ending)


class _ContainerStatus(Part):
    state: _State = Field(default_factory=_State)


class _Status(Part):
    phase: str = ""
    reason: str = ""
    message: str = ""
    start_time: Time | None = None
    pod_ip: str = Field(default="", alias="podIP")
    container_statuses: tuple[_ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[_Claim, ...] = ()


class KubePod(Part):
    metadata: _Metadata
    spec: _Spec
    status: _Status = Field(default_factory=_Status)

    @cached_property
    def limits(self) -> Counter[str]:
        """The GPU resources that the scheduler sets aside for the pod. Init containers run one at a time."""
        running, starting = Counter[str](), Counter[str]()
        for container in self.spec.init_containers:
            asked = running + gpu_requests.resources(container.resources.limits)
            running, starting = asked if container.restart_policy == "Always" else running, starting | asked
        for container in self.spec.containers:
            running += gpu_requests.resources(container.resources.limits)
        return running | starting

    @property
    def claims(self) -> list[tuple[str, str]]:
        """The namespace and name of each DRA claim. The status names those made from a template."""
        made = {claim.name: claim.resource_claim_name for claim in self.status.resource_claim_statuses}
        names = (claim.resource_claim_name or made.get(claim.name, "") for claim in self.spec.resource_claims)
        return [(self.metadata.namespace, name) for name in names]

    @property
    def gpus(self) -> int:
        return self.limits[_GPU]

    @property
    def holds_gpus(self) -> bool:
        """Whole GPUs, slices or DRA claims. A DaemonSet claims devices only to serve or watch them."""
        is_daemon = any(owner.kind == "DaemonSet" for owner in self.metadata.owner_references)
        return bool(self.limits or (self.spec.resource_claims and not is_daemon))

    @property
    def stays_on_node(self) -> bool:
        """Whether the pod is never evicted, as a DaemonSet's pod and a static pod are not."""
        return any(owner.kind in ("DaemonSet", "Node") for owner in self.metadata.owner_references)

    @property
    def waits_for_gpus(self) -> bool:
        return self.holds_gpus and not (self.spec.node_name or self.spec.scheduling_gates or self.ended)

    @property
    def controller(self) -> _Owner | None:
        return next((owner for owner in self.metadata.owner_references if owner.controller), None)

    @property
    def serves(self) -> bool:
        """Whether its controller keeps it running for good, as a Deployment's does."""
        controller = self.controller
        return _LEADER_WORKER_SET in self.metadata.labels or bool(controller and controller.kind in _SERVICES)

    @property
    def lost_if_stopped(self) -> str | None:
        if self.controller is None:
            return "it has no controller"
        kind = self.controller.kind
        return f"its {kind} may not start it again" if kind in _RUN_ONCE else None

    @property
    def host_name(self) -> str:
        """The name by which its processes know their machine."""
        return plain(self.spec.hostname or self.metadata.name, 253)

    @property
    def started(self) -> Time:
        return self.status.start_time or self.metadata.creation_timestamp

    @property
    def ended(self) -> Time | None:
        if self.status.phase not in ("Succeeded", "Failed"):
            return self.metadata.deletion_timestamp
        ends = (container.state.terminated.finished_at for container in self.status.container_statuses)
        return max(filter(None, ends), default=self.metadata.deletion_timestamp or self.started)

    @property
    def job(self) -> str:
        """The id of the pod's job. A Deployment's replicas do not stop together, so each is a job."""
        labels = self.metadata.labels
        labelled = ("-".join(labels[key] for key in keys) for keys in _OWNERS if labels.keys() >= set(keys))
        owned = (owner.name for owner in self.metadata.owner_references if owner.kind.endswith("Job"))
        return plain(
            f"{self.metadata.namespace}/{next(labelled, '') or next(owned, self.metadata.name)}", 253
        )


def recognises(value: Any) -> bool:
    return nodes.holds(value, "Pod")


def read(value: Any, reading: Reading) -> None:
    claims = gpu_requests.claimed(value, reading)
    jobs: dict[str, list[KubePod]] = defaultdict(list)
    waiting: set[Constraints] = set()
    for number, item in nodes.items(value, "Pod"):
        with reading.record(f"pod {number}", item):
            pod = KubePod.model_validate(item)
            if pod.holds_gpus and pod.spec.node_name:
                jobs[pod.job].append(pod)
                if pod.status.reason == "UnexpectedAdmissionError":
                    node, text = node_component(_host(pod.spec.node_name)), plain(pod.status.message)
                    reading.observe(Message(kind="pod_refused", component=node, text=text), pod.started)
            elif pod.waits_for_gpus:
                waiting.add(pod.spec.constraints)
    if waiting:
        reading.observe(Queue(source="kubernetes", waiting=tuple(sorted(waiting, key=repr)[:_MOST_WAITING])))
    for id, pods in jobs.items():
        with reading.record(f"job {id}", id):
            # Pods that failed and were replaced say nothing of the run that goes on.
            job = _job(id, [pod for pod in pods if not pod.ended] or pods, claims, reading)
            if job.gpus or job.uncounted:  # its claims may all be for other devices
                reading.observe(job)
                _observe_kills(id, pods, reading)


def _observe_kills(job: str, pods: list[KubePod], reading: Reading) -> None:
    for pod in pods:
        for ending in (container.state.terminated for container in pod.status.container_statuses):
            if ending.reason == "OOMKilled" and ending.finished_at:
                text = plain(f"A container of pod {pod.metadata.name} ended as OOMKilled.")
                evidence = EvidenceLine(path="the pod's status", text=text)
                event = RankEvent(
                    job=job, kind="out_of_memory", hosts=(pod.spec.node_name,), evidence=evidence
                )
                reading.observe(event, ending.finished_at)


def _job(id: str, pods: list[KubePod], claims: Claims, reading: Reading) -> Job:
    notes = {key: text for pod in pods for key, text in pod.metadata.annotations.items()}
    given = {key.removeprefix(_HINT): text for key, text in notes.items() if key.startswith(_HINT)}
    hinted, serves = job_hints.checked(given, reading, f"job {id}"), all(pod.serves for pod in pods)
    if serves and not (hinted.kind or hinted.checkpoint_every or hinted.checkpoint_signal):
        hinted = hinted.model_copy(update={"kind": "inference"})
    gpus = _gpus(pods, claims)
    return Job(
        id=id,
        nodes=hostlist.compress(_host(pod.spec.node_name) for pod in pods),
        gpus=ceil(gpus) if gpus else None,
        mig_gpus=float(gpus) if gpus and gpus.denominator > 1 else None,
        uncounted=gpus is None,
        pods=_nodes_of(pods) if 1 < len(pods) <= _MOST_NAMED else {},
        started=min(pod.started for pod in pods),
        ended=max(filter(None, (pod.ended for pod in pods)), default=None),
        ending=_ending(pods),
        endless=serves,
        lost_if_stopped=next(filter(None, (pod.lost_if_stopped for pod in pods)), None),
        tenant=plain(pods[0].metadata.namespace, 253) or None,
        hints=hinted,
        constraints=constraints.of_job((pod.spec.node_name, pod.spec.constraints) for pod in pods),
    )


def _nodes_of(pods: list[KubePod]) -> dict[str, str]:
    names = ((pod, (pod.host_name, *normalise.addresses([pod.status.pod_ip]))) for pod in pods)
    return {name: pod.spec.node_name for pod, own in names for name in own}


def _ending(pods: list[KubePod]) -> JobOutcome | None:
    """None until its pods have ended. Those that failed before the last one did were replaced."""
    last = max(pods, key=lambda pod: pod.ended or pod.started)
    if not last.ended:
        return None
    if last.status.phase != "Failed":
        return "completed" if last.status.phase == "Succeeded" else "cancelled"
    return _ENDINGS.get(last.status.reason, "crashed")


def _gpus(pods: list[KubePod], claims: Claims) -> Fraction | None:
    """The GPUs of all these pods, or None if the listing leaves some uncounted. Pods may share a claim."""
    limits = [gpu_requests.amount(name) for pod in pods for name in pod.limits]
    claimed = [claims.get(name) for name in {name for pod in pods for name in pod.claims}]
    if None in limits or None in claimed:
        return None
    counts = (count for pod in pods for count in pod.limits.values())
    limited = sum((each or 0) * count for each, count in zip(limits, counts, strict=True))
    return Fraction(limited + sum(filter(None, claimed)))


def _host(name: str) -> str:
    if "[" in name or hostlist.count(name) != 1 or not name.isprintable():
        raise BadInput(f"{name!r:.60} is not the name of a node")
    return name

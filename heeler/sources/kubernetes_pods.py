"""Kubernetes pods, as `kubectl get pods -A -o json` prints them. Those that stop together are one job."""

from collections import defaultdict
from typing import Any

from pydantic import Field

from heeler.errors import BadInput
from heeler.events.facts import Job
from heeler.events.record import Time, plain
from heeler.sources import hints, kubernetes
from heeler.sources.kubernetes import Part
from heeler.sources.reading import Reading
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


class _Owner(Part):
    kind: str
    name: str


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


class _Container(Part):
    resources: _Resources = Field(default_factory=_Resources)


class _Spec(Part):
    node_name: str = ""
    containers: tuple[_Container, ...] = ()


class _Ending(Part):
    finished_at: Time | None = None


class _State(Part):
    terminated: _Ending = Field(default_factory=_Ending)


class _ContainerStatus(Part):
    state: _State = Field(default_factory=_State)


class _Status(Part):
    phase: str = ""
    start_time: Time | None = None
    container_statuses: tuple[_ContainerStatus, ...] = ()


class Pod(Part):
    metadata: _Metadata
    spec: _Spec
    status: _Status = Field(default_factory=_Status)

    @property
    def gpus(self) -> int:
        return sum(int(container.resources.limits.get(_GPU, 0)) for container in self.spec.containers)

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
        """A Deployment's replicas do not stop together, so each is a job."""
        labels = self.metadata.labels
        labelled = ("-".join(labels[key] for key in keys) for keys in _OWNERS if labels.keys() >= set(keys))
        owned = (owner.name for owner in self.metadata.owner_references if owner.kind.endswith("Job"))
        return plain(
            f"{self.metadata.namespace}/{next(labelled, '') or next(owned, self.metadata.name)}", 253
        )


def recognises(value: Any) -> bool:
    return kubernetes.holds(value, "Pod")


def read(value: Any, reading: Reading) -> None:
    jobs: dict[str, list[Pod]] = defaultdict(list)
    for number, item in kubernetes.items(value, "Pod"):
        with reading.record(f"pod {number}", item):
            pod = Pod.model_validate(item)
            if pod.gpus and pod.spec.node_name:
                jobs[pod.job].append(pod)
    for id, pods in jobs.items():
        with reading.record(f"job {id}", id):
            # Pods that failed and were replaced say nothing of the run that goes on.
            pods = [pod for pod in pods if not pod.ended] or pods
            ended = max(filter(None, (pod.ended for pod in pods)), default=None)
            notes = {key: text for pod in pods for key, text in pod.metadata.annotations.items()}
            given = {key.removeprefix(_HINT): text for key, text in notes.items() if key.startswith(_HINT)}
            job = Job(
                id=id,
                nodes=hostlist.compress(_host(pod.spec.node_name) for pod in pods),
                gpus=sum(pod.gpus for pod in pods),
                started=min(pod.started for pod in pods),
                ended=ended,
                tenant=plain(pods[0].metadata.namespace, 253) or None,
                hints=hints.checked(given, reading, f"job {id}"),
            )
            reading.observe(job)


def _host(name: str) -> str:
    if "[" in name or hostlist.count(name) != 1 or not name.isprintable():
        raise BadInput(f"{name!r:.60} is not the name of a node")
    return name

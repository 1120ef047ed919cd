"""What evicting some pods would do to the Job, or other controller, that owns them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from heeler.connectors.kubernetes.api import Item, KubernetesApi
from heeler.sources.kubernetes.pods import KubePod

_DEFAULT_BACKOFF_LIMIT = 6
_EVICTED_EXITS = (137, 143)  # SIGKILL and SIGTERM
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"


class EvictionImpact(NamedTuple):
    retries: float  # left afterwards: below zero, the work has ended for good
    reason: str = ""


async def after_evicting(pods: Iterable[KubePod], api: KubernetesApi) -> EvictionImpact:
    """For the owner that would fare worst."""
    outlooks = [EvictionImpact(inf)]
    of_job: dict[tuple[str, str], list[KubePod]] = defaultdict(list)
    for pod in pods:
        owner, name = pod.controller, f"{pod.metadata.namespace}/{pod.metadata.name}"
        if owner is None or pod.lost_if_stopped:
            outlooks.append(
                EvictionImpact(-1, f"nothing would restart the pod {name}, as {pod.lost_if_stopped}")
            )
        elif owner.kind == "Job" and owner.api_version.startswith("batch/"):
            of_job[pod.metadata.namespace, owner.name].append(pod)
        elif pod.spec.restart_policy == "Never":
            outlooks.append(
                EvictionImpact(-1, f"its {owner.kind} may fail for good, as {name} is never restarted")
            )
    for (namespace, name), own in of_job.items():
        if job := await api.owner("batch/v1", "jobs", namespace, name):
            retries = _job_retries(job, own)
            if retries < 0:
                retries = await _set_retries(job, api)
            outlooks.append(EvictionImpact(retries, f"the Job {namespace}/{name} has no retry left for it"))
    return min(outlooks)


def _job_retries(job: Item, pods: Sequence[KubePod]) -> float:
    """The Job controller counts each evicted pod as a failure, unless the Job's policy says not to."""
    spec, status = job["spec"], job.get("status") or {}
    action = _failure_action((spec.get("podFailurePolicy") or {}).get("rules") or ())
    if action != "Count":
        return inf if action == "Ignore" else -1
    failed = status.get("failed", 0) + len((status.get("uncountedTerminatedPods") or {}).get("failed", ()))
    retries: float = spec.get("backoffLimit", _DEFAULT_BACKOFF_LIMIT) - failed - len(pods)
    if (per_index := spec.get("backoffLimitPerIndex")) is not None:
        counts = (int(pod.metadata.annotations.get(_INDEX_FAILURES, 0)) for pod in pods)
        retries = min(retries, per_index - max(counts) - 1)
    return retries


def _failure_action(rules: Iterable[Item]) -> str:
    """The action of the first rule that an evicted pod would match.

    Its exit code is not known until it has one.
    """
    for rule in rules:
        conditions = rule.get("onPodConditions") or ()
        if any(
            one["type"] == "DisruptionTarget" and one.get("status", "True") == "True" for one in conditions
        ):
            return str(rule["action"])
        if (codes := rule.get("onExitCodes")) and rule["action"] != "Ignore":
            listed = codes["operator"] == "In"
            if any((code in codes["values"]) == listed for code in _EVICTED_EXITS):
                return str(rule["action"])
    return "Count"


async def _set_retries(job: Item, api: KubernetesApi) -> float:
    """A JobSet makes all its Jobs again when one fails, up to a limit of its own."""
    metadata = job["metadata"]
    owner = next((one for one in metadata.get("ownerReferences") or () if one["kind"] == "JobSet"), None)
    found = owner and await api.owner(
        "jobset.x-k8s.io/v1alpha2", "jobsets", metadata["namespace"], owner["name"]
    )
    if not found:
        return -1
    policy, status = found["spec"].get("failurePolicy") or {}, found.get("status") or {}
    if any(rule["action"] == "FailJobSet" for rule in policy.get("rules") or ()):
        return -1
    return float(policy.get("maxRestarts", 0) - status.get("restartsCountTowardsMax", 0) - 1)

"""Evict one run of a job, as far as its disruption budgets allow, and never the pods that replace it.

If evicting all its pods would leave the job no retry, only those on the sick node go.
"""

from contextlib import suppress

from heeler.connectors import safe_names
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.kubernetes.api import Item, KubernetesApi
from heeler.connectors.kubernetes.owners import after_evicting
from heeler.connectors.scheduler import RUN_IS_OVER, STOPPED
from heeler.errors import HeelerError
from heeler.events.effects import Task
from heeler.events.record import digest
from heeler.sources.kubernetes.pods import KubePod

MOVING = "heeler/moving-"
_UID_CHARACTERS = 8  # so that 25,000 pods fit in the 256 KiB that a node's annotations may take


Listed = tuple[Item, KubePod]


def run_of(task: Task, pods: list[Listed]) -> list[Listed]:
    """The job's pods, if they are still the run that the task means. It is dated as the reader dates it."""
    live = [(item, pod) for item, pod in pods if pod.spec.node_name and not pod.ended]
    started = min((pod.started for _, pod in live if pod.holds_gpus), default=None)
    return live if started and started == task.started else []


async def evict_others(api: KubernetesApi, task: Task, may_act: MayAct) -> Report | None:
    """Evict the pods that hold no GPU from a node that is to be rebooted, once its jobs are leaving."""
    listed = await api.pods(node=safe_names.node(task))
    pods = [(item, pod) for item, pod in listed if not pod.ended and not pod.stays_on_node]
    if not pods or any(pod.holds_gpus for _, pod in pods):
        return None
    impact = await after_evicting((pod for _, pod in pods), api)
    if impact.retries < 0:
        return Report("blocked", f"{impact.reason}: move it or delete it yourself")
    for item, _ in pods:
        if not await may_act():
            return STOPPED
        if refusal := await api.evict(item, rehearsal=False):
            return Report("blocked", refusal)
    return Report("blocked", f"it waits for the other pods of {task.node} to end")


class Eviction:
    """Once a pod has gone, the rest cannot be told from replacements. So they are first noted on the node."""

    def __init__(self, api: KubernetesApi, task: Task, may_act: MayAct) -> None:
        self._api, self._task, self._may_act = api, task, may_act
        self._node, self._job = safe_names.node(task), safe_names.job(task)
        self._note = MOVING + digest(self._job, task.started)

    async def carry_out(self) -> Report:
        noted = ((await self._api.node(self._node))["metadata"].get("annotations") or {}).get(self._note)
        listed = await self._api.pods(job=self._job)
        if noted:
            uids = set(noted.split())
            chosen = [(item, pod) for item, pod in listed if _uid(item) in uids and not pod.ended]
        elif not (chosen := run_of(self._task, listed)):
            return RUN_IS_OVER
        elif (await after_evicting((pod for _, pod in chosen), self._api)).retries < 1:
            chosen = [(item, pod) for item, pod in chosen if pod.spec.node_name == self._node]
        impact = await after_evicting((pod for _, pod in chosen), self._api)
        if impact.retries < 0 and not self._task.may_lose_work:
            return Report("failed", f"nothing was evicted, since {impact.reason}")
        # Where a budget lets only some go, the pods on the sick node are the ones that matter.
        pods = sorted((item for item, _ in chosen), key=lambda pod: pod["spec"]["nodeName"] != self._node)
        if not await self._may_act():  # asked now, since rehearsing a large job may outlast a fresh claim
            return STOPPED
        for pod in pods:
            if refusal := await self._api.evict(pod, rehearsal=True):
                return Report("blocked", refusal)
        for gone, pod in enumerate(pods):
            if not await self._may_act():
                return STOPPED
            if not noted and not gone:
                await self._write_note(" ".join(map(_uid, pods)))
            if refusal := await self._api.evict(pod, rehearsal=False):
                return Report("blocked", f"{refusal} ({gone} of {len(pods)} pods have been evicted)")
        with suppress(HeelerError):  # the release takes off what is left
            await self._write_note(None)
        return Report("done", "evicted")

    async def _write_note(self, text: str | None) -> None:
        if not await self._api.patch_node(self._node, {"metadata": {"annotations": {self._note: text}}}):
            raise HeelerError(f"{self._node} could not be given the list of pods to evict")


def _uid(pod: Item) -> str:
    return str(pod["metadata"]["uid"][:_UID_CHARACTERS])

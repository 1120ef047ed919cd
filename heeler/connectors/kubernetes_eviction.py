"""Evict one run of a job, as far as its disruption budgets allow, and never the pods that replace it."""

from contextlib import suppress

from heeler.connectors import names
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.kubernetes_api import Api, Item
from heeler.connectors.scheduler import RUN_IS_OVER, STOPPED
from heeler.errors import HeelerError
from heeler.events.effects import Task
from heeler.events.record import digest
from heeler.sources.kubernetes_pods import Pod

MOVING = "heeler/moving-"
_UID_CHARACTERS = 8  # so that 25,000 pods fit in the 256 KiB that a node's annotations may take


def run_of(task: Task, pods: list[tuple[Item, Pod]]) -> list[Item]:
    """The job's pods, if they are still the run that the task means. It is dated as the reader dates it."""
    live = [(item, pod) for item, pod in pods if pod.spec.node_name and not pod.ended]
    started = min((pod.started for _, pod in live if pod.gpus), default=None)
    return [item for item, _ in live] if started and started == task.started else []


class Eviction:
    """Once a pod has gone, the rest cannot be told from replacements. So they are first noted on the node."""

    def __init__(self, api: Api, task: Task, may_act: MayAct) -> None:
        self._api, self._task, self._may_act = api, task, may_act
        self._node, self._job = names.node(task), names.job(task)
        self._note = MOVING + digest(self._job, task.started)

    async def carry_out(self) -> Report:
        noted = ((await self._api.node(self._node))["metadata"].get("annotations") or {}).get(self._note)
        listed = await self._api.pods(job=self._job)
        if noted:
            uids = set(noted.split())
            pods = [item for item, pod in listed if _uid(item) in uids and not pod.ended]
        elif not (pods := run_of(self._task, listed)):
            return RUN_IS_OVER
        # Where a budget lets only some go, the pods on the sick node are the ones that matter.
        pods.sort(key=lambda pod: pod["spec"]["nodeName"] != self._node)
        if not await self._may_act():  # asked now, since rehearsing a large job may outlast a fresh claim
            return STOPPED
        for pod in pods:
            if refusal := await self._api.evict(pod, rehearsal=True):
                return Report("blocked", refusal)
        # The last leave covers them all: the owner withdraws the task once the sick node's pods have gone.
        if not await self._may_act():
            return STOPPED
        if not noted:
            await self._write_note(" ".join(map(_uid, pods)))
        for gone, pod in enumerate(pods):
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

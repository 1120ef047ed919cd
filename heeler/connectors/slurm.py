"""Act on Slurm through its own commands, one node or job a call.

Slurm has no compare-and-set, and a second drain replaces the first one's reason. So each change follows a
read, and is read back.
"""

import asyncio
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_exponential

from heeler.clients import subprocesses
from heeler.connectors import safe_names, scheduler, slurm_placement
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.scheduler import RUN_IS_OVER, STOPPED, Occupant, SchedulerView
from heeler.connectors.settings import SlurmConnectorSettings
from heeler.errors import HeelerError
from heeler.events.effects import Task
from heeler.sources.slurm import scontrol_text
from heeler.topology import hostlist

_JOB = re.compile(r"[1-9][0-9]{0,9}(?:[_+][0-9]{1,10})?")
_JOB_FIELDS = "JobID:|,JobArrayID:|,State:|,StartTime:|,Requeue:|,BatchFlag:|,RestartCnt:|,Reason:"
_SILENT = re.compile(r"NOT_RESPONDING|REBOOT_ISSUED|POWERED_DOWN|POWERING|UNKNOWN|FUTURE|\*")
_BEGIN_DELAY = 120  # seconds for which Slurm holds back a job that has been requeued


class _Job(NamedTuple):
    id: str
    name: str  # with its place in an array, since an array's last task has the id of the whole
    state: str
    started: str
    requeue: str
    batch: str
    restarts: str
    reason: str

    def is_run(self, task: Task) -> bool:
        running = self.state in ("RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING", "SIGNALING")
        return running and task.started is not None and _time(self.started) == task.started


class SlurmConnector:
    kinds = scheduler.KINDS | {"checkpoint", "reserve", "unreserve"}

    def __init__(self, settings: SlurmConnectorSettings) -> None:
        self._settings = settings
        self._editing = asyncio.Lock()  # a list of features or of nodes is read, and then written whole

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        match task.kind:
            case "contain":
                return await self._contain(task, may_act)
            case "release":
                return await self._release(task, may_act)
            case "move_job":
                return await self._requeue(task, may_act)
            case "checkpoint":
                return await self._signal(task, may_act)
            case "reserve" | "unreserve":
                return await slurm_placement.reserve(task, self._run, may_act)
        async with self._editing:
            if task.kind in ("free_spare", "keep_spare"):
                return await self._reserve(task, may_act)
            feature = f"heeler_{safe_names.mark(task)}"
            report = await self._feature(node := safe_names.node(task), feature, task.kind == "mark", may_act)
            return report if report is STOPPED else await self._weigh(node, may_act) or report

    async def check(self) -> str:
        configuration = await self._run("scontrol", "show", "config")
        said = dict(re.findall(r"^(\w+) += (\S+)", configuration, re.MULTILINE))
        if self._settings.reservation:
            await self._reserved()
        return f"Slurm {said.get('SLURM_VERSION')} answers for {said.get('ClusterName')}"

    async def close(self) -> None:
        pass

    async def look(self, node: str) -> SchedulerView:
        record = await self._record(node)
        fields = scontrol_text.fields_of(record)
        shown, booted = scontrol_text.node(record), _time(fields.get("BootTime", ""))
        boot = f"{booted.timestamp():.0f}" if booted else None
        state = fields["State"]
        return SchedulerView(
            shown.cordon_reason, not _SILENT.search(state), boot, shown.marks, booted, "INVALID_REG" in state
        )

    async def evict_others(self, task: Task, may_act: MayAct) -> None:
        """Do nothing: every job counts as an occupant, and the plan has requeued them all."""

    async def occupants(self, task: Task) -> list[Occupant]:
        node = safe_names.node(task)
        listed = await self._run("squeue", "--all", "--noheader", f"--nodelist={node}", "--format=%A %T")
        jobs = (line.split() for line in listed.splitlines())
        return [Occupant(f"job {id}", state == "COMPLETING") for id, state in jobs]

    async def is_running(self, task: Task) -> bool:
        job = await self._job(task)
        return job is not None and job.is_run(task)

    async def _contain(self, task: Task, may_act: MayAct) -> Report:
        look = await self.look(node := safe_names.node(task))
        if look.cordon_reason is not None:
            return look.foreign(task) or Report("needless", "Heeler has drained it already", look.boot)
        if refusal := look.off_limits(task):
            return refusal
        if not await may_act():
            return STOPPED
        await self._update(f"nodename={node}", "state=drain", f"reason={scheduler.reason(task)}")
        look = await self.look(node)
        if look.cordon_reason is None:
            return Report("overruled", "", look.boot)
        return look.foreign(task) or Report("done", "drained", look.boot)

    async def _release(self, task: Task, may_act: MayAct) -> Report:
        look = await self.look(node := safe_names.node(task))
        if not look.is_ours(task):
            return look.foreign(task) or Report("needless", "it is not cordoned", look.boot)
        if refusal := look.off_limits(task):
            return refusal
        if not await may_act():
            return STOPPED
        await self._update(f"nodename={node}", "state=resume")
        if (look := await self.look(node)).is_ours(task):
            raise HeelerError(f"{node} is still drained after it was resumed")
        return Report("done", "resumed", look.boot)

    async def _requeue(self, task: Task, may_act: MayAct) -> Report:
        if not (job := await self._job(task)):
            return RUN_IS_OVER
        if not job.is_run(task):
            if not task.unsettled or job.restarts == "0":
                return RUN_IS_OVER
            if not await may_act():
                return STOPPED
            return Report("done", "requeued") if await self._hasten(task) else RUN_IS_OVER
        lost = job.batch == "0" or job.requeue == "0"
        if lost and not task.may_lose_work:
            why = "is interactive" if job.batch == "0" else "was submitted with --no-requeue"
            return Report("failed", f"job {job.id} {why}, so Slurm cannot requeue it")
        if not await may_act():
            return STOPPED
        whole = job.name.partition("+")[0]  # the parts of a heterogeneous job stop together
        if lost:
            await self._run("scancel", whole)
            return Report("done", "cancelled, since Slurm cannot requeue it")
        await self._run("scontrol", "requeue", whole)
        # Leave is not asked again: the owner withdraws the task as soon as it hears that the run has ended.
        with suppress(HeelerError):
            if await self._hasten(task):
                return Report("done", "requeued")
        return Report("done", "requeued, to start when Slurm lets it")

    async def _hasten(self, task: Task) -> bool:
        """Cut the delay that Slurm gives a requeued job.

        Slurm sets the job's begin time once it has left its nodes, so it cannot be lifted sooner.
        """
        parts: list[_Job] = await AsyncRetrying(
            retry=retry_if_result(lambda parts: any(part.state == "COMPLETING" for part in parts)),
            wait=wait_exponential(0.25, max=5, exp_base=1.5),
            stop=stop_after_delay(_BEGIN_DELAY),
            retry_error_callback=lambda _: [],
        )(self._parts, task)
        if not parts or any(part.state != "PENDING" or "Held" in part.reason for part in parts):
            return False
        for part in parts:
            # Not at once: runs, and the credentials that launch them, are told apart by their second.
            await self._update(f"jobid={part.name}", "starttime=now+2")
        return True

    async def _signal(self, task: Task, may_act: MayAct) -> Report:
        signal, to_shell = safe_names.signal(task)
        if not (job := await self._job(task)) or not job.is_run(task):
            return RUN_IS_OVER
        if not await may_act():
            return STOPPED
        await self._run("scancel", f"--signal={signal}", *(["--batch"] if to_shell else []), job.name)
        return Report("done", f"sent {signal}")

    async def _feature(self, node: str, feature: str, wanted: bool, may_act: MayAct) -> Report:
        fields, changes = scontrol_text.fields_of(await self._record(node)), []
        # An active feature must be an available one at every moment.
        for key in ("AvailableFeatures", "ActiveFeatures")[:: 1 if wanted else -1]:
            features = [one for one in fields.get(key, "").split(",") if one]
            if (feature in features) != wanted:
                others = [one for one in features if one != feature]
                changes.append(f"{key}={','.join(others + ([feature] if wanted else []))}")
        for change in changes:
            if not await may_act():
                return STOPPED
            await self._update(f"nodename={node}", change)
        return Report(
            "done" if changes else "needless", f"it has {'the' if wanted else 'no'} feature {feature}"
        )

    async def _weigh(self, node: str, may_act: MayAct) -> Report | None:
        """Slurm uses the lightest nodes first. A weight that the site has set since stays as it is."""
        fields = scontrol_text.fields_of(await self._record(node))
        features, weight = fields.get("AvailableFeatures", "").split(","), int(fields.get("Weight", 1))
        is_marked = bool(self._settings.weight) and not set(features).isdisjoint(slurm_placement.MARKS)
        saved = slurm_placement.saved_weight(features)
        if not (is_marked or saved):
            return None
        feature, own, heavier = saved or slurm_placement.to_save(weight, self._settings.weight)
        if is_marked and await self._feature(node, feature, True, may_act) is STOPPED:
            return STOPPED
        before, after = (own, heavier) if is_marked else (heavier, own)
        if weight == before:
            if not await may_act():
                return STOPPED
            await self._update(f"nodename={node}", f"weight={after}")
        return (
            STOPPED
            if not is_marked and await self._feature(node, feature, False, may_act) is STOPPED
            else None
        )

    async def _reserve(self, task: Task, may_act: MayAct) -> Report:
        """The feature `spare` goes with the reservation, since it is how the readers know a spare."""
        node, wanted = safe_names.node(task), task.kind == "keep_spare"
        if not (name := self._settings.reservation):
            return Report("needless", "there is no reservation of spares (act.slurm.reservation)")
        reserved = await self._reserved()
        if node not in reserved and not wanted:
            swapped = task.unsettled and task.replaces in reserved
            return Report("done" if swapped else "needless", f"it is not in the reservation {name}")
        changes = [f"nodes={hostlist.compress(reserved ^ {node})}"]
        if reserved == {node} and not wanted:
            # Slurm fills an empty reservation with any node, so the node that this one replaces becomes
            # the spare at once, job and all.
            changes = [f"nodes={safe_names.replaced(task)}", "flags+=ignore_jobs"]
            if await self._feature(safe_names.replaced(task), "spare", True, may_act) is STOPPED:
                return STOPPED
        featured = await self._feature(node, "spare", wanted, may_act)
        if featured is STOPPED or (node in reserved and wanted):
            return featured
        if not await may_act():
            return STOPPED
        await self._update(f"reservationname={name}", *changes)
        if (node in await self._reserved()) != wanted:
            raise HeelerError(f"Slurm did not change the nodes of the reservation {name}")
        return Report("done", f"it is {'in' if wanted else 'out of'} the reservation {name}")

    async def _reserved(self) -> set[str]:
        record = await self._run("scontrol", "show", "reservation", self._settings.reservation or "")
        return set(hostlist.expand(scontrol_text.fields_of(record).get("Nodes", "")))

    async def _record(self, node: str) -> str:
        """The node's record as text, which every release prints for one node alone."""
        record = await self._run("scontrol", "--all", "show", "node", node)
        if not record.startswith(f"NodeName={node} ") or "\nNodeName=" in record:
            raise HeelerError(f"to Slurm, {node} is not the name of one node, so nothing was sent")
        return record

    async def _job(self, task: Task) -> _Job | None:
        return next(iter(await self._parts(task)), None)

    async def _parts(self, task: Task) -> list[_Job]:
        """The job, and then its other parts if it is heterogeneous."""
        id = safe_names.matched(_JOB, task.job, "the id of one Slurm job")[0]
        try:
            listed = await self._run(
                "squeue", "--all", "--noheader", "--states=all", f"--jobs={id}", f"--Format={_JOB_FIELDS}"
            )
        except HeelerError as error:
            if "Invalid job id" in str(error):  # it ended more than MinJobAge ago
                return []
            raise
        jobs = (_Job(*line.split("|", len(_Job._fields) - 1)) for line in listed.splitlines())
        parts = (job for job in jobs if id in (job.id, job.name, job.name.partition("+")[0]))
        return sorted(parts, key=lambda job: id not in (job.id, job.name))

    async def _update(self, *arguments: str) -> None:
        await self._run("scontrol", "update", *arguments)

    async def _run(self, *command: str) -> str:
        # A user's own defaults would hide jobs from squeue, and the node would be rebooted under them.
        env = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))}
        env["SLURM_TIME_FORMAT"] = "%s"
        finished = await subprocesses.run((*self._settings.prefix, *command), self._settings.timeout, env=env)
        return finished.checked().decode(errors="replace")


def _time(text: str) -> datetime | None:
    """Seconds since 1970, or local time where a prefix such as sudo has dropped SLURM_TIME_FORMAT."""
    with suppress(ValueError):
        at = datetime.fromtimestamp(int(text), UTC) if text.isdecimal() else datetime.fromisoformat(text)
        return at.astimezone(UTC)
    return None

"""The world in the place of Heeler's connectors, and of the people whom it asks."""

from collections.abc import Callable
from itertools import count

from heeler.agents.owner import Output, Owner
from heeler.events.commands import Answer, Handback
from heeler.events.effects import Claim, Effect, Outcome, Result, Task, Treatment
from heeler.events.facts import OUR_REASON
from heeler.events.inbox import InboxRecord
from heeler.events.incidents import Incident
from heeler.sim.adapter import texts
from heeler.sim.adapter.clock import when
from heeler.sim.adapter.intake import Intake
from heeler.sim.adapter.slurm_json import timestamp
from heeler.sim.controls import Controls, Remedy
from heeler.sim.hardware import Process
from heeler.sim.observations import ListedRun

_REMEDIES: dict[str, Remedy] = {
    "reset_gpu": "reset",
    "reset_nic": "reset",
    "reboot": "reboot",
    "diagnose": "diagnose",
    "validate": "validate",
}
_PERSON = "on-call"


class SimulatedConnectors:
    def __init__(
        self,
        controls: Controls,
        owner: Owner,
        tell: Callable[[InboxRecord], None],
        look: Callable[[str], None],
        intake: Intake,
    ) -> None:
        self._controls, self._env, self._owner = controls, controls.env, owner
        self._tell, self._look, self._intake = tell, look, intake
        self._ids = (f"sim-{number}" for number in count(1))
        self._working: set[tuple[str, str]] = set()
        self._occupied: set[str] = set()  # nodes in the middle of a remedy

    def see(self, output: Output) -> None:
        match output:
            case Effect(state="requested" | "timed_out"):
                self._begin("task", output.id, self._work)
            case Incident(approval=approval) if approval and self._question(output.id):
                self._begin("question", output.id, self._approve)
            case Treatment(state="stuck"):
                self._begin("stuck", output.node, self._unstick)

    def _begin(self, kind: str, id: str, process: Callable[[str], Process]) -> None:
        def once() -> Process:
            yield from process(id)
            self._working.discard((kind, id))

        if (kind, id) not in self._working:
            self._working.add((kind, id))
            self._env.process(once())

    def _work(self, id: str) -> Process:
        owner, limits = self._owner, self._owner.policy.execution
        while (task_state := owner.task(id)) and task_state.wanted and not task_state.result:
            claim, now = next(self._ids), when(self._env.now)
            if owner.may_claim(task_state, now):
                turn = task_state.turn + 1
                self._tell(Claim(cluster=owner.cluster, time=now, id=claim, task=id, turn=turn, worker="sim"))
            if (claimed := owner.task(id)) and claimed.claim == claim:
                result, detail = yield from self._perform(task_state.task)
                now = when(self._env.now)
                self._tell(
                    Outcome(
                        cluster=owner.cluster, time=now, task=id, claim=claim, result=result, detail=detail
                    )
                )
                if result != "blocked":
                    return
            yield self._env.timeout(limits.retry_after.total_seconds())

    def _perform(self, task: Task) -> Process:
        controls, node = self._controls, task.node or ""
        yield self._env.timeout(1)
        if task.kind == "hold_rollout":
            controls.hold_rollout()
        if task.kind == "probe":
            yield from self._probe(task, node)
        if task.kind in ("notify", "hold_rollout", "save_evidence", "probe"):
            return "done", ""
        if task.kind in ("replace", "test_pairs"):  # a ticket gets a new host; a failed job keeps its nodes
            return "unsupported", ""
        cordon_reason = controls.cordon_reason(node)
        ours = cordon_reason is not None and cordon_reason.startswith(OUR_REASON)
        guarded = task.kind in (*_REMEDIES, "ticket", "move_job", "checkpoint")
        if not ours and (guarded or (cordon_reason is not None and task.kind in ("contain", "release"))):
            return "overruled", cordon_reason or ""
        if task.kind in (*_REMEDIES, "ticket", "release") and node in self._occupied:
            return "blocked", "it is in the middle of a remedy"
        if task.kind in (*_REMEDIES, "ticket") and controls.run_on(node):
            return "blocked", "it still runs a job"
        if task.kind not in _REMEDIES:
            return self._do(task, node), ""
        self._look(node)
        well = yield from self._treat(node, _REMEDIES[task.kind])
        # A reboot succeeds if the host comes back, whatever has become of its GPUs.
        return ("done", "") if well or task.kind == "reboot" else ("failed", "a GPU is not well")

    def _do(self, task: Task, node: str) -> Result:
        controls, run = self._controls, self._controls.run_on(node)
        match task.kind:
            case "contain":
                return "done" if controls.cordon(node, task.reason) else "needless"
            case "release" if (controls.cordon_reason(node) or "").startswith(OUR_REASON):
                controls.uncordon(node)
            case "mark" | "unmark":
                controls.mark(node, task.mark or "", task.kind == "mark")
            case "power_cap" | "uncap":
                controls.cap(node, task.kind == "power_cap")
            case "move_job" | "checkpoint" if run and _is_about(task, run):
                (controls.requeue if task.kind == "move_job" else controls.ask_to_checkpoint)(node)
            case "ticket":
                self._env.process(self._repair(node))
            case "free_spare":
                return "done" if controls.free_spare(node) else "needless"
            case _:
                return "needless"
        return "done"

    def _probe(self, task: Task, node: str) -> Process:
        odd = yield from self._controls.take_stacks(node)
        if (run := self._controls.run_on(node)) and run.job == task.job:
            self._intake.post_output(task, "".join(texts.stacks(run, odd)))

    def _treat(self, node: str, remedy: Remedy) -> Process:
        self._occupied.add(node)
        well = yield from self._controls.treat(node, remedy)
        self._occupied.discard(node)
        return well

    def _repair(self, node: str) -> Process:
        yield from self._treat(node, "repair")
        self._hand_back(node)

    def _question(self, id: str) -> Incident | None:
        incident = self._owner.incident(id)
        approval = incident.approval if incident and incident.status == "open" else None
        return incident if approval and approval.answer is None else None

    def _approve(self, id: str) -> Process:
        """The approver takes a while, and agrees to all but taking a node out of the staff's hands."""
        if asked := self._question(id):
            yield from self._controls.ask_a_person(asked.cause.component.node or "", "approve")
        if asked := self._question(id):
            reasons = map(self._controls.cordon_reason, asked.decision.nodes)
            free = any(reason is None or reason.startswith(OUR_REASON) for reason in reasons)
            self._command(
                Answer, incident=id, revision=asked.revision, approve=free or not asked.decision.nodes
            )

    def _unstick(self, node: str) -> Process:
        yield from self._controls.ask_a_person(node, "unstick")
        status = self._owner.node_statuses().get(node)
        if status and status.treatment and status.treatment.state == "stuck":
            self._hand_back(node)

    def _hand_back(self, node: str) -> None:
        self._command(Handback, node=node, done=True)

    def _command(self, kind: type[Answer | Handback], **fields: object) -> None:
        given = {"id": next(self._ids), "by": _PERSON, "via": "api", **fields}
        self._tell(
            kind.model_validate({"cluster": self._owner.cluster, "time": when(self._env.now), **given})
        )


def _is_about(task: Task, run: ListedRun) -> bool:
    return (task.job, task.started and task.started.timestamp()) == (run.job, timestamp(run.started))

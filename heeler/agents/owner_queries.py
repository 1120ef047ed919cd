"""What the console, the commands and the task runner may ask of a cluster's owner."""

from datetime import datetime
from typing import NamedTuple

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.correlate.pipeline import correlate
from heeler.agents.decide.budget import Budget, Use
from heeler.agents.execute.clearance import objection
from heeler.agents.execute.step_context import remedies_in_progress
from heeler.agents.execute.task_queue import may_claim
from heeler.agents.history import repair_times
from heeler.agents.history.avoid import Avoided, avoid
from heeler.agents.history.risk_ranking import Ranking, rank
from heeler.agents.history.unexplained import TemplateIndex, Unexplained
from heeler.agents.state.rows import Attempt, PastFault, Repair, StepTime, TaskState
from heeler.agents.state.store import ONLY, State
from heeler.agents.state.stored_policy import stored_policy
from heeler.agents.state.tick_context import TickContext
from heeler.agents.state.writers import pace_records
from heeler.events.commands import Memo, Silence
from heeler.events.effects import Treatment
from heeler.events.facts import Job
from heeler.events.inbox import (
    Configuration,
)
from heeler.events.incidents import Incident
from heeler.events.job_failures import FailedJob
from heeler.policies.policy import Policy, packaged_policy
from heeler.topology.fleet import Fleet


class NodeStatus(NamedTuple):
    """A node that Heeler is at work on."""

    cordoned: bool
    when: str  # its work is to leave
    treatment: Treatment | None  # as last published


class OwnerQueries:
    """No query changes anything."""

    def __init__(self, state: State, fleet: Fleet) -> None:
        self._state, self.fleet = state, fleet
        self._policy: Policy | None = None

    @property
    def configuration(self) -> Configuration | None:
        return self._state.configuration.get(ONLY)

    @property
    def policy(self) -> Policy:
        if self._policy is None:
            self._policy = (
                stored_policy(self.configuration, self._state.retired)
                if self.configuration
                else packaged_policy()
            )
        return self._policy

    @property
    def paused_by(self) -> str | None:
        return self._state.pause.by if self._state.pause else None

    def incidents(self) -> list[Incident]:
        """The open incidents and those that have closed lately, by id."""
        return [published.incident for published in self._state.incidents.values()]

    def incident(self, id: str) -> Incident | None:
        published = self._state.incidents.get(id)
        return published.incident if published else None

    def memos(self) -> list[Memo]:
        return list(self._state.memos.values())

    def node_statuses(self) -> dict[str, NodeStatus]:
        remediations = self._state.remediations.items()
        return {
            node: NodeStatus(one.cordoned_at is not None, one.when, one.shown) for node, one in remediations
        }

    def attempts_on(self, node: str) -> list[Attempt]:
        """The remedies that the node has had, the oldest first."""
        return sorted(self._state.attempts_on[node], key=lambda attempt: attempt.ended)

    def budget_use(self, now: datetime) -> Use:
        return Budget(self._context(now)).use

    def task(self, id: str) -> TaskState | None:
        return self._state.tasks.get(id)

    def may_claim(self, task: TaskState, now: datetime) -> bool:
        return may_claim(task, self._context(now))

    def claimable_tasks(self, now: datetime) -> list[TaskState]:
        """The oldest first."""
        context = self._context(now)
        claimable = (one for one in self._state.tasks.values() if may_claim(one, context))
        return sorted(claimable, key=lambda one: (one.changed, one.task.id))

    def claim_expiry(self, task: str, claim: str, begun: bool, now: datetime) -> datetime | None:
        """When a claim may be taken over. None if its task may make no further change."""
        held = self.task(task)
        if not (held and held.claimed and held.claim == claim) or objection(held, self._context(now), begun):
            return None
        return held.claimed + self.policy.execution.claim

    def diagnose(self, now: datetime) -> tuple[list[Diagnosis], list[EnrichedFinding]]:
        """What the evidence comes to, settled or not, and the findings left over."""
        return correlate(self._state, self.fleet, self.policy, now, remedies_in_progress(self._state, now))

    def ranking(self, now: datetime) -> Ranking:
        """The nodes and GPUs that are likeliest to fail again."""
        diagnoses, _ = self.diagnose(now)
        return rank(self._state, self.fleet, self.policy, diagnoses, now)

    def avoid(self, gpus: int, hours: float, now: datetime) -> list[Avoided]:
        """The nodes that such a job should stay off."""
        return avoid(gpus, hours, self.diagnose(now)[0], self._context(now))

    def silences(self) -> list[Silence]:
        """Those that are to come, hold now, or have ended lately."""
        return sorted(self._state.silences.values(), key=lambda one: (one.end, one.id))

    def repairs(self) -> list[Repair]:
        """Those under way and the last year's, the latest first."""
        return sorted(self._state.repairs.values(), key=lambda one: (one.opened, one.node), reverse=True)

    def repair_hours(self) -> float | None:
        """The mean of the latest repairs, once there have been a few."""
        return repair_times.mean_hours(self._state)

    def step_times(self, job: Job) -> list[StepTime]:
        """Those that the site reported, or the job's own tenant."""
        keys = {pace_records.key(id, by) for id in (job.id, job.alias) if id for by in (None, job.tenant)}
        records = filter(None, map(self._state.paces.get, keys))
        return sorted((one for record in records for one in record.steps), key=lambda one: one.time)

    def marks_on(self, node: str) -> list[str]:
        return [
            kind for kind in ("probation", "restricted", "power_cap") if f"{kind}/{node}" in self._state.marks
        ]

    def faults_of_gpu(self, identity: str) -> list[PastFault]:
        """Those of its incidents that have closed."""
        return self._state.past_faults_of_part[identity]

    def unexplained(self, since: datetime | None = None, node: str | None = None) -> list[Unexplained]:
        """The templates of the error lines that no rule takes, those that matter most first."""
        return TemplateIndex(self._state, self.fleet, self.policy).ranked(since, node)

    def job_ending(self, job: str) -> FailedJob | None:
        """The last that the job's own output has shown of its end, whether or not that was a fault."""
        findings = (one.finding for one in self._state.evidence.values())
        own = [(one.time, one.failure) for one in findings if one.failure and one.failure.job == job]
        if not own:
            return None
        time, last = max(own, key=lambda pair: pair[0])
        return FailedJob(
            job=job, outcome=last.outcome, time=time, summary=last.summary, evidence=last.evidence
        )

    def _context(self, now: datetime) -> TickContext:
        return TickContext(self._state, self.fleet, self.policy, now)

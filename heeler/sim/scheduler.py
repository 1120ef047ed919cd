"""The simulated scheduler. A job that has stopped keeps its good nodes, and is first in line for more."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Protocol

from simpy import Environment

from heeler.sim.accounts import Accounts
from heeler.sim.jobs import Clues, Phase, SimulatedJob
from heeler.sim.observations import (
    Habits,
    ListedRun,
    Listener,
    PaceChange,
    Resumed,
    Stalled,
    TimedOut,
    Waiting,
)
from heeler.sim.pool import SimulatedNode, SimulatedNodes
from heeler.sim.randomness import JobOrder
from heeler.sim.worlds import HOUR

_QUEUE = 16  # how far down the backlog it looks for a job that suits a restricted node


class NodeHealth(Protocol):
    """What the nodes do to the jobs on them."""

    def passes_prolog(self, node: str) -> bool: ...

    def slowdowns(self, job: SimulatedJob) -> dict[str, tuple[float, str]]:
        """By node: how much of the job's pace it takes, and why."""

    def load_changed(self, nodes: Sequence[str]) -> None: ...


class SimulatedScheduler:
    health: NodeHealth

    def __init__(
        self,
        env: Environment,
        accounts: Accounts,
        tell: Listener,
        teams: Sequence[Iterator[JobOrder]],
        backlog: Iterator[JobOrder],
    ) -> None:
        self._env, self._accounts, self._tell = env, accounts, tell
        self._teams, self._backlog = teams, backlog
        self.pool = SimulatedNodes(env, accounts, tell)
        self.jobs: dict[str, SimulatedJob] = {}
        self._short = [job for team in range(len(teams)) if (job := self._next_of(team))]
        self._queue: list[JobOrder] = []
        self._placing = False
        self.outage: str | None = None  # what keeps every job from making steps

    @property
    def next_in_backlog(self) -> JobOrder | None:
        return self._queue[0] if self._queue else None

    def place(self) -> None:
        """Start whatever can start, once all that is happening at this moment has happened."""
        if not self._placing:
            self._placing = True
            self._env.timeout(0).callbacks.append(lambda _: self._place())

    def crash(self, job: SimulatedJob, cause: str, hang: float, clues: Clues) -> None:
        if job.phase in ("starting", "running", "saving", "stalled"):
            self._stand_still(job, "hung", clues)
            job.roll_back(self._accounts, cause)
            self._accounts.interruptions += 1
            self._after(hang, job, self._time_out)

    def stall(self, job: SimulatedJob, cause: str | None, clues: Clues, announced: bool = False) -> None:
        """The job loses no work, and makes none until `go_on`."""
        if job.phase == "running":
            self._stand_still(job, "stalled", clues, announced)
            job.stalled_by = cause

    def go_on(self, job: SimulatedJob) -> None:
        if job.phase == "stalled" and not self.outage:
            self._step(job)

    def requeue(self, job: SimulatedJob, cause: str) -> None:
        if job.phase in ("waiting", "done"):
            return
        healthy = job.phase != "hung"
        self._enter(job, "waiting")
        if healthy:
            job.roll_back(self._accounts, cause)
            self._accounts.moves += 1
        self._end_run(job)
        self._short.append(job)
        self.place()

    def checkpoint(self, job: SimulatedJob, cause: str) -> None:
        if job.phase == "running" and job.order.on_request:
            self._enter(job, "saving")
            job.cause = cause
            self._after(job.write, job, self._saved)
            if job.asked:
                job.asked.succeed()
            job.asked = None

    def repace(self, job: SimulatedJob) -> None:
        """Set a job's pace to that of its slowest node."""
        if job.phase != "running":
            return
        self._enter(job, "running")
        slow = self.health.slowdowns(job)
        worst, drag = max(slow.values(), default=(0, "")), max(job.drags.values(), default=(0, ""))
        job.slowdown, job.slowed_by = 1 - (1 - worst[0]) * (1 - drag[0]), max(worst, drag)[1]
        pace = drag[0], {node: share for node, (share, _) in slow.items()}
        if job.run and job.order.reporting and pace != job.shown:
            job.shown = pace
            self._tell(PaceChange(job.run, *pace))
        assert job.run
        if (until_limit := job.run.deadline - self._env.now) < job.left:
            self._after(max(until_limit - 1, 0), job, self._extend)
        else:
            self._after(job.left, job, self._finish)

    def close_books(self) -> None:
        for job in self.jobs.values():
            job.book(self._env.now, self._accounts)
            job.save(self._accounts)
        for node in self.pool.nodes.values():
            self.pool.book(node)

    def _place(self) -> None:
        self._placing = False
        for job in self._short:
            self._shed(job)
        self._short = [job for job in self._short if not self._fill(job)]
        self.pool.restock()
        for job in (job for job in self._short if self.pool.reserved and _may_have_spares(job)):
            self._tell(Waiting(job.order.id, job.order.nodes - len(job.nodes)))
        while self.pool.free and (new := self._admit()):
            if not self._fill(new):
                self._short.append(new)

    def _admit(self) -> SimulatedJob | None:
        """The backlog goes in order, but for a job that can use a node which the first cannot."""
        self._queue += islice(self._backlog, _QUEUE - len(self._queue))
        for place, order in enumerate(self._queue):
            found = self.pool.find(order, order.nodes, spares=False)
            if len(found) == order.nodes and not (place and any(not node.marks for node in found)):
                return self._submit(self._queue.pop(place), None)
        return None

    def _shed(self, job: SimulatedJob) -> None:
        job.book(self._env.now, self._accounts)
        for node in self._nodes(job):
            if not (self.health.passes_prolog(node.name) and node.suits(job.order)):
                job.nodes.remove(node.name)
                self.pool.assign(node, None)
                self.health.load_changed([node.name])

    def _fill(self, job: SimulatedJob) -> bool:
        spares = _may_have_spares(job)
        while (lacks := job.order.nodes - len(job.nodes)) and (
            found := self.pool.find(job.order, lacks, spares)
        ):
            for node in found:
                if self.health.passes_prolog(node.name):
                    job.nodes.append(node.name)
                    self.pool.assign(node, job)
        if not lacks:
            self._start(job)
        return not lacks

    def _start(self, job: SimulatedJob) -> None:
        order, now = job.order, self._env.now
        habits = Habits(
            order.interval, order.restart, order.pcie_share, order.on_request, self._is_watched(job)
        )
        limit = now + order.restart + (order.work - job.saved) * order.slack + HOUR
        requeued, said = job.cause is not None, habits if order.hinted else None
        account = "backlog" if job.team is None else f"team{job.team + 1}"
        job.run = ListedRun(order.id, tuple(sorted(job.nodes)), now, limit, requeued, said, account)
        job.over = self._env.event()
        self._enter(job, "starting")
        self._tell(job.run)
        self.health.load_changed(job.nodes)
        self._after(order.restart, job, self._resume)

    def _saved(self, job: SimulatedJob) -> None:
        job.save(self._accounts)
        job.note_checkpoints(self._env.now, self._env.now)
        self._resume(job)

    def _resume(self, job: SimulatedJob) -> None:
        job.book(self._env.now, self._accounts)
        job.origin = self._env.now
        self._step(job)
        if self.outage:
            self.stall(job, self.outage, Clues())

    def _step(self, job: SimulatedJob) -> None:
        self._enter(job, "running")
        job.stepping_since = self._env.now
        if job.run and job.seems_stalled:
            job.seems_stalled = False
            self._tell(Resumed(job.run))
        self.repace(job)

    def _stand_still(self, job: SimulatedJob, phase: Phase, clues: Clues, announced: bool = False) -> None:
        was_stepping, job.clues = job.phase == "running", clues
        self._enter(job, phase)
        if job.run and was_stepping and self._is_watched(job):
            job.seems_stalled = True
            self._tell(Stalled(job.run, self._env.now - job.stepping_since, announced))

    def _is_watched(self, job: SimulatedJob) -> bool:
        return job.order.reporting and self._accounts.world.progress

    def _extend(self, job: SimulatedJob) -> None:
        """Staff raise a time limit rather than see a job lost."""
        assert job.run
        job.run = replace(job.run, deadline=job.run.deadline + 12 * HOUR)
        self._tell(job.run)
        self.repace(job)

    def _time_out(self, job: SimulatedJob) -> None:
        if job.run and len(job.nodes) > 1:
            self._tell(TimedOut(job.run, job.clues.in_output))
        self.requeue(job, "")

    def _finish(self, job: SimulatedJob) -> None:
        self._enter(job, "done")
        job.save(self._accounts)
        self._end_run(job)
        del self.jobs[job.order.id]
        heir = None if job.team is None else self._next_of(job.team)
        if heir:
            heir.nodes = job.nodes
            self._short.append(heir)
        for node in self._nodes(job):
            if heir:
                node.job = heir
            else:
                self.pool.assign(node, None)
        self.health.load_changed(job.nodes)
        self.place()

    def _end_run(self, job: SimulatedJob) -> None:
        assert job.run
        assert job.over
        self._tell(replace(job.run, ended=self._env.now))
        self.place()  # before those who wait for its end hear of it
        job.over.succeed()
        job.run = job.over = None

    def _next_of(self, team: int) -> SimulatedJob | None:
        order = next(self._teams[team], None)
        return self._submit(order, team) if order else None

    def _submit(self, order: JobOrder, team: int | None) -> SimulatedJob:
        job = self.jobs[order.id] = SimulatedJob(order, self._accounts.world.write, self._env.now, team)
        return job

    def _nodes(self, job: SimulatedJob) -> list[SimulatedNode]:
        return [self.pool.nodes[name] for name in job.nodes]

    def _enter(self, job: SimulatedJob, phase: Phase) -> None:
        job.book(self._env.now, self._accounts)
        job.phase, job.turn = phase, job.turn + 1

    def _after(self, delay: float, job: SimulatedJob, then: Callable[[SimulatedJob], None]) -> None:
        turn = job.turn
        self._env.timeout(delay).callbacks.append(lambda _: then(job) if job.turn == turn else None)


def _may_have_spares(job: SimulatedJob) -> bool:
    return job.team is not None or job.cause is not None

"""All that a policy can do or look up, which is only what it could on a real fleet."""

from collections import Counter
from typing import Literal

from simpy import Environment

from heeler.sim.accounts import Accounts
from heeler.sim.hardware import Hardware, Process
from heeler.sim.observations import ListedRun
from heeler.sim.randomness import RandomStreams
from heeler.sim.repairs import SimulatedRepairs
from heeler.sim.rollout import Rollout
from heeler.sim.scheduler import SimulatedScheduler
from heeler.sim.worlds import MINUTE

When = Literal["now", "at_checkpoint", "after_job"]
Remedy = Literal["reset", "reboot", "diagnose", "validate", "repair"]

_LABOUR = {"approve": 10 * MINUTE, "unstick": 30 * MINUTE}
_FREED_FOR = 10 * MINUTE  # a spare that no job has taken by then goes back into the reservation
_PROBE = 30  # seconds


class Controls:
    def __init__(
        self,
        env: Environment,
        randomness: RandomStreams,
        scheduler: SimulatedScheduler,
        hardware: Hardware,
        simulated_repairs: SimulatedRepairs,
        rollout: Rollout,
        accounts: Accounts,
    ) -> None:
        self.env, self.is_rented, self._rollout = env, randomness.world.rented, rollout
        self.has_reservation = randomness.world.reservation
        self._randomness, self._scheduler, self._pool = randomness, scheduler, scheduler.pool
        self._hardware, self._simulated_repairs, self._accounts = hardware, simulated_repairs, accounts
        self._asked: Counter[str] = Counter()

    @property
    def nodes(self) -> list[str]:
        return list(self._pool.nodes)

    @property
    def spares(self) -> list[str]:
        """Those that are still in the reservation."""
        return self._pool.reserved

    @property
    def next_in_backlog(self) -> tuple[str, int] | None:
        """Its id, and the nodes that it asks for."""
        order = self._scheduler.next_in_backlog
        return (order.id, order.nodes) if order else None

    def size(self, job: str) -> int:
        """The nodes that it asks for."""
        return self._scheduler.jobs[job].order.nodes

    def lacks(self, job: str) -> int:
        """The nodes that it waits for."""
        found = self._scheduler.jobs.get(job)
        return found.order.nodes - len(found.nodes) if found else 0

    def is_running(self, run: ListedRun) -> bool:
        present = self.run_on(run.nodes[0])
        return present is not None and (present.job, present.started) == (run.job, run.started)

    def cordon_reason(self, node: str) -> str | None:
        return self._pool.nodes[node].cordon_reason

    def run_on(self, node: str) -> ListedRun | None:
        job = self._pool.nodes[node].job
        return job.run if job else None

    def stepping(self, job: str) -> ListedRun | None:
        """A job's run, while it is taking steps."""
        found = self._scheduler.jobs.get(job)
        return found.run if found and found.phase == "running" else None

    def has_ended(self, job: str) -> bool:
        return job not in self._scheduler.jobs or self._scheduler.jobs[job].phase == "done"

    def is_loaded(self, node: str) -> bool:
        return self._pool.nodes[node].job is not None or node in self._hardware.testing

    def checkpoints(self, job: str) -> tuple[float, ...]:
        """When it wrote its last two."""
        if found := self._scheduler.jobs.get(job):
            found.book(self.env.now, self._accounts)
        return found.written if found else ()

    def cordon(self, node: str, reason: str, by: str = "policy") -> bool:
        """False if someone has cordoned it already."""
        if self.cordon_reason(node) is not None:
            return False
        self._pool.cordon(self._pool.nodes[node], reason, by)
        self._hardware.blame(node)
        self._scheduler.place()
        return True

    def uncordon(self, node: str) -> None:
        self._pool.uncordon(self._pool.nodes[node])
        self._scheduler.place()

    def free_spare(self, node: str) -> bool:
        """False if it is not in the reservation."""
        if node not in self.spares:
            return False
        self._pool.freed.append(node)
        self.env.timeout(_FREED_FOR).callbacks.append(lambda _: self._pool.freed.remove(node))
        self._scheduler.place()
        return True

    def hold_rollout(self) -> None:
        self.env.process(self._rollout.hold())

    def take_stacks(self, node: str) -> Process:
        """Returns the node that they set apart in the job on this one, if any."""
        yield self.env.timeout(_PROBE)
        job = self._pool.nodes[node].job
        return job.clues.in_stacks if job and job.phase in ("hung", "stalled") else None

    def mark(self, node: str, mark: str, wanted: bool) -> None:
        marks = self._pool.nodes[node].marks
        (marks.add if wanted else marks.discard)(mark)
        self._pool.shelve(self._pool.nodes[node])
        self._scheduler.place()

    def cap(self, node: str, wanted: bool) -> None:
        capped = self._hardware.capped
        (capped.add if wanted else capped.discard)(node)
        self._hardware.changed(node)

    def requeue(self, node: str) -> None:
        if job := self._pool.nodes[node].job:
            self._scheduler.requeue(job, self._hardware.cause(node))

    def ask_to_checkpoint(self, node: str) -> None:
        if job := self._pool.nodes[node].job:
            self._scheduler.checkpoint(job, self._hardware.cause(node))

    def await_checkpoint(self, node: str) -> Process:
        """Wait until the run on a node has nothing unsaved, or is over."""
        job = self._pool.nodes[node].job
        over = job.over if job else None
        while job and over and job.over is over and job.order.interval and job.phase != "hung":
            phase, origin, now = job.phase, job.origin, self.env.now
            due = job.last_checkpoint(now) + job.cycle if phase == "running" else now + MINUTE / 4
            job.asked = job.asked or self.env.event()
            yield self.env.any_of([over, job.asked, self.env.timeout(due - now)])
            if job.phase == "running" and (phase == "saving" or (phase, origin) == ("running", job.origin)):
                return

    def drain(self, node: str, when: When) -> Process:
        """Get work off a node that is cordoned."""
        if (run := self.run_on(node)) and when == "at_checkpoint":
            if run.habits and run.habits.on_request:
                self.ask_to_checkpoint(node)
            yield from self.await_checkpoint(node)
        if when != "after_job":
            self.requeue(node)
        while job := self._pool.nodes[node].job:
            yield job.over or self.env.timeout(1)

    def treat(self, node: str, remedy: Remedy) -> Process:
        """Apply a remedy. Returns whether the node then looks well."""
        if self.cordon_reason(node) is None or self.run_on(node):
            raise RuntimeError(f"a policy tried to {remedy} {node}, which is in service")
        return (yield from getattr(self._simulated_repairs, remedy)(node))

    def ask_a_person(self, node: str, to: Literal["approve", "unstick"]) -> Process:
        world, self._asked[node] = self._randomness.world, self._asked[node] + 1
        median = world.approver if to == "approve" else world.on_call
        self._accounts.labour(_LABOUR[to], self._hardware.cause(node))
        yield self.env.timeout(self._randomness.delay(median, 1, node, "asked", self._asked[node]))

"""The faults that are wider than one node, or that come from a job or a cloud."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from simpy import Environment

from heeler.sim.fault_types import Cure
from heeler.sim.fleet_fault_types import PAUSED
from heeler.sim.hardware import ActiveFault, Hardware, Process
from heeler.sim.jobs import Clues, SimulatedJob
from heeler.sim.observations import Announced, Booted, Listener, Observed, Raised
from heeler.sim.randomness import DrawnFault, RandomStreams
from heeler.sim.rollout import Rollout
from heeler.sim.scheduler import SimulatedScheduler
from heeler.sim.worlds import DAY, HOUR, MINUTE, NODES_A_LEAF, NODES_A_RACK

_CLIENTS = 32  # the nodes that log an outage of the file system, since they were using it
_PAUSED = 7  # the other nodes on its leaf that a pause storm holds up
_ANNOUNCED = 0.7  # the share of pauses that a job's log announces
_RANK_0_ALONE = 0.3  # that in which its first rank works and the others wait, as they would in a hang
_OTHERS_HANG = 0.5  # the share of exceptions after which the other ranks wait for their timeout
_NOTICE = (2 * HOUR, 3 * DAY)  # the least and the most that a cloud gives
# Each with the Xid, if any, that the driver logs beside it.
_ERRORS = (
    ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.", None),
    ("RuntimeError: found NaN in local grad norm", None),
    ("RuntimeError: mat1 and mat2 shapes cannot be multiplied (8x512 and 768x768)", None),
    ("RuntimeError: CUDA error: an illegal memory access was encountered", "xid31"),
    ("RuntimeError: CUDA error: misaligned address", "xid13"),
)


class FleetFaults:
    def __init__(
        self,
        env: Environment,
        randomness: RandomStreams,
        scheduler: SimulatedScheduler,
        hardware: Hardware,
        rollout: Rollout,
        tell: Listener,
    ) -> None:
        self._env, self._randomness, self._scheduler = env, randomness, scheduler
        self._hardware, self._tell, self._nodes = hardware, tell, list(scheduler.pool.nodes.values())
        self._courses = {
            "leaf_down": self._leaf_down,
            "hot_rack": self._hot_rack,
            "storage_outage": self._storage_outage,
            "pause_storm": self._pause_storm,
            "pause": self._pause,
            "exception": self._exception,
            "bad_driver": rollout.strike,
            "cloud_maintenance": self._cloud_maintenance,
        }

    def befall(self, faults: Sequence[DrawnFault]) -> Process:
        for fault in faults:
            yield self._env.timeout(max(fault.time - self._env.now, 0))
            self._env.process(self._courses[fault.fault_type.name](fault))

    def _leaf_down(self, fault: DrawnFault) -> Process:
        """Each node under it loses one rail."""
        struck = [self._hardware.inflict(replace(fault, node=n)) for n in self._beside(fault, NODES_A_LEAF)]
        yield self._env.timeout(fault.lasts)
        for active in struck:
            self._hardware.let_pass(active)

    def _hot_rack(self, fault: DrawnFault) -> Process:
        rack = self._beside(fault, NODES_A_RACK)
        for number in rack:
            self._tell(Observed(self._nodes[number].name, 0, "hot_inlet"))
        yield self._env.timeout(MINUTE)
        for number in rack:
            self._hardware.inflict(replace(fault, node=number))

    def _storage_outage(self, fault: DrawnFault) -> Process:
        """Every job waits for its files, and goes on when they are back."""
        scheduler = self._scheduler
        if scheduler.outage:
            return
        busy = [node.name for node in self._nodes if node.job]
        clients = self._randomness.of(fault.id, "clients").sample(busy, min(len(busy), _CLIENTS))
        scheduler.outage = fault.fault_type.name
        for job in scheduler.jobs.values():
            scheduler.stall(job, scheduler.outage, Clues())
        yield self._env.timeout(MINUTE)
        for node in clients:
            self._tell(Observed(node, 0, "no_files"))
        yield self._env.timeout(fault.lasts)
        for node in clients:
            self._tell(Observed(node, 0, "no_files", on=False))
        scheduler.outage = None
        for job in scheduler.jobs.values():
            scheduler.go_on(job)

    def _pause_storm(self, fault: DrawnFault) -> Process:
        """The sender holds up its neighbours for as long as it has work."""
        hardware = self._hardware
        others = [number for number in self._beside(fault, NODES_A_LEAF) if number != fault.node]
        chosen = self._randomness.of(fault.id, "paused").sample(others, min(len(others), _PAUSED))
        paused = replace(fault, fault_type=PAUSED, cure=Cure.TIME, lasts=inf)
        sender, victims = hardware.inflict(fault), list[ActiveFault]()
        while hardware.stands(sender) or victims:
            is_sending = hardware.stands(sender) and self._nodes[fault.node].job is not None
            if is_sending and not victims:
                victims = [hardware.inflict(replace(paused, node=number)) for number in chosen]
            while victims and not is_sending:
                hardware.let_pass(victims.pop())
            yield self._env.timeout(MINUTE)

    def _pause(self, fault: DrawnFault) -> Process:
        if job := self._stepping_on(fault):
            random = self._randomness.of(fault.id, "pause")
            clues = Clues(in_stacks=min(job.nodes) if random.random() < _RANK_0_ALONE else None)
            self._scheduler.stall(job, None, clues, announced=random.random() < _ANNOUNCED)
            yield self._env.timeout(fault.lasts)
            self._scheduler.go_on(job)

    def _exception(self, fault: DrawnFault) -> Process:
        """One rank fails up to three times, until the job's owner has mended the code."""
        if not (job := self._stepping_on(fault)):
            return
        random, name = self._randomness.of(fault.id, "exception"), fault.fault_type.name
        place, (error, sign) = sorted(job.nodes).index(self._nodes[fault.node].name), random.choice(_ERRORS)
        hang = (
            self._randomness.world.hang if random.random() < _OTHERS_HANG and job.order.nodes > 1 else MINUTE
        )
        for _ in range(random.randint(1, 3)):
            if job.run and job.phase == "running":
                node = job.run.nodes[place]
                if sign:
                    self._tell(Observed(node, fault.gpu, sign))
                self._tell(Raised(job.run, node, error))
                self._scheduler.crash(job, name, hang, Clues())
            yield self._env.timeout(hang + job.order.restart + random.uniform(10, 40) * MINUTE)

    def _cloud_maintenance(self, fault: DrawnFault) -> Process:
        node, notice = self._nodes[fault.node].name, self._randomness.of(fault.id, "notice").uniform(*_NOTICE)
        self._tell(Announced(node, self._env.now + notice))
        yield self._env.timeout(notice)
        stopped = self._hardware.inflict(fault)
        yield self._env.timeout(fault.lasts)
        self._hardware.let_pass(stopped)
        self._tell(Booted(node))
        self._tell(Announced(node, None))

    def _beside(self, fault: DrawnFault, size: int) -> range:
        """The nodes that share the part with the fault's own."""
        first = fault.node - fault.node % size
        return range(first, min(first + size, len(self._nodes)))

    def _stepping_on(self, fault: DrawnFault) -> SimulatedJob | None:
        job = self._nodes[fault.node].job
        return job if job and job.phase == "running" else None

"""A reference that knows the time and the cure of each node's own faults. It is greedy, and no bound."""

from math import inf

from heeler.sim.controls import Remedy, When
from heeler.sim.fault_types import Cure
from heeler.sim.hardware import Process
from heeler.sim.randomness import DrawnFault
from heeler.sim.rivals.baselines import CrashOnly
from heeler.sim.simulation import Simulation

_REMEDIES: dict[Cure, Remedy] = {Cure.RESET: "reset", Cure.REBOOT: "reboot", Cure.REPAIR: "repair"}


class Clairvoyant(CrashOnly):
    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation.controls)
        self._world, self._hardware = simulation.world, simulation.hardware
        self._nodes, names = simulation.scheduler.pool.nodes, simulation.controls.nodes
        for fault in simulation.faults:
            if fault.fault_type.nature in ("dead", "crash"):
                self.env.process(self._forestall(names[fault.node], fault))
            elif fault.fault_type.nature in ("slow", "narrow"):
                self.env.process(self._relieve(names[fault.node], fault))
            elif fault.fault_type.nature == "bug":
                self.env.process(self._restart(names[fault.node], fault))
        for fault in simulation.wider_faults:
            if fault.fault_type.name == "pause_storm":
                self.env.process(self._relieve(names[fault.node], fault))

    def _until(self, time: float) -> Process:
        yield self.env.timeout(max(time - self.env.now, 0))

    def _forestall(self, node: str, fault: DrawnFault) -> Process:
        """Take the job off at its last checkpoint before the strike."""
        strike, write = fault.time + fault.lead, self._world.write
        yield from self._until(strike - max(self._world.intervals) - 2 * write)
        while (job := self._nodes[node].job) and self.env.now < strike - 2 * write:
            due = job.last_checkpoint(self.env.now) + job.cycle
            if job.phase != "running" or not job.order.interval or job.order.on_request:
                yield self.env.timeout(write / 2)
            elif due >= strike:
                break
            else:
                yield from self._until(due)
        if self.controls.cordon(node, "Clairvoyant"):
            if job and job.order.on_request:
                self.controls.ask_to_checkpoint(node)
                yield self.env.timeout(write + 1)
            finishes = job and job.phase == "running" and job.since + job.left < strike
            yield from self.controls.drain(node, "after_job" if finishes else "now")
            yield from self._until(fault.time + 1 if fault.cure else strike + 1)
            yield from self._cure(node)

    def _relieve(self, node: str, fault: DrawnFault) -> Process:
        yield from self._until(fault.time + 1)
        job, active = self._nodes[node].job, self._hardware.worst(node)
        keeps = fault.fault_type.nature == "narrow" and fault.cure == Cure.REPAIR
        if keeps:
            self.controls.mark(node, "restricted", True)
        when: When = "after_job"
        if job and active and job.phase == "running":
            slowdown, unsaved = (
                self._hardware.slowdown(active, job),
                self.env.now - job.last_checkpoint(self.env.now),
            )
            wait = job.cycle - unsaved
            if slowdown * min(job.left, fault.lasts) > job.order.restart + min(unsaved, slowdown * wait):
                when = "now" if unsaved < slowdown * wait and not job.order.on_request else "at_checkpoint"
        if (when != "after_job" or (fault.lasts == inf and not keeps)) and self.controls.cordon(
            node, "Clairvoyant"
        ):
            if when == "at_checkpoint":
                self.controls.ask_to_checkpoint(node)
            yield from self.controls.drain(node, when)
            yield from self._cure(node)

    def _restart(self, node: str, fault: DrawnFault) -> Process:
        yield from self._until(fault.time + 1)
        if (job := self._nodes[node].job) and job.phase == "hung":
            self.controls.requeue(node)

    def _cure(self, node: str) -> Process:
        while True:
            active_faults = self._hardware.active_faults.get(node, ())
            kept = "restricted" in self._nodes[node].marks
            cures = [
                active.fault.cure
                for active in active_faults
                if not (kept and active.fault.fault_type.nature == "narrow")
            ]
            if not any(cures):
                break
            yield from self.controls.treat(node, _REMEDIES[max(cures)])
        yield self.env.timeout(1)
        self.controls.uncordon(node)

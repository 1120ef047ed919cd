"""What a policy would save on the runbook if it read every signal perfectly; see docs/benchmarks.md."""

from dataclasses import replace
from statistics import fmean, stdev

from heeler.sim.rivals.baselines import POLL
from heeler.sim.rivals.clairvoyant import Clairvoyant
from heeler.sim.rivals.registry import RIVALS
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import TUNING_SEEDS, WORLDS

SEEDS = TUNING_SEEDS[:100]


class PerfectReader(Clairvoyant):
    """It is told a fault's cure, length and time of failure, but only once a signal has shown it."""

    def _forestall(self, node, fault):
        if fault.lead:
            yield from self._until(fault.time + POLL)
            yield from super()._forestall(node, fault)
        elif fault.fault_type.sign != "silence":
            yield from self._until(fault.time + POLL)
            if self.controls.close(node, "Reader"):
                yield from self.controls.drain(node, "now")
                yield from self._cure(node)

    def _relieve(self, node, fault):
        yield from self._until(fault.time + POLL)
        while not fault.fault_type.sign and not ((job := self._nodes[node].job) and job.order.reporting):
            if not any(case.fault is fault for case in self._hardware.cases.get(node, ())):
                return
            yield self.env.timeout(40 * POLL)
        yield from super()._relieve(node, fault)

    def _restart(self, node, fault):
        if fault.fault_type.sign:
            yield from super()._restart(node, fault)


def loss(policy, seed):
    """Summed over a week of each world."""
    total = 0
    for world in WORLDS.values():
        simulation = Simulation(replace(world, days=7), seed)
        simulation.listeners.append(policy(simulation).hear)
        total += simulation.run().loss
    return total


def main():
    runbook = [loss(RIVALS["runbook"], seed) for seed in SEEDS]
    savings = [lost - loss(PerfectReader, seed) for seed, lost in zip(SEEDS, runbook, strict=True)]
    share, margin = (
        fmean(savings) / fmean(runbook),
        1.984 * stdev(savings) / len(SEEDS) ** 0.5 / fmean(runbook),
    )
    print(
        f"A perfect reader saves {share:.1%} ({share - margin:.1%} to {share + margin:.1%}) on the runbook."
    )


if __name__ == "__main__":
    main()

"""Tune the runbook, and choose how each peer drains, on the tuning seeds: python -m benchmarks.runbook

One setting at a time, until none is worth changing. Every world counts alike, and so does each seed in it.
"""

from dataclasses import replace
from functools import cache, partial
from math import inf, log
from statistics import fmean

from heeler.sim.rivals.peers import GpudModel, NVSentinelModel
from heeler.sim.rivals.runbook import Runbook, RunbookSettings
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import HOUR, MINUTE, TUNING_SEEDS, WORLDS

SEEDS = TUNING_SEEDS[:8]
CHOICES = {
    "warnings": (1, 2, 3, inf),
    "warned_remedy": ("reboot", "diagnose", "repair"),
    "warned_when": ("at_checkpoint", "after_job"),
    "slow_for": (10 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR),
    "slow_by": (0.03, 0.05, 0.1),
    "large": (1, 2, 16, 64),
    "strikes": (2, 3),
    "reset_first": (True, False),
    "validate": (True, False),
    "probation": (0, 6 * HOUR, 24 * HOUR, 168 * HOUR),
    "cap": (True, False),
    "narrow": ("restrict", "repair", "leave"),
}


def score(policy):
    """The geometric mean, over the worlds, of the dollars lost."""

    def loss(world, seed):
        simulation = Simulation(world, seed)
        simulation.listeners.append(policy(simulation.controls).hear)
        return simulation.run().loss

    return 10 ** fmean(log(fmean(loss(world, seed) for seed in SEEDS), 10) for world in WORLDS.values())


@cache
def runbook(settings):
    return score(partial(Runbook, settings=settings))


def main():
    for peer in (NVSentinelModel, GpudModel):
        for when in ("now", "after_job"):
            print(f"{peer.__name__}, {when}: ${score(partial(peer, when=when)):,.0f}", flush=True)
    best, before = RunbookSettings(), None
    while best != before:
        before = best
        for name, values in CHOICES.items():
            best = min([best, *(replace(best, **{name: value}) for value in values)], key=runbook)
            print(f"{name} = {getattr(best, name)}: ${runbook(best):,.0f}", flush=True)
    print(best)


if __name__ == "__main__":
    main()

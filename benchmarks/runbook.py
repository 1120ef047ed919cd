"""Tune the runbook on the tuning seeds: python -m benchmarks.runbook

One setting at a time, twice over. Every world counts alike, and so does each seed in it.
"""

import os
from dataclasses import replace
from functools import cache, partial
from math import inf
from statistics import fmean, geometric_mean

from heeler.clients.process_pool import process_pool
from heeler.sim.rivals.runbook import Runbook
from heeler.sim.rivals.runbook_settings import RunbookSettings
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import HOUR, MINUTE, TUNING_SEEDS, WORLDS

SEEDS = TUNING_SEEDS[:12]
CHOICES = {
    "silent_for": (2 * MINUTE, 5 * MINUTE, 8 * MINUTE, 15 * MINUTE, 60 * MINUTE),
    "named": (1, 2, inf),
    "named_remedy": ("reboot", "diagnose"),
    "breaker": (5, 9, inf),
    "hot_breaker": (3, inf),
    "freeze": (2, 3, 5),
    "leave_before": (30 * MINUTE, HOUR, 2 * HOUR),
    "storm_when": ("now", "at_checkpoint"),
    "warnings": (1, 2, 3, inf),
    "warned_remedy": ("reboot", "diagnose"),
    "warned_when": ("at_checkpoint", "after_job"),
    "slow_for": (10 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR),
    "slow_by": (0.03, 0.05),
    "large": (1, 2, 16),
    "crashes": (2, 3),
    "reset_first": (True, False),
    "validate": (True, False),
    "probation": (0, 24 * HOUR),
    "cap": (True, False),
    "narrow": ("restrict", "repair", "leave"),
}


def loss(settings, world):
    """In a week, as the backtest runs."""
    losses = []
    for seed in SEEDS:
        simulation = Simulation(replace(world, days=7), seed)
        simulation.listeners.append(Runbook(simulation.controls, settings).hear)
        losses.append(simulation.run().loss)
    return fmean(losses)


def main():
    with process_pool(os.cpu_count() or 1) as pool:
        score = cache(lambda settings: geometric_mean(pool.map(partial(loss, settings), WORLDS.values())))
        best = RunbookSettings()
        for _ in range(2):
            for name, values in CHOICES.items():
                best = min([best, *(replace(best, **{name: value}) for value in values)], key=score)
                print(f"{name} = {getattr(best, name)}: ${score(best):,.0f}", flush=True)
    print(best)


if __name__ == "__main__":
    main()

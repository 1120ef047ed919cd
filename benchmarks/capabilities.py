"""What each of Heeler's capabilities is worth, by switching it off; docs/benchmarks.md gives the method."""

import argparse
import os
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from statistics import fmean
from unittest.mock import patch

from heeler.agents.decide import planner
from heeler.clients.process_pool import process_pool
from heeler.policies.policy import load_policy
from heeler.policies.pricing.options import options
from heeler.policies.remedies import rank
from heeler.sim.adapter.driver import HeelerAdapter
from heeler.sim.observations import DriverLoaded, Raised, Resumed, Stalled, TimedOut
from heeler.sim.results import estimate
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import TEST_SEEDS, WORLDS


class WithoutTopology(HeelerAdapter):
    """It knows no rack, leaf or driver version."""

    def describe(self, controls):
        rows = (row.split(",") for row in super().describe(controls)[0].splitlines())
        return ["".join(f"{row[0]},{row[-1]}\n" for row in rows)] if controls.is_rented else []

    def hear(self, news):
        if not isinstance(news, DriverLoaded):
            super().hear(news)


class WithoutHangAttribution(HeelerAdapter):
    """It sees no job stop, and no job's output names a rank. So it has no cause to probe, either."""

    def hear(self, news):
        if not isinstance(news, Stalled | Resumed | Raised):
            super().hear(replace(news, behind=None) if isinstance(news, TimedOut) else news)


def without_probes(controls, stack):
    def take_stacks(node):
        yield controls.env.timeout(0)

    controls.take_stacks = take_stacks


def without_placement(controls, stack):
    """The first spare is freed in the place of the one that Heeler chose, and no node is marked."""
    free_spare = controls.free_spare
    controls.free_spare = lambda _: any(map(free_spare, controls.spares[:1]))
    controls.mark = lambda *_: None


def without_pricing(controls, stack):
    """Within the guardrails, a node that slows work is drained at a checkpoint, and any other is left."""

    def by_rule(inputs, policy):
        whens = ["at_checkpoint", "now", "after_job"]
        whens.insert(len(whens) if inputs.slowdown else 0, "never")
        menu = options(inputs, policy)
        return sorted(menu, key=lambda one: (not one.allowed, whens.index(one.when), rank(one.remedy)))

    stack.enter_context(patch.multiple(planner, options=by_rule, ranked=list))


ADAPTERS = {"topology": WithoutTopology, "hang attribution": WithoutHangAttribution}
CHANGES = {"probes": without_probes, "placement": without_placement, "pricing": without_pricing}
# Each in the worlds that were made to need it.
TRIED = (
    ("topology", "shared"),
    ("topology", "bad_rollout"),
    ("hang attribution", "hangs"),
    ("probes", "hangs"),
    ("placement", "shared"),
    ("pricing", "shared"),
)


def loss(trial, seed):
    without, world = trial
    simulation = Simulation(replace(WORLDS[world], days=7), seed)
    with ExitStack() as stack:
        if without in CHANGES:
            CHANGES[without](simulation.controls, stack)
        adapter = ADAPTERS.get(without, HeelerAdapter)(simulation.controls, load_policy())
        simulation.listeners.append(adapter.hear)
        return simulation.run().loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    seeds = TEST_SEEDS[: parser.parse_args().seeds]
    runs = list(product([*TRIED, *sorted({(None, world) for _, world in TRIED})], seeds))
    with process_pool(os.cpu_count() or 1) as pool:
        lost = dict(zip(runs, pool.map(loss, *zip(*runs, strict=True)), strict=True))
    for without, world in TRIED:
        whole = [lost[(None, world), seed] for seed in seeds]
        worth = estimate([lost[(without, world), seed] - usd for seed, usd in zip(seeds, whole, strict=True)])
        print(
            f"{without} in {world}: ${worth.mean:,.0f} ({worth.low:,.0f} to {worth.high:,.0f}) "
            f"of ${fmean(whole):,.0f}"
        )


if __name__ == "__main__":
    main()

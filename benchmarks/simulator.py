"""Hold the simulator against published figures, and time it."""

import time
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, quantiles
from unittest.mock import patch

from benchmarks.figures import Figure
from heeler.policies.policy import load_policy
from heeler.sim.fault_types import FAILURES, FAULT_TYPES, LLAMA_DAYS, LLAMA_NODES, Cure
from heeler.sim.randomness import JobOrder, RandomStreams
from heeler.sim.runner import simulate
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import DAY, HOUR, MINUTE, WORLDS

# Of the InfiniteHBD trace: 400 nodes for 349 days.
INFINITEHBD = {
    "outages in 1,000 node-days": 4.27,
    "unavailable, %": 2.31,
    "median outage, h": 20.4,
    "p90 outage, h": 311,
    "mean outage, h": 133,
    "back within 1 day, %": 22.5,
    "back within 7 days, %": 31.0,
    "back within 30 days, %": 42.6,
    "within a minute of another, %": 20,
}


def formula(nodes, rate=0.0065 / DAY, restart=5 * MINUTE, write=5 * MINUTE, interval=HOUR):
    """Meta's expected effective training time ratio (arXiv 2410.21680)."""
    return (1 - nodes * rate * (restart + interval / 2)) / (1 + write / interval)


def effective_time(nodes, days, seed):
    """The formula's own case: one endless job, failures that are noticed at once, and a spare for each."""
    world = replace(
        WORLDS["typical"], nodes=nodes + 64, days=days, backlog=False, write=5 * MINUTE, hang=0, warned=0
    )
    randomness, fault_type = RandomStreams(world, seed), FAULT_TYPES["gsp"]
    random, faults, at = randomness.of("formula"), [], 0
    while (at := at + random.expovariate(world.nodes * 0.0065 / DAY)) < days * DAY:
        fault = randomness.fault(str(len(faults)), at, random.randrange(world.nodes), fault_type)
        faults.append(replace(fault, cure=Cure.REBOOT))
    job = JobOrder("1", nodes, 2 * days * DAY, interval=HOUR, restart=5 * MINUTE)
    accounts = Simulation(world, seed, faults, [iter([job])]).run()
    return accounts.gpu_hours["work"] / (nodes * 8 * days * 24)


def llama_interruptions(seed):
    """Its rates count every interruption, so here none is a relapse or one of a burst."""
    world = replace(
        WORLDS["typical"], nodes=LLAMA_NODES + 64, days=LLAMA_DAYS, backlog=False, bursty=0, warned=0
    )
    drawn = (fault for fault in RandomStreams(world, seed).faults() if fault.fault_type in FAILURES)
    faults = [replace(f, cure=Cure.REBOOT if f.fault_type.nature == "dead" else Cure.TIME) for f in drawn]
    job = JobOrder("1", LLAMA_NODES, 2 * LLAMA_DAYS * DAY)
    return Simulation(world, seed, faults, [iter([job])]).run().interruptions


def outage_figures(fleets, nodes=400, days=349):
    """`fleets` are lists of outages. A window that runs past the end is left out."""
    end = days * DAY
    lengths = [(one.end - one.start) / HOUR for outages in fleets for one in outages if one.end is not None]
    down = sum((end if one.end is None else one.end) - one.start for outages in fleets for one in outages)
    gaps, together = [], 0
    for outages in fleets:
        by_node = defaultdict(list)
        for one in outages:
            by_node[one.node].append(one)
        for own in by_node.values():
            following = [one.start for one in own[1:]] + [float("inf")]
            gaps += [(one.end, next - one.end) for one, next in zip(own, following, strict=True) if one.end]
        close = [(a, b) for a, b in pairwise(outages) if b.start - a.start <= MINUTE and a.node != b.node]
        together += len({id(one) for pair in close for one in pair})
    count, capacity = sum(map(len, fleets)), len(fleets) * nodes * end
    back = [100 * fmean(gap <= d * DAY for at, gap in gaps if at + d * DAY <= end) for d in (1, 7, 30)]
    deciles = quantiles(lengths, n=10)
    rate, unavailable = 1000 * DAY * count / (capacity - down), 100 * down / capacity
    figures = (rate, unavailable, deciles[4], deciles[8], fmean(lengths), *back, 100 * together / count)
    return dict(zip(INFINITEHBD, figures, strict=True))


def stubborn_outages(seed):
    """The trace's fleet, with no automation."""
    world = replace(WORLDS["stubborn"], nodes=400, days=349, backlog=False, teams=(*[1 / 8] * 7,), replicas=0)
    return Simulation(replace(world, spares=0), seed).run().outages


def month(name, seed):
    began = time.process_time()
    simulate(WORLDS["typical"], seed, name, load_policy())
    return time.process_time() - began


def week():
    began = time.process_time()
    simulate(replace(WORLDS["typical"], days=7), 1, "heeler", load_policy())
    return time.process_time() - began


def measure():
    for nodes in (128, 256, 2048):
        simulated = fmean(effective_time(nodes, 60, seed) for seed in range(1, 6))
        yield Figure(f"effective time on {nodes} nodes", simulated, "", "the formula", formula(nodes))
    yield Figure("interruptions", fmean(map(llama_interruptions, range(1, 11))), "", "Llama 3", 419)
    for name, figure in outage_figures([stubborn_outages(seed) for seed in range(1, 11)]).items():
        yield Figure(name, figure, "", "InfiniteHBD", INFINITEHBD[name])
    for seed in (1, 2, 3):
        name, runbook = f"a month of 4,096 GPUs, seed {seed}", month("runbook", seed)
        yield Figure(name, month("heeler", seed), "CPU s", "under the runbook", runbook, at_most=20)
    with patch("heeler.agents.decide.price_cache.basis", return_value=None):
        uncached = week()
    yield Figure("a week with cached prices", week(), "CPU s", "pricing at every tick", uncached)

"""Run each policy on the same random draws, on as many cores as there are."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass

from heeler.agents.owner import Output
from heeler.clients.process_pool import process_pool
from heeler.policies.policy import Policy
from heeler.sim.accounts import Accounts
from heeler.sim.adapter.driver import HeelerAdapter
from heeler.sim.history import RecordedHistory
from heeler.sim.randomness import RandomStreams
from heeler.sim.rivals.registry import RIVALS
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import World

HEELER = "heeler"
POLICIES = (HEELER, *RIVALS)


@dataclass(frozen=True)
class Trial:
    world: World
    seed: int
    policy: Policy
    history: RecordedHistory | None = None
    names: Sequence[str] = POLICIES


@dataclass(frozen=True)
class Result:
    world: str
    seed: int
    accounts: dict[str, Accounts]  # by policy
    cpu_seconds: dict[str, float]


def simulate(
    world: World,
    seed: int,
    name: str,
    policy: Policy,
    history: RecordedHistory | None = None,
    on_output: Callable[[Output], None] | None = None,
) -> Accounts:
    """One of `POLICIES`. Under Heeler, `witness` sees all that the owner publishes, the audit trail too."""
    randomness = RandomStreams(world, seed)
    faults, backlog = (history.faults(randomness), history.backlog(randomness)) if history else (None, None)
    simulation = Simulation(world, seed, faults, backlog=backlog)
    driver = (
        HeelerAdapter(simulation.controls, policy, on_output) if name == HEELER else RIVALS[name](simulation)
    )
    simulation.listeners.append(driver.hear)
    accounts = simulation.run()
    if on_output and isinstance(driver, HeelerAdapter):
        driver.sign_off()
    return accounts


def run_trials(trials: Sequence[Trial], workers: int) -> Iterator[Result]:
    """Run the trials, and yield each result when it is ready."""
    if min(workers, len(trials)) == 1:
        yield from map(_run_trial, trials)
        return
    pool = process_pool(workers)
    try:
        yield from (done.result() for done in as_completed([pool.submit(_run_trial, one) for one in trials]))
    finally:
        pool.shutdown(cancel_futures=True)


def _run_trial(trial: Trial) -> Result:
    result = Result(trial.world.name, trial.seed, {}, {})
    for name in trial.names:
        began = time.process_time()
        result.accounts[name] = simulate(trial.world, trial.seed, name, trial.policy, trial.history)
        result.cpu_seconds[name] = time.process_time() - began
    return result

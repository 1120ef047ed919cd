"""The rivals by name."""

from collections.abc import Callable

from heeler.sim.rivals.baselines import CrashOnly, DrainOnAlert
from heeler.sim.rivals.clairvoyant import Clairvoyant
from heeler.sim.rivals.runbook import Runbook
from heeler.sim.simulation import Simulation

RIVALS: dict[str, Callable[[Simulation], CrashOnly]] = {
    "runbook": lambda simulation: Runbook(simulation.controls),
    "drain_on_alert": lambda simulation: DrainOnAlert(simulation.controls),
    "crash_only": lambda simulation: CrashOnly(simulation.controls),
    "clairvoyant": Clairvoyant,
}

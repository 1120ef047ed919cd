"""The rivals by name."""

from collections.abc import Callable

from heeler.sim.rivals.baselines import CrashOnly, DrainOnAlert
from heeler.sim.rivals.clairvoyant import Clairvoyant
from heeler.sim.rivals.peers import GpudModel, NVSentinelModel
from heeler.sim.rivals.runbook import Runbook
from heeler.sim.simulation import Simulation

# Each peer drains in whichever way, at once or after the job, lost less on the tuning seeds.
RIVALS: dict[str, Callable[[Simulation], CrashOnly]] = {
    "runbook": lambda simulation: Runbook(simulation.controls),
    "nvsentinel_model": lambda simulation: NVSentinelModel(simulation.controls, "after_job"),
    "gpud_model": lambda simulation: GpudModel(simulation.controls, "now"),
    "drain_on_alert": lambda simulation: DrainOnAlert(simulation.controls),
    "crash_only": lambda simulation: CrashOnly(simulation.controls),
    "clairvoyant": Clairvoyant,
}

"""The demo's bad half-hour: a small world with its faults laid down. The seed chooses where each strikes."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from heeler.sim.demo import annex
from heeler.sim.demo.formats import RawInput
from heeler.sim.demo.raw_logs import RawLogs
from heeler.sim.fault_types import FAULT_TYPES, Cure
from heeler.sim.observations import News
from heeler.sim.randomness import DrawnFault, JobOrder
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import DAY, GPUS, HOUR, MINUTE, World

LENGTH = timedelta(minutes=30)
NODES = [f"gpu{number:03}" for number in range(1, 129)]

FLEET_GPUS = (len(NODES) + len(annex.NODES)) * GPUS

_DUSK = 7 * DAY  # the world has run for this long when the half-hour begins
_WORLD = World(
    "night",
    "the demo",
    nodes=len(NODES),
    days=(_DUSK + LENGTH.total_seconds()) / DAY,
    backlog=False,
    spares=4 / len(NODES),
    write=0,
)


class _Job(NamedTuple):
    id: str
    tenant: str
    places: range  # of its nodes, which follow from the order of the jobs
    hours_run: int
    hours_left: int
    interval: float = HOUR
    restart: float = 15 * MINUTE
    pcie_share: float = 0.05


_PRETRAINING = _Job("4711", "language", range(64), 31, 41)
_LONG_RUN = _Job("4725", "vision", range(64, 112), 9, 60)
_EXPERIMENT = _Job("4760", "robotics", range(112, 117), 1, 5)
_FINE_TUNING = _Job("4771", "vision", range(117, 118), 3, 20, pcie_share=0.01)
_SERVING = _Job("4702", "search", range(118, 120), 50, 100, interval=0, restart=20 * MINUTE, pcie_share=0.6)
_JOBS = (_PRETRAINING, _LONG_RUN, _EXPERIMENT, _FINE_TUNING, _SERVING)
_IDLE = range(120, 124)


class Scenario:
    def __init__(self, seed: int, start: datetime) -> None:
        self._seed, self._start = seed, start

    def emissions(self) -> list[RawInput]:
        """The scenario's raw input. No policy acts in it, and the scheduler is asked only as it begins."""
        faults = sorted(self._faults(), key=lambda fault: fault.time)
        simulation = Simulation(_WORLD, self._seed, faults, [_team(job) for job in _JOBS])
        controls, tenants = simulation.controls, {job.id: job.tenant for job in _JOBS}
        transcript = RawLogs(self._start, tenants, Random(self._seed))

        def when(seconds: float) -> datetime:
            return self._start + timedelta(seconds=seconds - _DUSK)

        def hear(news: News) -> None:
            transcript.hear(when(controls.env.now), news)

        def save(_: object) -> None:
            transcript.checkpoint(when(controls.checkpoints(_LONG_RUN.id)[-1]), _LONG_RUN.id)

        simulation.listeners.append(hear)
        controls.env.timeout(_DUSK + 20 * MINUTE).callbacks.append(save)
        simulation.run()
        return sorted((*transcript.emissions(), *annex.emissions(self._start)), key=lambda one: one.time)

    def _faults(self) -> Iterator[DrawnFault]:
        random = Random(self._seed)

        def fault(minute: float, name: str, places: range, cure: Cure = Cure.TIME) -> DrawnFault:
            node, gpu = random.choice(places), random.randrange(GPUS)
            return DrawnFault(f"{name}-{node}", _DUSK + minute * MINUTE, node, gpu, FAULT_TYPES[name], cure)

        yield fault(1, "process_killed", _SERVING.places)
        yield fault(6, "off_bus", _PRETRAINING.places, Cure.REBOOT)
        yield fault(20, "bad_kernel", _EXPERIMENT.places)
        yield fault(25, "row_remapped", _LONG_RUN.places)  # just after its job has checkpointed
        yield fault(27, "spare_supply", _SERVING.places)
        # A GPU falls off the bus for the third time in a week. Its node's journal holds the other two.
        lemon = fault(24, "off_bus", _IDLE, Cure.REBOOT)
        yield from (replace(lemon, id=f"lemon-{days}", time=lemon.time - days * DAY) for days in (6, 2, 0))
        # The same uplink trains at x8 under compute-bound work and under transfer-bound work.
        narrow = fault(28, "narrow_link", _FINE_TUNING.places, Cure.REPAIR)
        yield from (narrow, replace(narrow, id="narrow-again", node=random.choice(_SERVING.places)))


def _team(job: _Job) -> Iterator[JobOrder]:
    """The orders that start the job on time. An earlier job holds the nodes until this one is due."""
    yield JobOrder(f"{job.id}0", len(job.places), _DUSK - job.hours_run * HOUR, interval=0, restart=0)
    work = (job.hours_run + job.hours_left - 1) * HOUR - job.restart  # its time limit adds both back
    yield JobOrder(job.id, len(job.places), work, 1, job.interval, job.restart, job.pcie_share)

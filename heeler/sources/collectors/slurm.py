"""Poll Slurm through its own commands. With the controller down they exit 0, and the reader tells."""

import re
import time
from collections.abc import Sequence

from heeler.events.record import digest
from heeler.sources.collectors import programs
from heeler.sources.collectors.inlet import Inlet
from heeler.sources.collectors.settings import SlurmSettings
from heeler.sources.reading import Observation

_SCONTROL_HAS_JSON = (23, 2)  # from the same release, sinfo's JSON describes partitions and not nodes


class Slurm:
    def __init__(self, settings: SlurmSettings) -> None:
        self.name, self.every = "slurm", settings.every
        self._settings = settings
        self._sent: set[str] = set()
        self._repeat_due = 0.0

    async def poll(self, inlet: Inlet) -> None:
        """Both answers or neither: busy nodes with no jobs would mislead."""
        readings = []
        for command in (
            self._settings.nodes_command or await self._nodes_command(),
            self._settings.jobs_command,
        ):
            readings.append(await inlet.read_answer(command[0], await self._output(command)))
        # Whatever is sent stays in the audit trail, so what has not changed is repeated only now and then.
        if time.monotonic() >= self._repeat_due:
            self._sent, self._repeat_due = (
                set(),
                time.monotonic() + self._settings.repeat_every.total_seconds(),
            )
        standing = {_mark(observation) for reading in readings for observation in reading.observations}
        for reading in readings:
            reading.observations = [one for one in reading.observations if _mark(one) not in self._sent]
        await inlet.keep_telemetry(readings)
        self._sent = standing

    async def close(self) -> None:
        pass

    async def _nodes_command(self) -> Sequence[str]:
        release = re.search(rb"(\d+)\.(\d+)", await self._output(("sinfo", "--version")))
        if release and (int(release[1]), int(release[2])) < _SCONTROL_HAS_JSON:
            return "sinfo", "--all", "--json"
        return "scontrol", "--all", "--json", "show", "nodes"

    async def _output(self, command: Sequence[str]) -> bytes:
        return (await programs.run(command, self._settings.timeout)).checked()


def _mark(observation: Observation) -> str:
    return digest(observation.fact.model_dump_json())

"""Poll Slurm through its own commands. With the controller down they exit 0, and the reader tells."""

import re
import time
from collections.abc import Sequence

from heeler.clients import subprocesses
from heeler.errors import HeelerError
from heeler.events.facts import Job, Queue
from heeler.events.record import digest
from heeler.sources.collectors.settings import SlurmSettings
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.reading import JobFile, Observation, Reading
from heeler.sources.slurm.jobs import ensure_queue
from heeler.sources.slurm.scontrol_json import CUT_SHORT

_SCONTROL_HAS_JSON = (23, 2)  # from the same release, sinfo's JSON describes partitions and not nodes


class SlurmTarget:
    def __init__(self, settings: SlurmSettings) -> None:
        self.name, self.every = "slurm", settings.every
        self._settings = settings
        self._sent: set[str] = set()
        self._repeat_due = 0.0
        self._job_files: frozenset[JobFile] = frozenset()
        self._listed = 0.0

    def running_files(self) -> frozenset[JobFile]:
        """What the running jobs print to. While Slurm does not answer, no job is known to run."""
        patience = 2 * self.every + self._settings.timeout
        return self._job_files if time.monotonic() - self._listed < patience.total_seconds() else frozenset()

    async def poll(self, output: TargetOutput) -> None:
        """Keep the nodes and the jobs, or neither: busy nodes with no jobs would mislead."""
        command = self._settings.nodes_command or await self._nodes_command()
        nodes, jobs = await self._read(command, output), await self._jobs(output)
        ensure_queue(jobs)
        readings = [nodes, jobs]
        self._job_files, self._listed = frozenset(jobs.job_files), time.monotonic()
        # What has not changed is repeated only now and then.
        if time.monotonic() >= self._repeat_due:
            nodes.lists_every_node = self._settings.nodes_command is None
            self._sent, self._repeat_due = (
                set(),
                time.monotonic() + self._settings.repeat_every.total_seconds(),
            )
        listed = {_mark(observation) for reading in readings for observation in reading.observations}
        for reading in readings:
            reading.observations = [one for one in reading.observations if _mark(one) not in self._sent]
        await output.keep_telemetry(readings)
        self._sent = listed

    async def close(self) -> None:
        pass

    async def _jobs(self, output: TargetOutput) -> Reading:
        """Read the jobs.

        Slurm 23.02 cuts its JSON short when it has no accounting database, and its text is whole.
        """
        try:
            return await self._read(self._settings.jobs_command, output)
        except HeelerError as error:
            if CUT_SHORT not in str(error) or "jobs_command" in self._settings.model_fields_set:
                raise
        return await self._jobs_as_text(output)

    async def _jobs_as_text(self, output: TargetOutput) -> Reading:
        """Read the jobs from scontrol's text.

        A job's name can hold lines that look like other records, so only the jobs in the queue count.
        """
        reading = await self._read(("scontrol", "--all", "-d", "show", "job"), output)
        queued = await self._output(("squeue", "--all", "--states=all", "--noheader", "--format=%A"))
        ids = set(queued.decode(errors="replace").split())
        reading.observations = [
            one
            for one in reading.observations
            if isinstance(one.fact, Queue) or (isinstance(one.fact, Job) and one.fact.id in ids)
        ]
        return reading

    async def _read(self, command: Sequence[str], output: TargetOutput) -> Reading:
        return await output.read_answer(command[0], await self._output(command))

    async def _nodes_command(self) -> Sequence[str]:
        release = re.search(rb"(\d+)\.(\d+)", await self._output(("sinfo", "--version")))
        if release and (int(release[1]), int(release[2])) < _SCONTROL_HAS_JSON:
            return "sinfo", "--all", "--json"
        return "scontrol", "--all", "--json", "show", "nodes"

    async def _output(self, command: Sequence[str]) -> bytes:
        return (await subprocesses.run(command, self._settings.timeout)).checked()


def _mark(observation: Observation) -> str:
    return digest(observation.fact.model_dump_json())

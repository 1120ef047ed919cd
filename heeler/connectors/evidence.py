"""Save what is known of a fault, and what the node can still tell, before a remedy wipes it."""

import asyncio
import os
from pathlib import Path

from heeler.clients import subprocesses
from heeler.connectors import commands, safe_names
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.handoff import Handoff
from heeler.connectors.scheduler import STOPPED
from heeler.connectors.settings import ActSettings
from heeler.errors import HeelerError
from heeler.events.effects import Task
from heeler.events.record import digest


class EvidenceSaver:
    kinds = frozenset(("save_evidence",))

    def __init__(self, settings: ActSettings, cluster: str) -> None:
        self._root, self._settings = settings.evidence_dir.absolute(), settings
        self._cluster = cluster

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        """Save the dossier and each command's output.

        A node that is too sick to answer must still get its remedy, so a command may fail.
        """
        folder = self._root / safe_names.node(task) / digest(self._cluster, task.id)
        own = self._settings.commands_for(task.vendor)
        runs = [(program, commands.filled(program, task)) for program in own.evidence]
        if not await may_act():
            return STOPPED
        dossier = Handoff.of(task, self._cluster).model_dump_json(indent=2) + "\n"
        await asyncio.to_thread(_write, folder / "dossier.json", dossier.encode())
        problems = []
        for program, each in runs:
            output = b""
            for command in each:
                if not await may_act():
                    return STOPPED
                try:
                    finished = await subprocesses.run(command, program.timeout, own.output_bytes)
                    output += finished.output
                    finished.checked()
                except HeelerError as error:
                    problems.append(f"{program.name}: {error}")
            if output:
                await asyncio.to_thread(_write, folder / f"{program.name}.out", output)
        return Report("done", "; ".join((str(folder), *problems)))

    async def check(self) -> str:
        commands.must_exist(self._settings.commands.evidence)
        nearest = next(path for path in (self._root, *self._root.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise HeelerError(f"cannot write to {nearest} (act.evidence_dir)")
        return f"it will be saved under {self._root}"

    async def close(self) -> None:
        pass


def _write(path: Path, content: bytes) -> None:
    """Whole or not at all, and for Heeler's user alone, since logs may name tenants' work."""
    partial = path.with_suffix(".partial")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise HeelerError(f"cannot save evidence in {path.parent}: {error.strerror}") from None

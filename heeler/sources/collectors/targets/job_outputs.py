"""Follow what Slurm's running jobs print, where this machine can read it.

A job's owner chooses the path, so a file is read only if it is a regular one that belongs to that user.
"""

import asyncio
import logging
import os
import stat
import time
from datetime import timedelta
from typing import NamedTuple

from heeler.events.facts import Step
from heeler.events.job_failures import Followed
from heeler.events.record import Model, digest
from heeler.settings.limits import MIB
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.collectors.targets.slurm import SlurmTarget
from heeler.sources.reading import JobFile, Reading

_log = logging.getLogger(__name__)
_BATCH_BYTES = 4 * MIB  # of one file in one poll; a job that prints more is read from nearer its end
_MOST_BEHIND = 16 * _BATCH_BYTES
_MARK_BYTES = 256
_AFTER_THE_END = 120  # seconds for which a job's file is still read, since its last lines come late


class _FilePlace(Model):
    offset: int = 0
    mark: str = ""  # a digest of the bytes just before the offset; a requeued job writes its file anew
    has_steps: bool = False


class _Places(Model):
    files: dict[str, _FilePlace]


class _Piece(NamedTuple):
    lines: bytes
    place: _FilePlace
    is_last: bool


class JobOutputs:
    def __init__(self, slurm: SlurmTarget, every: timedelta) -> None:
        self.name, self.every, self._slurm = "job output", every, slurm
        self._listed: dict[JobFile, float] = {}  # when each was last known to be a running job's
        self._told: set[JobFile] = set()

    async def poll(self, output: TargetOutput) -> None:
        running, now = self._slurm.running_files(), time.monotonic()
        listed = self._listed | dict.fromkeys(running, now)
        self._listed = {file: seen for file, seen in listed.items() if now - seen < _AFTER_THE_END}
        if not self._listed:
            return
        stored = await output.cursor(_Places)
        before, places = stored.files if stored else {}, {}
        readings: list[Reading] = []
        unread: set[str] = set()  # the jobs that may have steps which are not yet passed on
        stepped: set[str] = set()
        for file in {(file.job, file.path): file for file in self._listed}.values():  # once, for all its runs
            key = f"{file.job} {file.path}"
            places[key] = before.get(key, _FilePlace())
            piece = await asyncio.to_thread(_next_piece, file, places[key])
            if piece is None or not piece.is_last:
                unread.add(file.job)
            if piece and piece.lines:
                readings.append(await output.read_job_lines(file.path, piece.lines, file.job))
                has_steps = any(type(one.fact) is Step for one in readings[-1].observations)
                stepped.update([file.job] if has_steps else [])
                places[key] = piece.place.model_copy(update={"has_steps": has_steps or piece.place.has_steps})
        if places != before:
            await output.keep_events(readings, _Places(files=places))
        stepping = {key.partition(" ")[0] for key, place in places.items() if place.has_steps} - unread
        # A job that has just made a step is not silent, but detect must hear once which run it is.
        followed = {file for file in running if file.job in stepping}
        due = {file for file in followed if file.job not in stepped or file not in self._told}
        self._told = followed | (self._told & running)
        if due:
            reading = output.begin(self.name, None)
            for job, started in {file.job: file.started for file in due}.items():
                reading.observe(Followed(job=job, started=started)).source = "tenant"
            await output.keep_telemetry([reading])

    async def close(self) -> None:
        pass


def _next_piece(file: JobFile, place: _FilePlace) -> _Piece | None:
    """None if the file cannot be read, or is not the job's owner's."""
    try:
        if not _is_own(os.stat(file.path), file):  # noqa: PTH116 - opening a device could have effects
            return None
        descriptor = os.open(file.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = os.fstat(descriptor)
            return _piece(descriptor, status.st_size, place) if _is_own(status, file) else None
        finally:
            os.close(descriptor)
    except (OSError, ValueError) as error:
        _log.debug("the output of job %s cannot be read: %s", file.job, error)
        return None


def _is_own(status: os.stat_result, file: JobFile) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_uid == file.user_id


def _piece(descriptor: int, size: int, place: _FilePlace) -> _Piece:
    start = place.offset if place.offset <= size and _mark(descriptor, place.offset) == place.mark else 0
    start = size - _BATCH_BYTES if size - start > _MOST_BEHIND else start
    data = os.pread(descriptor, _BATCH_BYTES, start)
    is_last = len(data) < _BATCH_BYTES
    # A progress bar is drawn again after a carriage return, and may never print a newline.
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or (0 if is_last else len(data))
    reached = {"offset": start + end, "mark": _mark(descriptor, start + end)}
    return _Piece(data[:end], place.model_copy(update=reached), is_last)


def _mark(descriptor: int, end: int) -> str:
    start = max(end - _MARK_BYTES, 0)
    return digest(os.pread(descriptor, end - start, start).hex())

"""Run another program with no shell, within a time and a size. It never outlives the call or Heeler."""

import asyncio
import os
import shlex
import shutil
import signal
from asyncio.subprocess import PIPE
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from heeler.errors import HeelerError, Unanswered
from heeler.events.record import plain

_CHUNK = 64 * 1024
# Its input is a pipe that only Heeler writes to. The pipe closes however Heeler ends, even by SIGKILL, and
# the watcher then kills the process group. The program's arguments are passed on unread.
_SUPERVISOR = """
exec 3<&0 </dev/null
(read _ <&3; kill -KILL 0) >/dev/null 2>&1 &
(exec "$@" 3<&-)
status=$?
kill $! && wait $! 2>/dev/null
exit $status
"""


class Finished(NamedTuple):
    name: str
    status: int
    output: bytes
    complaint: bytes

    @property
    def problem(self) -> str:
        words = (self.complaint.strip() or self.output.strip())[-200:].decode(errors="replace")
        return f"{self.name} exited with {self.status}: {plain(words)}".removesuffix(": ")

    def checked(self) -> bytes:
        if self.status:
            raise HeelerError(self.problem)
        return self.output


async def run(
    command: Sequence[str], timeout: timedelta, most: int | None = None, env: Mapping[str, str] | None = None
) -> Finished:
    """What it prints beyond `most` bytes is dropped."""
    name, seconds = shlex.quote(command[0]), timeout.total_seconds()
    if not shutil.which(command[0]):
        raise HeelerError(f"cannot run {name}: there is no such program, or it is not executable")
    try:
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _SUPERVISOR, "heeler", *command),
            stdin=_lifeline(),
            stdout=PIPE,
            stderr=PIPE,
            env=env,
            start_new_session=True,
        )
    except OSError as error:
        raise HeelerError(f"cannot run {name}: {error.strerror}") from None
    try:
        async with asyncio.timeout(seconds):
            printed = await asyncio.gather(_start_of(process.stdout, most), _start_of(process.stderr, _CHUNK))
            return Finished(name, await process.wait(), *printed)
    except BaseException as error:
        await _end(process)
        if isinstance(error, TimeoutError):
            raise Unanswered(f"{name} did not finish in {seconds:g} s") from None
        raise


async def _end(process: asyncio.subprocess.Process) -> None:
    """End it and its children. It is asked first, since an srun that is killed leaves its job running."""
    try:
        await _signal(process, signal.SIGTERM)
    finally:
        await _signal(process, signal.SIGKILL)


async def _signal(process: asyncio.subprocess.Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
    with suppress(TimeoutError):  # a process that is stuck in a GPU's driver cannot be killed
        await asyncio.wait_for(process.communicate(), 1)


@cache
def _lifeline() -> int:
    """The reading end of a pipe whose other end stays open for as long as this process lives."""
    return os.pipe()[0]


async def _start_of(stream: asyncio.StreamReader | None, most: int | None) -> bytes:
    kept = bytearray()
    while stream and (chunk := await stream.read(_CHUNK)):
        kept += chunk if most is None else chunk[: most - len(kept)]
    return bytes(kept)

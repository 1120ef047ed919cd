"""Run another program with no shell, within a time and a size. It never outlives the call."""

import asyncio
import os
import shlex
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from heeler.errors import HeelerError, Unanswered
from heeler.events.record import plain

_CHUNK = 64 * 1024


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
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env, start_new_session=True
        )
    except OSError as error:
        raise HeelerError(f"cannot run {name}: {error.strerror}") from None
    try:
        async with asyncio.timeout(seconds):
            printed = await asyncio.gather(_start_of(process.stdout, most), _start_of(process.stderr, _CHUNK))
            return Finished(name, await process.wait(), *printed)
    except BaseException as error:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # a wrapper script's children too
        with suppress(TimeoutError):  # a process that is stuck in a GPU's driver cannot be killed
            await asyncio.wait_for(process.communicate(), 1)
        if isinstance(error, TimeoutError):
            raise Unanswered(f"{name} did not finish in {seconds:g} s") from None
        raise


async def _start_of(stream: asyncio.StreamReader | None, most: int | None) -> bytes:
    kept = bytearray()
    while stream and (chunk := await stream.read(_CHUNK)):
        kept += chunk if most is None else chunk[: most - len(kept)]
    return bytes(kept)

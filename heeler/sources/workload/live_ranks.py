"""Find the ranks that run on this node, and ask them where they are. Nothing here changes a job."""

import os
import socket
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from heeler.errors import HeelerError
from heeler.settings.limits import MIB

RAS_PORT = 28028
_PATIENCE = 20  # seconds
_MOST_BYTES = 64 * MIB
_DUMP_PREFIXES = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")
_PIPE_PREFIX = "TORCH_NCCL_DEBUG_INFO_PIPE_FILE"


class RankProcess(NamedTuple):
    pid: int
    rank: int
    user_id: int
    environment: Mapping[str, str]

    def path(self, prefix: str, suffix: str = "") -> Path:
        return Path(f"/proc/{self.pid}/cwd", f"{prefix}{self.rank}{suffix}")

    @property
    def dump_path(self) -> Path:
        given = self.environment
        cache = given.get("XDG_CACHE_HOME") or f"{given.get('HOME', '')}/.cache"
        prefixes = filter(None, map(given.get, _DUMP_PREFIXES))
        return self.path(next(prefixes, f"{cache}/torch/comm_lib_trace_rank_"))


def processes() -> list[RankProcess]:
    """Those with RANK in their environment, less their children, such as data loaders."""
    found: dict[int, tuple[RankProcess, int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, KeyError, ValueError):
            pairs = (folder / "environ").read_text(errors="replace").split("\0")
            environment = dict(pair.partition("=")[::2] for pair in pairs)
            process = RankProcess(
                int(folder.name), int(environment["RANK"]), folder.stat().st_uid, environment
            )
            parent = int((folder / "stat").read_text(errors="replace").rpartition(")")[2].split()[1])
            found[process.pid] = process, parent
    return [process for process, parent in found.values() if parent not in found]


def ras_report(port: int) -> bytes:
    """It covers the whole job. Before NCCL 2.28.7 the format is refused, and the report comes as text."""
    try:
        with socket.create_connection(("localhost", port), _PATIENCE) as connection:
            answers = connection.makefile("rb")
            for setting in (b"TIMEOUT 5\n", b"SET FORMAT json\n"):
                connection.sendall(setting)
                answers.readline(MIB)
            connection.sendall(b"VERBOSE STATUS\n")
            return answers.read(_MOST_BYTES)
    except OSError as error:
        raise HeelerError(f"NCCL's RAS does not answer on port {port}: {error.strerror or error}") from None


def dumps(ranks: Sequence[RankProcess], most_bytes: int) -> Iterator[tuple[RankProcess, bytes]]:
    """Ask each rank's flight recorder for a dump, and yield those that come in time.

    A job chooses both paths, so only a pipe and a file that belong to its user are opened.
    """
    asked_at = time.time() - 1  # a file's time is coarse
    waiting, end = [rank for rank in ranks if _ask_for_dump(rank)], time.monotonic() + _PATIENCE
    if not waiting:
        raise HeelerError(f"no rank has a pipe that asks for a dump: the job must set {_PIPE_PREFIX}")
    while waiting and time.monotonic() < end:
        time.sleep(0.5)
        for rank in list(waiting):
            if dump := _whole_dump(rank, asked_at, most_bytes):
                waiting.remove(rank)
                yield rank, dump


def _ask_for_dump(rank: RankProcess) -> bool:
    with suppress(OSError, KeyError, ValueError):
        pipe = rank.path(rank.environment[_PIPE_PREFIX], ".pipe")
        with open(_open_own(pipe, rank, stat.S_IFIFO, os.O_WRONLY), "wb") as stream:
            stream.write(b"1\n")
        return True
    return False


def _whole_dump(rank: RankProcess, since: float, most_bytes: int) -> bytes | None:
    with suppress(OSError, ValueError):
        with open(_open_own(rank.dump_path, rank, stat.S_IFREG, os.O_RDONLY), "rb") as stream:
            is_new = os.fstat(stream.fileno()).st_mtime >= since
            dump = stream.read(most_bytes) if is_new else b""
        return dump if dump.endswith(b"u.") else None  # how the pickle of a dict ends
    return None


def _open_own(path: Path, rank: RankProcess, kind: int, flags: int) -> int:
    """The file is looked at through a handle that opens nothing, so it cannot be swapped in between."""
    handle = os.open(path, os.O_PATH)
    try:
        status = os.fstat(handle)
        if (stat.S_IFMT(status.st_mode), status.st_uid) != (kind, rank.user_id):
            raise PermissionError(path)
        return os.open(f"/proc/self/fd/{handle}", flags | os.O_NONBLOCK)
    finally:
        os.close(handle)

"""Follow a log file through rotation.

A file is known by its content and not by its name or inode, so one rule covers renaming, copying and
truncating, and compressing, whether or not the collector was running at the time.
"""

import asyncio
import glob
import gzip
import logging
import time
import zlib
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Self

from heeler.events.record import Model, digest
from heeler.settings.limits import MIB
from heeler.sources.collectors.settings import LogSettings
from heeler.sources.collectors.target import TargetOutput

_log = logging.getLogger(__name__)
_BATCH_BYTES = 4 * MIB
_MARK_BYTES = 1024
_LATE_SECONDS = 600
_UNREADABLE = (".xz", ".bz2", ".zst", ".lz4")


class _Place(Model):
    offset: int = 0
    head: str = ""  # a digest of the file's first bytes
    tail: str = ""  # and of those just before the offset
    first_polled: float = 0  # until a line has been read, the file has no content to be known by
    before: "_Place | None" = None  # in the rotated file that was read last
    left: float = 0  # when that was

    @classmethod
    def at(cls, file: BufferedIOBase, offset: int) -> Self:
        return cls(offset=offset, head=_mark(file, min(offset, _MARK_BYTES)), tail=_mark(file, offset))

    def is_in(self, file: BufferedIOBase) -> bool:
        head = min(self.offset, _MARK_BYTES)
        return not self.offset or (_mark(file, head) == self.head and _mark(file, self.offset) == self.tail)


class LogFile:
    def __init__(self, settings: LogSettings) -> None:
        self._path, self._node = settings.path.absolute(), settings.node
        self.name, self.every = f"log {self._path}", settings.every

    async def poll(self, output: TargetOutput) -> None:
        place = await output.cursor(_Place)
        if place is None:
            place = _Place(first_polled=time.time())
            await output.keep_events([], place)
        while found := await asyncio.to_thread(self._next, place):
            lines, reached = found
            place = (
                reached
                if reached.before
                else reached.model_copy(update={"before": place.before, "left": place.left})
            )
            await output.keep_events([await output.read_lines(str(self._path), lines, self._node)], place)

    async def close(self) -> None:
        pass

    def _next(self, place: _Place) -> tuple[bytes, _Place] | None:
        return self._late(place) or self._following(place)

    def _late(self, place: _Place) -> tuple[bytes, _Place] | None:
        """One writer may go on adding to a rotated file after another has begun the new one."""
        if place.before is None or time.time() - place.left > _LATE_SECONDS:
            return None
        for path in self._rotated()[:1]:
            with suppress(EOFError, zlib.error, gzip.BadGzipFile), _open(path) as file:
                if place.before.is_in(file) and (found := _lines(file, place.before.offset)):
                    return found[0], place.model_copy(update={"before": found[1]})
        return None

    def _following(self, place: _Place) -> tuple[bytes, _Place] | None:
        if place.first_polled:
            since = [path for path in reversed(self._rotated()) if path.stat().st_mtime > place.first_polled]
            return _first_lines([*since, self._path])
        with _open(self._path) as file:
            if place.is_in(file):
                return _lines(file, place.offset)
        newer = [self._path]
        for path in self._rotated():
            try:
                with _open(path) as file:
                    if place.is_in(file):
                        # Its writer may still be adding to it, until a newer file has a line.
                        following = _first_lines(newer)
                        if (rest := _lines(file, place.offset, finished=bool(following))) or not following:
                            return rest
                        left = {"before": _Place.at(file, place.offset), "left": time.time()}
                        return following[0], following[1].model_copy(update=left)
            except (EOFError, zlib.error, gzip.BadGzipFile):  # it is still being compressed
                continue
            newer.insert(0, path)
        if start := _first_lines([self._path]):
            _log.warning("%s: it was truncated or replaced, so any unread lines are gone", self.name)
        return start

    def _rotated(self) -> list[Path]:
        """Such as kern.log.1 and kern.log-20260301.gz, the newest first."""
        paths = self._path.parent.glob(f"{glob.escape(self._path.name)}[._-][0-9]*")
        readable = (path for path in paths if path.is_file() and path.suffix not in _UNREADABLE)
        return sorted(readable, key=lambda path: (-path.stat().st_mtime_ns, path.name))


def _open(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _mark(file: BufferedIOBase, end: int) -> str:
    start = file.seek(max(end - _MARK_BYTES, 0))
    return digest(file.read(min(end - start, _MARK_BYTES)).hex())


def _lines(file: BufferedIOBase, offset: int, finished: bool = False) -> tuple[bytes, _Place] | None:
    """Whole lines only, unless no more can come or one line fills the batch."""
    file.seek(offset)
    data = file.read(_BATCH_BYTES)
    end = data.rfind(b"\n") + 1 or (len(data) if finished or len(data) == _BATCH_BYTES else 0)
    return (data[:end], _Place.at(file, offset + end)) if end else None


def _first_lines(paths: list[Path]) -> tuple[bytes, _Place] | None:
    for path in paths:
        with _open(path) as file:
            if found := _lines(file, 0):
                return found
    return None

"""An input's bytes a chunk at a time, unpacked if gzipped, so that limits hold for what comes out."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from heeler.errors import BadInput

GZIP = b"\x1f\x8b"


class _Watched(io.RawIOBase):
    def __init__(self, stream: IO[bytes], progress: Callable[[int], None]) -> None:
        self._stream, self._progress = stream, progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self._progress(len(data))
        return len(data)


def chunks(stream: IO[bytes], size: int, progress: Callable[[int], None]) -> Iterator[bytes]:
    """All but the last are `size` bytes. What precedes any damage is given before it is reported."""
    source = io.BufferedReader(_Watched(stream, progress))
    if not source.peek(2).startswith(GZIP):
        yield from iter(lambda: source.read(size), b"")
        return
    unpacked, chunk, damaged = gzip.GzipFile(fileobj=source), bytearray(), False
    try:
        while piece := unpacked.read1(size - len(chunk)):
            chunk += piece
            if len(chunk) == size:
                yield bytes(chunk)
                chunk.clear()
    except (EOFError, zlib.error, gzip.BadGzipFile):
        damaged = True
    if chunk:
        yield bytes(chunk)
    if damaged:
        raise BadInput("its gzip packing is cut short or damaged")

"""An input's bytes a chunk at a time, unpacked if gzipped, so that limits hold for what comes out."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

from heeler.errors import BadInput

GZIP = b"\x1f\x8b"


class _Joined(io.RawIOBase):
    """Pieces of bytes as one stream."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._piece.readinto(buffer)):
            self._piece = io.BytesIO(next(self._pieces, b""))
        return size or self._piece.readinto(buffer)


def chunks(stream: IO[bytes], size: int, progress: Callable[[int], None]) -> Iterator[bytes]:
    """All but the last are `size` bytes. What precedes any damage is given before it is reported."""

    def read() -> bytes:
        chunk = stream.read(size)
        progress(len(chunk))
        return chunk

    first = read()
    stored = chain([first] if first else [], iter(read, b""))
    yield from _unpacked(stored, size) if first.startswith(GZIP) else stored


def _unpacked(packed: Iterator[bytes], size: int) -> Iterator[bytes]:
    unpacked = gzip.GzipFile(fileobj=io.BufferedReader(_Joined(packed)))
    chunk, damaged = bytearray(), False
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

"""Tar bundles, packed or not. Each file is read as if it lay in a folder; none is unpacked to disk."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self, cast

from heeler.errors import OverLimit
from heeler.events.record import plain
from heeler.settings.limits import Limits
from heeler.sources import registry
from heeler.sources.input import files, timestamps
from heeler.sources.input.gzip_stream import GZIP
from heeler.sources.reading import Context, Reading

_MOST_FILES = 200_000
_HEADER_BYTES = 16 * 1024  # for one file: its name, its link and its attributes
_PACKINGS: dict[bytes, Callable[[Path, str], Any]] = {
    GZIP: gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (
    tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, OverflowError, ValueError, IndexError,
)  # fmt: skip
_END_OF_BUNDLE = (tarfile.EOFHeaderError, tarfile.EmptyHeaderError)  # type: ignore[attr-defined]


class _Metered:
    """tarfile reads a header whole, however long it claims to be. This refuses to let it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell, self.seekable = stream, stream.seek, stream.tell, stream.seekable
        self._allowance: int | None = None

    def read(self, size: int) -> bytes:
        if self._allowance is not None:
            if not 0 <= size <= self._allowance:
                raise OverLimit(f"a header in the bundle is over {_HEADER_BYTES:,} bytes")
            self._allowance -= size
        return self._stream.read(size)

    @contextmanager
    def header(self) -> Iterator[None]:
        self._allowance = _HEADER_BYTES
        yield
        self._allowance = None


class _CheckedHeader(tarfile.TarInfo):
    """tarfile takes a damaged header for the bundle's end, and would skip the later files in silence."""

    @classmethod
    def fromtarfile(cls, bundle: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(bundle)
        except _END_OF_BUNDLE:
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from None


def read(
    input: files.Input, context: Context, progress: Callable[[int], None] = lambda _: None
) -> Iterator[Reading]:
    """One reading for a file, and one for each file in a bundle."""
    if input.path is None or input.problem or not _is_bundle(input.path):
        yield files.read(input, context, progress)
        return
    try:
        yield from _readings(input.name, input.path, context)
    except OverLimit as error:
        yield Reading(input.name, context, problem=str(error))
    except _DAMAGE as error:
        yield Reading(input.name, context, problem=f"the bundle is cut short or damaged: {plain(str(error))}")
    progress(input.size)


def _is_bundle(path: Path) -> bool:
    try:
        return path.is_file() and any(_members(path))  # looking into a pipe would use it up
    except OverLimit:
        return True
    except _DAMAGE:
        return False


def _members(path: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each entry and, if it is a file, its content."""
    with path.open("rb") as file:
        start = file.read(8)
    unpack = next((way for magic, way in _PACKINGS.items() if start.startswith(magic)), open)
    with unpack(path, "rb") as stream:
        metered = _Metered(stream)
        with metered.header():
            bundle = tarfile.TarFile(fileobj=cast(IO[bytes], metered), tarinfo=_CheckedHeader)
        while True:
            with metered.header():
                member = bundle.next()
            if member is None:
                return
            if member.size < 0 or bundle.offset <= member.offset:
                raise tarfile.ReadError("a file's size is below zero")
            yield member, bundle.extractfile(member) if member.isfile() else None


def _readings(name: str, path: Path, context: Context) -> Iterator[Reading]:
    size = facts = 0
    for count, (member, stream) in enumerate(_members(path), 1):
        size += member.size
        _check(count, size, facts, context.limits)
        if stream:
            inside = plain(member.name, 1000).lstrip("/")
            reading = Reading(f"{name}/{inside}", files.owned(path / inside, context))
            reading.modified = timestamps.modified(member.mtime)
            registry.read(stream, reading, may_be_pasted=True)
            facts += len(reading.observations)
            yield reading


def _check(count: int, size: int, facts: int, limits: Limits) -> None:
    if count > _MOST_FILES:
        raise OverLimit(f"it holds over {_MOST_FILES:,} files")
    if size > limits.file_bytes:
        raise limits.passed("file_bytes", "it unpacks to too much")
    if facts >= limits.facts:
        raise limits.passed("facts", "it holds too many facts")

"""Tar bundles, packed or not. Each file is read as if it lay in a folder; none is unpacked to disk."""

import tarfile
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from lzma import LZMAError
from pathlib import Path

from heeler.errors import BadInput
from heeler.events.record import plain
from heeler.sources import files, formats
from heeler.sources.reading import Context, Reading

_MOST_FILES = 200_000
_DAMAGE = (tarfile.TarError, EOFError, OSError, zlib.error, LZMAError, OverflowError, ValueError)


def read(
    input: files.Input, context: Context, progress: Callable[[int], None] = lambda _: None
) -> Iterator[Reading]:
    """One reading for a file, and one for each file in a bundle."""
    if input.path is None or input.problem or not _is_bundle(input.path):
        yield files.read(input, context, progress)
        return
    try:
        yield from _members(input.name, input.path, context)
    except BadInput as error:
        yield Reading(input.name, context, problem=str(error))
    except _DAMAGE as error:
        yield Reading(input.name, context, problem=f"the bundle is cut short or damaged: {plain(str(error))}")
    progress(input.size)


def _is_bundle(path: Path) -> bool:
    try:
        if not path.is_file():  # looking into a pipe would use it up
            return False
        with tarfile.open(path) as bundle:
            return bundle.next() is not None
    except _DAMAGE:
        return False


def _members(name: str, path: Path, context: Context) -> Iterator[Reading]:
    size, most = 0, context.limits.file_bytes
    with tarfile.open(path, "r|*") as bundle:
        for count, member in enumerate(bundle, 1):
            size += member.size
            if size > most or count > _MOST_FILES:
                raise BadInput(
                    f"it unpacks to over {most:,} bytes (limits.file_bytes), or {_MOST_FILES:,} files"
                )
            if member.isfile() and (stream := bundle.extractfile(member)):
                inside = plain(member.name, 1000).lstrip("/")
                reading = Reading(f"{name}/{inside}", files.owned(path / inside, context))
                reading.modified = datetime.fromtimestamp(int(member.mtime), UTC)
                formats.read(stream, reading)
                yield reading

"""Read files, folders and standard input, and tell from a path whose file it is."""

import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from heeler.events.record import plain
from heeler.sources import registry
from heeler.sources.host import sysfs
from heeler.sources.input import timestamps
from heeler.sources.reading import Context, Reading

STDIN = "-"
_SLURM_OUTPUT = re.compile(r"slurm-(\d+)\.(?:out|err)")


@dataclass(frozen=True)
class Input:
    name: str  # as reports show it
    path: Path | None  # None for standard input
    size: int = 0
    problem: str | None = None


def find(paths: Sequence[str]) -> list[Input]:
    """Every file under `paths`, once. Where one folder is given, names are relative to it."""
    found: dict[Path | None, Input] = {}
    for given in paths:
        root = Path(given)
        if given == STDIN:
            found[None] = Input(STDIN, None)
        elif os.path.isdir(given):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
            for path, problem in _walk(root):
                name = path.relative_to(root) if len(paths) == 1 and path != root else path
                found.setdefault(path.absolute(), _input(str(name), path, problem, walked=True))
        else:
            found.setdefault(root.absolute(), _input(given, root, None, walked=False))
    return list(found.values())


def read(input: Input, context: Context, progress: Callable[[int], None] = lambda _: None) -> Reading:
    if input.path is None:
        reading = Reading(input.name, context)
        registry.read(sys.stdin.buffer, reading, progress, may_be_pasted=True)
        return reading
    reading = Reading(input.name, owned(input.path, context), problem=input.problem)
    if input.size > context.limits.file_bytes:
        reading.problem = str(context.limits.passed("file_bytes", "it is too large"))
    if reading.problem:
        return reading
    try:
        if input.path.is_dir():
            registry.read(io.BytesIO("".join(sysfs.listing(input.path)).encode(errors="replace")), reading)
            return reading
        with input.path.open("rb") as stream:
            reading.modified = timestamps.modified(os.fstat(stream.fileno()).st_mtime)
            registry.read(stream, reading, progress, may_be_pasted=True)
    except OSError as error:
        reading.problem = registry.unreadable(error)
    return reading


def _walk(root: Path) -> Iterator[tuple[Path, str | None]]:
    errors: list[OSError] = []
    visited = set()
    empty = True
    for folder, folders, names in os.walk(root, onerror=errors.append, followlinks=True):
        real = Path(folder).resolve()
        if sysfs.is_tree(real, folders):
            empty, folders[:] = False, []
            names = [] if real.is_relative_to("/sys") else names
            yield Path(folder), None
        folders[:] = [] if real in visited else sorted(folders)
        for name in [] if real in visited else sorted(names):
            empty = False
            yield Path(folder, name), None
        visited.add(real)
    yield from ((Path(error.filename), registry.unreadable(error)) for error in errors)
    if empty and not errors:
        yield root, "the folder holds no files"


def _input(name: str, path: Path, problem: str | None, walked: bool) -> Input:
    name = plain(name, 1000)
    try:
        status = path.stat()
    except OSError as error:
        return Input(name, path, problem=registry.unreadable(error))
    # A pipe that was named is read, but one that merely lies in a folder could block for ever.
    if walked and not problem and not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        problem = "it is not a regular file"
    return Input(name, path, status.st_size, problem)


def owned(path: Path, context: Context) -> Context:
    whole = Path(os.path.normpath(path.absolute()))
    folders = (whole if os.path.isdir(whole) else whole.parent).parts  # noqa: PTH112
    owners = {kind: plain(name, 253) for kind, name in pairwise(folders)}
    output = _SLURM_OUTPUT.fullmatch(path.name)
    job = output[1] if output else owners.get("jobs")
    return replace(context, node=owners.get("tenants") or owners.get("nodes"), job=job)

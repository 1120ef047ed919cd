"""Write a command's result to standard output, or to a file that is either whole or as it was."""

import gzip
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from heeler.errors import HeelerError


def save(chunks: Iterable[bytes], path: Path | None) -> None:
    """Write a file. A new file is for its owner alone, as the data directory is."""
    if path is None or str(path) == "-":
        sys.stdout.buffer.writelines(chunks)
        return
    try:
        if path.exists() and not path.is_file():  # such as a pipe, which a rename would replace
            with path.open("wb") as file:
                _write(chunks, file, path)
        else:
            _replace(chunks, path.resolve())
    except OSError as error:
        raise HeelerError(f"cannot write {path}: {error.strerror}") from None


def _replace(chunks: Iterable[bytes], path: Path) -> None:
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        try:
            _write(chunks, draft, path)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _write(chunks: Iterable[bytes], file: IO[bytes], path: Path) -> None:
    if path.suffix != ".gz":
        file.writelines(chunks)
        return
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
        packed.writelines(chunks)

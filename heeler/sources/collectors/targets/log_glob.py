"""Follow every log file that a glob matches, as they come and go."""

import asyncio
import glob
import re
from pathlib import Path

from heeler.errors import HeelerError
from heeler.sources.collectors.settings import LogSettings
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.collectors.targets.logfile import LogFile

_MOST_FILES = 20_000
_ROTATED = re.compile(r"(.+?)[._-]\d[\d._-]*(?:\.gz|\.xz|\.bz2|\.zst|\.lz4)?")


def is_glob(path: Path) -> bool:
    return glob.has_magic(str(path)) and not path.exists()


class LogGlob:
    def __init__(self, settings: LogSettings) -> None:
        self._settings, self._pattern = settings, str(settings.path.absolute())
        self.name, self.every = f"logs {self._pattern}", settings.every
        self._read: dict[str, tuple[int, int, int]] = {}  # each file as it was when it was last read

    async def poll(self, output: TargetOutput) -> None:
        """A file that cannot be read does not keep the others from being read."""
        found, problems = await asyncio.to_thread(self._files), []
        for path, state in found.items():
            if self._read.get(path) != state:
                file = LogFile(self._settings.model_copy(update={"path": Path(path)}))
                try:
                    await file.poll(output.of(file.name))
                    self._read[path] = state
                except OSError as error:
                    problems.append(f"{path}: {error.strerror}")
        self._read = {path: state for path, state in self._read.items() if path in found}
        if problems:
            raise HeelerError(f"{len(problems):,} of its files cannot be read, such as {problems[0]}")

    async def close(self) -> None:
        pass

    def _files(self) -> dict[str, tuple[int, int, int]]:
        """The files that match, but for rotated copies, which are read with the file that they came from."""
        paths = set(glob.glob(self._pattern, recursive=True))  # noqa: PTH207 - Path.glob takes no absolute pattern
        if len(paths) > _MOST_FILES:
            raise HeelerError(f"it matches {len(paths):,} files, and the limit is {_MOST_FILES:,}")
        files = {}
        for path in sorted(paths):
            rotated = _ROTATED.fullmatch(path)
            if Path(path).is_file() and not (rotated and rotated[1] in paths):
                status = Path(path).stat()
                files[path] = status.st_ino, status.st_size, status.st_mtime_ns
        return files

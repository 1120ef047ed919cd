"""How long the command takes to start."""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import syslog
from benchmarks.children import HEELER, cost
from benchmarks.figures import Figure

_RUNS = 9


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        syslog.write(folder / "kern.log", 100_000)

        def seconds(*command: str) -> float:
            cost(command, folder)  # caches the bytecode
            return statistics.median(cost(command, folder).seconds for _ in range(_RUNS))

        bare = seconds(sys.executable, "-c", "pass")
        yield Figure("heeler --help", seconds(*HEELER, "--help"), "s", "python -c pass", bare, at_most=0.15)
        small = seconds(*HEELER, "triage", "kern.log")
        yield Figure("triage of one small file", small, "s", "python -c pass", bare, at_most=0.7)

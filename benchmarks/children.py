"""Run a command and see what it cost."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

HEELER = (sys.executable, "-m", "heeler")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float  # the most that was resident


def cost(command: Sequence[str | Path], folder: Path, output: Path = Path(os.devnull)) -> Cost:
    """It runs in `folder`, away from any heeler.toml, and with its bytecode cached, as after an install."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with output.open("wb") as printed:
        began = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=printed, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

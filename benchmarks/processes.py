"""The processes that a benchmark starts: which Heeler they run, and what Linux says they have used."""

import os
import re
from pathlib import Path
from subprocess import Popen


def check_is_checkout(folder: Path) -> None:
    """Started anywhere else, `python -m heeler` would run the installed Heeler as its own baseline."""
    assert (folder / "heeler").is_dir(), f"{folder} is not a checkout of Heeler"


def cpu_seconds(process: Popen[bytes]) -> float:
    """User and system time, in all its threads."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(process: Popen[bytes]) -> float:
    (kib,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kib) / 1024

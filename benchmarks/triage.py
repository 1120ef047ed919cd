"""`heeler triage` on a gigabyte of kernel log, beside a loop that only reads its lines.

`python -m benchmarks.triage FILE` also times plain dmesg whose noise is that boot log, over and over.
"""

import json
import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import syslog
from benchmarks.children import HEELER, cost
from benchmarks.figures import Figure
from heeler.policies.policy import load_policy
from heeler.sources.host import kernel_line

_BYTES = 10**9
_RUNS = 3
_LOOP = "for line in open('kern.log'): pass"
_MORE_RULES = 9  # for each packaged rule


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        xids = syslog.write(folder / "kern.log", _BYTES)
        yield from _timed("a fleet's day", folder, xids, at_most=5)
        yield _with_more_rules(folder)
        xids = syslog.write(folder / "kern.log", _BYTES, storm=True)
        yield from _timed("the same in a storm", folder, xids, at_most=None)


def _timed(name: str, folder: Path, xids: int, at_most: int | None) -> Iterator[Figure]:
    loops, runs, printed = [], [], folder / "report.json"
    for _ in range(_RUNS):
        loops.append(cost([sys.executable, "-c", _LOOP], folder))
        runs.append(cost([*HEELER, "triage", "--json", "kern.log"], folder, printed))
    report = json.loads(printed.read_bytes())
    counted = sum(finding["count"] for finding in report["findings"] if finding["kind"] == "xid")
    assert counted == xids, f"the log holds {xids:,} Xids, and triage counted {counted:,}"
    loop, run = min(loops), min(runs)
    yield Figure(f"{name}: lines", report["inputs"][0]["records"], "")
    yield Figure(f"{name}: lines of faults", sum(finding["count"] for finding in report["findings"]), "")
    yield Figure(
        f"{name}: time", run.seconds, "s", "the loop", loop.seconds, at_most and at_most * loop.seconds
    )
    yield Figure(f"{name}: memory", max(one.mib for one in runs), "MiB", "the loop", loop.mib, at_most=200)


def _with_more_rules(folder: Path) -> Figure:
    rules = (
        f"[rules.more_{number}]\nmatch = '^driver{number} \\S+: queue of kind {number} is wedged'\n"
        'fault = "unknown"\n'
        for number in range(_MORE_RULES * len(load_policy().rules))
    )
    (folder / "more.toml").write_text("".join(rules))
    usual, more = (
        min(
            cost([*HEELER, "triage", "--json", *flags, "kern.log"], folder, folder / "report.json")
            for _ in range(2)
        )
        for flags in ((), ("--config", "more.toml"))
    )
    return Figure(
        "with ten times the rules", more.seconds, "s", "the packaged rules", usual.seconds, 2 * usual.seconds
    )


def _write_dmesg(path: Path, boot_log: Path) -> None:
    """One long boot: the lines that mark a boot are left out."""
    messages = [kernel_line.split(line).message for line in boot_log.read_text().splitlines()]
    noise = [text for text in messages if not text.startswith(("Linux version", "DMI: ", "NVRM: loading"))]
    with path.open("w") as log:
        written = 0
        for number, message in enumerate(cycle(noise)):
            written += log.write(f"[{number / 1000:12.6f}] {message}\n")
            if written >= _BYTES:
                return


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        _write_dmesg(Path(scratch, "kern.log"), Path(sys.argv[1]))
        for figure in _timed("a boot log", Path(scratch), 0, at_most=5):
            print(figure)

"""`heeler triage` on a gigabyte of kernel log, beside a loop that only reads its lines."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import syslog
from benchmarks.children import HEELER, cost
from benchmarks.figures import Figure

_BYTES = 10**9
_RUNS = 3
_LOOP = "for line in open('kern.log'): pass"


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        xids, printed = syslog.write(folder / "kern.log", _BYTES), folder / "report.json"
        loops, runs = [], []
        for _ in range(_RUNS):
            loops.append(cost([sys.executable, "-c", _LOOP], folder))
            runs.append(cost([*HEELER, "triage", "--json", "kern.log"], folder, printed))
        report = json.loads(printed.read_bytes())
    counted = sum(finding["count"] for finding in report["findings"])
    assert counted == xids, f"the log holds {xids:,} Xids, and triage counted {counted:,}"
    loop, run = min(loops), min(runs)
    yield Figure("lines", report["inputs"][0]["records"], "")
    yield Figure("Xid lines", xids, "")
    yield Figure("findings", len(report["findings"]), "")
    yield Figure("incidents", len(report["incidents"]), "")
    yield Figure("time", run.seconds, "s", "the loop", loop.seconds, at_most=5 * loop.seconds)
    yield Figure("CPU time", run.cpu_seconds, "s", "the loop", loop.cpu_seconds)
    yield Figure("memory", max(one.mib for one in runs), "MiB", "the loop", loop.mib, at_most=200)

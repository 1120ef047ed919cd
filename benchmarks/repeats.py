"""One line, a million times, through the service; docs/benchmarks.md gives the method."""

import argparse
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure
from benchmarks.processes import cpu_seconds
from heeler.sim.demo import formats
from tests.service.process import Service
from tests.support.needs import until

LINES, A_REQUEST = 1_000_000, 10_000
APART = timedelta(microseconds=500)
MESSAGES = {
    "an Xid": "NVRM: Xid (PCI:0000:1b:00): 31, pid=4411, name=python3, Ch 00000008, MMU Fault",
    "a rule's line": "nvme nvme1: Disabling device after reset failure: -19",
    "a harmless line": "usb 1-1: new high-speed USB device number 2 using xhci_hcd",
}


def storm(name: str, lines: int, a_request: int) -> tuple[float, float]:
    """The service's CPU in seconds, and its log in MiB."""
    start = datetime.now(UTC) - lines * APART
    with TemporaryDirectory() as folder:
        with Service("--data-dir", folder) as service:
            before = cpu_seconds(service.process)
            for first in range(0, lines, a_request):
                times = (start + number * APART for number in range(first, first + a_request))
                body = "".join(formats.kernel(time, "gpu1", MESSAGES[name]) for time in times)
                until(lambda body=body: service.http.post("/v1/ingest", content=body).status_code == 202)
            if "harmless" not in name:
                until(
                    lambda: sum(one["count"] for i in service.incidents() for one in i["symptoms"]) == lines
                )
            seconds = cpu_seconds(service.process) - before
        with closing(sqlite3.connect(Path(folder, "log.sqlite"))) as db:
            (size,) = db.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
    return seconds, size / 2**20


def measure(lines: int = LINES, a_request: int = A_REQUEST) -> Iterator[Figure]:
    harmless, *_ = (results := [storm(name, lines, a_request) for name in reversed(MESSAGES)])
    for name, (seconds, size) in zip(reversed(MESSAGES), results, strict=True):
        yield Figure(name, seconds, "s of CPU", "a harmless line", harmless[0], at_most=10 * lines / LINES)
        yield Figure(f"{name}: log.sqlite", size, "MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=LINES)
    parser.add_argument("--a-request", type=int, default=A_REQUEST)
    arguments = parser.parse_args()
    print(*measure(arguments.lines, arguments.a_request), sep="\n")

"""The collector's CPU for scraping, beside another checkout's: python -m benchmarks.collector OTHER"""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import exporters
from benchmarks.figures import Figure
from benchmarks.processes import check_is_checkout, cpu_seconds
from tests.collect.rig import running
from tests.service.process import Service
from tests.support.needs import until

NODES, EVERY = 400, 2
WARM_UP, ROUNDS, TURNS = 3, 8, 2


def rate(checkout: Path) -> float:
    """In samples a CPU-second."""
    check_is_checkout(checkout)
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        server = stack.enter_context(exporters.serving(home / "exporters.log"))
        (config := home / "heeler.toml").write_text(exporters.collecting(server, NODES, EVERY, home))
        service = stack.enter_context(Service("--config", config, "--data-dir", home / "data"))
        python = [
            "env",
            "-C",
            checkout,
            f"HEELER_TOKEN={service.http.headers['Authorization'].split()[1]}",
            sys.executable,
        ]
        command = [*python, "-m", "heeler", "collect", "--config", config, "--url", service.url]
        collector = stack.enter_context(running(*command, log=home / "collector.log"))
        until(lambda: time.sleep(1) or service.processed("detect") >= WARM_UP * NODES)
        pages, seconds = service.processed("detect"), cpu_seconds(collector)
        time.sleep(ROUNDS * EVERY)
        return (service.processed("detect") - pages) * exporters.SAMPLES / (cpu_seconds(collector) - seconds)


def measure(other: Path | None = None):
    """The two take turns, and each has its best."""
    rates = [(rate(Path.cwd()), other and rate(other)) for _ in range(TURNS)]
    baseline = other and max(theirs for _, theirs in rates)
    yield Figure(
        "the collector", max(ours for ours, _ in rates), "samples a CPU-second", str(other), baseline
    )


if __name__ == "__main__":
    print(*measure(Path(sys.argv[1])), sep="\n")

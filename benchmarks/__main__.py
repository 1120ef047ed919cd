"""Run the benchmarks and write their figures as JSON; docs/benchmarks.md gives the methods."""

import argparse
import json
import multiprocessing
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from benchmarks.figures import measured

# Modules of this package that have `measure() -> Iterable[Figure]`.
BENCHMARKS = [
    "telemetry",
    "scraping",
    "triage",
    "starting",
    "latency",
    "repeats",
    "scaling",
    "soak",
    "topology",
    "console",
    "simulator",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(BENCHMARKS)}")
    parser.add_argument("--json", type=Path, default=Path("bench.json"), help="default: bench.json")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark called {', '.join(sorted(unknown))}")
    results = {}
    machine = {"python": platform.python_version(), "system": platform.platform(), "cores": os.cpu_count()}
    for name in arguments.names or BENCHMARKS:
        print(name, flush=True)
        # A process for each, so that none inherits another's memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            figures = pool.submit(measured, name).result()
        results[name] = [{**asdict(figure), "met": figure.met} for figure in figures]
        report = {"schema": 1, "machine": machine, "benchmarks": results}
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()

"""From a fatal line to its action, while a large fleet reports; docs/benchmarks.md gives the method."""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import httpx

from benchmarks import reporting
from benchmarks.figures import Figure
from benchmarks.processes import check_is_checkout, cpu_seconds
from heeler.sim.demo import formats
from tests.service.process import Service
from tests.support.needs import until
from tools import kafka

NODES, FAULTS = 12_500, 100
OPEN = 10  # a node boots again this many rounds after its fault
SETTLE, BEHIND, APART = 0.3, 0.2, 0.8  # seconds; another fault comes while each is settling
SCRAPED_EVERY = 15  # seconds, by Prometheus
TARGET = 250  # ms
_SETTINGS = f'[correlation]\nsettle = "{SETTLE}s"\nburst_nodes = {10 * FAULTS}\n'


class Stopwatch:
    def __init__(self, service: Service) -> None:
        self._http, self._next = service.http, 0

    def say(self, line: str) -> None:
        self._http.post("/v1/ingest", content=line).raise_for_status()

    def fault(self, node: str, other: str) -> float:
        """The milliseconds beyond the settle time."""
        began = time.perf_counter()
        self.say(formats.xid(datetime.now(UTC), node, 0, 79, "GPU has fallen off the bus."))
        time.sleep(max(began + BEHIND - time.perf_counter(), 0))
        self.say(formats.xid(datetime.now(UTC), other, 0, 119, "Timeout waiting for RPC from GSP0!"))
        time.sleep(max(began + SETTLE - time.perf_counter(), 0))
        while not any(node in action["nodes"] for action in self._actions()):
            assert time.perf_counter() < began + 120, f"no action for {node}"
            time.sleep(0.01)
        return (time.perf_counter() - began - SETTLE) * 1000

    def _actions(self) -> list[dict]:
        page = self._http.get("/v1/topics/actions", params={"from": self._next, "limit": 1000}).json()
        self._next = page["next"]
        return [record["value"] for record in page["records"]]


def timed(name: str, workers: Sequence[Service], nodes: int, faults: int) -> Iterator[Figure]:
    """The first worker takes the scrapes. The last takes the fatal lines, and is the owner."""
    intake, service = workers[0], workers[-1]
    context = multiprocessing.get_context("spawn")
    scrapes, watch = context.Value("q", 0), Stopwatch(service)
    load = context.Process(target=reporting.report, args=(intake.url, nodes, scrapes), daemon=True)
    prometheus = context.Process(target=_scrape, args=(service.url,), daemon=True)
    fleet = reporting.Fleet(nodes)
    chosen = Random(1).sample(fleet.busy, 2 * faults)
    sick = list(zip(chosen[::2], chosen[1::2], strict=True))
    with ExitStack() as stack:
        for process in (load, prometheus):
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        until(lambda: scrapes.value >= nodes or not load.is_alive(), 900)
        until(lambda: len(service.incidents()) >= fleet.sick, 300)
        until(lambda: service.metric("heeler_lag_seconds") < 1, 300)
        assert load.is_alive()
        began, stored, worked, times = time.monotonic(), scrapes.value, _worked(workers), []
        for number, pair in enumerate(sick):
            following = time.monotonic() + APART
            times.append(watch.fault(*pair))
            if number >= OPEN:
                boots = (
                    formats.kernel(datetime.now(UTC), node, "Linux version 6.8.0")
                    for node in sick[number - OPEN]
                )
                watch.say("".join(boots))
            time.sleep(max(following - time.monotonic(), 0))
        seconds, offered = time.monotonic() - began, nodes / reporting.EVERY
        rate, share = (scrapes.value - stored) / seconds, (_worked(workers) - worked) / seconds
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
    yield Figure(f"{name}: beyond the settle time, median", statistics.median(times), "ms")
    yield Figure(f"{name}: beyond the settle time, p99", p99, "ms", at_most=TARGET)
    yield Figure(f"{name}: the slowest", max(times), "ms")
    yield Figure(f"{name}: scrapes taken", rate, "a second", at_least=0.98 * offered)
    yield Figure(f"{name}: the service's CPU", share, "cores")


def _worked(workers: Sequence[Service]) -> float:
    return sum(cpu_seconds(worker.process) for worker in workers)


def _scrape(url: str) -> None:
    while True:
        httpx.get(f"{url}/metrics", timeout=300, trust_env=False).raise_for_status()
        time.sleep(SCRAPED_EVERY)


def measure(
    nodes: int = NODES, faults: int = FAULTS, on_kafka: bool = False, other: Path | None = None
) -> list[Figure]:
    """`other` is a checkout whose service is then given the same load, as the baseline."""
    figures = _of_checkout(Path.cwd(), nodes, faults, on_kafka)
    if other is None:
        return figures
    baselines = _of_checkout(other, nodes, faults, on_kafka)
    return [
        replace(figure, baseline=str(other), baseline_value=baseline.value)
        for figure, baseline in zip(figures, baselines, strict=True)
    ]


def _of_checkout(checkout: Path, nodes: int, faults: int, on_kafka: bool) -> list[Figure]:
    check_is_checkout(checkout)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = _SETTINGS
        if on_kafka:
            broker = kafka.Broker(
                Path(stack.enter_context(tempfile.TemporaryDirectory())), *kafka.free_ports(1)
            )
            broker.start()
            stack.callback(broker.kill)
            settings += f'[kafka]\nbroker = "{broker.url}"\n'
        (folder / "heeler.toml").write_text(settings)
        roles = [("--role", role) for role in ("api", "detect", "decide")]
        workers = [
            stack.enter_context(Service("--config", folder / "heeler.toml", *arguments, checkout=checkout))
            for arguments in (roles if on_kafka else [("--data-dir", folder / "data")])
        ]
        return list(timed("Kafka" if on_kafka else "embedded", workers, nodes, faults))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=NODES)
    parser.add_argument("--faults", type=int, default=FAULTS)
    parser.add_argument(
        "--kafka", action="store_true", help="on a broker of its own, with a worker for each role"
    )
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="time that checkout too")
    arguments = parser.parse_args()
    print(*measure(arguments.nodes, arguments.faults, arguments.kafka, arguments.beside), sep="\n")

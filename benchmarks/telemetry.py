"""Telemetry from `heeler collect`, through a real Kafka, to a `heeler run` that detects."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from aiokafka import TopicPartition

from benchmarks import exporters
from benchmarks.exporters import SAMPLES
from benchmarks.figures import Figure
from benchmarks.processes import cpu_seconds, peak_mib
from heeler.agents.detect import detect
from heeler.agents.memory import Memory
from heeler.events.signals import Delivery
from heeler.policies.policy import load_policy
from heeler.streams import decoding
from heeler.streams.kafka.clients import Broker
from heeler.streams.kafka.layout import COMPRESSION, Layout
from heeler.streams.kafka.settings import KafkaSettings
from heeler.streams.topics import Topic
from tests.collect.rig import running
from tests.needs import until
from tests.service.process import Service
from tools import kafka

NODES, EVERY = 400, 0.5
WARM_UP, ROUNDS = 10, 60
PARTITIONS = 6
UNIT = "samples a CPU-second"


class Bench:
    def __init__(self, home: Path, broker: kafka.Broker) -> None:
        self._home, self._broker = home, broker
        self._clients = Broker(KafkaSettings(broker=broker.url))

    def worker(self, prefix: str, more: str = "") -> Service:
        config = self._home / f"{prefix}.toml"
        config.write_text(f'[kafka]\nbroker = "{self._broker.url}"\nprefix = "{prefix}"\n{more}')
        return Service("--config", config, "--role", "detect")

    def live(self) -> Iterator[Figure]:
        """One collector scrapes every node."""
        with ExitStack() as stack:
            server = stack.enter_context(exporters.serving(self._home / "exporters.log"))
            worker = stack.enter_context(
                self.worker("live", exporters.collecting(server, NODES, EVERY, self._home))
            )
            command = [sys.executable, "-m", "heeler", "collect", "--config", self._home / "live.toml"]
            collector = stack.enter_context(running(*command, log=self._home / "collector.log"))
            processes = (worker.process, collector, self._broker.process)
            first, before = detected(worker, NODES * WARM_UP), list(map(cpu_seconds, processes))
            time.sleep(ROUNDS * EVERY)
            scrapes = detected(worker, first + NODES * ROUNDS) - first
            rates = [scrapes * SAMPLES / (cpu_seconds(p) - b) for p, b in zip(processes, before, strict=True)]
            memory = peak_mib(worker.process)
        findings = [json.loads(value) for value in self.values("live", Topic.INBOX)]
        found = {one["component"]["node"] for one in findings if one["type"] == "finding"}
        sick = {exporters.name(number) for number in range(NODES) if exporters.is_sick(number)}
        assert set() < found <= sick, found  # a narrow link must last for a minute
        yield Figure("worker, one collector for all nodes", rates[0], UNIT, at_least=1_000_000)
        yield Figure("collector", rates[1], UNIT)
        yield Figure("broker", rates[2], UNIT)
        yield Figure("worker's peak memory", memory, "MiB")

    def apart(self, lines: Sequence[bytes]) -> Iterator[Figure]:
        """The same signals, as a collector on each node would send them, but all at once."""
        with self.worker("apart") as worker:
            before = cpu_seconds(worker.process)
            asyncio.run(self._write(Layout("apart", "default", PARTITIONS), lines))
            rate = detected(worker, len(lines)) * SAMPLES / (cpu_seconds(worker.process) - before)
        faust, bare = (
            len(lines) * SAMPLES / self._baseline(kind, len(lines)) for kind in ("faust", "aiokafka")
        )
        yield Figure("worker, one record a node", rate, UNIT, "an empty faust agent", faust)
        yield Figure("a bare aiokafka loop, one record a node", bare, UNIT)

    def values(self, prefix: str, topic: Topic) -> list[bytes]:
        async def read() -> list[bytes]:
            places = [TopicPartition(f"{prefix}.{topic}", number) for number in range(PARTITIONS)]
            async with self._clients.reader() as reader:
                return [record.value for place in places async for record in reader.scan(place, 0)]

        return asyncio.run(read())

    def stored(self, prefix: str, topic: Topic) -> int:
        return sum(file.stat().st_size for file in self._home.glob(f"data/{prefix}.{topic}-*/*.log"))

    async def _write(self, layout: Layout, lines: Sequence[bytes]) -> None:
        signals = sorted(map(decoding.signal, lines), key=lambda signal: signal.time)
        messages = [message for one in signals for message in layout.delivery(Delivery(signals=(one,)))]
        async with self._clients.writer(COMPRESSION) as writer:
            await writer.persist(messages)

    def _baseline(self, kind: str, count: int) -> float:
        arguments = [kind, f"127.0.0.1:{self._broker.port}", "apart.signals", str(count)]
        return float(
            subprocess.check_output([sys.executable, "-m", "benchmarks.consumers", *arguments], timeout=300)
        )


def detected(worker: Service, at_least: int) -> float:
    """It is asked seldom, since each answer costs the worker CPU."""
    return until(lambda: time.sleep(1) or ((count := worker.processed("detect")) >= at_least and count), 600)


def judged_in_full(lines: Sequence[bytes]) -> Figure:
    memories, policy, began = dict[str, Memory](), load_policy(), time.process_time()
    for signal in map(decoding.signal, lines):
        memories[signal.subject], _ = detect(memories.get(signal.subject) or Memory(), signal, policy)
    return Figure(
        "decoding and judging with no short cut, and no Kafka",
        len(lines) * SAMPLES / (time.process_time() - began),
        UNIT,
    )


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as scratch:
        broker = kafka.Broker(Path(scratch), *kafka.free_ports(1))
        broker.start()
        try:
            bench = Bench(Path(scratch), broker)
            yield from bench.live()
            records = bench.values("live", Topic.SIGNALS)
            lines = [line for record in records for line in decoding.lines(record)]
            yield Figure("scrapes in a record", len(lines) / len(records), "")
            plain = sum(map(len, lines)) / len(lines)
            yield Figure(
                "a scrape on the broker",
                bench.stored("live", Topic.SIGNALS) / len(lines),
                "bytes",
                "unpacked",
                plain,
            )
            memories = bench.values("live", Topic.MEMORIES)
            plain = sum(map(len, memories)) / len(memories)
            yield Figure(
                "a node's memory on the broker",
                bench.stored("live", Topic.MEMORIES) / len(memories),
                "bytes",
                "unpacked",
                plain,
            )
            yield from bench.apart(lines)
        finally:
            broker.kill()
    yield judged_in_full(lines[: len(lines) // PARTITIONS])

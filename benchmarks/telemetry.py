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
from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.events.signals import Delivery, Signal
from heeler.policies.policy import load_policy
from heeler.streams import decoding
from heeler.streams.kafka.clients import Broker
from heeler.streams.kafka.settings import KafkaSettings
from heeler.streams.kafka.topic_layout import COMPRESSION, TopicLayout
from heeler.streams.topics import Topic
from tests.collect.rig import running
from tests.service.process import Service
from tests.support.needs import until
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
        yield Figure("worker, fed by one collector", rates[0], UNIT)
        yield Figure("collector", rates[1], UNIT)
        yield Figure("broker", rates[2], UNIT)
        yield Figure("worker's peak memory", memory, "MiB")

    def loaded(self, prefix: str, signals: Sequence[Signal], together: int) -> float:
        """The same signals all at once, so that the worker never waits."""
        layout, first = TopicLayout(prefix, "default", PARTITIONS), NODES * WARM_UP
        with self.worker(prefix) as worker:
            asyncio.run(self._write(layout, signals[:first], together))
            detected(worker, first)
            before = cpu_seconds(worker.process)
            asyncio.run(self._write(layout, signals[first:], together))
            return (detected(worker, len(signals)) - first) * SAMPLES / (cpu_seconds(worker.process) - before)

    def values(self, prefix: str, topic: Topic) -> list[bytes]:
        async def read() -> list[bytes]:
            places = [TopicPartition(f"{prefix}.{topic}", number) for number in range(PARTITIONS)]
            async with self._clients.reader() as reader:
                return [record.value for place in places async for record in reader.scan(place, 0)]

        return asyncio.run(read())

    async def _write(self, layout: TopicLayout, signals: Sequence[Signal], together: int) -> None:
        deliveries = (
            Delivery(signals=signals[at : at + together]) for at in range(0, len(signals), together)
        )
        messages = [message for delivery in deliveries for message in layout.delivery(delivery)]
        async with self._clients.writer(COMPRESSION) as writer:
            await writer.write_until_stored(messages)

    def baseline(self, kind: str, prefix: str, count: int) -> float:
        arguments = [kind, f"127.0.0.1:{self._broker.port}", f"{prefix}.signals", str(count)]
        command = [sys.executable, "-m", "benchmarks.consumers", *arguments]
        return count * SAMPLES / float(subprocess.check_output(command, timeout=300))

    def size(self, what: str, topic: Topic, values: Sequence[bytes]) -> Figure:
        stored = sum(file.stat().st_size for file in self._home.glob(f"data/live.{topic}-*/*.log"))
        plain = sum(map(len, values)) / len(values)
        return Figure(f"{what} on the broker", stored / len(values), "bytes", "unpacked", plain)


def detected(worker: Service, at_least: int) -> float:
    """It is asked seldom, since each answer costs the worker CPU."""
    return until(lambda: time.sleep(1) or ((count := worker.processed("detect")) >= at_least and count), 600)


def judged_in_full(lines: Sequence[bytes]) -> Figure:
    memories, policy, began = dict[str, SubjectState](), load_policy(), time.process_time()
    for signal in map(decoding.signal, lines):
        memories[signal.subject], _ = detect(memories.get(signal.subject) or SubjectState(), signal, policy)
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
            yield bench.size("a scrape", Topic.SIGNALS, lines)
            yield bench.size("a node's memory", Topic.MEMORIES, bench.values("live", Topic.MEMORIES))
            signals = sorted(map(decoding.signal, lines), key=lambda signal: signal.time)
            batched, apart = bench.loaded("batched", signals, NODES), bench.loaded("apart", signals, 1)
            faust, bare = (bench.baseline(kind, "apart", len(signals)) for kind in ("faust", "aiokafka"))
            yield Figure("a loaded worker", batched, UNIT, "an empty faust agent", faust, at_least=1_000_000)
            yield Figure("a loaded worker, one record a node", apart, UNIT, "a bare aiokafka loop", bare)
        finally:
            broker.kill()
    yield judged_in_full(lines[: len(lines) // PARTITIONS])

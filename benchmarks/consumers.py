"""The baselines for a worker: consumers that do nothing with what they read.

`python -m benchmarks.consumers faust|aiokafka HOST:PORT TOPIC COUNT` prints the CPU seconds that it took
from its first record to its last.
"""

import asyncio
import sys
import time
from collections.abc import AsyncIterable
from tempfile import TemporaryDirectory

import faust
from aiokafka import AIOKafkaConsumer


def report(began: float) -> None:
    print(time.process_time() - began, flush=True)


async def bare(server: str, topic: str, count: int) -> None:
    async with AIOKafkaConsumer(topic, bootstrap_servers=server, auto_offset_reset="earliest") as consumer:
        await consumer.getone()
        began = time.process_time()
        while count > 1:
            count -= sum(map(len, (await consumer.getmany(timeout_ms=1000)).values()))
        report(began)


async def empty_agent(server: str, topic: str, count: int, scratch: str) -> None:
    app = faust.App(
        f"{topic}.baseline",
        broker=f"kafka://{server}",
        consumer_auto_offset_reset="earliest",
        datadir=scratch,
        key_serializer="raw",
        value_serializer="raw",
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        web_bind="127.0.0.1",
    )
    done = asyncio.Event()

    @app.agent(app.topic(topic), name="empty")
    async def empty(stream: AsyncIterable[bytes]) -> None:
        seen, began = 0, 0.0
        async for _ in stream:
            seen += 1
            if seen == 1:
                began = time.process_time()
            elif seen == count:
                report(began)
                done.set()

    await app.start()
    await done.wait()
    await app.stop()


if __name__ == "__main__":
    kind, server, topic, count = sys.argv[1:]
    with TemporaryDirectory() as scratch:
        asyncio.run(
            empty_agent(server, topic, int(count), scratch)
            if kind == "faust"
            else bare(server, topic, int(count))
        )

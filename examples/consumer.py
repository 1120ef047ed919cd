"""Print each plan that takes a node out of service, once: python consumer.py HOST:PORT [PREFIX]"""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer


async def main(broker: str, prefix: str = "heeler") -> None:
    newest: dict[bytes, int] = {}  # a real consumer keeps this with its offsets
    consumer = AIOKafkaConsumer(f"{prefix}.actions", bootstrap_servers=broker, auto_offset_reset="earliest")
    async with consumer:
        async for record in consumer:
            key, sequence = record.key, int(dict(record.headers)["sequence"])
            if sequence <= newest.get(key, 0):
                continue  # a repeat, or older than what we have
            newest[key] = sequence
            action = json.loads(record.value)
            if action["nodes"]:
                print(action["id"], action["when"], action["remedy"], *action["nodes"], flush=True)


asyncio.run(main(*sys.argv[1:]))

"""Copy a prefix's topics, and its groups' positions, from a broker to a file and back."""

import asyncio
import gzip
import json

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.kafka.wire import administer, consume

_BYTES = {"encoding": "utf-8", "errors": "surrogateescape"}  # so that JSON stays readable, and the rest whole


def save(broker, prefix, path):
    def ours(names):
        return {
            name: name.removeprefix(f"{prefix}.") for name in sorted(names) if name.startswith(f"{prefix}.")
        }

    def text(value):
        return None if value is None else value.decode(**_BYTES)

    topics = ours(administer(broker, lambda admin: admin.list_topics()))
    records = [
        {
            "topic": short,
            "partition": record.partition,
            "key": text(record.key),
            "headers": {name: text(value) for name, value in record.headers},
            "value": text(record.value),
        }
        for topic, short in topics.items()
        for record in consume(broker, topic)
    ]
    groups = ours(name for name, *_ in administer(broker, lambda admin: admin.list_consumer_groups()))
    positions = {
        short: [
            [topics[place.topic], place.partition, *position]
            for place, position in administer(
                broker, lambda admin, group=group: admin.list_consumer_group_offsets(group)
            ).items()
        ]
        for group, short in groups.items()
    }
    path.write_bytes(
        gzip.compress(json.dumps({"records": records, "positions": positions}).encode(), mtime=0)
    )


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def as_bytes(text):
    return None if text is None else text.encode(**_BYTES)


def load(broker, prefix, path, only=""):
    """Into empty topics, so that each record gets the offset that it had. With `only`, they are left unread."""
    kept, server = read(path), {"bootstrap_servers": f"127.0.0.1:{broker.port}"}

    async def run():
        async with AIOKafkaProducer(**server) as producer:
            for one in (one for one in kept["records"] if one["topic"].startswith(only)):
                headers = [(name, as_bytes(value)) for name, value in one["headers"].items()]
                value, key = as_bytes(one["value"]), as_bytes(one["key"])
                await producer.send_and_wait(
                    f"{prefix}.{one['topic']}", value, key, one["partition"], headers=headers
                )
        for group, positions in kept["positions"].items():
            offsets = {
                TopicPartition(f"{prefix}.{topic}", partition): (offset, note)
                for topic, partition, offset, note in positions
            }
            if offsets and not only:
                options = {"group_id": f"{prefix}.{group}", "enable_auto_commit": False}
                async with AIOKafkaConsumer(**server, **options) as consumer:
                    consumer.assign(list(offsets))
                    await consumer.commit(offsets)

    asyncio.run(run())


def expire(broker, topic):
    ends = {TopicPartition(topic, one.partition): one.offset + 1 for one in consume(broker, topic)}
    doomed = {place: RecordsToDelete(end) for place, end in ends.items()}
    administer(broker, lambda admin: admin.delete_records(doomed))

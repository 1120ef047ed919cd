"""Look at the broker, and write to it, as some other program would."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient


def administer(broker, work):
    async def run():
        admin = AIOKafkaAdminClient(bootstrap_servers=f"127.0.0.1:{broker.port}")
        await admin.start()
        try:
            return await work(admin)
        finally:
            await admin.close()

    return asyncio.run(run())


def produce(broker, topic, *values, **options):
    async def run():
        async with AIOKafkaProducer(bootstrap_servers=f"127.0.0.1:{broker.port}") as producer:
            await asyncio.gather(*[await producer.send(topic, value, **options) for value in values])

    asyncio.run(run())


def consume(broker, topic):
    """All that the topic holds now, repeats included."""
    (described,) = administer(broker, lambda admin: admin.describe_topics([topic]))

    async def run():
        places = [TopicPartition(topic, number) for number in range(len(described["partitions"]))]
        options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
        async with AIOKafkaConsumer(bootstrap_servers=f"127.0.0.1:{broker.port}", **options) as consumer:
            consumer.assign(places)
            records = []
            for place, end in (await consumer.end_offsets(places)).items():
                while await consumer.position(place) < end:
                    records += (await consumer.getmany(place, timeout_ms=500)).get(place, [])
            return records

    return asyncio.run(run())


def headers(record):
    return {name: value.decode() for name, value in record.headers}

"""Create the topics that are missing, and refuse those of the wrong shape."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from heeler.errors import HeelerError
from heeler.events.record import MAX_RECORD_BYTES
from heeler.streams.kafka.clients import Broker
from heeler.streams.kafka.settings import KafkaSettings
from heeler.streams.kafka.topic_layout import COMPRESSION, TopicLayout
from heeler.streams.runtime import Unavailable
from heeler.streams.topics import PUBLIC, RAW, STATE, Topic

_MESSAGE_BYTES = MAX_RECORD_BYTES + 64 * 1024  # room for the key, the headers and the batch
_REPLICAS = 3


async def provision(broker: Broker, layout: TopicLayout) -> dict[Topic, list[TopicPartition]]:
    """Returns each topic's partitions."""
    names = {layout.name(topic): topic for topic in Topic}
    async with broker.admin() as admin:
        existing = set(await admin.list_topics())
        await _create(
            admin, {name: topic for name, topic in names.items() if name not in existing}, broker.settings
        )
        described = {
            topic["topic"]: topic["partitions"] for topic in await admin.describe_topics(list(names))
        }
        if not all(described.get(name) for name in names):
            raise Unavailable("the broker is still creating the topics")
        configs = await _configs(admin, list(names))
    problems = [
        f"the topic {name} {problem}"
        for name, topic in names.items()
        for problem in _problems(name, topic, described[name], configs[name], broker.settings)
    ]
    if problems:
        more = f" {len(problems) - 3} more problems follow." if len(problems) > 3 else ""
        raise HeelerError("; ".join(problems[:3]) + "." + more)
    return {
        topic: [TopicPartition(name, n) for n in range(len(described[name]))] for name, topic in names.items()
    }


async def _create(admin: AIOKafkaAdminClient, missing: dict[str, Topic], settings: KafkaSettings) -> None:
    if not missing:
        return
    replicas = settings.replication or min(len((await admin.describe_cluster())["brokers"]), _REPLICAS)
    shared = {
        "max.message.bytes": str(2 * MAX_RECORD_BYTES),
        "min.insync.replicas": str(replicas // 2 + 1 if replicas > 2 else 1),
    }
    topics = [
        NewTopic(
            name,
            settings.partitions,
            replicas,
            topic_configs=shared | _keeping(topic, settings) | _packing(topic) | _dating(topic),
        )
        for name, topic in missing.items()
    ]
    for name, code, *message in (await admin.create_topics(topics)).topic_errors:
        error = errors.for_code(code)
        if code and error is not errors.TopicAlreadyExistsError:  # another worker may have been quicker
            reason = f"cannot create the topic {name}: {error.__name__}: {' '.join(filter(None, message))}"
            raise (Unavailable if error.retriable else HeelerError)(reason)


def _dating(topic: Topic) -> dict[str, str]:
    """A topic's settings for time stamps.

    A broker refuses a record from a clock that is an hour ahead. A raw line is dated by its record.
    """
    return {} if topic in RAW else {"message.timestamp.type": "LogAppendTime"}


def _packing(topic: Topic) -> dict[str, str]:
    """The other topics are small, or are read by clients that may lack the codec."""
    return {"compression.type": COMPRESSION} if topic in (Topic.SIGNALS, Topic.MEMORIES) else {}


def _keeping(topic: Topic, settings: KafkaSettings) -> dict[str, str]:
    if topic in STATE:
        lag = _milliseconds(timedelta(minutes=10))  # longer than any worker takes to load its state
        return {"cleanup.policy": "compact", "min.compaction.lag.ms": lag, "segment.ms": lag}
    retention = settings.output_retention if topic in PUBLIC else settings.input_retention
    return {"cleanup.policy": "delete", "retention.ms": _milliseconds(retention)}


async def _configs(admin: AIOKafkaAdminClient, names: list[str]) -> dict[str, dict[str, str]]:
    configs = {}
    for response in await admin.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
    ):
        for code, _, _, name, entries in response.resources:
            if code:
                raise errors.for_code(code)(name)
            configs[name] = {entry[0]: entry[1] for entry in entries}
    return configs


def _problems(
    name: str, topic: Topic, partitions: list[Any], config: dict[str, str], settings: KafkaSettings
) -> Iterator[str]:
    def alter(setting: str) -> str:
        return (
            f"run kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {name} --add-config {setting}"
        )

    # Records are placed by the number of partitions, so changing it would part a subject from its state.
    if topic not in RAW and len(partitions) != settings.partitions:
        fix = f"set kafka.partitions = {len(partitions)}, or choose another kafka.prefix"
        yield f"has {len(partitions)} partitions, not {settings.partitions}: {fix}"
    replicas = min(len(partition["replicas"]) for partition in partitions)
    if replicas < (settings.replication or 1):
        fix = "add replicas with kafka-reassign-partitions.sh, or lower kafka.replication"
        yield f"has {replicas} replicas, not {settings.replication}: {fix}"
    policy = _keeping(topic, settings)["cleanup.policy"]
    if config["cleanup.policy"] != policy:
        fix = alter(f"cleanup.policy={policy}")
        yield f"has cleanup.policy={config['cleanup.policy']}, which would lose records: {fix}"
    if topic not in RAW and int(config["max.message.bytes"]) < _MESSAGE_BYTES:
        yield f"takes only small records: {alter(f'max.message.bytes={2 * MAX_RECORD_BYTES}')}"


def _milliseconds(duration: timedelta) -> str:
    return f"{duration.total_seconds() * 1000:.0f}"

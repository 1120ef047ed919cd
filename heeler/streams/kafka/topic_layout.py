"""Where one cluster's records lie on the broker: topic names, partitions, keys and headers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.partitioner import murmur2

from heeler.agents.owner import Output
from heeler.events.audit import AuditRecord
from heeler.events.commands import Reply
from heeler.events.effects import Effect, Treatment
from heeler.events.inbox import Finding, InboxRecord
from heeler.events.incidents import Action, Incident
from heeler.events.record import Record, batches
from heeler.events.signals import DeadLetter, Delivery
from heeler.streams.decoding import within_limit
from heeler.streams.topics import RAW, Topic, route, signal_key

COMPRESSION = "zstd"  # of the signals and the memories
_SHARED_BYTES = 128 * 1024  # a worker is deaf to all else while it judges one record


class Delivered(Protocol):
    """What faust's records and aiokafka's have in common."""

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Any: ...


class KafkaMessage(NamedTuple):
    place: TopicPartition
    key: str
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()


@dataclass(frozen=True)
class TopicLayout:
    prefix: str
    cluster: str
    partitions: int

    def name(self, topic: Topic) -> str:
        """A topic's name on the broker.

        A raw line does not name its cluster, so each cluster has its own raw topics.
        """
        return f"{self.prefix}.{topic}.{self.cluster}" if topic in RAW else f"{self.prefix}.{topic}"

    def group(self, job: str) -> str:
        return f"{self.prefix}.{self.cluster}.{job}"

    def place(self, topic: Topic, key: str | None = None) -> TopicPartition:
        """By default, the one partition that holds the cluster's records, and so keeps them in order."""
        return TopicPartition(self.name(topic), _hashed(key or self.cluster) % self.partitions)

    def is_foreign(self, record: Delivered) -> bool:
        return dict(record.headers or ()).get("cluster") not in (None, self.cluster.encode())

    def is_ours(self, record: ConsumerRecord) -> bool:
        return bool(record.value) and dict(record.headers).get("cluster") == self.cluster.encode()

    def message(
        self, place: TopicPartition, key: str, value: bytes | None, **headers: object
    ) -> KafkaMessage:
        pairs = {"cluster": self.cluster, **headers}.items()
        return KafkaMessage(place, key, value, [(name, str(text).encode()) for name, text in pairs])

    def delivery(self, delivery: Delivery) -> Iterator[KafkaMessage]:
        """The messages for a delivery.

        Signals for one partition share records, a line each: a record costs faust more than a signal.
        """
        lines: dict[TopicPartition, list[bytes]] = defaultdict(list)
        for signal in delivery.signals:
            lines[self.place(Topic.SIGNALS, signal_key(signal))].append(_encoded(signal))
        for place, waiting in lines.items():
            for batch in batches(waiting, len, _SHARED_BYTES):
                yield self.message(place, self.cluster, b"\n".join(batch))
        yield from map(self.dead_letter, delivery.dead_letters)

    def dead_letter(self, letter: DeadLetter) -> KafkaMessage:
        place = self.place(Topic.DEAD_LETTERS)
        return self.message(
            place, self.cluster, _encoded(letter), type=letter.type, version=letter.version, id=letter.id
        )

    def inbox(self, records: Iterable[InboxRecord]) -> list[KafkaMessage]:
        return [self.message(self.place(Topic.INBOX), self.cluster, _encoded(record)) for record in records]

    def outputs(self, outputs: Sequence[Output]) -> Iterator[KafkaMessage]:
        """One step's outputs. Each takes its `sequence` from its own record in the audit chain."""
        audit = [output for output in outputs if isinstance(output, AuditRecord)]
        sequences = [
            *(entry.sequence for entry in audit if entry.direction == "out"),
            *(e.sequence for e in audit),
        ]
        for output, sequence in zip(outputs, sequences, strict=True):
            topic, key = route(output)
            headers = {
                "type": output.type,
                "version": output.version,
                "sequence": sequence,
                **_filters(output),
            }
            yield self.message(self.place(topic), key, _encoded(output), **headers)


@lru_cache(maxsize=16_384)
def _hashed(key: str) -> int:
    return int(murmur2(key.encode())) & 0x7FFFFFFF


def _filters(output: Output) -> dict[str, str]:
    """What a consumer can choose by without parsing the record."""
    match output:
        case Finding():
            return {"kind": output.fault}
        case Incident():
            return {"kind": output.cause.kind, "origin": output.cause.origin, "status": output.status}
        case Action():
            return {"remedy": output.remedy, "state": output.state}
        case Effect() | Treatment():
            return {"state": output.state}
        case Reply():
            return {"state": "accepted" if output.accepted else "refused"}
        case AuditRecord():
            return {"direction": output.direction}


def _encoded(record: Record) -> bytes:
    return within_limit(record.model_dump_json().encode())

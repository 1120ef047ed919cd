"""What the service needs of a runtime. One contract suite holds both of them to it."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple, Protocol, TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram
from tenacity import AsyncRetrying, before_sleep_log, retry_if_exception_type, wait_exponential

from heeler.agents.owner import Owner
from heeler.errors import HeelerError
from heeler.events.inbox import InboxRecord
from heeler.events.signals import DeadLetter, Delivery, Receipt
from heeler.policies.policy import Policy
from heeler.streams.topics import Topic

T = TypeVar("T")

_log = logging.getLogger(__name__)
_LATENCIES = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Unavailable(HeelerError):
    """The disk or the broker refused. Nothing is acknowledged, and the same thing can be tried again."""


async def retry_until_available(work: Callable[[], Awaitable[T]]) -> T:
    """Try again, with backoff, for as long as the disk or the broker is unavailable."""

    async def attempt() -> T:  # tenacity awaits only a coroutine function
        return await work()

    return await AsyncRetrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_exponential(0.1, max=5),
        before_sleep=before_sleep_log(_log, logging.DEBUG),
    )(attempt)


class Stored(NamedTuple):
    offset: int
    key: str
    value: str


class Page(NamedTuple):
    records: list[Stored]
    next: int  # the offset to ask for next
    end: int


class Disk(NamedTuple):
    used: int  # bytes
    free: int


class Offsets(NamedTuple):
    ends: Mapping[Topic, int]
    positions: Mapping[Topic, int]  # how far the agents have come, on the topics that they read
    lags: Mapping[Topic, int]
    disk: Disk | None = None  # of a data directory


class Meters:
    """What one worker's agents have done."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        processed = Counter("heeler_processed", "Records that an agent took.", ["agent"], registry=registry)
        about = "From a record's arrival at Heeler to an agent's taking it."
        latency = Histogram("heeler_latency_seconds", about, ["agent"], buckets=_LATENCIES, registry=registry)
        self._processed, self._latency = cache(processed.labels), cache(latency.labels)

    def took(self, agent: str, record: object) -> None:
        self._processed(agent).inc()
        if received := getattr(record, "received", None):
            self._latency(agent).observe(max((datetime.now(UTC) - received).total_seconds(), 0))


class Runtime(Protocol):
    cluster: str
    meters: Meters

    @property
    def trouble(self) -> str | None:
        """Why it is not ready, if it is not."""

    @property
    def owns(self) -> bool:
        """Whether this worker is the cluster's owner."""

    async def run(self) -> None:
        """Work until cancelled. It waits out what is unavailable, and raises for anything else."""

    async def accept(self, delivery: Delivery) -> Receipt:
        """Returns only once the delivery is stored."""

    async def tell_owner(self, record: InboxRecord) -> None: ...

    async def consult(self, question: Callable[[Owner], T], up_to_date: bool = False) -> T | None:
        """Look at the owner between two of its steps, and change nothing. None if this worker is not it.

        With `up_to_date`, it has first read all that the inbox held when this was called.
        """

    async def configure(self, policy: Policy) -> None: ...

    async def read(self, topic: Topic, start: int, most: int) -> Page:
        """This cluster's records on an output topic."""

    async def original(self, letter: DeadLetter) -> bytes | None:
        """The whole record that a dead letter points to, if its topic still has it."""

    async def offsets(self) -> Offsets: ...

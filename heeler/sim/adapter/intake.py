"""Raw text goes to Heeler through the real readers. Only the scheduler's listings go in as facts."""

from collections.abc import Callable, Sequence
from itertools import count

from simpy import Environment

from heeler.events.effects import Task
from heeler.events.facts import Fact
from heeler.events.signals import Delivery, Entry, Signal
from heeler.sim.adapter.facts import when
from heeler.sim.demo import feed
from heeler.sim.demo.formats import RawInput
from heeler.sources import task_outputs
from heeler.sources.reading import Context

CLUSTER = "default"
Timed = tuple[float, Fact]


class Intake:
    def __init__(self, env: Environment, deliver: Callable[[Delivery], None]) -> None:
        self._env, self._deliver, self._ids = env, deliver, map(str, count(1))

    def post(self, text: str, node: str | None = None, job: str | None = None) -> None:
        now = when(self._env.now)
        self._deliver_whole(feed.delivery(CLUSTER, [feed.read(RawInput(now, text, node, job))], now))

    def post_output(self, task: Task, text: str) -> None:
        self._deliver_whole(task_outputs.read(task, [text.encode()], CLUSTER, Context(when(self._env.now))))

    def post_listing(self, listed: Sequence[Timed]) -> None:
        entries = tuple(Entry(id=next(self._ids), time=when(time), fact=fact) for time, fact in listed)
        signal = Signal(
            cluster=CLUSTER,
            id=next(self._ids),
            time=entries[-1].time,
            subject="fleet",
            source="scheduler",
            origin="simulation",
            received=when(self._env.now),
            entries=entries,
        )
        self._deliver(Delivery(signals=(signal,)))

    def _deliver_whole(self, delivery: Delivery) -> None:
        for letter in delivery.dead_letters:
            raise RuntimeError(f"the simulator wrote what no reader takes: {letter.reason}: {letter.content}")
        self._deliver(delivery)

"""Raw text goes to Heeler through the real readers."""

from collections.abc import Callable

from simpy import Environment

from heeler.events.effects import Task
from heeler.events.signals import Delivery
from heeler.sim.adapter.clock import when
from heeler.sim.demo import feed
from heeler.sim.demo.formats import RawInput
from heeler.sources import task_outputs
from heeler.sources.reading import Context
from heeler.sources.slurm.jobs import ensure_queue

CLUSTER = "default"


class Intake:
    def __init__(self, env: Environment, deliver: Callable[[Delivery], None]) -> None:
        self._env, self._deliver = env, deliver

    def post(self, text: str, node: str | None = None, job: str | None = None) -> None:
        now = when(self._env.now)
        self._deliver_whole(feed.delivery(CLUSTER, [feed.read(RawInput(now, text, node, job))], now))

    def post_output(self, task: Task, text: str) -> None:
        self._deliver_whole(task_outputs.read(task, [text.encode()], CLUSTER, Context(when(self._env.now))))

    def post_jobs(self, listing: str) -> None:
        """As the collector does, it says so when no job waits."""
        now = when(self._env.now)
        reading = feed.read(RawInput(now, listing))
        ensure_queue(reading)
        self._deliver_whole(feed.delivery(CLUSTER, [reading], now))

    def _deliver_whole(self, delivery: Delivery) -> None:
        for letter in delivery.dead_letters:
            raise RuntimeError(f"the simulator wrote what no reader takes: {letter.reason}: {letter.content}")
        self._deliver(delivery)

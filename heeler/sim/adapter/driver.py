"""Detect and the owner, in `auto`, on the world's clock."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.agents.owner import Output, Owner, configuration
from heeler.agents.state.store import State
from heeler.events.inbox import InboxRecord, Snapshot, Tick
from heeler.events.signals import Delivery
from heeler.policies.policy import Policy
from heeler.sim.adapter import clock, texts
from heeler.sim.adapter.connectors import SimulatedConnectors
from heeler.sim.adapter.intake import CLUSTER, Intake
from heeler.sim.adapter.job_feed import JobFeed
from heeler.sim.adapter.scheduler_feed import Listings
from heeler.sim.adapter.sensors import SimulatedSensors
from heeler.sim.controls import Controls
from heeler.sim.demo import formats
from heeler.sim.hardware import Process
from heeler.sim.observations import News
from heeler.sim.worlds import HOUR, NODES_A_LEAF


class HeelerAdapter:
    def __init__(
        self, controls: Controls, policy: Policy, on_output: Callable[[Output], None] | None = None
    ) -> None:
        """`on_output` sees all that the owner publishes. Only with it is there an audit trail."""
        self._env, self._on_output = controls.env, on_output
        self._policy = policy.model_copy(update={"mode": "auto"})
        self.owner = Owner(CLUSTER, State())
        self._memories: dict[str, SubjectState] = defaultdict(SubjectState)
        self._alarm: datetime | None = None
        intake = Intake(self._env, self._deliver)
        self._sensors, self._jobs = SimulatedSensors(controls, intake), JobFeed(controls, intake)
        self._hands = SimulatedConnectors(controls, self.owner, self._tell, self._sensors.look_at, intake)
        self._listings = Listings(controls, intake)
        self._tell(configuration(CLUSTER, self._policy, clock.START))
        for text in self.describe(controls):
            intake.post(text)
        if on_output:
            self._env.process(self._list_unchanged())

    def describe(self, controls: Controls) -> list[str]:
        """The files that the site gives Heeler at the start."""
        nodes = controls.nodes
        return [
            texts.inventory(nodes, controls.is_rented),
            formats.topology_conf(nodes, NODES_A_LEAF),
            texts.first_logs(nodes),
        ]

    def hear(self, news: News) -> None:
        self._listings.hear(news)
        self._sensors.hear(news)
        self._jobs.hear(news)

    def sign_off(self) -> None:
        """Pass on the news that was waiting for a tick, so that the audit trail reaches the world's end."""
        self._listings.flush()
        self._tell(Tick(cluster=CLUSTER, time=clock.when(self._env.now)))

    def _list_unchanged(self) -> Process:
        """Report every few hours that nothing has changed, as a collector does.

        A long silence would be unknown time.
        """
        while True:
            yield self._env.timeout(3 * HOUR)
            now = clock.when(self._env.now)
            self._tell(Snapshot(cluster=CLUSTER, time=now, received=now, facts=()))

    def _deliver(self, delivery: Delivery) -> None:
        for signal in delivery.signals:
            self._memories[signal.subject], records = detect(
                self._memories[signal.subject], signal, self._policy
            )
            for record in records:
                self._tell(record)

    def _tell(self, record: InboxRecord) -> None:
        for output in self.owner.step(record) if self._on_output else self.owner.apply(record):
            self._hands.see(output)
            if self._on_output:
                self._on_output(output)
        if (due := self.owner.due) is not None and due != self._alarm:
            self._alarm = due
            wait = max(clock.seconds(due) - self._env.now, 0)
            self._env.timeout(wait).callbacks.append(lambda _: self._tick(due))

    def _tick(self, due: datetime) -> None:
        if due != self._alarm:
            return
        self._listings.flush()
        self._alarm = None
        self._tell(Tick(cluster=CLUSTER, time=max(due, clock.when(self._env.now))))
        self._listings.watch(self.owner)

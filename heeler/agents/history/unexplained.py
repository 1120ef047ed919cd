"""Rank the errors that no rule takes, by their rarity among like nodes and how soon a failure follows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import cached_property

from heeler.agents.state.rows import TemplateRecord, TemplateSighting
from heeler.agents.state.store import State
from heeler.events.incidents import NearbyLine
from heeler.events.record import Model, Time
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet

_RARE = 0.1  # the share of like nodes
_MOST_NEARBY = 3


class Unexplained(Model):
    template: str
    count: int
    nodes: tuple[str, ...]  # those that logged it last
    node_count: int
    like_nodes: int  # how many nodes of their models are known
    sample: str
    log: str
    last: Time
    incident: str | None  # that opened on one of those nodes just after it
    seconds_before: float | None


class TemplateIndex:
    """The templates as they stand at one moment."""

    def __init__(self, state: State, fleet: Fleet, policy: Policy) -> None:
        self._state, self._fleet, self._timing = state, fleet, policy.correlation

    def nearby(self, nodes: Collection[str], failed: datetime) -> tuple[NearbyLine, ...]:
        """The templates that may have to do with a failure on these nodes, the nearest in time first."""
        found: dict[str, NearbyLine] = {}
        for _, node, record in sorted(
            self._before(nodes, failed), key=lambda one: (one[0], one[1], one[2].template)
        ):
            seen = record.nodes[node]
            time = seen.first if self._gap(seen.first, failed) is not None else seen.last
            line = NearbyLine(template=record.template, sample=record.sample, node=node, time=time)
            found.setdefault(record.template, line)
        return tuple(found.values())[:_MOST_NEARBY]

    def ranked(self, since: datetime | None = None, node: str | None = None) -> list[Unexplained]:
        """Those that a failure followed come first, and then the rarest."""
        followed: dict[str, tuple[timedelta, str]] = {}
        for id, published in self._state.incidents.items():
            incident = published.incident
            for line in incident.unexplained:
                gap = max(incident.opened_at - line.time, timedelta()), id
                followed[line.template] = min(gap, followed.get(line.template, gap))
        records = self._on.get(node, []) if node else self._state.templates.values()
        listed = [
            self._described(record, *followed.get(record.template, (None, None)))
            for record in records
            if since is None or record.last >= since
        ]
        return sorted(listed, key=_rank)

    def _before(
        self, nodes: Collection[str], failed: datetime
    ) -> Iterator[tuple[timedelta, str, TemplateRecord]]:
        for node in self._on.keys() & nodes:
            for record in self._on[node]:
                gap = self._nearest(record.nodes[node], failed)
                if gap is not None and (self._is_rare(record) or self._is_new_everywhere(record, failed)):
                    yield gap, node, record

    def _nearest(self, seen: TemplateSighting, failed: datetime) -> timedelta | None:
        gaps = (self._gap(time, failed) for time in (seen.first, seen.last))
        return next((gap for gap in gaps if gap is not None), None)

    def _gap(self, time: datetime, failed: datetime) -> timedelta | None:
        """How far a line lies from a failure. None if it is too far before it, or after it."""
        is_near = failed - self._timing.follow <= time <= failed + self._timing.lead
        return abs(failed - time) if is_near else None

    def _is_rare(self, record: TemplateRecord) -> bool:
        return record.node_count == 1 or record.node_count <= _RARE * self._like_nodes(record)

    def _is_new_everywhere(self, record: TemplateRecord, failed: datetime) -> bool:
        return all(self._gap(seen.first, failed) is not None for seen in record.nodes.values())

    def _like_nodes(self, record: TemplateRecord) -> int:
        models = {self._fleet.machines[node].model for node in record.nodes}
        return max(sum(self._of_model[model] for model in models), record.node_count)

    def _described(self, record: TemplateRecord, gap: timedelta | None, incident: str | None) -> Unexplained:
        return Unexplained(
            **record.model_dump(exclude={"nodes"}),
            nodes=tuple(sorted(record.nodes)),
            like_nodes=self._like_nodes(record),
            incident=incident,
            seconds_before=None if gap is None else gap.total_seconds(),
        )

    @cached_property
    def _on(self) -> dict[str, list[TemplateRecord]]:
        on = defaultdict(list)
        for record in self._state.templates.values():
            for node in record.nodes:
                on[node].append(record)
        return dict(on)

    @cached_property
    def _of_model(self) -> Counter[str | None]:
        machines = self._fleet.machines
        models = Counter(machine.model for machine in machines)
        models[None] += sum(node not in machines for node in self._on)
        return models


def _rank(one: Unexplained) -> tuple[object, ...]:
    share = one.node_count / one.like_nodes
    return one.incident is None, one.seconds_before or 0, share, one.log != "kernel", -one.count, one.template

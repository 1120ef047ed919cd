"""Which nodes there were, what ran on them, and when each was cordoned or unheard of."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from heeler.events.facts import PACED_EVERY, Checkpoint, Job, Node, Paced
from heeler.events.hardware import Status, Versions
from heeler.events.inbox import Dated
from heeler.events.listings import Departure, Repeat
from heeler.policies.policy import Policy
from heeler.topology import hostlist
from heeler.topology.nodes import SCHEDULERS, MachineIndex
from heeler.views.past.spans import EVER, Span, joined

# The types of fact that `Usage` learns from.
FACTS = (
    "node",
    "job",
    "checkpoint",
    "status",
    "departure",
    "paced",
    "versions",
)
SECOND = timedelta(seconds=1)  # schedulers give a run's start in whole seconds
_POLL_TAKES = timedelta(minutes=2)


class Cordon(NamedTuple):
    """A time in which the scheduler gave a node no new work."""

    span: Span
    reason: str | None  # None if it was not drained or cordoned, but reserved or the like
    planned: bool


@dataclass(eq=False)
class PastRun:
    """One run of a job."""

    job: Job
    span: Span
    nodes: tuple[str, ...]
    gpus: int
    saved: list[datetime]  # the checkpoints of all the job's runs
    before: "PastRun | None" = None
    after: "PastRun | None" = None


class Usage:
    """What is worked out from it is kept until `take_stock`."""

    def __init__(self) -> None:
        self.machines = MachineIndex()
        self.installed: dict[str, datetime] = {}  # since when each node has been known
        self.covered: dict[str, list[Span]] = defaultdict(list)  # when some source could show its faults
        self.away: dict[str, list[Span]] = defaultdict(list)  # when each had left the cluster
        self.instances: dict[str, list[tuple[datetime, str]]] = {}  # each rented node's, and since when
        self.versions: dict[
            tuple[str, str], list[tuple[datetime, str]]
        ] = {}  # by node and kind, and since when
        self.gpus_a_node = 0
        self._latest: dict[str, Dated] = {}  # the facts that a repeat may stand for, by key
        self._dated: dict[datetime, set[str]] = defaultdict(set)  # their keys
        self._paced: dict[tuple[str, str | None], list[datetime]] = defaultdict(list)
        self._states: dict[tuple[str, str], list[tuple[datetime, bool, str | None, bool]]] = defaultdict(list)
        self._idle: dict[str, list[datetime]] = defaultdict(list)  # when each was found to have fallen idle
        self._told: set[tuple[str, str]] = set()  # the versions that do not rest on an inventory
        self._heard: dict[tuple[str, str], datetime] = {}
        self._jobs: dict[str, dict[str, tuple[datetime, Job]]] = defaultdict(dict)
        self._saved: dict[tuple[str, str | None], set[datetime]] = defaultdict(set)
        self._moved: dict[str, list[datetime]] = defaultdict(list)

    def learn(self, dated: Dated, policy: Policy) -> None:
        self.gpus_a_node = policy.jobs.gpus_per_node
        if isinstance(dated.fact, Node | Job | Status):
            self._keep(dated)
        match fact := dated.fact:
            case Node():
                self._learn_node(fact, dated.time)
                self._note_instance(fact, dated.time)
                self._note_versions(fact.name, fact.versions, dated.time, fact.source == "inventory")
            case Versions() if not fact.ended:
                self._note_versions(fact.node, fact.versions.items(), dated.time, False)
            case Departure():
                self.learn_departure(fact.node, dated.time)
            case Paced():
                self._paced[fact.job, fact.tenant].append(dated.time)
            case Job():
                runs = self._jobs[fact.id]
                if fact.run not in runs or dated.time >= runs[fact.run][0]:
                    runs[fact.run] = dated.time, fact
            case Checkpoint():
                self._saved[fact.job, fact.tenant].add(dated.time)
            case Status():
                self._cover(self.machines.name(fact.node), dated.time, policy.correlation.fresh)

    def _note_instance(self, node: Node, time: datetime) -> None:
        if node.instance:
            known = self.instances.setdefault(self.machines.name(node.name), [])
            if not known or known[-1][1] != node.instance:
                known.append((time, node.instance))

    def _note_versions(
        self, node: str, versions: Iterable[tuple[str, str]], time: datetime, is_listed: bool
    ) -> None:
        """What an inventory lists counts only until the node or its scheduler says otherwise."""
        for kind, version in versions:
            known = self.versions.setdefault(key := (self.machines.name(node), kind), [])
            if not known or (
                known[-1][1] != version and time >= known[-1][0] and not (is_listed and key in self._told)
            ):
                known.append((time, version))
            if not is_listed:
                self._told.add(key)

    def learn_repeats(self, repeats: Sequence[Repeat], policy: Policy) -> None:
        keys = {since: sorted(self._dated.get(since, ())) for since in {one.since for one in repeats}}
        for repeat in repeats:
            for key in repeat.among(keys[repeat.since]):
                self.learn(self._latest[key].model_copy(update={"time": repeat.time}), policy)

    def learn_departure(self, name: str, time: datetime) -> None:
        node = self.machines.name(name)
        if not self.away[node] or self.away[node][-1].end != EVER:
            self.away[node].append(Span(time, EVER))
        for account in self.machines.accounts(node):
            self._states[account.name, account.source].append((time, False, None, False))

    def reports_steps(self, past_run: PastRun) -> bool:
        job, lately = past_run.job, Span(past_run.span.start - PACED_EVERY, past_run.span.end)
        keys = ((id, tenant) for id in (job.id, job.alias) if id for tenant in (None, job.tenant))
        return any(lately.holds(time) for key in keys for time in self._paced.get(key, ()))

    def learn_move(self, job: str, time: datetime) -> None:
        """Record that Heeler requeued a job.

        Slurm shows only a requeued job's latest run, so this may be all that ends the one before.
        """
        self._moved[job].append(time)

    def take_stock(self) -> None:
        """Work everything out afresh when it is next wanted, since more has been learned."""
        for name in ("past_runs", "held", "busy", "cordons", "known_since"):
            vars(self).pop(name, None)

    @cached_property
    def known_since(self) -> dict[str, datetime]:
        """When each node was first listed, or first had a job."""
        since: dict[str, datetime] = {}
        firsts = ((node, busy[0].start) for node, busy in self.busy.items() if busy)
        for node, time in (*self.installed.items(), *firsts):
            name = self.machines.name(node)
            since[name] = min(time, since.get(name, time))
        return since

    def gpus(self, node: str) -> int:
        machine = self.machines[node]
        return 0 if machine.tray else self.gpus_a_node if machine.gpus is None else machine.gpus

    @cached_property
    def past_runs(self) -> dict[str, list[PastRun]]:
        """By job, in order."""
        return {id: self._past_runs(runs.values()) for id, runs in self._jobs.items()}

    @cached_property
    def held(self) -> dict[str, list[PastRun]]:
        """By node."""
        held = defaultdict(list)
        for past_run in (
            past_run for past_runs in self.past_runs.values() for past_run in past_runs if past_run.gpus
        ):
            for node in past_run.nodes:
                held[node].append(past_run)
        return dict(held)

    @cached_property
    def busy(self) -> dict[str, list[Span]]:
        return {
            node: joined(past_run.span for past_run in past_runs) for node, past_runs in self.held.items()
        }

    @cached_property
    def cordons(self) -> dict[str, list[Cordon]]:
        cordons = defaultdict(list)
        for (node, _), states in self._states.items():
            for (start, out, reason, planned), following in zip_longest(states, states[1:]):
                if out:
                    cordons[self.machines.name(node)].append(
                        Cordon(Span(start, following[0] if following else EVER), reason, planned)
                    )
        return dict(cordons)

    def _keep(self, dated: Dated) -> None:
        key = dated.key
        if old := self._latest.get(key):
            if dated.time < old.time:
                return
            self._dated[old.time].remove(key)
            if not self._dated[old.time]:
                del self._dated[old.time]
        self._latest[key] = dated
        self._dated[dated.time].add(key)

    def _learn_node(self, node: Node, time: datetime) -> None:
        key = node.name, node.source
        if time < self._heard.get(key, time):
            return
        self._heard[key] = time
        if node.state == "idle" and self.machines[node.name].state != "idle":
            self._idle[node.name].append(time)
        if node not in self.machines.accounts(node.name):
            self.machines.learn(node, time)
        away = self.away.get(self.machines.name(node.name))
        if away and away[-1].start < time < away[-1].end and node.source in SCHEDULERS:
            away[-1] = Span(away[-1].start, time)
        self.installed.setdefault(node.name, time)
        state = (
            node.state == "out" or node.cordon_reason is not None,
            node.cordon_reason,
            "maintenance" in node.marks,
        )
        if not self._states[key] or self._states[key][-1][1:] != state:
            self._states[key].append((time, *state))

    def _cover(self, node: str, time: datetime, fresh: timedelta) -> None:
        spans = self.covered[node]
        if spans and spans[-1].holds(time):
            spans[-1] = Span(spans[-1].start, max(spans[-1].end, time + fresh))
        else:
            spans.append(Span(time, time + fresh))

    def _past_runs(self, runs: Iterable[tuple[datetime, Job]]) -> list[PastRun]:
        ordered = sorted(runs, key=lambda run: run[1].started)
        last = ordered[-1][1]
        saved = sorted(
            {time for tenant in (None, last.tenant) for time in self._saved.get((last.id, tenant), ())}
        )
        past_runs: list[PastRun] = []
        for (seen, job), following in zip_longest(ordered, ordered[1:]):
            nodes = tuple(dict.fromkeys(map(self.machines.name, hostlist.expand(job.nodes))))
            end = job.ended or self._untold_end(job, seen, nodes)
            span = Span(job.started, min(end, following[1].started if following else EVER))
            gpus = sum(map(self.gpus, nodes)) if job.gpus is None else job.gpus
            past_run = PastRun(job, span, nodes, gpus, saved)
            # The start of a job of pods moves as they come and go, and that is no restart.
            if past_runs and (job.requeued or past_runs[-1].span.end < job.started):
                past_run.before, past_runs[-1].after = past_runs[-1], past_run
            past_runs.append(past_run)
        return past_runs

    def _untold_end(self, job: Job, seen: datetime, nodes: tuple[str, ...]) -> datetime:
        """The end of a run that no report gave.

        A run can end between two reports: by when it was moved, timed out, or left a node idle.
        """
        # A move did not end the run that it started, nor one that was still seen well after it.
        since = max(job.started + SECOND, seen - _POLL_TAKES)
        moved = (time for time in self._moved.get(job.id, ()) if time >= since)
        idle = (time for node in nodes[:1] for time in self._idle.get(node, ()) if time > seen)
        return min([*moved, *idle, max(job.deadline, seen) if job.deadline else EVER])

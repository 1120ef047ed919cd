"""The fleet graph: rack -> node -> GPU, and node -> run. An edge reads "takes with it"."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import networkx as nx

from heeler.events.component import Component, gpu_by_index
from heeler.events.facts import Checkpoint, Gpus, Job, Node
from heeler.events.inbox import Dated
from heeler.topology import hostlist

Vertex = tuple[str, ...]

# A job's processes are still being torn down, and still logging, after the scheduler has ended it.
_TEARDOWN = timedelta(minutes=2)
_NEARBY = timedelta(hours=1)


@dataclass(frozen=True)
class Machine:
    """All sources' accounts of a node, merged."""

    name: str
    state: str | None = None
    gpus: int | None = None
    spare: bool = False
    model: str | None = None
    rack: str | None = None
    driver: str | None = None
    vbios: str | None = None


@dataclass(frozen=True, eq=False)
class Run:
    job: Job
    nodes: tuple[str, ...]
    seen: datetime  # when the scheduler last spoke of it


@dataclass(frozen=True)
class Blast:
    gpus: int
    nodes: tuple[str, ...]
    jobs: tuple[str, ...]


@dataclass
class _Accounts:
    by_source: dict[str, Node] = field(default_factory=dict)
    reported: datetime | None = None  # when the scheduler last spoke of it


class Fleet:
    def __init__(self) -> None:
        self.graph: nx.DiGraph[Vertex] = nx.DiGraph()
        self._machines: dict[str, Machine] = {}
        self._accounts: dict[str, _Accounts] = {}
        self._spellings: dict[str, set[str]] = {}
        self._gpu_ids: dict[str, dict[str, str]] = {}
        self._runs: dict[str, dict[str, Run]] = {}
        self._checkpoints: dict[str, set[datetime]] = {}

    def learn(self, dated: Dated) -> None:
        """Take in a fact, in place of any that was about the same thing."""
        match fact := dated.fact:
            case Node():
                self._learn_node(fact, dated.time)
            case Gpus():
                self._learn_gpus(fact)
            case Job():
                self._learn_run(Run(fact, tuple(dict.fromkeys(hostlist.expand(fact.nodes))), dated.time))
            case Checkpoint():
                self._checkpoints.setdefault(fact.job, set()).add(dated.time)

    def forget(self, dated: Dated) -> None:
        match fact := dated.fact:
            case Job():
                self.graph.remove_node(("run", fact.id, fact.run))
                self._part_with(self._runs[fact.id].pop(fact.run).nodes)
                if not self._runs[fact.id]:
                    del self._runs[fact.id]
            case Checkpoint():
                self._checkpoints[fact.job].discard(dated.time)
                if not self._checkpoints[fact.job]:
                    del self._checkpoints[fact.job]

    def name(self, node: str) -> str:
        """The fleet's own spelling of a host name, which logs may give in capitals or with a domain."""
        if node in self._machines:
            return node
        known = self._spellings.get(_short(node), ())
        return next(iter(known)) if len(known) == 1 else node

    def resolve(self, component: Component) -> Component:
        """The same component under the best name that the fleet has for it."""
        if component.node is None:
            return component
        node = self.name(component.node)
        name = node if component.type == "node" else component.id
        if component.type == "gpu":
            name = (self._gpu_ids.get(component.node) or self._gpu_ids.get(node, {})).get(name, name)
        if (node, name) == (component.node, component.id):
            return component
        return Component(type=component.type, node=node, id=name)

    def machine(self, node: str) -> Machine:
        return self._machines.get(node) or Machine(node)

    def hides_work(self, node: str) -> bool:
        """Whether a node with no known job may be running one that no scheduler has named."""
        accounts = self._accounts.get(node)
        if accounts is None or accounts.reported is None:
            return self.last_heard(node) is None
        # A job that ended after the node was last reported, or just before, explains why it was busy.
        ends = (run.job.ended for run in self._ever_on(node) if run.job.ended)
        return self.machine(node).state == "busy" and all(end < accounts.reported - _TEARDOWN for end in ends)

    def machines(self) -> Iterable[Machine]:
        return self._machines.values()

    def gpus(self, node: str, assumed: int) -> int:
        """How many GPUs a node has. A scrape may be partial, so it can only raise the assumption."""
        return self.machine(node).gpus or max(assumed, len(self._gpu_ids.get(node, ())))

    def runs_on(self, node: str, at: datetime) -> tuple[Run, ...]:
        """The runs that held a node's GPUs at a given time."""
        runs = sorted(self._ever_on(node), key=lambda run: (run.seen, run.job.run), reverse=True)
        idle_at = self._accounts[node].reported if self.machine(node).state == "idle" else None
        held: list[Run] = []
        room = self.machine(node).gpus
        for run in runs:
            share = (run.job.gpus or 0) // len(run.nodes)
            newer = sum((other.job.gpus or 0) // len(other.nodes) for other in held if other.seen > run.seen)
            # A job can end between two reports without our hearing of it.
            displaced = bool(room and newer and newer + share > room)
            vacated = idle_at is not None and run.job.ended is None and run.seen < idle_at <= at
            if self.is_running(run, at) and not displaced and not vacated:
                held.append(run)
        # A job that asked for no GPU may have the node to itself, or may be using just its CPUs.
        return tuple([run for run in held if run.job.gpus] or held)

    def runs_hit(self, component: Component, at: datetime, from_a_process: bool) -> tuple[Run, ...]:
        """The runs that something logged at a given time belongs to. A process always belongs to some job."""
        if component.node is None:
            runs = list(self._runs.get(component.id, {}).values())
            earlier = [run for run in runs if run.job.started <= at]
        else:
            held = self.runs_on(component.node, at) or self.runs_on(component.node, at - _TEARDOWN)
            if held or not from_a_process:
                return held
            runs = list(self._ever_on(component.node))
            earlier = [run for run in runs if run.job.ended and timedelta() <= at - run.job.ended <= _NEARBY]
        # The scheduler shows only a requeued job's latest run, which then stands for the one before.
        requeued = [run for run in runs if run.job.requeued and timedelta() < run.job.started - at <= _NEARBY]
        return tuple(sorted(earlier or requeued, key=lambda run: (run.job.started, run.job.id))[-1:])

    def is_running(self, run: Run, at: datetime) -> bool:
        job = run.job
        if at < job.started or (job.ended and at >= job.ended):
            return False
        if not job.ended and job.deadline and at > max(job.deadline, run.seen):
            return False
        return not any(job.started < other.job.started <= at for other in self._runs[job.id].values())

    def last_heard(self, node: str) -> datetime | None:
        """When the scheduler last spoke of any job on a node."""
        return max((run.seen for run in self._ever_on(node)), default=None)

    def checkpoints(self, run: Run, until: datetime) -> list[datetime]:
        return sorted(at for at in self._checkpoints.get(run.job.id, ()) if run.job.started <= at <= until)

    def run_gpus(self, run: Run, assumed: int) -> int:
        return run.job.gpus or sum(self.gpus(node, assumed) for node in run.nodes)

    def blast(self, components: Iterable[Component], runs: Iterable[Run], assumed: int) -> Blast:
        """The runs that a fault stops, whole, and the GPUs behind those components that hold none of them."""
        runs = set(runs)
        busy = {node for run in runs for node in run.nodes}
        outside = {component for component in components if component.node and component.node not in busy}
        # A node whose jobs are unknown is taken to run one of its own.
        whole = {c.node for c in outside if c.node and (c.type != "gpu" or self.hides_work(c.node))}
        shares: dict[str, list[float]] = defaultdict(list)
        for run in runs:
            share = self.run_gpus(run, assumed) / len(run.nodes)
            for node in run.nodes:
                shares[node].append(share)
        # Jobs that followed one another on a node used the same GPUs.
        used = [min(sum(held), max([self.gpus(node, assumed), *held])) for node, held in shares.items()]
        gpus = round(sum(used))
        gpus += sum(self.gpus(node, assumed) for node in whole)
        gpus += sum(component.node not in whole for component in outside)
        nodes = busy | {component.node for component in outside if component.node}
        return Blast(gpus, tuple(sorted(nodes)), tuple(sorted({run.job.id for run in runs})))

    def rack_of(self, nodes: Iterable[str]) -> str | None:
        """The rack that holds all of these nodes, if one does."""
        above = [set(self.graph.pred.get(("node", node), ())) for node in nodes]
        return next((vertex[1] for vertex in set.intersection(*above)), None) if above else None

    def _ever_on(self, node: str) -> Iterator[Run]:
        below = self.graph.succ.get(("node", node), ())
        return (self._runs[vertex[1]][vertex[2]] for vertex in below if vertex[0] == "run")

    def _meet(self, node: str) -> None:
        if node not in self._machines:
            self._machines[node] = Machine(node)
            self._spellings.setdefault(_short(node), set()).add(node)
            self.graph.add_node(("node", node))

    def _part_with(self, nodes: Iterable[str]) -> None:
        """Drop the nodes that no fact speaks of any more, as a fleet rebuilt from its facts would."""
        for node in nodes:
            if node not in self._accounts and not any(self._ever_on(node)):
                del self._machines[node]
                self._spellings[_short(node)].remove(node)

    def _learn_node(self, node: Node, time: datetime) -> None:
        self._meet(node.name)
        accounts = self._accounts.setdefault(node.name, _Accounts())
        accounts.by_source[node.source] = node
        if node.source == "scheduler":
            accounts.reported = time
        listed = accounts.by_source.get("inventory", node)
        live = accounts.by_source.get("scheduler", node)
        self._machines[node.name] = Machine(
            name=node.name,
            state=live.state,
            gpus=live.gpus or listed.gpus or live.gpus,
            spare=live.spare or listed.spare,
            model=live.model or listed.model,
            rack=listed.rack,
            driver=listed.driver,
            vbios=listed.vbios,
        )
        vertex = ("node", node.name)
        self.graph.remove_edges_from(list(self.graph.in_edges(vertex)))
        if listed.rack:
            self.graph.add_edge(("rack", listed.rack), vertex)

    def _learn_gpus(self, fact: Gpus) -> None:
        self.graph.remove_nodes_from(
            ("gpu", fact.node, gpu) for gpu in self._gpu_ids.get(fact.node, {}).values()
        )
        self._gpu_ids[fact.node] = {gpu_by_index(gpu.index): gpu.id for gpu in fact.gpus}
        self.graph.add_edges_from((("node", fact.node), ("gpu", fact.node, gpu.id)) for gpu in fact.gpus)

    def _learn_run(self, run: Run) -> None:
        vertex = ("run", run.job.id, run.job.run)
        runs = self._runs.setdefault(run.job.id, {})
        before = runs.get(run.job.run)
        runs[run.job.run] = run
        if before is None or before.nodes != run.nodes:
            self.graph.remove_nodes_from([vertex])
            self.graph.add_node(vertex)
            for node in run.nodes:
                self._meet(node)
            self.graph.add_edges_from((("node", node), vertex) for node in run.nodes)
            self._part_with(before.nodes if before else ())


def _short(host: str) -> str:
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()

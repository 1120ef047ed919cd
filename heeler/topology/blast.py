"""What a part takes with it: the GPUs behind it, and the jobs that hold them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from heeler.events.component import Component, is_address
from heeler.events.incidents import Share
from heeler.events.record import batches
from heeler.topology.fleet import Fleet
from heeler.topology.jobs import Run

_SHARES_ROOM = 12 * 1024  # bytes
_JOBS_A_SHARE = 25


class Blast(NamedTuple):
    gpus: int
    runs: frozenset[Run]
    others: frozenset[str]  # nodes with GPUs that none of those runs holds

    @property
    def jobs(self) -> tuple[str, ...]:
        return tuple(sorted({run.job.id for run in self.runs}))

    @property
    def nodes(self) -> tuple[str, ...]:
        """Listed on demand: a job may have tens of thousands."""
        if len(self.runs) == 1 and not self.others:
            return next(iter(self.runs)).in_order
        return tuple(sorted(self.others.union(*(run.nodes for run in self.runs))))

    @property
    def shares(self) -> tuple[Share, ...]:
        """By tenant, the largest first, and as many as an incident has room for."""
        owned: dict[str, list[Run]] = defaultdict(list)
        for run in self.runs:
            if run.job.tenant:
                owned[run.job.tenant].append(run)
        if not owned:
            return ()
        a_node = self.gpus / max(len(self.others) + sum(len(run.nodes) for run in self.runs), 1)
        shares = [_share(tenant, runs, a_node) for tenant, runs in owned.items()]
        shares.sort(key=lambda share: (-share.node_count, share.tenant))
        return next(batches(shares, lambda share: len(share.model_dump_json().encode()), _SHARES_ROOM), ())


def _share(tenant: str, runs: list[Run], gpus_a_node: float) -> Share:
    return Share(
        tenant=tenant,
        gpus=sum(run.job.gpus or round(gpus_a_node * len(run.nodes)) for run in runs),
        node_count=len(
            runs[0].nodes if len(runs) == 1 else frozenset().union(*(run.members for run in runs))
        ),
        jobs=tuple(sorted({run.job.id for run in runs})[:_JOBS_A_SHARE]),
    )


def nodes_behind(fleet: Fleet, part: Component) -> list[str]:
    if part.node is None:
        return fleet.fabric.nodes_under((part.type, part.id))
    domain = fleet.fabric.domains.get(part.node) if fleet.machines[part.node].tray else None
    return fleet.fabric.nodes_under(("nvlink_domain", domain)) if domain else [part.node]


def gpus_behind(fleet: Fleet, part: Component) -> list[str] | None:
    """The GPUs of its own node that a part serves. None means all of them, or that it cannot be told."""
    if part.type == "gpu":
        return [part.id]
    if part.node is None or part.type not in ("pcie_link", "pcie_switch", "root_port", "numa"):
        return None
    interior = fleet.layouts.of(part.node)
    if interior is None or not interior.behind(part.id):
        return [part.id] if fleet.identities.find(part.node, part.id) else None
    return [gpu for gpu in interior.gpus if gpu in interior.behind(part.id)] or None


def holding(fleet: Fleet, part: Component, runs: Sequence[Run], at: datetime) -> tuple[Run, ...]:
    """Of the runs on a part's node, those that it serves. A run whose GPUs are not known may be one."""
    node = part.node
    gpus = gpus_behind(fleet, part) if any(run.job.holds for run in runs) else None
    indexes = {_index(fleet, node, gpu, at) for gpu in gpus} if node and gpus else {None}
    if None in indexes:
        return tuple(runs)
    return tuple(run for run in runs if node not in run.holds or indexes.intersection(run.holds[node]))


def runs_behind(fleet: Fleet, part: Component, at: datetime) -> tuple[Run, ...]:
    """The runs that would stop or slow if a part did."""
    if part.type == "switch" and fleet.fabric.cabling.below.get(part.id):
        return runs_crossing(fleet, part.id, at)
    runs = {run: None for node in nodes_behind(fleet, part) for run in fleet.schedule.runs_on(node, at)}
    return holding(fleet, part, list(runs), at)


def runs_crossing(fleet: Fleet, switch: str, at: datetime) -> tuple[Run, ...]:
    """The runs that use a switch's links to other switches: those that no one leaf under it can hold."""
    fabric = fleet.fabric
    lowers = sorted(fabric.cabling.below.get(switch) or [switch])
    crossing: dict[Run, bool] = {}
    for nodes in (set(fabric.nodes_under(("switch", lower))) for lower in lowers):
        for run in {run for node in nodes for run in fleet.schedule.runs_on(node, at)}:
            crossing[run] = crossing.get(run, True) and not nodes.issuperset(run.nodes)
    return tuple(sorted((run for run, crosses in crossing.items() if crosses), key=lambda run: run.id))


def is_redundant(fleet: Fleet, part: Component) -> bool:
    """Whether each switch under it has another way up, so that its loss would only slow the jobs."""
    fabric = fleet.fabric
    lowers = fabric.cabling.below.get(part.id, ()) if part.type == "switch" else ()
    return bool(lowers) and all(
        any(
            upper != part.id and frozenset((lower, upper)) not in fabric.cabling.severed
            for upper in fabric.above(("switch", lower), "switch")
        )
        for lower in lowers
    )


def blast_of(fleet: Fleet, part: Component, at: datetime, assumed: int) -> Blast:
    """The blast radius if a part stopped now: the jobs behind it, whole, and the idle GPUs."""
    runs = frozenset(runs_behind(fleet, part, at))
    idle = {node: _idle_gpus(fleet, node, part, at, assumed) for node in nodes_behind(fleet, part)}
    gpus = sum(fleet.run_gpus(run, assumed) for run in runs) + sum(idle.values())
    return Blast(gpus, runs, frozenset(node for node, count in idle.items() if count or node == part.node))


def blast_so_far(
    fleet: Fleet, parts: Iterable[Component], runs: Iterable[Run], at: datetime, assumed: int
) -> Blast:
    """The runs that a fault has hit, whole, and the GPUs behind those parts that hold none of them."""
    runs = frozenset(runs)
    outside: dict[str, list[Component]] = defaultdict(list)
    for part in set(parts):
        for node in nodes_behind(fleet, part) if part.node or not runs else ():
            outside[node].append(part)
    others = frozenset(outside)
    for run in runs:
        others -= run.members
    gpus = sum(_gpus_of(fleet, node, outside[node], at, assumed) for node in others)
    return Blast(gpus + _gpus_held(fleet, runs, assumed), runs, others)


def _gpus_held(fleet: Fleet, runs: frozenset[Run], assumed: int) -> int:
    """How many GPUs the runs held. Jobs that followed one another on a node used the same GPUs."""
    if len(runs) == 1:
        return fleet.run_gpus(next(iter(runs)), assumed)
    holders = Counter(chain.from_iterable(run.nodes for run in runs))
    crowded = {node for node, count in holders.items() if count > 1}
    shares: dict[str, list[float]] = defaultdict(list)
    total = 0
    for run in runs:
        total += (gpus := fleet.run_gpus(run, assumed))
        for node in crowded & run.members:
            shares[node].append(gpus / len(run.nodes))
    twice = (max(sum(held) - max(fleet.gpus(node, assumed), *held), 0) for node, held in shares.items())
    return round(total - sum(twice))


def _idle_gpus(fleet: Fleet, node: str, part: Component, at: datetime, assumed: int) -> int:
    runs = fleet.schedule.runs_on(node, at)
    if not runs:
        return _gpus_of(fleet, node, [part], at, assumed)
    total = fleet.gpus(node, assumed)
    free = total - sum(run.job.gpus // len(run.nodes) if run.job.gpus else total for run in runs)
    gpus = gpus_behind(fleet, part) if free > 0 and part.node == node else None
    if gpus is None:
        return max(free, 0)
    held = {index for run in runs for index in run.holds.get(node, range(total))}
    return len({_index(fleet, node, gpu, at) for gpu in gpus} - held - {None})


def _gpus_of(fleet: Fleet, node: str, parts: list[Component], at: datetime, assumed: int) -> int:
    """How many of a node's GPUs the parts take with them.

    A node whose jobs are unknown is taken to run one of its own.
    """
    behind = [gpus_behind(fleet, part) if part.node == node else None for part in parts]
    if None in behind or (fleet.hides_work(node) and not fleet.schedule.runs_on(node, at)):
        return fleet.gpus(node, assumed)
    return len({gpu for gpus in behind for gpu in gpus or ()})


def _index(fleet: Fleet, node: str, gpu: str, at: datetime) -> int | None:
    known = fleet.identities.find(node, gpu, at)
    if known and known.index is not None:
        return known.index
    interior = fleet.layouts.complete(node)
    if not is_address(gpu):
        return int(gpu[3:]) if gpu[:3] == "GPU" and gpu[3:].isdecimal() else None
    return interior.index(gpu) if interior else None

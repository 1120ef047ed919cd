"""From a group of clues to one cause, what it still needs, and what it took with it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, TypeVar, TypeVarTuple, cast

from heeler.agents.correlate.enriched_finding import Clue, grouped
from heeler.events.component import Component, job_component, node_component
from heeler.events.incidents import BlastRadius, Cause, Cohort, Symptom
from heeler.events.record import UNKNOWN, amended
from heeler.events.size_limits import NODES_ROOM, OTHERS_ROOM, fitted
from heeler.policies.catalogue import HANDS_ON
from heeler.policies.policy import Policy
from heeler.topology import blast
from heeler.topology.fleet import Fleet
from heeler.topology.jobs import Run

_MOST_SYMPTOMS = 20
_STOP_ALL = ("pcie_switch", "switch", "nvlink_domain")  # unlike a hot rack or a bad version

Status = Literal["open", "resolved", "expired"]
Facts = TypeVarTuple("Facts")
T = TypeVar("T")


@dataclass(eq=False)
class Diagnosis:
    root: Clue
    clues: list[Clue]  # in time order
    standing: list[Clue]  # those that the decision must still answer
    cause: Cause
    blast: blast.Blast
    named_jobs: frozenset[str]  # those that spoke for themselves, which the scheduler may not know
    status: Status
    as_of: datetime  # the moment to price it at: now, or the moment that imported evidence describes
    clock: datetime  # the same, but running on since the import
    basis: object  # all that it is made from, but for those two times
    _recalled: dict[object, tuple[object, Any]] = field(default_factory=dict)

    def recall(self, work: Callable[[*Facts], T], *facts: *Facts) -> T:
        """`work(*facts)`, which must depend on nothing else. It is done again only if the facts change."""
        last = self._recalled.get(work)
        if last is None or last[0] != facts:
            last = self._recalled[work] = facts, work(*facts)
        return cast(T, last[1])

    @property
    def opened_at(self) -> datetime:
        return self.clues[0].time

    @property
    def minute(self) -> datetime:
        """The clock for chances that drift, so that the second at which a tick falls moves no price."""
        return self.clock.replace(second=0, microsecond=0)

    @property
    def cohort(self) -> Cohort | None:
        return self.root.cohort

    @cached_property
    def danger(self) -> bool:
        return any(clue.fault.danger for clue in self.standing)

    @cached_property
    def silenced(self) -> bool:
        """Whether all that is left of it came during maintenance that still goes on."""
        return not self.standing and any(clue.silenced and not clue.cleared for clue in self.clues)

    @cached_property
    def jobs(self) -> tuple[str, ...]:
        return tuple(sorted(self.named_jobs.union(self.blast.jobs)))

    @cached_property
    def nodes(self) -> frozenset[str]:
        """Those that its plan is about."""
        needy = [clue for clue in self.standing if clue.fault.remedy in HANDS_ON]
        needy = [clue for clue in needy if clue.fault.danger] or needy
        nodes = frozenset(clue.node for clue in needy or self.standing or [self.root] if clue.node)
        return nodes if nodes or self.root.part.type != "switch" else frozenset(self.blast.nodes)

    @cached_property
    def claims_nodes(self) -> bool:
        """Whether its plan could take a node out."""
        remedies = {clue.fault.remedy for clue in self.standing}
        return self.status == "open" and not remedies.isdisjoint({"watch", *HANDS_ON})

    @cached_property
    def account(self) -> dict[str, Any]:
        """The fields of its incident that it settles alone."""
        nodes, cohort = self.blast.nodes, self.cohort
        return {
            "status": self.status,
            "opened_at": self.opened_at,
            "cause": self.cause,
            "cohort": cohort and amended(cohort, exposed=fitted(cohort.exposed, OTHERS_ROOM)),
            "blast_radius": BlastRadius(
                gpus=self.blast.gpus,
                nodes=fitted(nodes, NODES_ROOM),
                jobs=fitted(self.jobs, OTHERS_ROOM),
                node_count=len(nodes),
                tenants=self.blast.shares,
            ),
            "symptoms": self.symptoms(),
            "danger": self.danger,
        }

    @cached_property
    def _by_node(self) -> dict[str | None, list[Clue]]:
        return {clues[0].node: clues for clues in grouped(self.clues, lambda clue: clue.node)}

    def symptoms(self, node: str | None = None) -> tuple[Symptom, ...]:
        """The cause's own first, then the rest as they came. With `node`, only what that one showed."""
        groups: dict[tuple[str, int | None, str], list[Clue]] = defaultdict(list)
        shown = self.clues if node is None else self._by_node.get(node, [])
        for clue in sorted(shown, key=lambda clue: clue is not self.root):
            groups[clue.finding.kind, clue.finding.code, clue.name].append(clue)
        return tuple(
            Symptom(
                kind=kind,
                code=code,
                fault=fault,
                count=sum(clue.finding.count for clue in clues),
                nodes=len({clue.node for clue in clues if clue.node}),
                sources=tuple(sorted({clue.finding.source for clue in clues})),
                time=clues[0].time,
                component=clues[0].component,
                text=clues[0].finding.text,
            )
            for (kind, code, fault), clues in list(groups.items())[:_MOST_SYMPTOMS]
        )


def job_at_fault(clue: Clue) -> str | None:
    """The job that a clue is about, if it is about a job and only one can be meant."""
    if clue.component.type == "job":
        return clue.component.id
    about_work = clue.fault.origin == "application" or (
        clue.finding.source == "tenant" and clue.fault.remedy != "watch"
    )
    passive = clue.fault.remedy not in HANDS_ON
    return clue.runs[0].job.id if about_work and passive and len(clue.runs) == 1 else None


def diagnose(
    clues: list[Clue], fleet: Fleet, policy: Policy, now: datetime, before: Diagnosis | None
) -> Diagnosis:
    """It is `before`, with all that has been worked out of that, if only the time has changed."""
    # Being a symptom does not cancel a remedy: an Xid 95 that follows a 48 still needs its reset.
    answerable = [clue for clue in clues if clue.leader is None or clue.fault.lasts or clue.is_measured]
    standing = [clue for clue in answerable if clue.cleared is None]
    as_of, clock = _moment(answerable, fleet, now)
    quiet = clock - max(clue.finding.last for clue in clues) > policy.correlation.quiet
    # A rollout stays held though each node that failed has been rebooted.
    status: Status = "open" if standing or (not quiet and _leading(clues)[0].cohort) else "resolved"
    if standing and quiet and not any(clue.fault.lasts for clue in standing):
        status = "expired"
    standing = [clue for clue in standing if not clue.silenced]
    hit = _blast(clues, answerable, standing, as_of, fleet, policy)
    basis = status, hit, fleet.revision, [clue.facts for clue in clues]
    if before and before.basis == basis:
        before.as_of, before.clock = as_of, clock
        return before
    roots = _leading(clues)
    root = roots[0]
    cause = Cause(
        kind=root.kind,
        title=root.fault.title,
        origin=_origin(root),
        confidence=_confidence(root, roots, clues),
        component=_component(roots, fleet),
    )
    named = frozenset(clue.component.id for clue in clues if clue.component.type == "job") - {UNKNOWN}
    return Diagnosis(root, clues, standing, cause, hit, named, status, as_of, clock, basis)


def _leading(clues: list[Clue]) -> list[Clue]:
    """Of the faults that nothing explains: one with a wider cause, the one on most nodes, the gravest."""
    faults = grouped(
        (clue for clue in clues if clue.leader is None or clue.blame), lambda c: (c.kind, not c.blame)
    )
    return max(
        faults,
        key=lambda alike: (bool(alike[0].blame), len({c.node for c in alike}), alike[0].fault.severity),
    )


def _origin(root: Clue) -> str:
    if root.cohort is None:
        return root.fault.origin
    return "configuration" if set(root.cohort.versions) == {"power_limit"} else "firmware"


def _component(roots: list[Clue], fleet: Fleet) -> Component:
    """The nearest thing that all of them share."""
    jobs = {job_at_fault(clue) for clue in roots}
    if len(jobs) == 1 and (job := jobs.pop()) and not roots[0].blame:
        return job_component(job)
    parts = {clue.part for clue in roots}
    if len(parts) == 1 or roots[0].cohort:
        return roots[0].part
    whole = Component(type="fleet", id=roots[0].kind)
    if roots[0].part.node is None:
        rail = fleet.fabric.shared(((part.type, part.id) for part in parts), "rail")
        return Component(type="rail", id=rail) if rail else whole
    nodes = sorted({clue.node for clue in roots if clue.node})
    if len(nodes) == 1:
        return node_component(nodes[0])
    if roots[0].fault.origin in ("hardware", "facility"):
        for type in (*roots[0].fault.wider, "rack"):
            if name := fleet.fabric.shared((("node", node) for node in nodes), type):
                return Component(type=type, id=name)
    return whole


def _confidence(root: Clue, roots: list[Clue], clues: list[Clue]) -> float:
    """A rule of thumb, not a measured rate: each further source or symptom takes away some of the doubt."""
    doubt = 0.5 if root.fault.origin == "unknown" else 0.2 if root.fault.follows else 0.1
    doubt *= 0.5 ** (len({clue.finding.source for clue in roots}) - 1)
    if len({clue.name for clue in clues}) > 1:
        doubt *= 0.5
    return min(round(1 - doubt, 2), 0.99)


def _moment(clues: list[Clue], fleet: Fleet, now: datetime) -> tuple[datetime, datetime]:
    imports = [(clue.finding.as_of, clue.finding.received) for clue in clues if clue.finding.as_of]
    if len(imports) < len(clues):
        return now, now
    as_of, received = max(imports)
    heard = (fleet.schedule.last_heard(node) for node in {clue.node for clue in clues if clue.node})
    as_of = max([as_of, *filter(None, heard)])
    return as_of, max(as_of, min(now, as_of + (now - received)))


def _blast(
    clues: list[Clue],
    answerable: list[Clue],
    standing: list[Clue],
    as_of: datetime,
    fleet: Fleet,
    policy: Policy,
) -> blast.Blast:
    runs: set[Run] = {run for held in {clue.runs for clue in clues} for run in held}
    # A fault that lasts hurts the jobs that come after, and a dead part also those whose nodes are silent.
    lasting = {clue.component for clue in standing if clue.node and clue.fault.lasts}
    lasting.update(clue.part for clue in standing if clue.node and clue.part.type in _STOP_ALL)
    for part in lasting:
        runs.update(blast.runs_behind(fleet, part, as_of))
    latest = {run.job.id: run for run in sorted(runs, key=lambda run: run.job.started)}
    parts = (clue.part if clue.part.type in _STOP_ALL else clue.component for clue in answerable)
    return blast.blast_so_far(fleet, parts, latest.values(), as_of, policy.jobs.gpus_per_node)

"""From a group of clues to one cause, what it still needs, and what it took with it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from heeler.agents.clues import Clue
from heeler.events.component import Component, job_component, node_component
from heeler.events.incidents import Cause, Symptom
from heeler.events.record import UNKNOWN, plain
from heeler.policies.catalogue import HANDS_ON
from heeler.policies.policy import Policy
from heeler.topology.fleet import Blast, Fleet, Run

_MOST_SYMPTOMS = 20

Status = Literal["open", "resolved", "expired"]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    root: Clue
    clues: list[Clue]  # in time order
    standing: list[Clue]  # those that the decision must still answer
    cause: Cause
    blast: Blast
    status: Status
    as_of: datetime  # the moment to price it at: now, or the moment that imported evidence describes
    clock: datetime  # the same, but running on since the import

    @property
    def opened_at(self) -> datetime:
        return self.clues[0].time

    @cached_property
    def nodes(self) -> frozenset[str]:
        """Those that its plan is about."""
        needy = [clue for clue in self.standing if clue.fault.remedy in HANDS_ON]
        return frozenset(clue.node for clue in needy or self.standing or [self.root] if clue.node)

    def symptoms(self) -> tuple[Symptom, ...]:
        """The cause's own first, then the rest as they came."""
        groups: dict[tuple[str, int | None, str], list[Clue]] = defaultdict(list)
        for clue in (self.root, *(clue for clue in self.clues if clue is not self.root)):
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
    about_work = clue.fault.origin == "application" or clue.finding.source == "tenant"
    passive = clue.fault.remedy not in HANDS_ON
    return clue.runs[0].job.id if about_work and passive and len(clue.runs) == 1 else None


def diagnose(clues: list[Clue], fleet: Fleet, policy: Policy, now: datetime) -> Diagnosis:
    roots = _leading(clues)
    root = roots[0]
    # Being a symptom does not cancel a remedy: an Xid 95 that follows a 48 still needs its reset.
    answerable = [clue for clue in clues if clue.leader is None or clue.fault.remedy in HANDS_ON]
    standing = [clue for clue in answerable if clue.cleared is None]
    as_of, clock = _moment(answerable, fleet, now)
    status: Status = "open" if standing else "resolved"
    silence = clock - max(clue.finding.last for clue in clues)
    if (
        standing
        and silence > policy.correlation.quiet
        and all(c.fault.remedy not in HANDS_ON for c in standing)
    ):
        status = "expired"
    cause = Cause(
        kind=root.name,
        title=root.fault.title,
        origin=root.fault.origin,
        confidence=_confidence(root, roots, clues),
        component=_component(roots, fleet),
    )
    blast = _blast(clues, answerable, standing, as_of, fleet, policy)
    return Diagnosis(root, clues, standing, cause, blast, status, as_of, clock)


def _leading(clues: list[Clue]) -> list[Clue]:
    """Of the faults that nothing explains, the one on most nodes, and then the gravest."""
    faults: dict[str, list[Clue]] = defaultdict(list)
    for clue in clues:
        if clue.leader is None:
            faults[clue.name].append(clue)
    return max(faults.values(), key=lambda alike: (len({c.node for c in alike}), alike[0].fault.severity))


def _component(roots: list[Clue], fleet: Fleet) -> Component:
    jobs = {job_at_fault(clue) for clue in roots}
    if len(jobs) == 1 and (job := jobs.pop()):
        return job_component(job)
    if len({clue.component for clue in roots}) == 1:
        return roots[0].component
    nodes = sorted({clue.node for clue in roots if clue.node})
    if len(nodes) == 1:
        return node_component(nodes[0])
    if roots[0].fault.origin in ("hardware", "facility") and (rack := fleet.rack_of(nodes)):
        return Component(type="rack", id=rack)
    machines = [fleet.machine(node) for node in nodes]
    versions = {"driver": {m.driver for m in machines}, "vbios": {m.vbios for m in machines}}
    shared = [
        f"{part} {min(filter(None, seen))}" for part, seen in versions.items() if len(seen) == 1 and all(seen)
    ]
    return Component(type="cohort", id=plain(", ".join(shared) or roots[0].name, 253))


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
    heard = (fleet.last_heard(node) for node in {clue.node for clue in clues if clue.node})
    as_of = max([as_of, *filter(None, heard)])
    return as_of, max(as_of, min(now, as_of + (now - received)))


def _blast(
    clues: list[Clue],
    answerable: list[Clue],
    standing: list[Clue],
    as_of: datetime,
    fleet: Fleet,
    policy: Policy,
) -> Blast:
    runs: set[Run] = {run for clue in clues for run in clue.runs}
    for node in {clue.node for clue in standing if clue.node and clue.fault.remedy in HANDS_ON}:
        runs.update(fleet.runs_on(node, as_of))
    latest = {run.job.id: run for run in sorted(runs, key=lambda run: run.job.started)}
    blast = fleet.blast((clue.component for clue in answerable), latest.values(), policy.jobs.gpus_per_node)
    named = {clue.component.id for clue in clues if clue.component.type == "job"} - {UNKNOWN}
    return Blast(blast.gpus, blast.nodes, tuple(sorted(named.union(blast.jobs))))

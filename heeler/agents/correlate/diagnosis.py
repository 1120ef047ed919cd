"""From a group of findings to one cause, what it still needs, and what it took with it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal

from heeler.agents.correlate.enriched_finding import EnrichedFinding, grouped
from heeler.agents.correlate.job_accounts import job_accounts
from heeler.events.component import Component, job_component, node_component
from heeler.events.incidents import BlastRadius, Cause, Cohort, Silenced, Symptom
from heeler.events.job_failures import FailedJob
from heeler.events.record import UNKNOWN, amended, plain
from heeler.events.size_limits import NODES_ROOM, OTHERS_ROOM, fitted
from heeler.policies.policy import Policy
from heeler.policies.remedies import NEEDS_EMPTY_NODE
from heeler.topology import blast
from heeler.topology.fleet import Fleet
from heeler.topology.jobs import Run

_MOST_SYMPTOMS = 20
_MOST_SILENCES = 4
_LONG_PAST = timedelta(days=1)
# The parts whose failure stops all their nodes, unlike a hot rack or a bad version.
_STOP_ALL = (
    "pcie_switch",
    "switch",
    "nvlink_domain",
    "cooling_loop",
    "power_feed",
)

Status = Literal["open", "resolved", "expired"]


@dataclass(eq=False)
class Diagnosis:
    root: EnrichedFinding
    findings: list[EnrichedFinding]  # in time order
    unresolved: list[EnrichedFinding]  # those that the decision must still answer
    cause: Cause
    blast: blast.Blast
    named_jobs: frozenset[str]  # those that spoke for themselves, which the scheduler may not know
    failed_jobs: tuple[FailedJob, ...]
    status: Status
    as_of: datetime  # the moment to price it at: now, or the moment that imported evidence describes
    clock: datetime  # the same, but running on since the import
    is_past: bool = False  # `as_of` is so long ago that its jobs and prices say nothing of today

    @property
    def opened_at(self) -> datetime:
        return self.findings[0].time

    @property
    def minute(self) -> datetime:
        """The clock for chances that drift, so that the second at which a tick falls moves no price."""
        return self.clock.replace(second=0, microsecond=0)

    @property
    def cohort(self) -> Cohort | None:
        return self.root.cohort

    @cached_property
    def due(self) -> datetime | None:
        """When its nodes will stop, whatever Heeler does."""
        return min(filter(None, (finding.due for finding in self.unresolved)), default=None)

    @cached_property
    def danger(self) -> bool:
        return any(finding.fault.danger for finding in self.unresolved)

    @cached_property
    def silenced(self) -> bool:
        """Whether all that is left of it came during maintenance that still goes on."""
        return not self.unresolved and any(
            finding.silenced and not finding.cleared for finding in self.findings
        )

    @cached_property
    def silences(self) -> tuple[Silenced, ...]:
        """None unless all that is left of it is silenced. Notices stop only if they do for all of that."""
        left = [
            finding for finding in self.findings if not finding.cleared and finding.fault.effect != "none"
        ]
        if self.status != "open" or not left or not all(finding.silences for finding in left):
            return ()
        is_muted = all(any(one.stops != "actions" for one in finding.silences) for finding in left)
        fitting = {
            one.id: one for finding in left for one in finding.silences if is_muted or one.stops == "actions"
        }
        return tuple(
            Silenced(id=one.id, by=one.by, reason=plain(one.note), until=one.end, stops=one.stops)
            for _, one in sorted(fitting.items())[:_MOST_SILENCES]
        )

    @cached_property
    def jobs(self) -> tuple[str, ...]:
        return tuple(sorted(self.named_jobs.union(self.blast.jobs)))

    @cached_property
    def nodes(self) -> frozenset[str]:
        """Those that its plan is about."""
        needy = [finding for finding in self.unresolved if finding.fault.remedy in NEEDS_EMPTY_NODE]
        needy = [finding for finding in needy if finding.fault.danger] or needy
        nodes = frozenset(finding.node for finding in needy or self.unresolved or [self.root] if finding.node)
        return nodes if nodes or self.root.part.type != "switch" else frozenset(self.blast.nodes)

    @cached_property
    def claims_nodes(self) -> bool:
        """Whether its plan could take a node out."""
        remedies = {finding.fault.remedy for finding in self.unresolved}
        return self.status == "open" and not remedies.isdisjoint({"watch", *NEEDS_EMPTY_NODE})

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
            "silences": self.silences,
            "jobs": self.failed_jobs,
            "as_of": self.as_of if self.is_past else None,
            "own_fault": is_own_fault(self.findings),
        }

    @cached_property
    def _by_node(self) -> dict[str | None, list[EnrichedFinding]]:
        return {
            findings[0].node: findings for findings in grouped(self.findings, lambda finding: finding.node)
        }

    def symptoms(self, node: str | None = None) -> tuple[Symptom, ...]:
        """The cause's own first, then the rest as they came. With `node`, only what that one showed."""
        groups: dict[tuple[str, int | None, str], list[EnrichedFinding]] = defaultdict(list)
        shown = self.findings if node is None else self._by_node.get(node, [])
        # A job's account of its failure is left out where it only repeats what the job's lines show.
        printed = {finding.name for finding in shown if not finding.failure}
        shown = [one for one in shown if one is self.root or not (one.failure and one.name in printed)]
        for finding in sorted(shown, key=lambda finding: finding is not self.root):
            groups[finding.raw.kind, finding.raw.code, finding.name].append(finding)
        return tuple(
            Symptom(
                kind=kind,
                code=code,
                fault=fault,
                count=sum(finding.raw.count for finding in findings),
                nodes=len({finding.node for finding in findings if finding.node}),
                sources=tuple(sorted({finding.raw.source for finding in findings})),
                time=findings[0].time,
                component=findings[0].component,
                text=findings[0].raw.text,
            )
            for (kind, code, fault), findings in list(groups.items())[:_MOST_SYMPTOMS]
        )


def job_at_fault(finding: EnrichedFinding) -> str | None:
    """The job that a finding is about, if it is about a job and only one can be meant."""
    if finding.component.type == "job":
        return finding.component.id
    if finding.failure or (finding.shared_cause and finding.part.type == "node"):  # it names a node
        return None
    about_work = finding.fault.origin == "application" or (
        finding.raw.source == "tenant" and finding.fault.remedy != "watch"
    )
    passive = finding.fault.remedy not in NEEDS_EMPTY_NODE
    return finding.runs[0].job.id if about_work and passive and len(finding.runs) == 1 else None


def diagnose(findings: list[EnrichedFinding], fleet: Fleet, policy: Policy, now: datetime) -> Diagnosis:
    """The diagnosis of one cause's findings."""
    # Being a symptom does not cancel a remedy: an Xid 95 that follows a 48 still needs its reset.
    answerable = [
        finding
        for finding in findings
        if finding.caused_by is None or finding.fault.lasts or finding.is_measured
    ]
    unresolved = [finding for finding in answerable if finding.cleared is None]
    as_of, clock = _moment(answerable, fleet, now)
    # There are thousands of jobs' own faults in a day, so each soon expires. A later line reopens it.
    is_brief = is_own_fault(findings) and not any(one.raw.as_of or one.raw.polled for one in findings)
    patience = policy.correlation.burst if is_brief else policy.correlation.quiet
    quiet = clock - max(finding.raw.last for finding in findings) > patience
    # A rollout stays held though each node that failed has been rebooted.
    status: Status = (
        "open" if unresolved or (not quiet and _leading(findings)[0].version_to_blame) else "resolved"
    )
    if unresolved and quiet and not any(_outlasts_silence(finding, clock) for finding in unresolved):
        status = "expired"
    unresolved = [finding for finding in unresolved if not finding.silenced]
    hit = _blast(findings, answerable, unresolved, as_of, fleet, policy)
    roots = _leading(findings)
    root = roots[0]
    cause = Cause(
        kind=root.kind,
        title=root.fault.title,
        origin=_origin(root),
        confidence=_confidence(root, roots, findings),
        component=_component(roots, fleet),
    )
    jobs = (finding.raw.component for finding in findings)
    named = frozenset(job.id for job in jobs if job.type == "job") - {UNKNOWN}
    accounts = job_accounts(findings, fleet, policy)
    return Diagnosis(
        root,
        findings,
        unresolved,
        cause,
        hit,
        named,
        accounts,
        status,
        as_of,
        clock,
        now - as_of > _LONG_PAST,
    )


def _outlasts_silence(finding: EnrichedFinding, clock: datetime) -> bool:
    """A cloud's notice may be given only once, days before it is due."""
    return finding.fault.lasts or (finding.raw.due is not None and finding.raw.due > clock)


def is_own_fault(findings: list[EnrichedFinding]) -> bool:
    """Whether it is a job's own fault, known from the job's own output, and so no concern of the operator."""
    is_the_jobs_word = all(finding.raw.component.type == "job" for finding in findings)
    failures = [finding.root.fault.origin for finding in findings if finding.failure]
    return is_the_jobs_word and set(failures) == {"application"}


def _leading(findings: list[EnrichedFinding]) -> list[EnrichedFinding]:
    """The leading faults of those that nothing explains: by a wider cause, the most nodes, and severity."""
    faults = grouped(
        (finding for finding in findings if finding.caused_by is None or finding.shared_cause),
        lambda c: (c.kind, not c.shared_cause),
    )
    return max(
        faults,
        key=lambda alike: (
            bool(alike[0].shared_cause),
            len({c.node for c in alike}),
            alike[0].fault.severity,
        ),
    )


def _origin(root: EnrichedFinding) -> str:
    if root.cohort is None:
        return root.fault.origin
    if not root.version_to_blame:
        return "facility" if set(root.cohort.versions) == {"position"} else "hardware"
    return "configuration" if set(root.cohort.versions) == {"power_limit"} else "firmware"


def _component(roots: list[EnrichedFinding], fleet: Fleet) -> Component:
    """The nearest thing that all of them share."""
    jobs = {job_at_fault(finding) for finding in roots}
    if len(jobs) == 1 and (job := jobs.pop()) and not roots[0].shared_cause:
        return job_component(job)
    parts = {finding.part for finding in roots}
    if len(parts) == 1 or roots[0].cohort:
        return roots[0].part
    whole = Component(type="fleet", id=roots[0].kind)
    if roots[0].part.node is None:
        rail = fleet.fabric.shared(((part.type, part.id) for part in parts), "rail")
        return Component(type="rail", id=rail) if rail else whole
    nodes = sorted({finding.node for finding in roots if finding.node})
    if len(nodes) == 1:
        return node_component(nodes[0])
    if roots[0].fault.origin in ("hardware", "facility"):
        for type in (*roots[0].fault.wider, "rack"):
            if name := fleet.fabric.shared((("node", node) for node in nodes), type):
                return Component(type=type, id=name)
    return whole


def _confidence(
    root: EnrichedFinding, roots: list[EnrichedFinding], findings: list[EnrichedFinding]
) -> float:
    """How sure the diagnosis is.

    A rule of thumb, not a measured rate: each further source or symptom takes away some of the doubt.
    """
    doubt = 0.5 if root.fault.origin == "unknown" else 0.2 if root.fault.follows else 0.1
    doubt *= 0.5 ** (len({finding.raw.source for finding in roots}) - 1)
    if len({finding.name for finding in findings}) > 1:
        doubt *= 0.5
    return min(round(1 - doubt, 2), 0.99)


def _moment(findings: list[EnrichedFinding], fleet: Fleet, now: datetime) -> tuple[datetime, datetime]:
    imports = [(finding.raw.as_of, finding.raw.received) for finding in findings if finding.raw.as_of]
    if len(imports) < len(findings):
        return now, now
    as_of, received = max(imports)
    heard = (
        fleet.schedule.last_heard(node) for node in {finding.node for finding in findings if finding.node}
    )
    as_of = max([as_of, *filter(None, heard)])
    return as_of, max(as_of, min(now, as_of + (now - received)))


def _blast(
    findings: list[EnrichedFinding],
    answerable: list[EnrichedFinding],
    unresolved: list[EnrichedFinding],
    as_of: datetime,
    fleet: Fleet,
    policy: Policy,
) -> blast.Blast:
    runs: set[Run] = {run for held in {finding.runs for finding in findings} for run in held}
    # A fault that lasts hurts the jobs that come after, and a dead part also those whose nodes are silent.
    lasting = {finding.component for finding in unresolved if finding.node and finding.fault.lasts}
    lasting.update(finding.part for finding in unresolved if finding.node and finding.part.type in _STOP_ALL)
    for part in lasting:
        runs.update(blast.runs_behind(fleet, part, as_of))
    latest = {run.job.id: run for run in sorted(runs, key=lambda run: run.job.started)}
    parts = (finding.part if finding.part.type in _STOP_ALL else finding.component for finding in answerable)
    return blast.blast_so_far(fleet, parts, latest.values(), as_of, policy.jobs.gpus_per_node)

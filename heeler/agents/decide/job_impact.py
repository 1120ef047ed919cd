"""What the jobs on some nodes stand to lose, and what had to be assumed to say so."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import inf

from heeler import wording
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.state.tick_context import TickContext
from heeler.events.duration import hours
from heeler.policies.policy import Policy
from heeler.policies.pricing.inputs import Work
from heeler.policies.pricing.job_losses import starved, unserved
from heeler.topology import blast
from heeler.topology.jobs import Run


@dataclass
class Load:
    work: list[Work] = field(default_factory=list)
    jobs: set[str] = field(default_factory=set)
    busy: set[str] = field(default_factory=set)  # the nodes that hold some of it
    assumptions: list[str] = field(default_factory=list)
    heard: list[tuple[str, datetime]] = field(default_factory=list)  # each run, and when it was last seen
    saved: list[datetime] = field(default_factory=list)  # the last checkpoint of each that has had one
    lost: dict[str, str] = field(default_factory=dict)  # each job that nothing would restart, and why


def load_on(
    nodes: Iterable[str], findings: list[EnrichedFinding], at: datetime, context: TickContext
) -> Load:
    """The work on some nodes. `findings` are the unresolved faults, and the jobs' own symptoms of them."""
    fleet, policy = context.fleet, context.policy
    on: dict[str | None, list[EnrichedFinding]] = defaultdict(list)
    for finding in findings:
        on[finding.node].append(finding)
    load = Load()
    hurt: dict[Run, list[EnrichedFinding]] = {}
    for node in sorted(nodes):
        runs = fleet.schedule.runs_on(node, at)
        for run in runs:
            hurt.setdefault(run, [])
        for finding in on[node]:
            for run in blast.holding(fleet, finding.component, runs, at):
                hurt[run].append(finding)
        if runs:
            load.busy.add(node)
        elif fleet.hides_work(node):
            stopped = any(_has_stopped(finding, None, at, policy) for finding in on[node])
            load.work.append(_assumed(fleet.gpus(node, policy.jobs.gpus_per_node), stopped, policy))
            load.busy.add(node)
            load.assumptions.append("No job is known: each node is taken to run a job of its own.")
    for finding in on[None]:
        for run in hurt.keys() & finding.runs:
            hurt[run].append(finding)
    for run, own in hurt.items():
        load.jobs.add(run.job.id)
        stopped = any(_has_stopped(finding, run, at, policy) for finding in own)
        saved = fleet.schedule.checkpoints(run, at)
        work = _known(run, stopped, saved, at, context, load.assumptions)
        hung = 0 if stopped else max((_hangs(finding, run, saved, at, policy) for finding in own), default=0)
        load.work.append(work._replace(slowdown=_slowed(run, own, context, load.assumptions), hung=hung))
        load.heard.append((run.id, run.seen))
        load.saved += saved[-1:]
        if hung:
            load.assumptions.append(f"Job {run.job.id} has a {hung:.0%} chance of being hung already.")
    load.lost = {run.job.id: run.job.lost_if_stopped for run in hurt if run.job.lost_if_stopped}
    return load


def slowdown(finding: EnrichedFinding, pcie_share: float) -> float:
    if finding.is_measured:
        return finding.raw.loss or 0
    pcie = finding.fault.bottleneck == "pcie"
    return starved(finding.raw.loss or 0, pcie_share) if pcie else finding.fault.slowdown


def _slowed(run: Run, findings: list[EnrichedFinding], context: TickContext, assumptions: list[str]) -> float:
    """The share of its pace that a job loses.

    A job goes at the pace of its slowest part. One on a single node does not use the network.
    """
    felt = [finding for finding in findings if finding.fault.bottleneck != "network" or len(run.nodes) > 1]
    if measured := [finding.raw.loss or 0 for finding in felt if finding.is_measured and run in finding.runs]:
        return max(measured)
    felt = [
        finding for finding in felt if not (finding.is_measured and finding.caused_by)
    ]  # that was another job's loss
    given = run.job.hints.pcie_share
    # A job that began on a restricted node was put there as one that barely uses the link.
    marks, defaults = context.state.marks, context.policy.jobs
    placed = (mark for finding in felt if (mark := marks.get(f"restricted/{finding.node}")) and mark.placed)
    tolerant = any(mark.since < run.job.started for mark in placed)
    usual = defaults.tolerant_pcie_share if tolerant else defaults.pcie_share
    share = usual if given is None else given
    if given is None and any(finding.fault.bottleneck == "pcie" for finding in felt):
        assumptions.append(f"Job {run.job.id} spends {share:.0%} of each step on PCIe transfers.")
    return max((slowdown(finding, share) for finding in felt), default=0)


def _has_stopped(finding: EnrichedFinding, run: Run | None, at: datetime, policy: Policy) -> bool:
    """Whether the fault has stopped the job.

    A job that is still there long after a crash has survived it, or has restarted in place.
    """
    if finding.raw.kind == "no_progress":  # it is a symptom of a fault on one of these nodes
        return finding.caused_by is not None and not finding.cleared
    # Where jobs share a node and it is not known whose GPU it was, each is priced as if it still ran.
    if finding.fault.effect not in ("dead", "crash") or (run is not None and finding.runs != (run,)):
        return False
    return finding.fault.effect == "dead" or at - finding.raw.last <= policy.correlation.follow


def _hangs(finding: EnrichedFinding, run: Run, saved: list[datetime], at: datetime, policy: Policy) -> float:
    """The chance that a part which was seen to fail under a run has hung it, until its timeout would tell."""
    witnessed = finding.raw.live and finding.raw.fault == finding.name and run.job.started < finding.time
    alive = (saved and saved[-1] > finding.time) or at - finding.time > policy.jobs.notice_crash
    return finding.fault.hangs if witnessed and not alive and len(run.nodes) > 1 else 0


def _assumed(gpus: int, stopped: bool, policy: Policy) -> Work:
    defaults = policy.jobs
    interval = hours(defaults.checkpoint_every)
    return Work(
        gpus,
        hours(defaults.time_left),
        hours(defaults.restart),
        interval,
        interval / 2,
        interval / 2,
        False,
        stopped,
    )


def _known(
    run: Run, stopped: bool, saved: list[datetime], at: datetime, context: TickContext, assumptions: list[str]
) -> Work:
    fleet, policy = context.fleet, context.policy
    job, hints, defaults = run.job, run.job.hints, policy.jobs
    assumed = []
    restart = defaults.restart if hints.restart is None else hints.restart
    if hints.restart is None:
        assumed.append(f"restarts in {wording.span(restart)}")
    usual = defaults.look_ahead if job.endless else defaults.time_left
    left = max(job.deadline - at, timedelta()) if job.deadline else usual
    if not job.deadline:
        assumed.append("runs until it is stopped" if job.endless else f"has {wording.span(left)} left")
    interval = unsaved = until = timedelta()
    saves = bool(saved or hints.checkpoint_every or hints.checkpoint_signal)
    if job.lost_if_stopped and not saves and hints.kind != "inference":
        # No checkpoint can be waited for. Whenever the job is stopped, its owner must run all of it again.
        if not stopped:
            restart += at - job.started
            ran = wording.span(at - job.started)
            assumed.append(f"loses all {ran} of its run if it is stopped, as {job.lost_if_stopped}")
    elif saved or hints.kind != "inference":
        interval = fleet.schedule.checkpoint_interval(run, at, defaults.checkpoint_every)
        if not hints.checkpoint_every:
            assumed.append(
                f"checkpoints every {wording.span(interval)}{', as it last did' if len(saved) > 1 else ''}"
            )
        unsaved = at - saved[-1] if saved else min(interval / 2, at - job.started)
        is_overdue = unsaved >= interval + policy.execution.checkpoint_grace  # writing one takes time too
        until = interval / 2 if is_overdue else max(interval - unsaved, timedelta())
        if not saved and not stopped:
            assumed.append(f"has {wording.span(unsaved)} of unsaved work")
    share = 1.0
    if hints.kind == "inference" and hints.replicas and hints.load:
        share = unserved(hints.replicas, hints.load)
        assumed.append(f"leaves {share:.0%} of its requests unserved while it is down")
    if assumed:
        assumptions.append(f"Job {job.id} {wording.listed(assumed)}.")
    return Work(
        gpus=fleet.run_gpus(run, defaults.gpus_per_node),
        left=hours(left),
        restart=hours(restart),
        interval=hours(interval),
        unsaved=hours(unsaved),
        until_checkpoint=hours(until),
        saves_on_request=hints.checkpoint_signal is not None,
        stopped=stopped,
        snapshot=None if hints.snapshot is None else hours(hints.snapshot),
        unserved=share,
        stops_after=1 / (policy.hazard.usual * (len(run.nodes) - 1)) if len(run.nodes) > 1 else inf,
    )

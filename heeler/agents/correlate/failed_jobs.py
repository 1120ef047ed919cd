"""Set a job's own account of its failure beside the scheduler's: whether it failed, and on which node."""

from collections import defaultdict
from datetime import UTC, datetime

from heeler.agents.correlate.enriched_finding import EnrichedFinding, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.events.component import job_component, node_component
from heeler.events.job_failures import Failure, Roll
from heeler.events.rank_ranges import pack, unpack
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.topology.jobs import Run
from heeler.topology.nodes import short_name
from heeler.wording import named_ranks

_NO_FAULT = "job_ended"
_FOREVER = datetime.max.replace(tzinfo=UTC)
_FEWEST_UNSIZED = 8  # ranks that must have waited, where nothing gives the job's size
_BY_ORDER = " Its node is known only if the ranks fill the job's nodes in order."


def place(findings: list[EnrichedFinding], recoveries: Recoveries, fleet: Fleet, policy: Policy) -> None:
    """Move each failure to its culprit's node, unless it is the job's own fault."""
    hangs: dict[str, list[EnrichedFinding]] = defaultdict(list)
    _move_stalls_to_jobs(findings)
    for finding in findings:
        if finding.raw.kind == "no_progress" and _is_hang(finding):
            _end_hang(finding, recoveries, fleet)
            hangs[finding.component.id].append(finding)
        elif finding.raw.kind == "no_progress":
            _reclassify(finding, _NO_FAULT, policy)
    for finding in findings:
        if failure := finding.raw.failure:
            during = [one for one in hangs[failure.job] if not one.cleared or one.cleared > finding.time]
            _place_failure(finding, failure, during, recoveries, fleet, policy)


def _move_stalls_to_jobs(findings: list[EnrichedFinding]) -> None:
    """What a node shows is a job's hang only if the job has the node to itself.

    RAS speaks for the whole job. GPUs must spin on all of its nodes, but for the one that they wait for.
    """
    stalls = (one for one in findings if one.raw.kind == "no_progress" and one.node and len(one.runs) == 1)
    for own in grouped(stalls, lambda one: (one.runs[0], one.raw.sensor)):
        run, nodes = own[0].runs[0], {one.node for one in own}
        if own[0].raw.source == "ras" or len(nodes) >= max(len(run.nodes) - 1, 1):
            for finding in own:
                finding.move_to(job_component(run.job.id))


def _end_hang(finding: EnrichedFinding, recoveries: Recoveries, fleet: Fleet) -> None:
    """A hang ends with the job's next step, or with its run."""
    recoveries.clear(finding)
    if finding.runs and not finding.cleared:
        job = finding.runs[0].job
        later = [
            run.job.started
            for run in fleet.schedule.runs_of(job.id, _FOREVER)
            if run.job.started > job.started
        ]
        finding.cleared = job.ended or min(later, default=None)


def _place_failure(
    finding: EnrichedFinding,
    failure: Failure,
    hangs: list[EnrichedFinding],
    recoveries: Recoveries,
    fleet: Fleet,
    policy: Policy,
) -> None:
    run = finding.runs[0] if finding.runs else None
    if run and run.job.ended:  # lines with no stamp are dated when they were read
        finding.time = min(finding.time, run.job.ended)
    finding.failure = _on_nodes(_with_silent_ranks(finding, failure, run, policy), run, fleet)
    node = finding.failure.hosts[0] if len(finding.failure.hosts) == 1 else None
    if node and hangs and recoveries.has_been_answered(node, finding.raw.id):
        if finding.name == _NO_FAULT:  # the job makes steps again, but only since it has left the node
            _reclassify(finding, "rank_stalled", policy)
    elif not _has_failed(failure, run, bool(hangs)):
        _reclassify(finding, _NO_FAULT, policy)
    if node and finding.fault.effect != "none" and finding.fault.origin != "application":
        finding.move_to(node_component(node))


def _is_hang(finding: EnrichedFinding) -> bool:
    """A saved log stops at the end of its job too, so the scheduler must say that the job still ran."""
    job = finding.runs[0].job if finding.runs else None
    if finding.node:
        return False
    if finding.raw.as_of is None:
        return job is None or job.ended is None or job.ended > finding.time
    ends = (job.ended or job.deadline) if job else None
    return job is not None and job.started <= finding.time and (ends is None or ends > finding.raw.last)


def _has_failed(failure: Failure, run: Run | None, is_silent: bool) -> bool:
    ending = run.job.ending if run else None
    if ending == "completed" and failure.outcome == "hung" and not failure.waited:
        return False  # dumps that were taken while it ran well
    return (
        failure.fatal
        or failure.outcome == "slow"
        or (not failure.resumed and (is_silent or ending == "crashed"))
    )


def _with_silent_ranks(
    finding: EnrichedFinding, failure: Failure, run: Run | None, policy: Policy
) -> Failure:
    """Where nearly all ranks waited, blame those that did not, if they are on one node."""
    roll = failure.roll
    if roll is None or not (waiting := unpack(roll.waiting)):
        return failure
    per_host = _per_host(roll, run)
    size = roll.size or (per_host * len(run.nodes) if run else 0)
    if not size and len(waiting) < _FEWEST_UNSIZED and not roll.stopped:
        return failure
    size = max(size, max(waiting | unpack(roll.stopped)) + 1)
    if size > 2 * len(waiting):
        return failure
    silent = set(range(size)) - waiting
    # torchrun stops a node's other ranks once one has failed, and so may stop a victim before it says so.
    silent = silent - unpack(roll.stopped) or (silent if failure.outcome == "hung" else set())
    hosts = tuple(host for host, ranks in roll.hosts.items() if not silent.isdisjoint(unpack(ranks)))
    nodes = len(hosts) or len({rank // (per_host or 1) for rank in silent})
    if nodes != 1:
        return failure
    _reclassify(finding, "rank_stalled", policy)
    others = f"{len(waiting):,} other ranks {'timed out or ' if failure.outcome == 'hung' else ''}lost a peer"
    summary = f"{named_ranks(silent).capitalize()} reported nothing, while {others}."
    return failure.model_copy(update={"ranks": pack(silent), "hosts": hosts, "summary": summary})


def _on_nodes(failure: Failure, run: Run | None, fleet: Fleet) -> Failure:
    """With its hosts by the scheduler's names. A job's output cannot blame a node that the job was not on."""
    pods, summary = run.job.pods if run else {}, failure.summary
    known = pods | (_addresses(run, fleet) if run and any(map(_is_address, failure.hosts)) else {})
    hosts = (known.get(host) or known.get(short_name(host), host) for host in failure.hosts)
    nodes = {fleet.machines.name(host) for host in hosts if not _is_address(host)}
    if run:
        in_order = [fleet.machines.name(node) for node in run.nodes]
        nodes.intersection_update(in_order)
        ranks, per_host = unpack(failure.ranks), _per_host(failure.roll, run) if failure.roll else 0
        is_slurms = "/" not in run.job.id  # pods are in no order
        if len(in_order) == 1:
            nodes = set(in_order) if failure.outcome in ("crashed", "hung") else set()
        elif is_slurms and ranks and not nodes and max(ranks) < per_host * len(in_order):
            nodes, summary = {in_order[rank // per_host] for rank in ranks}, summary + _BY_ORDER
    return failure.model_copy(update={"hosts": tuple(sorted(nodes)), "summary": summary})


def _addresses(run: Run, fleet: Fleet) -> dict[str, str]:
    accounts = (
        (node, one) for node in run.nodes for one in fleet.machines.accounts(fleet.machines.name(node))
    )
    return {address: node for node, account in accounts for address in account.addresses}


def _per_host(roll: Roll, run: Run | None) -> int:
    """Zero if it is not known."""
    ranks = (roll.size or (0 if roll.per_host else run.job.gpus or 0)) if run else 0
    return ranks // len(run.nodes) if run and ranks and not ranks % len(run.nodes) else roll.per_host


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdecimal()


def _reclassify(finding: EnrichedFinding, fault: str, policy: Policy) -> None:
    finding.name, finding.fault = fault, policy.catalogue[fault]

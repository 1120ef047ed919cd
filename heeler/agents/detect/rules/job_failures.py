"""Make one finding of each failure of a job, and send it again as more is learned."""

from datetime import datetime

from heeler.agents.detect import messages
from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.rules.failure_record import FailureRecord, merged_hosts
from heeler.agents.detect.rules.first_failure import REACTIONS, first_failure
from heeler.events.component import job_component
from heeler.events.inbox import Finding
from heeler.events.job_failures import RankEvent, RankHosts
from heeler.events.record import plain


def judge_event(builder: FindingBuilder, entry: str, time: datetime, event: RankEvent) -> None:
    memory = builder.memory
    if entry in memory.seen:
        return
    messages.note_seen(builder, entry, builder.is_live(time))
    record = memory.failures.get(event.job)
    fault = builder.policy.catalogue.classify("job_error", None, event.evidence.text)
    if record and record.is_over_by(time, event, is_reaction=event.kind == "error" and fault in REACTIONS):
        _report(builder, event.job)
        record = None
    memory.failures[event.job] = (record or FailureRecord(id=entry, last=time)).with_event(time, event)
    builder.failed_jobs.add(event.job)


def judge_hosts(builder: FindingBuilder, entry: str, time: datetime, hosts: RankHosts) -> None:
    """Hosts that come after a failure is over are those of the next attempt."""
    memory, record = builder.memory, builder.memory.failures.get(hosts.job)
    has_failed = record is not None and any(seen.event.fatal for seen in record.events)
    if record and (record.resumed or (has_failed and record.is_outlived_by(time))):
        _report(builder, hosts.job)
    elif record:
        builder.failed_jobs.add(hosts.job)
        if entry not in memory.seen:
            memory.failures[hosts.job] = record.model_copy(update={"count": record.count + 1})
    messages.note_seen(builder, entry, live=False)
    memory.rank_hosts[hosts.job] = merged_hosts(memory.rank_hosts.get(hosts.job), hosts)


def note_step(builder: FindingBuilder, time: datetime, job: str) -> None:
    record = builder.memory.failures.get(job)
    if record and record.is_outlived_by(time):
        builder.memory.failures[job] = record.model_copy(update={"resumed": time, "count": record.count + 1})
        builder.failed_jobs.add(job)


def report_all(builder: FindingBuilder) -> None:
    for job in sorted(builder.failed_jobs):
        _report(builder, job)


def _report(builder: FindingBuilder, job: str) -> None:
    if job not in builder.failed_jobs:
        return
    builder.failed_jobs.remove(job)
    record, signal = builder.memory.failures[job], builder.signal
    hosts = builder.memory.rank_hosts.get(job) or RankHosts(job=job)
    fault, failure = first_failure(record, hosts, builder.policy.catalogue)
    if failure.resumed and not failure.fatal:  # it printed an exception, and went on
        fault = "job_ended"
    fatal = [seen.time for seen in record.events if seen.event.fatal]
    live = builder.is_live(record.last)
    builder.emit(
        Finding(
            cluster=signal.cluster,
            id=record.id,
            time=min(fatal or (seen.time for seen in record.events)),
            last=record.last,
            received=signal.received,
            kind="job_failure",
            fault=fault,
            count=record.count,
            source="tenant",
            component=job_component(job),
            text=plain(failure.summary),
            live=live,
            as_of=None if live else signal.as_of,
            failure=failure,
        )
    )

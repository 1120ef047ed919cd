"""Signals in, findings out: classify messages, fold repeats, notice changes. It needs no topology."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from heeler.agents.detect import messages
from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.rules import (
    counters,
    external_drains,
    gpu_metrics,
    hangs,
    job_failures,
    links,
    log_lines,
    neighbours,
    notices,
)
from heeler.agents.detect.sanity_checks import vet
from heeler.agents.detect.subject_state import SubjectState
from heeler.events.clocks import not_after
from heeler.events.facts import (
    Benchmark,
    Boot,
    Counters,
    Fact,
    Heartbeat,
    Message,
    Node,
    Scrape,
    Sensors,
    Step,
)
from heeler.events.hardware import Gpus, Guest, Hops, Interfaces, Neighbours, Ports, Switch, Versions
from heeler.events.inbox import Dated, InboxRecord
from heeler.events.job_failures import AnnouncedPause, CollectiveCount, Followed, RankEvent, RankHosts
from heeler.events.notices import Notices
from heeler.events.signals import Signal
from heeler.policies.policy import Policy
from heeler.policies.rules.rule import LOGS

_MOST_SIGNALS = 1024
_JUDGES: dict[type[Fact], Callable[[FindingBuilder, str, datetime, Any], None]] = {
    Scrape: gpu_metrics.judge,
    Hops: links.judge_hops,
    Ports: links.judge_ports,
    Switch: links.judge_switch,
    Neighbours: neighbours.judge_neighbours,
    Interfaces: neighbours.judge_interfaces,
    Notices: notices.judge,
    Sensors: counters.judge_sensors,
    Benchmark: counters.judge_benchmark,
    Step: hangs.judge_step,
    AnnouncedPause: hangs.judge_pause,
    CollectiveCount: hangs.judge_collectives,
    Followed: hangs.judge_followed,
    RankEvent: job_failures.judge_event,
    RankHosts: job_failures.judge_hosts,
}


def detect(memory: SubjectState, signal: Signal, policy: Policy) -> tuple[SubjectState, list[InboxRecord]]:
    """The memory after a signal (the same object if nothing changed), and what the owner should hear."""
    if signal.id in memory.signals:
        return memory, []
    after, signal = memory.copy_to_change(), _in_time(signal)
    builder = FindingBuilder(after, signal, policy)
    for index, entry in enumerate(signal.entries):
        _judge(builder, index, entry.time)
    _judge_nodes(builder)
    job_failures.report_all(builder)
    records = builder.records()
    if not records and after == memory:
        return memory, []
    signals = memory.signals
    if not _only_renews(memory, after):
        signals = (*signals[1 - _MOST_SIGNALS :], signal.id)
    return after.model_copy(update={"changes": memory.changes + 1, "signals": signals}), records


def _in_time(signal: Signal) -> Signal:
    """The signal with no entry later than its arrival.

    The fleet's facts have several clocks, so each moves alone.
    """
    times, now = [entry.time for entry in signal.entries], signal.received
    if max(times, default=now) <= now:
        return signal
    moved = [min(time, now) for time in times] if signal.subject == "fleet" else not_after(times, now)
    entries = (
        entry.model_copy(update={"time": time}) for entry, time in zip(signal.entries, moved, strict=True)
    )
    return signal.model_copy(update={"entries": tuple(entries)})


def _only_renews(before: SubjectState, after: SubjectState) -> bool:
    """Whether a signal only kept a status fresh. That is harmless to repeat, so its id is not remembered."""

    def gist(memory: SubjectState) -> SubjectState:
        told = {key: (one.content, one.since) for key, one in memory.told.items()}
        return memory.model_copy(update={"told": told})

    return before.told != after.told and gist(before) == gist(after)


def _judge_nodes(builder: FindingBuilder) -> None:
    signal = builder.signal
    nodes = [
        (entry.id, entry.time, entry.fact)
        for entry in signal.entries
        if isinstance(entry.fact, Node) and entry.fact.source in ("scheduler", "kubernetes")
    ]
    if offering := [node for _, _, node in nodes if node.usable]:
        counters.judge_gpu_counts(builder, signal.id, min(signal.time, signal.received), offering)
    # A table with no reasons in it does not show that a reason has gone.
    if told := [one for one in nodes if not one[2].brief or one[2].cordon_reason or one[2].conditions]:
        external_drains.judge_cordons(builder, told)


def _judge(builder: FindingBuilder, index: int, time: datetime) -> None:
    entry = builder.signal.entries[index]
    vet(entry.fact)
    match fact := entry.fact:
        case Message() if fact.kind in LOGS:
            log_lines.judge(builder, entry.id, time, fact)
        case Heartbeat():
            builder.status(fact.node, (), time)
        case Message():
            messages.record(builder, entry.id, time, fact)
        case Boot():
            builder.boot(entry.id, time, fact, builder.signal.entries[index + 1 :])
        case Gpus():
            builder.emit_if_changed(fact, time, about=fact.gpus[0].id if len(fact.gpus) == 1 else "")
        case Versions():
            builder.emit_if_changed(fact, time, about=",".join(fact.versions))
        case Guest():
            builder.emit_if_changed(fact, time, renew=True)  # it may have been removed since
        case Counters():
            counters.judge_counters(
                builder, entry.id, time, neighbours.as_device(builder, fact.component), fact.values
            )
        case _ if type(fact) in _JUDGES:
            _JUDGES[type(fact)](builder, entry.id, time, fact)
        case _:
            builder.facts.append(Dated(time=time, fact=fact))

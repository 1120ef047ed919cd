"""Tell a job's first failure from what it did to the other ranks."""

import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, cast

from heeler.agents.detect.rules.failure_record import FailureRecord, SeenEvent
from heeler.events.job_failures import (
    MOST_HOSTS,
    EvidenceLine,
    Failure,
    JobOutcome,
    RankEvent,
    RankHosts,
    Roll,
)
from heeler.events.rank_ranges import pack, unpack
from heeler.policies.catalogue import Catalogue
from heeler.wording import named_ranks

# The catalogue's rows for the exceptions that a victim raises, and the kind of event that each is.
REACTIONS = {
    "rank_timed_out": "timeout",
    "rank_lost_peer": "lost_peer",
    "rank_stopped": "stopped",
    "rank_reported_failed": "report",
}
_UNSPECIFIC = ("job_exception", "job_nccl_error")  # a victim may raise one too, as it shuts down
_COMPARISONS = ("mismatch", "left_behind", "behind", "missing", "odd_stack")  # the surest first
_MOST_LINES = 6
_STOOD_STILL = timedelta(minutes=1)  # from a dump's last entry to the job's end
_ENDINGS = {
    "timed_out": "It reached its time limit.",
    "preempted": "The scheduler preempted it.",
    "cancelled": "It was cancelled.",
}


@dataclass(frozen=True)
class _Event:
    time: datetime
    kind: str
    fault: str  # an exception's row in the catalogue
    ranks: set[int]
    raw: RankEvent


class _Culprit(NamedTuple):
    fault: str
    events: list[_Event]  # those that show it
    did: str  # what its ranks did, to follow their names; or a whole sentence
    ranks: set[int] = set()  # noqa: RUF012 - it is never changed
    hosts: tuple[str, ...] = ()


def first_failure(record: FailureRecord, hosts: RankHosts, catalogue: Catalogue) -> tuple[str, Failure]:
    """The fault, and the account of it."""
    job = _FailedJob(record, hosts, catalogue)
    rules = (
        job.node_failed,
        job.specific_error,
        job.port_failed,
        job.uncaught_error,
        job.ended_by_the_scheduler,
        job.killed,
        job.unreachable,
        job.compared,
        job.idle,
        job.last_error,
        job.exited,
        job.slow,
        job.unexplained,
    )
    culprit = next(found for rule in rules for found in rule())
    return culprit.fault, job.account(culprit, record.resumed)


class _FailedJob:
    """Each rule yields the culprit if it finds one."""

    def __init__(self, record: FailureRecord, hosts: RankHosts, catalogue: Catalogue) -> None:
        self._hosts = hosts
        self._events: list[_Event] = []
        ended = min((seen.time for seen in record.events if seen.event.kind == "ending"), default=None)
        for seen in record.events:
            raw = seen.event
            fault = catalogue.classify("job_error", None, raw.evidence.text) if raw.kind == "error" else ""
            kind, ranks = (
                REACTIONS.get(fault, raw.kind),
                unpack(raw.ranks, "" if hosts.launched else raw.tasks),
            )
            if ended is None or _counts_despite(ended, seen):
                self._events.append(_Event(seen.time, kind, fault, ranks, raw))
        self._timeouts = self._of("timeout")
        self._waits = self._timeouts + self._of("lost_peer", "peer_unreachable")
        self._victims = _ranks(self._waits)
        if hosts.size and max(_ranks(self._events), default=0) >= hosts.size:
            # The communicator that gave the size and the hosts was only a part of the job.
            self._hosts = hosts.model_copy(update={"size": 0, "ranks": {}, "gpus": {}})

    def node_failed(self) -> Iterator[_Culprit]:
        if events := self._of("node_failed"):
            yield _Culprit("job_node_failed", events, "Slurm lost one of its nodes.", hosts=_hosts(events))

    def specific_error(self) -> Iterator[_Culprit]:
        """An exception that says what went wrong. One that may have been caught must be the job's last."""
        errors = self._of("error")
        fatal = [one for one in errors if one.raw.fatal]
        candidates = fatal or (errors[-1:] if not self._timeouts or self._is_silent(errors[-1:]) else [])
        if specific := [one for one in candidates if one.fault not in _UNSPECIFIC]:
            yield self._raised(specific)

    def port_failed(self) -> Iterator[_Culprit]:
        """The node whose port failed is the cause, and not those that lost their peer."""
        if (events := self._of("port_error")) and self._waits:
            text = f"NCCL reported that the port {events[0].raw.part}".rstrip()
            yield _Culprit("job_port_failed", events, f"{text} failed.", _ranks(events), _hosts(events))

    def uncaught_error(self) -> Iterator[_Culprit]:
        errors = [one for one in self._of("error") if one.raw.fatal and not self._is_a_victims(one)]
        if errors and not (self._of("ending") and not errors[0].ranks):
            yield self._raised(errors)

    def ended_by_the_scheduler(self) -> Iterator[_Culprit]:
        if (events := self._of("ending")) and not self._timeouts and not self._of(*_COMPARISONS):
            yield _Culprit("job_ended", events, _ENDINGS.get(events[0].raw.part, ""))

    def killed(self) -> Iterator[_Culprit]:
        """A rank that the watchdog aborts has timed out first, and is a victim."""
        exits = [
            one for one in self._of("exit") if one.raw.part.startswith("-") and not self._is_a_victims(one)
        ]
        if self._timeouts:
            exits = [one for one in exits if one.raw.part != str(-signal.SIGABRT)]
        if memory := self._of("out_of_memory"):
            events = memory + [one for one in exits if one.raw.part == str(-signal.SIGKILL)]
            did = "went over the job's limit of host memory, and was killed"
            yield _Culprit("job_out_of_memory", events, did, _ranks(events) - self._victims, _hosts(events))
        for first in exits:
            number, ranks = -int(first.raw.part), first.ranks - self._victims
            fault = "rank_killed" if number == signal.SIGKILL else "rank_crashed"
            did = f"was ended by signal {number} ({_signal_name(number)})"
            yield _Culprit(fault, [first], did, ranks, first.raw.hosts if ranks == first.ranks else ())

    def unreachable(self) -> Iterator[_Culprit]:
        """Either end of one broken connection may be at fault. Of several, the end that they share is."""
        naming: dict[str, set[str]] = defaultdict(set)
        events, addresses = self._of("peer_unreachable"), self._hosts.addresses
        for event in events:
            naming[addresses.get(event.raw.part, event.raw.part)].update(event.raw.hosts)
        ends = {host: set(others) for host, others in naming.items()}
        for peer, hosts in naming.items():
            for host in hosts:
                ends.setdefault(host, set()).add(peer)
        first, second, *_ = *sorted(ends, key=lambda end: -len(ends[end])), "", ""
        if first and len(ends[first]) > max(len(ends.get(second, ())), 1):
            text = f"Its connections between {first} and {len(ends[first])} other nodes timed out."
            yield _Culprit("job_port_failed", events, text, hosts=(first,))

    def compared(self) -> Iterator[_Culprit]:
        """What the dumps, RAS or the stacks show. Of two of a kind, the later."""
        for kind in _COMPARISONS:
            for event in reversed(self._of(kind)):
                fault = "collectives_mismatched" if kind == "mismatch" else "rank_stalled"
                hosts = tuple(self._hosts.addresses.get(host, host) for host in event.raw.hosts)
                if not (victims := self._victims_among(event)):
                    yield _Culprit(fault, [event], event.raw.evidence.text, event.ranks, hosts)
                elif ranks := event.ranks - victims:
                    yield _Culprit(
                        fault, [event], "had not entered a collective that others waited in", ranks
                    )

    def idle(self) -> Iterator[_Culprit]:
        """A rank that had no work in one group may have been waiting in another."""
        events = self._of("idle")
        if 0 < len(ranks := _ranks(events) - self._victims) <= len(self._victims):
            yield _Culprit("rank_stalled", events, "had not entered the collective that timed out", ranks)

    def last_error(self) -> Iterator[_Culprit]:
        """An exception with no rank on it is the cause only if no rank was kept waiting."""
        errors = self._of("error")[-1:]
        if errors and not self._is_a_victims(errors[0]) and (not self._timeouts or self._is_silent(errors)):
            yield self._raised(errors)

    def exited(self) -> Iterator[_Culprit]:
        for event in self._of("exit"):
            ranks = event.ranks - self._victims
            if ranks and not event.raw.part.startswith("-") and (self._victims or not self._waits):
                did = f"exited with code {event.raw.part}, and printed no exception"
                yield _Culprit(
                    "job_failed", [event], did, ranks, event.raw.hosts if ranks == event.ranks else ()
                )

    def slow(self) -> Iterator[_Culprit]:
        """torchrun often loses a peer as a job that has run well ends, and goes on."""
        harmless = [one for one in self._of("lost_peer") if not one.raw.fatal]
        if (events := self._of("slow")) and len(events) + len(harmless) == len(self._events):
            yield _Culprit(
                "rank_slow", events[-1:], events[-1].raw.evidence.text, events[-1].ranks, events[-1].raw.hosts
            )

    def unexplained(self) -> Iterator[_Culprit]:
        if self._timeouts:
            yield _Culprit("collective_timeout", [], "Its ranks timed out, and none showed a fault.")
        if self._waits:
            yield _Culprit("network_error", [], "Its ranks lost their connections, and none showed a fault.")
        if exits := self._of("exit", "report"):
            yield _Culprit("job_failed", exits, "It failed, and its output does not say why.")
        yield _Culprit("job_ended", self._events, "Its output shows no failure.")

    def account(self, culprit: _Culprit, resumed: datetime | None) -> Failure:
        ranks, hosts = self._place(culprit)
        who = named_ranks(ranks).capitalize() if ranks else "The job"
        shown = [*culprit.events[:3], *self._timeouts[:1], *self._of("lost_peer")[:1], *self._of("ending")]
        lines: dict[EvidenceLine, None] = dict.fromkeys(one.raw.evidence for one in shown)
        # Once the scheduler has ended a job, its ranks exit and lose their peers whatever was wrong before.
        counted = culprit.events + self._timeouts if self._of("ending") else self._events
        is_sure = any(one.raw.fatal or one.kind == "report" for one in counted if one.kind != "stopped")
        return Failure(
            job=self._hosts.job,
            outcome=self._outcome(culprit),
            ranks=pack(ranks),
            hosts=hosts[:MOST_HOSTS],
            gpus=_holding(self._hosts.gpus, ranks),
            summary=culprit.did if culprit.did[:1].isupper() else f"{who} {culprit.did}.",
            evidence=tuple(lines)[:_MOST_LINES],
            waiting=pack((self._victims | unpack(*(one.raw.waiting for one in culprit.events))) - ranks),
            waited=max((one.raw.waited for one in self._timeouts), default=0),
            fatal=is_sure,
            resumed=resumed,
            roll=self._roll(seeks=not culprit.events and bool(self._victims)),
        )

    def _outcome(self, culprit: _Culprit) -> JobOutcome:
        if culprit.fault == "rank_slow":
            return "slow"
        if culprit.fault == "job_ended":
            endings = self._of("ending")
            return (
                cast(JobOutcome, endings[0].raw.part)
                if endings and endings[0].raw.part in _ENDINGS
                else "unknown"
            )
        was_compared = bool(culprit.events) and culprit.events[0].kind in ("idle", *_COMPARISONS)
        if was_compared or culprit.fault == "collective_timeout":
            return "crashed" if self._waits and not (self._timeouts or self._of("ending")) else "hung"
        return "crashed"

    def _place(self, culprit: _Culprit) -> tuple[set[int], tuple[str, ...]]:
        """Its ranks and hosts. An exception with no rank on it is that of the only rank that then exited."""
        ranks, exits = culprit.ranks, self._of("exit")
        is_error = bool(culprit.events) and culprit.events[0].kind == "error"
        if is_error and not ranks and len(failed := _ranks(exits) - self._victims) == 1:
            ranks = failed
        tasks = unpack(*(one.raw.tasks for one in culprit.events)) if is_error else set()
        placed = self._hosts.ranks | ({} if self._hosts.launched else self._hosts.tasks)
        hosts = culprit.hosts or _holding(placed, ranks) or _holding(self._hosts.tasks, tasks)
        if is_error and not hosts and not ranks and len(_hosts(exits)) == 1:
            hosts = _hosts(exits)
        return ranks, hosts

    def _roll(self, seeks: bool) -> Roll:
        hosts = {host: ranks for host, ranks in self._hosts.ranks.items() if unpack(ranks) - self._victims}
        return Roll(
            waiting=pack(self._victims) if seeks else "",
            stopped=pack(_ranks(self._of("stopped"))) if seeks else "",
            size=self._hosts.size,
            per_host=self._hosts.per_host,
            hosts=hosts if seeks and len(hosts) <= MOST_HOSTS else {},
        )

    def _raised(self, errors: list[_Event]) -> _Culprit:
        alike = [one for one in errors if one.fault == errors[0].fault]
        ranks = _ranks(alike)
        did = f"raised {errors[0].raw.evidence.text.removesuffix('.')}"
        return _Culprit(errors[0].fault, alike, did, ranks - self._victims or ranks)

    def _is_a_victims(self, event: _Event) -> bool:
        """A task that has launched ranks is not a rank, and ends as they make it."""
        if event.kind == "exit" and not event.ranks:
            return self._hosts.launched and bool(self._waits or self._of("error"))
        return (
            event.ranks <= self._victims
            if event.ranks
            else bool(self._waits) and event.fault == "job_nccl_error"
        )

    def _victims_among(self, comparison: _Event) -> set[int]:
        """Gloo marks a collective that timed out as finished, so a victim's last dump may seem behind."""
        if comparison.kind == "behind" and comparison.raw.fatal:
            return comparison.ranks & _ranks(self._timeouts)
        return set()

    def _is_silent(self, events: list[_Event]) -> bool:
        """Whether their ranks are known, and were not among those that waited."""
        return bool(_ranks(events) - self._victims)

    def _of(self, *kinds: str) -> list[_Event]:
        return [one for one in self._events if one.kind in kinds]


def _counts_despite(ended: datetime, seen: SeenEvent) -> bool:
    """What ranks print or dump as the scheduler ends them shows no fault. A probe's answer may come late."""
    if seen.event.kind not in _COMPARISONS:
        return seen.time <= ended
    return not seen.event.fatal or ended - seen.time > _STOOD_STILL


def _ranks(events: Iterable[_Event]) -> set[int]:
    return set().union(*(one.ranks for one in events))


def _hosts(events: Iterable[_Event]) -> tuple[str, ...]:
    return tuple(sorted({host for one in events for host in one.raw.hosts}))


def _holding(placed: dict[str, str], ranks: set[int]) -> tuple[str, ...]:
    return (
        tuple(sorted(host for host, own in placed.items() if not ranks.isdisjoint(unpack(own))))
        if ranks
        else ()
    )


def _signal_name(number: int) -> str:
    return next((one.name for one in signal.Signals if one == number), "unknown")

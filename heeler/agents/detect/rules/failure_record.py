"""What detect keeps of a job's latest failure, whose lines and dumps come in any number of signals."""

from datetime import datetime, timedelta

from heeler.events.job_failures import MOST_HOSTS, RankEvent, RankHosts
from heeler.events.rank_ranges import pack, unpack
from heeler.events.record import Model, Time
from heeler.policies.rules.templates import template_of

_MOST_OF_A_KIND = 16
_MOST_ADDRESSES = 4096
_TEARDOWN = timedelta(minutes=2)  # a failed job goes on printing for this long
_KILL_WAIT = timedelta(minutes=1)  # by when Slurm has killed a job that it ended
_LONGEST_WAIT = timedelta(hours=3)  # from one rank's failure to the others' timeout
_ENDS = ("exit", "ending", "node_failed")


class SeenEvent(Model):
    time: Time
    event: RankEvent


class FailureRecord(Model):
    id: str  # its finding's
    last: Time
    count: int = 0  # the events that it has taken
    events: tuple[SeenEvent, ...] = ()
    resumed: Time | None = None

    @property
    def has_ended(self) -> bool:
        return any(seen.event.kind in _ENDS for seen in self.events)

    def is_over_by(self, time: datetime, event: RankEvent, is_reaction: bool) -> bool:
        """Whether an event belongs to a later attempt of the job."""
        if self.resumed:
            return time >= self.resumed
        if ended := [seen.time for seen in self.events if seen.event.kind == "ending"]:
            return time - ended[0] > _KILL_WAIT
        is_new_trouble = event.kind in ("error", "port_error", "node_failed") and not is_reaction
        if self.has_ended and is_new_trouble:
            return time - self.last > _TEARDOWN
        return time - self.last > _LONGEST_WAIT

    def is_outlived_by(self, step_time: datetime) -> bool:
        return self.resumed is None and step_time - self.last > _TEARDOWN

    def with_event(self, time: datetime, event: RankEvent) -> "FailureRecord":
        events = list(self.events)
        of_its_kind = [index for index, seen in enumerate(events) if seen.event.kind == event.kind]
        like = next((index for index in of_its_kind if _is_like(events[index].event, event)), None)
        if like is not None:
            events[like] = SeenEvent(time=events[like].time, event=_joined(events[like].event, event))
        else:
            events.append(SeenEvent(time=time, event=event))
            if len(of_its_kind) >= _MOST_OF_A_KIND:  # the oldest that the job may have survived, or this one
                del events[next((index for index in of_its_kind if not events[index].event.fatal), -1)]
        news = {"events": tuple(events), "last": max(self.last, time), "count": self.count + 1}
        return self.model_copy(update=news)


def merged_hosts(known: RankHosts | None, news: RankHosts) -> RankHosts:
    """A rank that has moved is on its new host. A smaller communicator does not number the job's ranks."""
    known = known or RankHosts(job=news.job)
    is_smaller = 0 < news.size < known.size
    return RankHosts(
        job=news.job,
        size=max(known.size, news.size),
        per_host=max(known.per_host, news.per_host),
        launched=known.launched or news.launched,
        ranks=known.ranks
        if is_smaller
        else _moved({} if news.size > known.size else known.ranks, news.ranks),
        gpus=known.gpus if is_smaller else _moved({} if news.size > known.size else known.gpus, news.gpus),
        tasks=_moved(known.tasks, news.tasks),
        addresses=dict(list((known.addresses | news.addresses).items())[-_MOST_ADDRESSES:]),
    )


def _moved(known: dict[str, str], news: dict[str, str]) -> dict[str, str]:
    if not news:
        return known
    placed = unpack(*news.values())
    hosts = {host: unpack(ranks) - placed for host, ranks in known.items()}
    for host, ranks in news.items():
        hosts[host] = hosts.get(host, set()) | unpack(ranks)
    return {host: pack(ranks) for host, ranks in hosts.items() if ranks}


def _is_like(one: RankEvent, other: RankEvent) -> bool:
    if (one.part, one.fatal) != (other.part, other.fatal):
        return False
    if one.kind == "error":
        return template_of(one.evidence.text) == template_of(other.evidence.text)
    return (
        one.kind not in ("behind", "left_behind", "mismatch", "missing", "odd_stack", "slow") or one == other
    )


def _joined(first: RankEvent, later: RankEvent) -> RankEvent:
    return first.model_copy(
        update={
            "ranks": pack(unpack(first.ranks, later.ranks)),
            "tasks": pack(unpack(first.tasks, later.tasks)),
            "hosts": tuple(sorted({*first.hosts, *later.hosts})[:MOST_HOSTS]),
            "waited": max(first.waited, later.waited),
        }
    )

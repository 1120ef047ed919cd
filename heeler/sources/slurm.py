"""What Slurm's fields mean, whether they came as text or as JSON."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from heeler.errors import BadInput
from heeler.events.facts import MARKS, Job, Node
from heeler.events.record import plain
from heeler.sources import hints, reported
from heeler.sources.reading import Reading
from heeler.topology import hostlist

_HOLDS_NODES = {
    "RUNNING",
    "COMPLETING",
    "CONFIGURING",
    "SUSPENDED",
    "STOPPED",
    "SIGNALING",
    "RESIZING",
    "STAGE_OUT",
}
_ENDED = {
    "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE",
    "OUT_OF_MEMORY",
}  # fmt: skip
_WAITING = re.compile(r"PENDING|REQUEUE|SPECIAL_EXIT|RESV_DEL_HOLD|REVOKED")
_OUT = re.compile(r"DOWN|DRAIN|FAIL|MAINT|NOT_RESPONDING|REBOOT_ISSUED|INVALID_REG|\*")
_CLOSED = {"DOWN", "DRAIN", "DRAINED", "DRAINING", "FAIL", "FAILING"}
_REBOOT_ISSUED = " : reboot issued"  # Slurm adds it to the reason of whoever asked
_TRES_GPUS = re.compile(r"gres/gpu=(\d+)")
_GRES_GPUS = re.compile(r"(?<![\w:])(?:gres[:/])?gpu(?::(?!\d+(?:$|[,(]))([^:,()]+|\(null\)))?[:=](\d+)")
_INDEXES = re.compile(r"(?<![\w:])gpu[^,()]{0,200}\(IDX:([\d,-]+)\)")
_MOST_GPUS = 1024
_HINT = re.compile(r"\b([A-Za-z_]+)=([^\s,;]+)")


def node(
    name: str,
    state: str,
    gres: str,
    tres: str,
    features: Iterable[str],
    system: str = "",
    reason: str = "",
    *,
    reason_time: datetime | None = None,
) -> Node:
    if not state:
        raise BadInput("the node has no state: the record may be cut short")
    flags = set(re.findall(r"[A-Z_]+", state.upper()))
    features = {feature.strip().lower().replace("-", "_") for feature in features}
    marks = [mark for mark in MARKS if f"heeler_{mark}" in features]
    spare = "spare" in features
    if spare:  # a reservation is how a site keeps other work off its spares
        flags.discard("RESERVED")
    condition: Literal["idle", "busy", "out"] = "busy"
    if _OUT.search(state.upper()):
        condition = "out"
    elif flags - {"CLOUD", "DYNAMIC", "DYNAMIC_NORM"} == {"IDLE"}:
        condition = "idle"
    models = sorted({model for model, _ in _GRES_GPUS.findall(gres)} - {"", "(null)"})
    return Node(
        source="scheduler",
        name=plain(name),
        state=condition,
        gpus=count_gpus(gres) or count_gpus(tres) or 0,
        model=plain("+".join(models), 253) or None,
        closed=plain(" ".join(reason.replace(_REBOOT_ISSUED, "").split())) if flags & _CLOSED else None,
        closed_since=reason_time if flags & _CLOSED else None,
        marks=(*marks, "maintenance") if flags & {"MAINT", "MAINTENANCE"} else tuple(marks),
        spare=spare,
        versions=tuple(reported.versions({"kernel": re.findall(r"^Linux (\S+)", system)}).items()),
    )


def count_gpus(text: str) -> int | None:
    """The GPUs in a GRES or TRES string. TRES gives the total and then each type again."""
    if total := _TRES_GPUS.search(text):
        return int(total[1])
    counts = [int(count) for _, count in _GRES_GPUS.findall(text)]
    return sum(counts) if counts else None


def job(
    reading: Reading,
    where: int | str,
    *,
    id: str,
    states: set[str],
    nodes: str,
    gpus: int | None,
    gpus_per_node: int | None,
    details: Sequence[tuple[str, str]] | Sequence[str],
    times: tuple[datetime | None, datetime | None, datetime | None],
    requeued: bool,
    comment: str,
    tenant: str,
) -> None:
    """Observe a job, unless it is still waiting. `times` are its start, its end and when it was reported.

    `details` give its GRES with a host list each, or for each of its nodes in turn.
    """
    start, end, seen = times
    if not states & (_HOLDS_NODES | _ENDED):
        if not _WAITING.search(" ".join(states)):
            raise BadInput(f"the job's state, {'+'.join(sorted(states))!r:.60}, is missing or unknown")
        return
    ended = bool(states & _ENDED)
    if not nodes or not start:
        if ended:  # cancelled before it began
            return
        raise BadInput("the job runs but has no nodes or no start time: the record may be cut short")
    nodes = plain(nodes, len(nodes))
    count = _counted(nodes, reading)
    fact = Job(
        id=plain(id),
        nodes=nodes,
        gpus=gpus or (gpus_per_node * count if gpus_per_node else None),
        holds=_holds(nodes, count, details),
        started=start,
        ended=(end or start) if ended else None,
        deadline=None if ended else end,
        requeued=requeued,
        tenant=plain(tenant, 253) or None,
        hints=hints.checked(dict(_HINT.findall(comment.partition("heeler:")[2])), reading, where),
    )
    reading.saw(start)
    reading.observe(fact, max(start, fact.ended or start, seen or start) if seen or fact.ended else None)


def _counted(nodes: str, reading: Reading) -> int:
    """A few bytes can stand for a million names, each of which the owner will hold."""
    count, limits = hostlist.count(nodes), reading.context.limits
    if not count:
        raise BadInput("its host list names no node")
    if count > limits.host_list:
        raise BadInput(str(limits.passed("host_list", f"its host list has {count:,} names")))
    reading.job_nodes += count
    if reading.job_nodes > limits.job_nodes:
        raise limits.passed("job_nodes", "its jobs' host lists add up to too many names")
    return count


def _holds(
    nodes: str, count: int, details: Sequence[tuple[str, str]] | Sequence[str]
) -> dict[str, tuple[int, ...]]:
    pairs = [detail for detail in details if isinstance(detail, tuple)]
    if not pairs and len(details) == count:
        pairs = list(zip(hostlist.expand(nodes), map(str, details), strict=True))
    if sum(hostlist.count(names) for names, _ in pairs) > count:
        return {}
    alike: dict[str, list[str]] = defaultdict(list)
    for names, gres in pairs:
        alike[",".join(_INDEXES.findall(gres))] += hostlist.expand(names)
    return {
        hostlist.compress(names): tuple(map(int, hostlist.expand(f"[{indexes}]")))
        for indexes, names in alike.items()
        if indexes and hostlist.count(f"[{indexes}]") <= _MOST_GPUS
    }

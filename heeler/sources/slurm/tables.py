"""The tables of `sinfo` and `squeue`. They say less than `scontrol` does, so its word stands over theirs."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from heeler.errors import BadInput
from heeler.events.facts import Job, Node
from heeler.events.record import plain
from heeler.sources.host import mixed_log
from heeler.sources.input import columns, timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Context, Reading
from heeler.sources.slurm import fields
from heeler.sources.slurm.jobs import Fields, Jobs
from heeler.topology import hostlist

_CAPITALS = r"^(?=[A-Z_:/() \t]+$)"  # this comes first, since most lines fail it at once
SINFO = re.compile(
    rf"{_CAPITALS}(?=.*\b(?:NODELIST|HOSTNAMES)\b(?!\())(?=.*\b(?:STATE|REASON)\b)(?!.*JOBID).+", re.MULTILINE
)
SQUEUE = re.compile(rf"{_CAPITALS}(?=.*\bJOBID\b)(?=.*\bNODELIST\b)(?=.*\b(?:ST|STATE)\b).+", re.MULTILINE)
_NODE_STATES = {
    "alloc": "ALLOCATED", "comp": "COMPLETING", "drng": "DRAINING", "failg": "FAILING", "mix": "MIXED",
    "inval": "INVALID_REG", "resv": "RESERVED", "boot": "REBOOT_ISSUED", "reboot": "REBOOT_ISSUED",
    "unk": "DOWN*",
}  # fmt: skip
_SUFFIXES = {
    "*": "+NOT_RESPONDING",
    "~": "+POWERED_DOWN",
    "#": "+POWERING_UP",
    "%": "+POWERING_DOWN",
    "$": "+MAINT",
}
_RUNNING = ("R", "RUNNING", "CG", "COMPLETING", "COMPLETI", "S", "SUSPENDED", "SUSPENDE")
_ELAPSED = re.compile(r"(?:(\d{1,5})-)?(?:(\d\d?):)?(\d\d?):(\d\d)")


def recognises_sinfo(text: str) -> bool:
    return ("NODELIST" in text or "HOSTNAMES" in text) and SINFO.search(text) is not None


def recognises_squeue(text: str) -> bool:
    return "JOBID" in text and SQUEUE.search(text) is not None


def read_sinfo(blocks: Iterable[Block], reading: Reading) -> None:
    nodes: dict[str, Node] = {}
    for number, heading, line in columns.under_headings(
        mixed_log.rows(blocks, reading), {"NODELIST", "HOSTNAMES"}
    ):
        with reading.record(number, line):
            row = columns.cells(heading, line, free="REASON")
            if row is None and line.split()[-1] != "n/a":  # which is the state of a partition with no nodes
                raise BadInput("the row has fewer columns than its heading")
            for node in _nodes(row, reading) if row else ():
                partitions = fields.names([*node.partitions, *nodes.get(node.name, node).partitions])
                nodes[node.name] = node.model_copy(update={"partitions": partitions})
    for node in nodes.values():
        reading.observe(node)


def read_squeue(blocks: Iterable[Block], reading: Reading) -> None:
    """Jobs are taken to have been listed now. `redate` corrects that for files that were saved earlier."""
    blocks, jobs = list(blocks), Jobs(reading)
    # `squeue -l` prints the time first.
    listed = timestamps.ctime(blocks[0].text.lstrip().partition("\n")[0], reading.context)
    for number, heading, line in columns.under_headings(mixed_log.rows(blocks, reading), {"JOBID"}):
        with reading.record(number, line):
            # A pending job's reason may hold spaces, as may any job's name.
            is_pending = line.rstrip().endswith(")")
            row = columns.cells(heading, line, free="" if is_pending else "NAME")
            if row is None:
                raise BadInput("the row has fewer columns than its heading")
            if not is_pending and (row.get("ST") or row.get("STATE")) in _RUNNING:
                jobs.add(_job(row, listed, reading.context), number)


def redate(readings: Sequence[Reading], at: datetime) -> None:
    """Move the starts of `squeue`'s undated jobs, as if they had been listed at `at`."""
    for reading in readings:
        for one in reading.observations:
            if type(job := one.fact) is Job and job.brief and one.time is None:
                early = reading.context.now - at
                times = {"started": job.started - early, "deadline": job.deadline and job.deadline - early}
                one.fact = job.model_copy(update=times)


def _nodes(row: dict[str, str], reading: Reading) -> list[Node]:
    names, reason = row.get("NODELIST") or row["HOSTNAMES"], row.get("REASON", "none")
    reading.job_nodes += hostlist.count(names)
    if reading.job_nodes > reading.context.limits.topology_names:
        raise reading.context.limits.passed("topology_names", "it lists too many nodes")
    state = row.get("STATE", "drain")  # `sinfo -R` lists only the nodes that are out
    word = state.rstrip("*~#%$!@^-+")
    flags = "".join(_SUFFIXES.get(suffix, "") for suffix in state[len(word) :])
    if reason == "none":
        reason = "Not responding" if state.startswith("down*") else ""
    node = fields.node(
        "any",
        _NODE_STATES.get(word, word.upper()) + flags,
        gres=row.get("GRES", ""),
        tres="",
        features=(),
        reason=reason,
        reason_time=_time(row.get("TIMESTAMP", ""), reading.context),
        partitions=[row.get("PARTITION", "").rstrip("*")],
    )
    known = {"brief": True, "gpus": node.gpus or None}
    return [node.model_copy(update={"name": plain(name, 253), **known}) for name in hostlist.expand(names)]


def _job(row: dict[str, str], listed: datetime | None, context: Context) -> Fields:
    elapsed, limit = _span(row.get("TIME", "")), _span(row.get("TIME_LIMIT") or row.get("TIME_LIMI", ""))
    if elapsed is None:
        raise BadInput("the job's TIME, for which it has run, is missing")
    start = (listed or context.now) - elapsed
    return Fields(
        id=row["JOBID"],
        states={"RUNNING"},
        nodes=row.get("NODELIST(REASON)") or row.get("NODELIST", ""),
        start=start,
        end=start + limit if limit else None,
        reported=listed,
        gpus=None,
        gpus_per_node=fields.count_gpus(row.get("TRES_PER_NODE", "")),
        tenant=row.get("ACCOUNT") or row.get("USER", ""),
        brief=True,
    )


def _span(text: str) -> timedelta | None:
    match = _ELAPSED.fullmatch(text)
    if match is None:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


def _time(text: str, context: Context) -> datetime | None:
    return timestamps.iso(text, context) if text[:4].isdecimal() else None

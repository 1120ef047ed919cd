"""`scontrol show job` and `scontrol show node`, with or without `-d` and `-o`."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from heeler.errors import BadInput
from heeler.events.facts import Node
from heeler.sources.host import mixed_log
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Context, Reading, lines
from heeler.sources.slurm import fields as slurm_fields
from heeler.sources.slurm.jobs import Fields, Jobs

_RECORD = re.compile(
    r"^[ \t]*(?:JobId=\d\S*[ \t]+\w+=|NodeName=[^\s\[]+\s.*\b(?:CoresPerSocket|Arch)=)", re.MULTILINE
)
_START = re.compile(r"([ \t]*)(?:JobId|NodeName)=")
_FIELD = re.compile(r"(?:^|(?<=\s))([A-Za-z][\w/:]*)=(\S*)")
_NO_JOBS = "No jobs in the system"
_MOST_LINES = 200_000  # in a record, which has at most one for each of its nodes

# People write a job's name, command and comment, and a node's reason, so those can imitate other fields.
# The name is taken out; the rest follow the fields that matter, and the first of each field counts.
_JOB_NAME = re.compile(r"JobName=.*(?=\n\s*UserId=)|JobName=.*?(?= UserId=)|JobName=.*")
_OWNERS_TEXT = re.compile(r"\s(?:Command|WorkDir|Comment)=")
_PARTS = ("ArrayJobId", "ArrayTaskId", "HetJobId", "HetJobOffset")
_COMMENT = re.compile(r"(?:^|\s)Comment=(.*?)(?=\s(?:StdErr|StdIn|Power|TresPer\w+)=|$)", re.MULTILINE)
_REASON = re.compile(r"\sReason=(.*?)(?=\s(?:Extra|InstanceId|ReservationName)=|\Z)", re.DOTALL)
_LATER_FIELD = re.compile(r"\n(?! {7})")  # the later lines of a reason are indented further
_SIGNATURE = re.compile(r" \[[^\s@\[\]]+@([^\[\]\n]+)\](?=\n| {7}| *\Z| \w+=)")  # ends its first line
_DETAIL = re.compile(r"(?<=\s)Nodes=(\S+) CPU_IDs=\S+ Mem=\S+ GRES=(\S*)")
_SYSTEM = re.compile(r"(?<=\s)OS=(\S+ \S+)")
_ELAPSED = re.compile(r"(?:(\d{1,5})-)?(\d\d):(\d\d):(\d\d)")


def recognises(text: str) -> bool:
    return _RECORD.search(text) is not None or text.strip() == _NO_JOBS


def read(blocks: Iterable[Block], reading: Reading) -> None:
    jobs = Jobs(reading)
    for number, text in _records(mixed_log.searched(blocks, reading)):
        with reading.record(number, text):
            if text.lstrip().startswith("JobId="):
                jobs.add(_job(text, reading), number)
            else:
                reading.observe(node(text, reading.context))


def _records(blocks: Iterable[Block]) -> Iterator[tuple[int, str]]:
    first, margin = 0, None
    record: list[str] = []
    for number, line in lines(blocks):
        # Slurm indents the later lines of a reason, so a line that is well indented starts no record.
        if (start := _START.match(line)) and (margin is None or len(start[1]) <= margin + 1):
            if record:
                yield first, "\n".join(record)
            first, margin, record = number, len(start[1]), [line]
        elif 0 < len(record) < _MOST_LINES:
            record.append(line)
    if record:
        yield first, "\n".join(record)


def fields_of(record: str) -> dict[str, str]:
    fields = dict(reversed(_FIELD.findall(_JOB_NAME.sub("", record, count=1))))
    return {key: value for key, value in fields.items() if value not in ("(null)", "Unknown", "None", "N/A")}


def node(text: str, context: Context | None = None) -> Node:
    """Read a node's record. `context` gives the time zone, without which the time of a drain is left out."""
    fields = fields_of(text)
    name, state, gres, tres = (fields.get(key, "") for key in ("NodeName", "State", "Gres", "CfgTRES"))
    features = ",".join(fields.get(key, "") for key in ("ActiveFeatures", "AvailableFeatures")).split(",")
    system, given = _SYSTEM.search(text), _REASON.search(text.partition(" Comment=")[0])
    signed = _LATER_FIELD.split(given[1])[0] if given else ""
    reason, signature = _SIGNATURE.sub("", signed, count=1), _SIGNATURE.search(signed)
    changed = _reason_time(signature[1], context) if signature and context else None
    return slurm_fields.node(
        name,
        state,
        gres,
        tres,
        features,
        system[1] if system else "",
        reason,
        reason_time=changed,
        partitions=fields.get("Partitions", "").split(","),
        reservation=fields.get("ReservationName", ""),
        address=fields.get("NodeAddr", ""),
        instance=fields.get("InstanceId", ""),
    )


def _reason_time(text: str, context: Context) -> datetime | None:
    """SLURM_TIME_FORMAT may give it any form, and the rest of the record is good without it."""
    try:
        return timestamps.iso(text, context)
    except BadInput:
        return None


def _job_fields(text: str) -> dict[str, str]:
    """A job's fields.

    Fields that most jobs lack count only where Slurm prints them: before any text of the job's owner.
    """
    first_line, early = _JOB_NAME.split(text, maxsplit=1)[0], _OWNERS_TEXT.split(text, maxsplit=1)[0]
    fields = {key: value for key, value in fields_of(text).items() if key not in (*_PARTS, "Reservation")}
    fields |= {key: value for key, value in fields_of(first_line).items() if key in _PARTS}
    return fields | {key: value for key, value in fields_of(early).items() if key == "Reservation"}


def _job(text: str, reading: Reading) -> Fields:
    fields = _job_fields(text)
    if "\n" not in text and text.count(" UserId=") > 1:
        raise BadInput("the job's name or comment imitates Slurm's fields: use --json, or leave out -o")

    def time(key: str) -> datetime | None:
        return timestamps.iso(fields[key], reading.context) if fields.get(key) else None

    start, elapsed = time("StartTime"), _ELAPSED.fullmatch(fields.get("RunTime", ""))
    reported = None
    if start and elapsed:  # the page has no date, but a job's start and run time give it
        days, hours, minutes, seconds = (int(part or 0) for part in elapsed.groups())
        reported = start + timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    comment = _COMMENT.search(text)
    unlimited = fields.get("TimeLimit") == "UNLIMITED" and fields.get("JobState") == "RUNNING"
    gpus = (slurm_fields.count_gpus(fields.get(key, "")) for key in ("AllocTRES", "TRES", "JOB_GRES"))
    task = fields.get("ArrayTaskId", "")
    size = re.match(r"[0-9]{1,7}", fields.get("NumNodes", ""))  # a pending job has a range, such as 4-4
    return Fields(
        id=fields.get("JobId", ""),
        states={fields.get("JobState", "")},
        nodes=fields.get("NodeList", ""),
        start=start,
        end=None if unlimited else time("EndTime"),
        reported=reported,
        gpus=next(filter(None, gpus), None),
        gpus_per_node=slurm_fields.count_gpus(fields.get("TresPerNode", "")),
        details=_DETAIL.findall(text.partition("Command=")[0].partition("Comment=")[0]),
        requeued=fields.get("Restarts", "0") != "0",
        comment=comment[1] if comment else "",
        tenant=fields.get("Account") or fields.get("UserId", "").partition("(")[0],
        alias=f"{fields.get('ArrayJobId')}_{task}" if task.isdecimal() else "",
        leader=fields.get("HetJobId", "") if "HetJobOffset" in fields else "",
        size=int(size[0]) if size else None,
        reason=fields.get("Reason", ""),
        may_requeue=fields.get("Requeue") != "0",
        batch=fields.get("BatchFlag") != "0",
        partitions=fields.get("Partition", "").split(","),
        reservation=fields.get("Reservation", ""),
        required=fields.get("ReqNodeList", ""),
        excluded=fields.get("ExcNodeList", ""),
        features=fields.get("Features", ""),
    )

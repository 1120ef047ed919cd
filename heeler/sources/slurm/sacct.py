"""Slurm's accounting: `sacct --json`, slurmrestd's database routes, and `sacct -P`.

A job that runs is dated at its start, so that it never replaces the controller's fuller account.
"""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import ConfigDict, Field

from heeler.errors import BadInput
from heeler.events.record import Model
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines
from heeler.sources.slurm.fields import count_gpus
from heeler.sources.slurm.jobs import Fields, Jobs
from heeler.sources.slurm.scontrol_json import Number, Text, Time, Words

_NEEDED = {"jobid", "nodelist", "start", "end", "state"}
_NO_NODES = "None assigned"
_STEP = re.compile(r"[^.]*\.")


class _Times(Model):
    start: Time = None
    end: Time = None


class _State(Model):
    current: Words


class _Resource(Model):
    type: Text = ""
    name: Text = ""
    count: int = 0


class _Resources(Model):
    allocated: tuple[_Resource, ...] = ()


class _Comment(Model):
    job: Text = ""


class _Heterogeneous(Model):
    job_id: Number = None


class _Job(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    job_id: str
    nodes: Text = ""
    account: Text = ""
    user: Text = ""
    state: _State
    time: _Times
    tres: _Resources = Field(default_factory=_Resources)
    het: _Heterogeneous = Field(default_factory=_Heterogeneous)
    comment: _Comment = Field(default_factory=_Comment)


def recognises_json(value: Any) -> bool:
    jobs = value.get("jobs") if isinstance(value, dict) else None
    return isinstance(jobs, list) and any(
        isinstance(job, dict) and {"state", "time"} <= job.keys() for job in jobs
    )


def read_json(value: Any, reading: Reading) -> None:
    jobs = Jobs(reading)
    for number, raw in enumerate(value["jobs"], 1):
        with reading.record(f"job {number}", raw):
            job = _Job.model_validate(raw)
            gpus = (one.count for one in job.tres.allocated if (one.type, one.name) == ("gres", "gpu"))
            fields = Fields(
                id=job.job_id,
                states=_states(job.state.current),
                nodes=_nodes(job.nodes),
                start=job.time.start,
                end=job.time.end,
                reported=job.time.start,
                gpus=next(gpus, None),
                comment=job.comment.job,
                tenant=job.account or job.user,
                leader=str(job.het.job_id or ""),
            )
            jobs.add(fields, f"job {number}")


def recognises(text: str) -> bool:
    return any(set(_titles(line)) >= _NEEDED for line in text.split("\n", 20)[:20])


def read(blocks: Iterable[Block], reading: Reading) -> None:
    titles: list[str] = []
    jobs = Jobs(reading)
    for number, line in lines(blocks):
        if set(_titles(line)) >= _NEEDED:
            titles = _titles(line)
        elif titles:
            with reading.record(number, line):
                cells = line.split("|")
                if len(cells) != len(titles):
                    raise BadInput(f"it has {len(cells)} cells under {len(titles)} titles: use sacct --json")
                row = dict(zip(titles, cells, strict=True))
                if not _STEP.match(row["jobid"]):
                    jobs.add(_fields(row, reading), number)


def _titles(line: str) -> list[str]:
    return [title.strip().lower() for title in line.split("|")]


def _fields(row: dict[str, str], reading: Reading) -> Fields:
    start, end = (
        timestamps.iso(t, reading.context) if t[:1].isdigit() else None for t in (row["start"], row["end"])
    )
    leader, is_part, _ = row["jobid"].partition("+")
    return Fields(
        id=row.get("jobidraw") or row["jobid"],
        states=_states(row["state"].split()[:1]),  # "CANCELLED by 1001"
        nodes=_nodes(row["nodelist"]),
        start=start,
        end=end,
        reported=start,
        gpus=count_gpus(row.get("alloctres", "")),
        comment=row.get("comment", ""),
        tenant=row.get("account") or row.get("user", ""),
        leader=leader if is_part else "",
    )


def _states(states: Iterable[str]) -> set[str]:
    """A job's states as the scheduler would give them. In accounting, a run that was requeued has ended."""
    return {"CANCELLED" if state.upper() == "REQUEUED" else state.upper() for state in states}


def _nodes(nodes: str) -> str:
    return "" if nodes == _NO_NODES else nodes

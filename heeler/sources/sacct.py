"""Slurm's accounting: `sacct --json`, slurmrestd's database routes, and `sacct -P`."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field

from heeler.errors import BadInput
from heeler.events.record import Model
from heeler.sources import slurm, times
from heeler.sources.document import Block
from heeler.sources.reading import Reading, lines
from heeler.sources.slurm_json import Text, Time, Words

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


class _Job(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    job_id: str
    nodes: Text = ""
    account: Text = ""
    user: Text = ""
    state: _State
    time: _Times
    tres: _Resources = Field(default_factory=_Resources)
    comment: _Comment = Field(default_factory=_Comment)


def recognises_json(value: Any) -> bool:
    jobs = value.get("jobs") if isinstance(value, dict) else None
    return isinstance(jobs, list) and any(
        isinstance(job, dict) and {"state", "time"} <= job.keys() for job in jobs
    )


def read_json(value: Any, reading: Reading) -> None:
    for number, raw in enumerate(value["jobs"], 1):
        with reading.record(f"job {number}", raw):
            job = _Job.model_validate(raw)
            gpus = next(
                (one.count for one in job.tres.allocated if (one.type, one.name) == ("gres", "gpu")), None
            )
            span = (job.time.start, job.time.end)
            _observe(
                reading,
                f"job {number}",
                job.job_id,
                job.state.current,
                job.nodes,
                gpus,
                span,
                job.comment.job,
                job.account or job.user,
            )


def recognises(text: str) -> bool:
    return any(set(_titles(line)) >= _NEEDED for line in text.split("\n", 20)[:20])


def read(blocks: Iterable[Block], reading: Reading) -> None:
    titles: list[str] = []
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
                    start, end = (
                        times.iso(t, reading.context) if t[:1].isdigit() else None
                        for t in (row["start"], row["end"])
                    )
                    id, gpus = row.get("jobidraw") or row["jobid"], slurm.count_gpus(row.get("alloctres", ""))
                    states = row["state"].split()[:1]  # "CANCELLED by 1001"
                    _observe(
                        reading,
                        number,
                        id,
                        states,
                        row["nodelist"],
                        gpus,
                        (start, end),
                        row.get("comment", ""),
                        row.get("account") or row.get("user", ""),
                    )


def _titles(line: str) -> list[str]:
    return [title.strip().lower() for title in line.split("|")]


def _observe(
    reading: Reading,
    where: int | str,
    id: str,
    states: Iterable[str],
    nodes: str,
    gpus: int | None,
    span: tuple[datetime | None, datetime | None],
    comment: str,
    tenant: str,
) -> None:
    """It is dated at its start while it runs, so that it never replaces the controller's fuller account."""
    slurm.job(
        reading,
        where,
        id=id,
        states={state.upper() for state in states},
        nodes="" if nodes == _NO_NODES else nodes,
        gpus=gpus,
        gpus_per_node=None,
        details=(),
        times=(*span, span[0]),
        requeued=False,
        comment=comment,
        tenant=tenant,
    )

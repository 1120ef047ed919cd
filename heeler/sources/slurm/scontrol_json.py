"""Jobs and nodes from `scontrol --json`, `squeue --json`, `sinfo --json` and slurmrestd."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict

from heeler.errors import BadInput
from heeler.events.record import Model, plain
from heeler.sources.input import timestamps
from heeler.sources.reading import JobFile, Reading
from heeler.sources.slurm import fields
from heeler.sources.slurm.jobs import Fields, Jobs
from heeler.sources.slurm.output_paths import output_path

_NO_TASK = 4294967294  # what `%a` gives in a job that is not in an array
CUT_SHORT = "Slurm 23.02 cut its answer short"


def _number(value: Any) -> Any:
    """A plain number. From 23.02 a number comes as {set, infinite, number}."""
    if isinstance(value, dict):
        return value.get("number") if value.get("set", True) and not value.get("infinite") else None
    return value


def _time(value: Any) -> datetime | None:
    """Zero means unset."""
    value = _number(value)
    if value is not None and not isinstance(value, int | float):
        raise BadInput(f"{value!r:.60} is not a time in seconds since 1970")
    return timestamps.epoch(value) if value else None


def _words(value: Any) -> Any:
    """A list of words. Lists of states and features were once strings."""
    return value.split(",") if isinstance(value, str) else value or ()


Time = Annotated[datetime | None, BeforeValidator(_time)]
Number = Annotated[int | None, BeforeValidator(_number)]
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
Text = Annotated[str, BeforeValidator(lambda value: value or "")]


class _Job(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    job_id: str
    job_state: Words
    nodes: Text = ""
    start_time: Time = None
    end_time: Time = None
    time_limit: Any = 0
    restart_cnt: int | None = 0
    comment: Text = ""
    account: Text = ""
    user_name: Text = ""
    tres_alloc_str: Text = ""
    tres_per_node: Text = ""
    gres_detail: Words = ()
    array_job_id: Number = None
    array_task_id: Number = None
    het_job_id: Number = None
    node_count: Number = None
    state_reason: Text = ""
    requeue: bool | None = None
    batch_flag: bool | None = None
    partition: Words = ()
    resv_name: Text = ""
    required_nodes: Words = ()
    excluded_nodes: Words = ()
    features: Text = ""
    name: Text = ""
    user_id: Number = None
    batch_host: Text = ""
    current_working_directory: Text = ""
    standard_output: Text = ""
    standard_error: Text = ""


class _Node(Model):
    name: str
    state: Words
    state_flags: Words = ()
    gres: Text = ""
    tres: Text = ""
    features: Words = ()
    active_features: Words = ()
    operating_system: Text = ""
    reason: Text = ""
    reason_changed_at: Time = None
    partitions: Words = ()
    reservation: Text = ""
    address: Text = ""
    instance_id: Text = ""


def recognises(value: Any) -> bool:
    if not isinstance(value, dict) or not ("meta" in value or "errors" in value):
        return False
    jobs = value.get("jobs")
    # The accounting database also answers with "jobs", in another shape.
    queue = isinstance(jobs, list) and (
        not jobs or any(isinstance(job, dict) and "job_state" in job for job in jobs)
    )
    return queue or isinstance(value.get("nodes"), list)


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def read(value: Any, reading: Reading) -> None:
    jobs, nodes = _list(value.get("jobs")), _list(value.get("nodes"))
    if value.get("errors") and not jobs and not nodes:
        raise BadInput(
            f"Slurm answered with an error, not with an empty list: {plain(str(value['errors']), 200)}"
        )
    if value.get("errors") and jobs and _cuts_short(value):
        errors = plain(str(value["errors"]), 200)
        raise BadInput(f"{CUT_SHORT}, so use `scontrol --all -d show job`: {errors}")
    reported = _time(value.get("last_update"))
    for number, raw in enumerate(nodes, 1):
        with reading.record(f"node {number}", raw):
            node = _Node.model_validate(raw)
            state = "+".join(node.state + node.state_flags)
            reading.observe(
                fields.node(
                    node.name,
                    state,
                    node.gres,
                    node.tres,
                    node.active_features + node.features,
                    node.operating_system,
                    node.reason,
                    reason_time=node.reason_changed_at,
                    partitions=node.partitions,
                    reservation=node.reservation,
                    address=node.address,
                    instance=node.instance_id,
                ),
                reported,
            )
    listed = Jobs(reading)
    for number, raw in enumerate(jobs, 1):
        with reading.record(f"job {number}", raw):
            job = _Job.model_validate(raw)
            listed.add(_fields(job, reported), f"job {number}")
            reading.job_files += _files(job)


def _files(job: _Job) -> set[JobFile]:
    if job.job_state[:1] != ("RUNNING",) or job.batch_flag is False or job.user_id is None:
        return set()
    in_array = bool(job.array_job_id and job.array_task_id is not None)
    values = {"j": job.job_id, "J": job.job_id, "u": job.user_name, "x": job.name, "N": job.batch_host}
    values |= {
        "A": str(job.array_job_id or job.job_id),
        "a": str(job.array_task_id if in_array else _NO_TASK),
    }
    output = job.standard_output or ("slurm-%A_%a.out" if in_array else "slurm-%j.out")
    patterns = (output, job.standard_error or output)
    paths = (output_path(pattern, job.current_working_directory, values) for pattern in patterns)
    id = plain(str(job.het_job_id or job.job_id), 253)
    return {JobFile(id, path, job.user_id, job.start_time) for path in paths}


def _fields(job: _Job, reported: datetime | None) -> Fields:
    states = {state.upper() for state in job.job_state}
    no_limit = job.time_limit is None or (isinstance(job.time_limit, dict) and job.time_limit.get("infinite"))
    in_array = job.array_job_id and job.array_task_id is not None
    return Fields(
        id=job.job_id,
        states=states,
        nodes=job.nodes,
        start=job.start_time,
        end=None if no_limit and "RUNNING" in states else job.end_time,
        reported=reported,
        gpus=fields.count_gpus(job.tres_alloc_str) or fields.count_gpus(",".join(job.gres_detail)),
        gpus_per_node=fields.count_gpus(job.tres_per_node),
        details=job.gres_detail,
        requeued=bool(job.restart_cnt),
        comment=job.comment,
        tenant=job.account or job.user_name,
        alias=f"{job.array_job_id}_{job.array_task_id}" if in_array else "",
        leader=str(job.het_job_id or ""),
        size=job.node_count,
        reason=job.state_reason,
        may_requeue=job.requeue is not False,
        batch=job.batch_flag is not False,
        partitions=job.partition,
        reservation=job.resv_name,
        required=",".join(job.required_nodes),
        excluded=",".join(job.excluded_nodes),
        features=job.features,
    )


def _cuts_short(value: Any) -> bool:
    """Whether the answer was cut short.

    Slurm 23.02 stops in the middle of its first job when it cannot reach an accounting database.
    """
    meta = value.get("meta")
    about = meta.get("Slurm") or meta.get("slurm") if isinstance(meta, dict) else None
    return isinstance(about, dict) and str(about.get("release")).startswith("23.02")

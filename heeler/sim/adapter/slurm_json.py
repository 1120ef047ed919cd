"""The world's nodes and jobs, as `scontrol --json` lists them."""

import json
from collections.abc import Iterable

from heeler.sim.adapter.clock import when
from heeler.sim.observations import Habits, ListedNode, ListedRun
from heeler.sim.worlds import GPUS
from heeler.topology import hostlist

Record = dict[str, object]

_PARTITION, _RESERVATION = "gpu", "spares"


def listing(of: str, records: Iterable[Record], now: float) -> str:
    """`of` is "nodes" or "jobs"."""
    return json.dumps({"errors": [], "last_update": timestamp(now), of: list(records)})


def timestamp(seconds: float) -> int:
    """Slurm keeps whole seconds."""
    return int(when(seconds).timestamp())


def node(listed: ListedNode, has_reservation: bool) -> Record:
    is_reserved = listed.spare and has_reservation
    return {
        "name": listed.node,
        "state": [
            "ALLOCATED" if listed.busy else "IDLE",
            *(["DRAIN"] if listed.cordon_reason is not None else []),
            *(["RESERVED"] if is_reserved else []),
        ],
        "reason": listed.cordon_reason or "",
        "gres": f"gpu:{GPUS}",
        "features": ["spare"] if listed.spare else [],
        "partitions": [_PARTITION],
        "reservation": _RESERVATION if is_reserved else "",
    }


def job(run: ListedRun) -> Record:
    """A job that runs, or has completed."""
    return {
        "job_id": run.job,
        "job_state": ["RUNNING" if run.ended is None else "COMPLETED"],
        "account": run.account,
        "partition": _PARTITION,
        "nodes": hostlist.compress(run.nodes),
        "tres_alloc_str": f"node={len(run.nodes)},gres/gpu={len(run.nodes) * GPUS}",
        "start_time": timestamp(run.started),
        "end_time": timestamp(run.deadline if run.ended is None else run.ended),
        "restart_cnt": int(run.requeued),
        "comment": _comment(run.habits) if run.habits else "",
    }


def pending_job(id: str, size: int, reason: str, has_run: bool) -> Record:
    """Slurm says nothing of a requeued job's last run, not even when it ended."""
    return {
        "job_id": id,
        "job_state": ["PENDING"],
        "state_reason": reason,
        "partition": _PARTITION,
        "node_count": size,
        "tres_per_node": f"gres/gpu:{GPUS}",
        "restart_cnt": int(has_run),
    }


def _comment(habits: Habits) -> str:
    hints = (
        f"kind=training checkpoint_every={habits.interval:.0f}s" if habits.interval else "kind=inference",
        f"restart={habits.restart:.0f}s pcie_share={habits.pcie_share}",
        *(["checkpoint_signal=USR1"] if habits.on_request else []),
        *(["restart_if_hung=yes"] if habits.restart_if_hung else []),
    )
    return f"heeler: {' '.join(hints)}"

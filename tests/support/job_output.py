"""What jobs print and dump, in a few lines. Times are seconds from T0."""

import pickle

from tests.support.log_builder import at

LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:561] Connection closed by peer [127.0.0.1]:1709."
TIMED_OUT = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 45000ms for recv"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


def raised(rank, error):
    prefix = "" if rank is None else f"[rank{rank}]: "
    return (
        f'{prefix}Traceback (most recent call last):\n{prefix}  File "t.py", line 1, in f\n{prefix}{error}\n'
    )


def started(hosts, per_host=8):
    size = len(hosts) * per_host
    return "".join(
        f"{hosts[rank // per_host]}:1:2 [0] NCCL INFO ncclCommInitRank comm 0x1 rank {rank} nranks {size} cudaDev 0 "
        f"busId {0x18 + rank % per_host:x}000 - Init START\n"
        for rank in range(size)
    )


def timed_out(ranks, when=0):
    return "".join(
        f"[rank{rank}]:[E{at(when):%m%d %H:%M:%S}.0 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught "
        "collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, Timeout(ms)=600000)\n"
        for rank in ranks
    )


def torchrun(host, codes, when=0):
    """Its report of one node's ranks. `codes` has each rank's exit code."""
    lines = [f"E{at(when):%m%d %H:%M:%S}.0 1 torch/distributed/elastic/api.py:1] failed (exitcode: 1)"]
    for local, (rank, code) in enumerate(codes.items()):
        lines += [f"  host      : {host}", f"  rank      : {rank} (local_rank: {local})"]
        lines.append(f"  exitcode  : {code} (pid: {100 + rank})")
    return "\n".join(lines) + "\n"


def iteration(step, when, seconds=2, of=1000):
    return (
        f" [{at(when):%F %T}] iteration {step}/ {of} | elapsed time per iteration (ms): {seconds * 1000} |\n"
    )


def entry(group, number, finished=True, name="all_reduce", size=4, when=0):
    return {
        "process_group": (group, ""),
        "collective_seq_id": number,
        "profiling_name": f"nccl:{name}",
        "input_sizes": [[size]],
        "retired": finished,
        "time_created_ns": int(at(when).timestamp() * 1e9),
    }


def dump(groups, *entries):
    config = {name: {"name": name, "ranks": str(list(ranks))} for name, ranks in groups.items()}
    return {"version": "2.9", "pg_config": config, "entries": list(entries)}


def pickled(value):
    return pickle.dumps(value, 2)

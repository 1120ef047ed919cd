"""A small real training job on Gloo, with one fault injected. PyTorch's own interpreter runs it.

Each step has a collective within a node and then one over all ranks, so most ranks wait for the culprit only
through another rank.
"""

import argparse
import ctypes
import os
import signal
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--fault", default="none")
parser.add_argument("--rank", type=int, default=0)
parser.add_argument("--at", type=int, default=0)
parser.add_argument("--steps", type=int, default=12)
parser.add_argument("--seconds", type=float, default=0.05)
parser.add_argument("--timeout", type=float, default=5)
parser.add_argument("--dumps", action="store_true")
options = parser.parse_args()
rank, checkpoint = int(os.environ["RANK"]), Path("checkpoint")


def dump():
    if options.dumps:
        Path(f"comm_lib_trace_rank_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())


def freeze_the_node():
    launcher = os.getppid()
    for pid in Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split():
        if int(pid) != os.getpid():
            os.kill(int(pid), signal.SIGSTOP)
    os.kill(launcher, signal.SIGSTOP)
    os.kill(os.getpid(), signal.SIGSTOP)


def inject(pair):
    match options.fault:
        case "hang":
            time.sleep(3600)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "segfault":
            ctypes.string_at(0)
        case "exception":
            torch.ones(3, 4) @ torch.ones(5, 6)
        case "full-disk":
            Path("/dev/full").write_bytes(b"weights")
        case "mismatch":
            dist.broadcast(torch.ones(4), rank, group=pair)
        case "frozen-node":
            freeze_the_node()


def train():
    dist.init_process_group("gloo")
    size, timeout = dist.get_world_size(), timedelta(seconds=options.timeout)
    dist.barrier()
    everyone = dist.new_group(timeout=timeout)
    pair = [dist.new_group([first, first + 1], timeout=timeout) for first in range(0, size, 2)][rank // 2]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 4), process_group=everyone)
    start = int(checkpoint.read_text()) if checkpoint.exists() else 0
    is_faulty = rank == options.rank and not start
    dist.barrier()
    for step in range(start + 1, options.steps + 1):
        began = time.monotonic()
        if is_faulty and step == options.at:
            inject(pair)
        is_slow = is_faulty and options.fault == "slow-rank" and step >= options.at
        time.sleep(options.seconds * (4 if is_slow else 1))
        dist.all_reduce(torch.ones(4), group=pair)
        model(torch.ones(8, 16)).square().mean().backward()
        if rank == 0:
            checkpoint.write_text(str(step))
            stamp, took = f"{datetime.now().astimezone():%F %T}", (time.monotonic() - began) * 1000
            line = f"iteration {step}/ {options.steps} | elapsed time per iteration (ms): {took:.1f} |"
            print(f" [{stamp}] {line}", flush=True)
    dist.barrier()


signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
try:
    train()
finally:
    dump()

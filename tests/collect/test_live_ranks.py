"""A rank is a process that plays NCCL's RAS and PyTorch's pipe for dumps."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.collect.rig import Rig
from tests.support.job_output import dump, entry, pickled
from tests.support.log_builder import facts, read
from tools.kafka import free_ports

REPORT = {
    "nccl_version": "2.29",
    "communicators_count": 1,
    "communicators": [
        {
            "hash": "0x1a",
            "size": 3,
            "ranks": [
                {"rank": rank, "host": "10.0.0.1", "pid": rank, "collective_counts": {"AllReduce": count}}
                for rank, count in enumerate([8, 7, 8])
            ],
        }
    ],
}
RAS = """
import socket, sys
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    print(flush=True)
    while connection := server.accept()[0]:
        with connection:
            for line in connection.makefile():
                connection.sendall(sys.argv[2].encode() if "STATUS" in line else b"OK\\n")
                if "STATUS" in line:
                    break
"""
RECORDER = """
import os, shutil, sys
os.mkfifo(pipe := f"ask_{os.environ['RANK']}.pipe")
handle = os.open(pipe, os.O_RDWR)
print(flush=True)
while os.read(handle, 9):
    shutil.copy(sys.argv[1], f"trace_{os.environ['RANK']}")
"""


@contextmanager
def rank(number, program, *arguments, **environment):
    environment |= {"RANK": str(number), "SLURM_JOB_ID": f"job-{os.getpid()}"}
    command = [sys.executable, "-c", program, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline()
        finally:
            process.kill()


def test_ras_is_counted_by_the_collector_and_asked_by_the_probe(heeler):
    (port,) = free_ports(1)
    with Rig(f"[ras]\nport = {port}\n") as rig:
        assert rig.poll("collective_count") == []
        with rank(0, RAS, port, json.dumps(REPORT)):
            assert [(one.node, one.count) for one in rig.poll("collective_count")] == [("gpu1", 23)]
            (event,) = facts(read(heeler("probe", "ras", "--port", port).stdout, job="7"))
    assert (event.kind, event.ranks) == ("behind", "1")
    assert "does not answer" in heeler("probe", "ras", "--port", port).stderr


def test_the_probe_has_each_rank_dump_and_its_lines_name_the_rank(heeler):
    prefixes = {"TORCH_NCCL_DEBUG_INFO_PIPE_FILE": "ask_", "TORCH_FR_DUMP_TEMP_FILE": "trace_"}
    with ExitStack() as stack:
        for number in range(3):
            entries = [entry("0", 1), *[entry("0", 2, finished=False)] * (number != 1)]
            Path(f"own_{number}").write_bytes(pickled(dump({"0": range(3)}, *entries)))
            stack.enter_context(rank(number, RECORDER, f"own_{number}", **prefixes))
        (event,) = facts(read(heeler("probe", "dumps", f"job-{os.getpid()}").stdout, job="7"))
    assert (event.kind, event.ranks, event.fatal) == ("behind", "1", False)


def test_the_probe_writes_to_nothing_but_a_pipe(heeler):
    Path("precious").write_text("kept")
    Path("ask_0.pipe").symlink_to("precious")
    with rank(0, "print(flush=True); __import__('time').sleep(60)", TORCH_NCCL_DEBUG_INFO_PIPE_FILE="ask_"):
        result = heeler("probe", "dumps", f"job-{os.getpid()}")
    assert ("no rank has a pipe" in result.stderr, Path("precious").read_text()) == (True, "kept")

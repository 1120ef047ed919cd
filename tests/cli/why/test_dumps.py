"""`heeler why` on flight recorder dumps, NCCL's RAS and stacks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.why.conftest import gist, on
from tests.support.job_output import (
    ECC,
    LOST,
    TIMED_OUT,
    dump,
    entry,
    pickled,
    raised,
    started,
    timed_out,
    torchrun,
)
from tests.support.log_builder import at, nodes

GROUPS = {"0": range(4), "a": (0, 1), "b": (2, 3)}


def dumps(*of_each_rank):
    return {
        f"trace_{rank}": pickled(dump(GROUPS, *own))
        for rank, own in enumerate(of_each_rank)
        if own is not None
    }


def test_a_secret_in_an_exception_is_not_kept(why):
    assert "hunter2" not in json.dumps(why(raised(0, "ValueError: no access with token=hunter2")))


def test_waits_are_followed_past_a_rank_that_waits_in_another_group(why):
    ahead = [entry("a", 5), entry("0", 8, finished=False)]
    files = dumps(
        ahead, ahead, [entry("0", 7), entry("b", 5, finished=False)], [entry("b", 4), entry("0", 7)]
    )
    assert gist(why(files=files)) == ("hung", "rank_stalled", [3], [])


def test_a_rank_that_seems_behind_in_gloos_dumps_and_timed_out_itself_is_a_victim(why):
    """Gloo marks the collective in which rank 3 timed out as finished. The last node froze, and left no dumps."""
    ahead = [entry("a", 4), entry("0", 9)]
    entries = [ahead, ahead, [entry("0", 8), entry("b", 4)], [entry("b", 3), entry("0", 8)]]
    files = {f"trace_{rank}": pickled(dump({}, *own)) for rank, own in enumerate(entries)}
    output = started(nodes(1, 3), 2) + "".join(raised(rank, TIMED_OUT) for rank in range(4))
    assert gist(why(output, on(1, 3), files)) == ("hung", "rank_stalled", [4, 5], ["n03"])


def test_of_two_ranks_that_seem_behind_the_one_that_did_not_time_out_is_the_cause(why):
    entries = [
        own for pair in "ab" for own in ([entry("0", 8), entry(pair, 4)], [entry(pair, 3), entry("0", 8)])
    ]
    files = {f"trace_{rank}": pickled(dump({}, *own)) for rank, own in enumerate(entries)}
    output = started(nodes(1, 2), 2) + "".join(raised(rank, TIMED_OUT) for rank in (0, 2, 3))
    assert gist(why(output, on(1, 2), files)) == ("hung", "rank_stalled", [1], ["n01"])


def test_a_rank_that_the_others_have_gone_past_is_the_cause(why):
    on_ahead = [entry("0", 9, finished=False)]
    files = dumps(on_ahead, [entry("0", 8, finished=False), *on_ahead], on_ahead, on_ahead)
    assert gist(why(files=files)) == ("hung", "rank_stalled", [1], [])


def test_ranks_that_all_wait_in_one_collective_are_not_blamed(why):
    assert why(files=dumps(*[[entry("0", 9, finished=False)]] * 4))["cause"]["ranks"] == []


def test_a_missing_dump_is_evidence(why):
    waits = [entry("0", 9, finished=False)]
    assert why(files=dumps(waits, waits, waits, None))["cause"]["ranks"] == [3]


@pytest.mark.parametrize("odd", [{"name": "broadcast"}, {"size": 5}])
def test_a_rank_that_calls_another_collective_is_the_jobs_own_fault(why, odd):
    usual = [entry("0", 9, finished=False)]
    answer = why(files=dumps(usual, usual, [entry("0", 9, finished=False, **odd)], usual))
    assert (gist(answer), answer["retry"]) == (("hung", "collectives_mismatched", [2], []), False)


def test_dumps_in_json_say_the_same(why):
    ranks = [[entry("0", 9, finished=False)]] * 3 + [[entry("0", 8)]]
    files = {f"trace_{rank}.json": json.dumps(dump(GROUPS, *own)).encode() for rank, own in enumerate(ranks)}
    assert why(files=files)["cause"]["ranks"] == [3]


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, (str(Path("executed").absolute()),)


def test_nothing_in_a_dump_is_executed_and_no_dump_can_exhaust_the_reader(why):
    files = dumps(*[[entry("0", 9, finished=False)]] * 3, [entry("0", 8)])
    files["code_0"] = pickled({"entries": MakesAFolder()})
    files["memory_0"] = b"\x80\x02}r\xff\xff\xff\x7f."  # asks for a table of two billion entries
    files["depth_0"] = b"\x80\x02})" + b"\x85" * 2_000_000 + b"K\x00s."  # a key of tuples within tuples
    files["cut_0"], files["nameless"] = files["trace_0"][:50], files["trace_0"]
    answer = why(files=files)
    assert (answer["cause"]["ranks"], Path("executed").exists()) == ([3], False)
    assert answer["warnings"].count("Not read") == 5
    assert "only plain data" in answer["warnings"]
    assert "must end in its rank" in answer["warnings"]


def ras(counts, dead=()):
    def rank(number):
        return {"rank": number, "host": f"10.0.0.{number // 2}", "pid": number}

    communicator = {
        "size": len(counts) + len(dead),
        "ranks": [
            rank(number) | {"collective_counts": {"AllReduce": count}} for number, count in enumerate(counts)
        ],
        "missing_ranks": [rank(number) | {"status": {"considered_dead": True}} for number in dead],
    }
    return {
        "ras.json": json.dumps(
            {"nccl_version": "2.29", "communicators_count": 1, "communicators": [communicator]}
        ).encode()
    }


def test_a_difference_in_rass_counts_is_no_fault_in_a_job_that_runs(why):
    assert why(logs=on(1, 2), files=ras([9, 8, 9, 9]))["outcome"] == "running"


def test_ras_names_the_rank_of_a_job_that_timed_out(why):
    assert why(timed_out([0]), files=ras([9, 8, 9, 9]))["cause"]["ranks"] == [1]


def test_a_process_that_ras_calls_dead_is_the_cause(why):
    assert why(files=ras([9, 9, 9], dead=[3]))["cause"]["ranks"] == [3]


def test_rass_text_names_the_rank_too(why):
    text = (
        "NCCL version 2.24.3 compiled with CUDA 12.6\n\nJob summary\n===========\n\n#0-0 (27a0) MISMATCH\n"
        "  31 ranks have launched up to operation 500\n  1 rank has launched up to operation 499\n"
        "  Rank 19 -- GPU 3 managed by process 4830 on node 192.0.2.3\n"
    )
    assert why(timed_out([0]), files={"ras.txt": text.encode()})["cause"]["ranks"] == [19]


def test_the_rank_whose_stack_is_in_no_collective_is_the_cause(why):
    stack = (
        'Process 1: python t.py\nPython v3.11.9 (/usr/bin/python)\n\nThread 1 (idle): "MainThread"\n    {}\n'
    )
    frames = ["all_reduce (torch/distributed/distributed_c10d.py:2)"] * 3 + ["load (data.py:7)"]
    answer = why(
        timed_out([0]),
        files={f"stack{rank}.txt": stack.format(one).encode() for rank, one in enumerate(frames)},
    )
    assert answer["cause"]["ranks"] == [3]
    assert "load (data.py:7)" in answer["cause"]["summary"]


@pytest.mark.parametrize(("ended", "outcome"), [(1, "timed_out"), (600, "hung")])
def test_dumps_at_the_time_limit_show_a_hang_only_if_the_ranks_had_stood_still(why, ended, outcome):
    output = f"slurmstepd: error: *** JOB 7 ON n01 CANCELLED AT {at(ended):%FT%T} DUE TO TIME LIMIT ***\n"
    files = dumps(*[[entry("0", 9, finished=False)]] * 3, [entry("0", 8)])
    assert why(output, files=files)["outcome"] == outcome


@pytest.mark.parametrize(
    ("reason", "output", "expected"),
    [
        ("Error", raised(1, ECC) + torchrun("fit-1.fit.vision.svc", {1: 1}), ("job_memory_error", [1])),
        ("OOMKilled", raised(0, LOST), ("job_out_of_memory", [])),
    ],
    ids=["exception", "memory"],
)
def test_a_job_of_pods_is_explained_with_its_nodes_names(heeler, reason, output, expected):
    def pod(number):
        ended = {"finishedAt": at(5).isoformat(), "reason": reason if number else "Error"}
        metadata = {
            "name": f"fit-{number}-x7",
            "namespace": "vision",
            "creationTimestamp": at(-600).isoformat(),
        }
        containers = [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]
        return {
            "kind": "Pod",
            "metadata": metadata | {"ownerReferences": [{"kind": "Job", "name": "fit", "controller": True}]},
            "spec": {"nodeName": f"n{9 - number}", "hostname": f"fit-{number}", "containers": containers},
            "status": {"phase": "Failed", "containerStatuses": [{"state": {"terminated": ended}}]},
        }

    Path("pods.json").write_text(json.dumps({"kind": "List", "items": [pod(0), pod(1)]}))
    Path("log").write_text(output)
    answer = json.loads(heeler("why", "vision/fit", "pods.json", "log", "--json").stdout)
    assert gist(answer) == ("crashed", *expected, ["n8"])


def paced(delays, ahead=(0, 0, 0, 0), steps=20):
    """Dumps of steps that each have a collective in a pair and one over all. `delays` takes a rank and a step."""
    entries, now = [[] for _ in range(4)], 0
    for step in range(1, steps + 1):
        ready = [now + 1 + delays(rank, step) for rank in range(4)]
        paired = [max(ready[rank // 2 * 2 :][:2]) for rank in range(4)]
        for rank, own in enumerate(entries):
            own.append(entry("ab"[rank // 2], step, when=ready[rank] + ahead[rank] - 600))
            own.append(entry("0", step, when=paired[rank] + ahead[rank] - 600))
        now = max(paired)
    return dumps(*entries)


@pytest.mark.parametrize("slow", range(4))
def test_the_slow_rank_is_named_and_not_its_partner_which_is_late_too(why, slow):
    answer = why(started(nodes(1, 2), 2), on(1, 2), paced(lambda rank, step: rank == slow and step > 8))
    assert gist(answer) == ("slow", "rank_slow", [slow], [f"n0{1 + slow // 2}"])
    assert (answer["retry"], answer["exclude"], answer["lost_usd"]) == (True, [], None)


def test_ranks_that_start_at_different_times_do_not_hide_a_slow_one(why):
    files = paced(lambda rank, step: 60 * (rank == 3 and step == 1) + (rank == 1 and step > 8))
    assert gist(why(None, on(1, 2), files))[1:3] == ("rank_slow", [1])


def test_a_slow_rank_is_named_though_torchrun_loses_a_peer_as_the_job_ends(why):
    prefix = "E0301 09:50:40.0 1 torch/distributed/elastic/agent/server/api.py:1] "
    lost = raised(None, "torch.distributed.DistNetworkError: Failed to recv, got 0 bytes.")
    output = started(nodes(1, 2), 2) + "".join(prefix + line for line in lost.splitlines(keepends=True))
    assert gist(why(output, on(1, 2), paced(lambda rank, step: rank == 1 and step > 8)))[1:3] == (
        "rank_slow",
        [1],
    )


@pytest.mark.parametrize(
    "files",
    [
        paced(lambda rank, step: (rank * 7 + step * 3) % 5 / 50),
        paced(lambda rank, step: 60 * (rank == 0 and step == 10)),
        paced(lambda rank, step: 0, ahead=(0, 0, 0, 5)),
    ],
    ids=["jitter", "a checkpoint", "a clock that is ahead"],
)
def test_no_rank_of_a_job_that_runs_well_is_slow(why, files):
    assert gist(why(None, on(1, 2), files))[1:] == ("none", [], [])


def test_an_address_is_known_by_the_schedulers_record_of_its_node(why):
    logs = on(1, 3)
    logs.files["nodes.txt"] = logs.files["nodes.txt"].replace(
        "NodeName=n01", "NodeName=n01 NodeAddr=10.0.0.2"
    )
    assert gist(why(None, logs, ras([5, 5, 5, 5], dead=[4])))[2:] == ([4], ["n01"])


def test_the_processes_that_read_dumps_end_when_heeler_is_killed():
    """The workers inherit the killed process's output, so `run` returns only once they have ended."""
    script = (
        "import os, sys; from heeler.sources.workload import unpickler\n"
        "unpickler.start(sys.stdin.buffer.read()).summary(); os.kill(os.getpid(), 9)"
    )
    data = pickled(dump(GROUPS, entry("0", 1)))
    ended = subprocess.run(
        [sys.executable, "-c", script], input=data, capture_output=True, timeout=180, check=False
    )
    assert ended.returncode == -9

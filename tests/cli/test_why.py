import json
import os
from pathlib import Path

import pytest

from tests.support.job_output import (
    ECC,
    LOST,
    TIMED_OUT,
    dump,
    entry,
    iteration,
    pickled,
    raised,
    started,
    timed_out,
    torchrun,
)
from tests.support.log_builder import LogBuilder, at, nodes

GROUPS = {"0": range(4), "a": (0, 1), "b": (2, 3)}


@pytest.fixture
def why(heeler):
    def ask(output=None, logs=None, files=None):
        folder = Path("case")
        (folder / "jobs/7").mkdir(parents=True)
        (logs or LogBuilder()).write(folder)
        for name, content in {"out.log": output and output.encode(), **(files or {})}.items():
            if content:
                (folder / "jobs/7" / name).write_bytes(content)
        result = heeler("why", "7", folder, "--json", "--at", at(900).isoformat())
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout) | {"warnings": result.stderr}

    return ask


def gist(answer):
    return answer["outcome"], answer["cause"]["kind"], answer["cause"]["ranks"], answer["cause"]["nodes"]


def on(first, last):
    return LogBuilder().job("7", nodes(first, last))


def dumps(*of_each_rank):
    return {
        f"trace_{rank}": pickled(dump(GROUPS, *own))
        for rank, own in enumerate(of_each_rank)
        if own is not None
    }


@pytest.mark.parametrize(
    ("error", "kind", "retry"),
    [
        ("RuntimeError: mat1 and mat2 shapes cannot be multiplied", "job_exception", False),
        (
            "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB",
            "job_out_of_gpu_memory",
            False,
        ),
        ("ValueError: found NaN in local grad norm", "job_not_finite", False),
        ("OSError: [Errno 28] No space left on device", "job_disk_full", False),
        ("RuntimeError: CUDA error: device-side assert triggered", "job_illegal_access", False),
        ("OSError: [Errno 116] Stale file handle", "job_storage_error", True),
        ("RuntimeError: CUDA error: unspecified launch failure", "job_gpu_error", True),
        (ECC, "job_memory_error", True),
    ],
)
def test_the_rank_that_raised_is_named_though_its_victims_printed_first(why, error, kind, retry):
    output = (
        raised(0, LOST) + torchrun("n01", {0: 1, 1: -15}) + raised(3, error) + torchrun("n02", {2: -15, 3: 1})
    )
    answer = why(output)
    assert gist(answer) == ("crashed", kind, [3], ["n02"])
    assert (answer["retry"], answer["exclude"]) == (retry, ["n02"] * retry)
    assert answer["evidence"][0] == {"path": "jobs/7/out.log", "line": 13, "text": error}


@pytest.mark.parametrize(("code", "kind"), [(-9, "rank_killed"), (137, "rank_killed"), (-11, "rank_crashed")])
def test_a_rank_that_a_signal_ended_is_the_cause(why, code, kind):
    output = raised(0, LOST) + torchrun("n01", {0: 1, 1: -15}) + torchrun("n02", {2: 143, 3: code})
    assert gist(why(output)) == ("crashed", kind, [3], ["n02"])


def test_a_rank_that_the_watchdog_aborts_is_a_victim(why):
    output = timed_out([0, 1, 2]) + torchrun("n01", {0: -6, 1: -6}) + torchrun("n02", {2: -6, 3: -15})
    assert gist(why(output)) == ("hung", "rank_stalled", [3], ["n02"])


@pytest.mark.parametrize("silent", [0, 13, 31])
@pytest.mark.parametrize("says_where", [True, False])
def test_the_one_rank_that_did_not_time_out_is_the_cause(why, silent, says_where):
    output = started(nodes(1, 4)) * says_where + timed_out(set(range(32)) - {silent})
    answer = why(output, on(1, 4))
    assert gist(answer) == ("hung", "rank_stalled", [silent], [nodes(1, 4)[silent // 8]])
    assert ("in order" in answer["cause"]["summary"]) != says_where
    assert answer["lost_usd"] > 0


@pytest.mark.parametrize("waiting", [range(32), [0, 1, 3], set(range(32)) - {3, 20}])
def test_no_rank_is_blamed_if_all_waited_or_few_lines_were_kept_or_several_nodes_were_silent(why, waiting):
    assert gist(why(timed_out(waiting), on(1, 4))) == ("hung", "collective_timeout", [], [])


def test_a_node_that_printed_nothing_is_the_cause(why):
    output = raised(0, TIMED_OUT) + torchrun("n01", {0: 1, 1: -15}) + raised(2, TIMED_OUT) + raised(3, LOST)
    output += torchrun("n02", {2: 1, 3: 1})
    assert gist(why(output, on(1, 3))) == ("hung", "rank_stalled", [4, 5], ["n03"])


def test_the_node_whose_port_failed_is_the_cause_and_not_those_that_lost_it(why):
    line = "{}:1:2 [0] net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 10.0.0.{}<1> with status=12 opcode=0 localGid ::ffff:10.0.0.{}\n"
    output = (
        line.format("n01", 3, 1)
        + line.format("n02", 3, 2)
        + line.format("n03", 1, 3)
        + line.format("n04", 3, 4)
    )
    answer = why(output, on(1, 4))
    assert (gist(answer), answer["cause"]["origin"]) == (
        ("crashed", "job_port_failed", [], ["n03"]),
        "hardware",
    )


def test_what_the_culprits_node_logged_is_the_cause(why):
    answer = why(timed_out(set(range(32)) - {10}, when=600), on(1, 4).xid("n02", 79, gpu=2))
    assert (gist(answer), answer["exclude"]) == (("hung", "gpu_off_bus", [10], ["n02"]), ["n02"])
    assert "Xid" in answer["evidence"][0]["text"]


def test_output_cannot_blame_a_node_that_the_job_was_not_on(why):
    answer = why(raised(None, ECC) + "srun: error: n09: task 0: Exited with exit code 1\n", on(1, 2))
    assert "n09" not in answer["cause"]["nodes"] + answer["exclude"]


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [("DUE TO TIME LIMIT ", "timed_out"), ("DUE TO PREEMPTION ", "preempted"), ("", "cancelled")],
)
def test_a_job_that_slurm_ended_has_no_culprit(why, reason, outcome):
    output = f"slurmstepd: error: *** JOB 7 ON n01 CANCELLED AT {at(0):%FT%T} {reason}***\n"
    answer = why(output + raised(1, LOST) + "srun: error: n01: task 0: Killed\n")
    assert (gist(answer), answer["incident"]) == ((outcome, "none", [], []), None)


def test_an_exception_that_the_job_survived_is_no_failure(why):
    steps = "".join(iteration(step, 2 * step) for step in range(1, 440))
    assert gist(why(raised(None, "KeyError: 'x'") + steps, on(1, 2))) == ("running", "none", [], [])


def test_of_two_attempts_in_one_file_the_later_is_explained(why):
    first = raised(3, ECC) + torchrun("n02", {2: -15, 3: 1})
    second = raised(1, "ZeroDivisionError: division by zero") + torchrun("n05", {0: -15, 1: 1}, when=600)
    assert gist(why(first + second)) == ("crashed", "job_exception", [1], ["n05"])


def test_a_file_for_each_rank_gives_the_rank(why):
    files = {"rank0.err": raised(None, LOST).encode(), "rank1.err": raised(None, "KeyError: 'x'").encode()}
    assert gist(why(files=files)) == ("crashed", "job_exception", [1], [])


def test_a_secret_in_an_exception_is_not_kept(why):
    assert "hunter2" not in json.dumps(why(raised(0, "ValueError: no access with token=hunter2")))


def test_waits_are_followed_past_a_rank_that_waits_in_another_group(why):
    ahead = [entry("a", 5), entry("0", 8, finished=False)]
    files = dumps(
        ahead, ahead, [entry("0", 7), entry("b", 5, finished=False)], [entry("b", 4), entry("0", 7)]
    )
    assert gist(why(files=files)) == ("hung", "rank_stalled", [3], [])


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


def test_a_file_that_names_no_job_is_the_asked_jobs_and_the_verdict_is_an_exit_status(heeler):
    Path("own.log").write_text(raised(None, "KeyError: 'x'"))
    Path("gpu.log").write_text(raised(None, ECC))
    results = [heeler("why", "7", name, "--retry") for name in ("own.log", "gpu.log")]
    assert [(one.returncode, one.stdout) for one in results] == [(3, ""), (0, "")]
    assert heeler("why", "7", "own.log").stdout.startswith("Job 7 crashed. The job raised KeyError: 'x'.")


def test_a_job_of_which_nothing_is_known_is_unknown(heeler):
    LogBuilder().job("8", nodes(1, 2)).write(Path("case"))
    result = heeler("why", "7", "case", "--json")
    assert (result.returncode, json.loads(result.stdout)["outcome"]) == (0, "unknown")


@pytest.mark.parametrize(("ended", "outcome"), [(1, "timed_out"), (600, "hung")])
def test_dumps_at_the_time_limit_show_a_hang_only_if_the_ranks_had_stood_still(why, ended, outcome):
    output = f"slurmstepd: error: *** JOB 7 ON n01 CANCELLED AT {at(ended):%FT%T} DUE TO TIME LIMIT ***\n"
    files = dumps(*[[entry("0", 9, finished=False)]] * 3, [entry("0", 8)])
    assert why(output, files=files)["outcome"] == outcome


def test_a_running_job_with_a_dead_gpu_gets_no_all_clear(why):
    assert gist(why(logs=on(1, 2).xid("n02", 79))) == ("running", "gpu_off_bus", [], ["n02"])


def test_a_traceback_in_a_nodes_own_log_is_no_jobs_and_hides_no_other_line():
    text = "Failed to initialize NVML: Driver/library version mismatch\n" + raised(None, "KeyError: 'x'")
    assert LogBuilder().add("nodes/n01/agent.log", text).incident().cause.kind == "driver_mismatch"


@pytest.mark.parametrize(
    "output",
    [
        "(VllmWorker rank=3 pid=9) ERROR 03-01 10:00:00 [executor.py:5] Traceback (most recent call last):\n"
        f"(VllmWorker rank=3 pid=9) ERROR 03-01 10:00:00 [executor.py:5] {ECC}\n"
        + raised(None, "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue."),
        f"[2026-03-01 10:00:00 TP3] Scheduler hit an exception: {raised(None, ECC)}"
        + "shutting down\n" * 500,
        f"[rank3]:[E301 10:00:00.0 ProcessGroupNCCL.cpp:1] [PG 1 Rank 0] NCCL watchdog thread terminated with exception: {ECC}\n",
    ],
    ids=["vllm", "sglang", "watchdog"],
)
def test_an_error_that_a_worker_or_a_watchdog_reports_is_its_ranks(why, output):
    assert gist(why(output)) == ("crashed", "job_memory_error", [3], [])


def test_a_number_within_a_group_is_not_taken_for_a_rank_that_waited(why):
    repeated = "  what():  [PG 7 Rank 2] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL()\n"
    assert why(timed_out(set(range(16)) - {2}) + repeated)["cause"]["ranks"] == [2]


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


def test_an_exception_that_torchrun_prints_as_a_healthy_job_ends_is_no_failure(why):
    output = (
        iteration(1000, 0)
        + "E0301 10:00:03.0 1 torch/distributed/elastic/agent/server/api.py:1] Error waiting on exit barrier.\n"
        + raised(None, "torch.distributed.DistNetworkError: Failed to recv, got 0 bytes.")
    )
    answer = why(output)
    assert (answer["outcome"], answer["incident"]) == ("unknown", None)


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


def test_the_culprits_gpu_is_named_where_nccl_has_said_it(why):
    answer = why(started(nodes(1, 2)) + raised(11, ECC) + timed_out([0]), on(1, 2))
    assert (answer["cause"]["nodes"], answer["cause"]["gpus"]) == (["n02"], ["0000:1b:00.0"])


def test_an_address_is_known_by_the_schedulers_record_of_its_node(why):
    logs = on(1, 3)
    logs.files["nodes.txt"] = logs.files["nodes.txt"].replace(
        "NodeName=n01", "NodeName=n01 NodeAddr=10.0.0.2"
    )
    assert gist(why(None, logs, ras([5, 5, 5, 5], dead=[4])))[2:] == ([4], ["n01"])

"""`heeler why` on what a job and its nodes have printed."""

import json
from pathlib import Path

import pytest

from tests.cli.why.conftest import gist, on
from tests.support.job_output import (
    ECC,
    LOST,
    TIMED_OUT,
    iteration,
    raised,
    started,
    timed_out,
    torchrun,
)
from tests.support.log_builder import LogBuilder, at, nodes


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


def test_an_exception_that_torchrun_prints_as_a_healthy_job_ends_is_no_failure(why):
    output = (
        iteration(1000, 0)
        + "E0301 10:00:03.0 1 torch/distributed/elastic/agent/server/api.py:1] Error waiting on exit barrier.\n"
        + raised(None, "torch.distributed.DistNetworkError: Failed to recv, got 0 bytes.")
    )
    answer = why(output)
    assert (answer["outcome"], answer["incident"]) == ("unknown", None)


def test_the_culprits_gpu_is_named_where_nccl_has_said_it(why):
    answer = why(started(nodes(1, 2)) + raised(11, ECC) + timed_out([0]), on(1, 2))
    assert (answer["cause"]["nodes"], answer["cause"]["gpus"]) == (["n02"], ["0000:1b:00.0"])

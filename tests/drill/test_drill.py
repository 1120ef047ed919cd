"""The short form of `make drill`. It times nothing."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drill.jobs import PYTORCH
from tests.support.needs import need

pytestmark = pytest.mark.slurm


def drill(*arguments):
    need(shutil.which("slurmctld") and os.geteuid() == 0, "needs root, and Slurm")
    need((PYTORCH / "torchrun").exists(), "needs PyTorch: run `make pytorch` once, with micromamba")
    command = [sys.executable, "-m", "tests.drill", *arguments]
    printed = subprocess.run(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True
    ).stdout
    return list(map(json.loads, printed.splitlines()))


def test_real_jobs_faults_are_put_on_the_right_rank_and_a_real_hang_is_restarted_elsewhere():
    *runs, restarted, _ = drill("--rounds", "1", "--faults", "kill", "exception", "--no-link")
    assert [(run["right"], run["right_verdict"], run["drains"]) for run in runs] == [(True, True, False)] * 2
    assert restarted["said"] == ["hung", [3], ["gpu2"]]
    assert (restarted["ended"], restarted["each_step_ran_once"]) == (["COMPLETED", "1 gpu[1,3]"], True)
    assert (restarted["incident"], restarted["tested"]) == ("hung_on_node", ["diagnosed-gpu2"])


def test_paired_tests_find_the_node_whose_link_is_broken():
    found, _ = drill("--rounds", "0", "--no-restart")
    assert (found["said"], found["drained"]) == (["failed_paired_test", ["gpu3"]], ["gpu3"])

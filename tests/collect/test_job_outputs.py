import json
import os
import time
from pathlib import Path

import pytest

from heeler.sources.slurm.output_paths import output_path
from tests.collect.rig import Rig, append
from tests.support.job_output import iteration, raised

SETTINGS = '[slurm]\njobs_command = ["cat", "jobs.json"]\nnodes_command = ["cat", "nodes.json"]\n'


def listing(state="RUNNING", **fields):
    job = {"job_id": 7, "job_state": [state], "nodes": "n1", "start_time": int(time.time()) - 60}
    job |= {"user_id": os.getuid(), "current_working_directory": str(Path.cwd()), **fields}
    Path("jobs.json").write_text(json.dumps({"meta": {}, "jobs": [job]}))
    Path("nodes.json").write_text(json.dumps({"meta": {}, "nodes": [{"name": "n1", "state": "IDLE"}]}))


def kinds(rig):
    return sorted(fact.type for fact in rig.poll("step", "followed", "rank_event", "message"))


def test_each_line_is_read_once_through_a_restart_and_until_just_after_the_jobs_end():
    listing()
    append("slurm-7.out", iteration(1, 0) + "[rank0]: KeyErr")
    with Rig(SETTINGS) as rig:
        assert (kinds(rig), kinds(rig)) == (["followed", "step"], ["followed"])
    with Rig(SETTINGS) as rig:
        assert kinds(rig) == ["followed"]
        listing("FAILED")
        append("slurm-7.out", "or: 'x'\n")
        assert kinds(rig) == ["rank_event"]


def test_a_file_that_a_requeue_has_written_anew_is_read_from_its_start():
    listing()
    append("slurm-7.out", iteration(1, 0))
    with Rig(SETTINGS) as rig:
        rig.poll()
        Path("slurm-7.out").write_text(iteration(5, 9) + iteration(6, 11))
        assert [step.step for step in rig.poll("step")] == [5, 6]


def test_a_file_that_is_not_the_users_own_or_not_a_regular_one_is_not_read():
    append("theirs", raised(0, "KeyError: 'x'"))
    os.mkfifo("pipe")
    for fields in ({"standard_output": "theirs", "user_id": os.getuid() + 1}, {"standard_output": "pipe"}):
        listing(**fields)
        with Rig(SETTINGS) as rig:
            assert kinds(rig) == []


def test_a_job_cannot_pass_for_its_nodes_kernel():
    listing()
    append(
        "slurm-7.out",
        "Mar  1 10:00:00 n1 kernel: NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus\n",
    )
    with Rig(SETTINGS) as rig:
        assert (kinds(rig), rig.letters) == ([], [])


@pytest.mark.parametrize(
    ("pattern", "path"),
    [("%x-%6j.%%", "/w/fit-000007.%"), ("/logs/%u/%j", "/logs/ann/7"), ("a\\%j", "/w/a%j")],
)
def test_slurms_patterns_are_filled_in(pattern, path):
    assert output_path(pattern, "/w", {"j": "7", "x": "fit", "u": "ann"}) == path

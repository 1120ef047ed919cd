"""Input on which a careless pattern or loop takes hours. The cap on CPU time is what fails it."""

import gzip

import pytest

from tests.fuzz import capped


def long(piece, size=1_000_000):
    return piece * (size // len(piece))


KERNEL = "[ 1.0] NVRM: GPU at rest\n"
# The format that it must be taken for, and its text.
SLOW = {
    "blank lines": (None, "a" + long("\n")),
    "reports": (None, "a\n{" + long('"type":"step"') + "\n"),
    "unstamped lines": ("kernel", KERNEL + long("DMI: \n", 200_000)),
    "boots": ("kernel", KERNEL + long("Linux version 6\n", 30_000) + long("[ ")),
    "rules": ("nvidia-bug-report", "Start of NVIDIA bug report log file\n" + long("_" * 20 + "\n" + "a\n" * 10, 200_000)),
    "commands": ("nvidia-bug-report", "Start of NVIDIA bug report log file\n" + "_" * 20 + "\n" + long("lspci")),
    "links": ("lspci", "1b:00.0 3D controller: NVIDIA\n\t" + long("LnkCap: Speed 8GT/s ")),
    "cells": ("dcgmi", "| Diagnostic | Result |\n|" + long(" ") + "a"),
    "switches": ("fabric-manager", "[Mar 01 2026 10:00:00] [ERROR] [tid 1] " + long("NVSwitch fatal error 1 ")),
    "ranks": ("nccl-tests", "# nThread 1 nGpus 1\n" + long("# Rank 1 ")),
    "rows": ("nccl-tests", "# nThread 1 nGpus 1\n1 1 float" + long(" ") + "!"),
    "events": ("ipmi-sel", "1 | 03/01/2026 | 10:00:00 | a | " + long("OS Boot ")),
    "gres": ("slurm-json", '{"meta": {}, "jobs": [{"job_id": 1, "job_state": "RUNNING", "nodes": "a", "start_time": 9, "gres_detail": ["' + long("gpu ") + '"]}]}'),
    "nics": ("inventory", "node,nic,switch\n" + "".join(f"a,{number},s\n" for number in range(15_000))),
    "members": (None, long(gzip.compress(b""), 2_000_000)),
}  # fmt: skip


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    return capped.triage(tmp_path_factory.mktemp("slow"), {name: text for name, (_, text) in SLOW.items()})


@pytest.mark.parametrize("name", SLOW)
def test_it_reaches_its_reader_and_is_soon_read(said, name):
    assert said[name]["format"] == SLOW[name][0]

"""Inject a fault into a real job, let it fail, and ask `heeler why` about its files."""

import json
import subprocess
import sys
from random import Random

from tests.daemons.slurm import NODES
from tests.drill import jobs

FAULTS = (
    "hang",
    "kill",
    "segfault",
    "exception",
    "full-disk",
    "mismatch",
    "frozen-node",
    "slow-rank",
    "none",
)
OWN = ("exception", "full-disk", "mismatch")
HEALTHY = ("slow-rank", "none")


def run(slurm, folder, fault, seed):
    """What was injected, and what Heeler said. One run in three leaves no dumps."""
    random = Random(seed)
    rank, step = random.randrange(len(NODES) * jobs.RANKS_PER_NODE), random.randint(3, 9)
    labelled, dumps = random.random() < 0.5, random.random() < 2 / 3 or fault == "mismatch"
    arguments = ["--fault", fault, "--rank", rank, "--at", step, *["--dumps"] * dumps]
    job = jobs.submit(slurm, folder, len(NODES), arguments, labelled)
    jobs.wait_for_its_end(slurm, job)
    (folder / "checkpoint").unlink(missing_ok=True)
    (folder / "scontrol.txt").write_text(slurm("scontrol", "show", "job", job) + "\n")
    return judged(folder, job, fault, rank) | {"seed": seed, "labelled": labelled, "dumps": dumps}


def judged(folder, job, fault, rank):
    why = _heeler("why", job, folder)
    pair = [rank - rank % jobs.RANKS_PER_NODE, rank - rank % jobs.RANKS_PER_NODE + 1]
    # A frozen node stops both its ranks, and of two ranks that disagree either may be the wrong one.
    culprits = [] if fault == "none" else pair if fault in ("frozen-node", "mismatch") else [rank]
    nodes = [NODES[rank // jobs.RANKS_PER_NODE]] if culprits else []
    return {
        "fault": fault,
        "rank": rank,
        "said": [why["outcome"], why["cause"]["kind"], why["cause"]["ranks"], why["cause"]["nodes"]],
        "right": (why["cause"]["ranks"], why["cause"]["nodes"]) == (culprits, nodes),
        "right_verdict": why["retry"] == (fault not in OWN),
        "blames_healthy": fault in HEALTHY and why["outcome"] != "completed",
        "drains": any(one["decision"]["nodes"] for one in _heeler("triage", folder)["incidents"]),
    }


def _heeler(*arguments):
    command = [sys.executable, "-m", "heeler", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

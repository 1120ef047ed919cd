"""Hang a real job under a running Heeler in `auto`, and see it found, moved and finished."""

import json
import os
import re
import sys
import time
from pathlib import Path

from tests.drill import jobs
from tests.plans.site import acting
from tests.support.needs import until

_HANGS_AT = 13
# A real diagnosis outlasts the job's restart.
_DIAGNOSIS = "touch diagnosed-{node}; until squeue -h -t running | grep -q .; do sleep 1; done"


def run(slurm, folder):
    """Heeler has its default timings. The job has 2-second steps and a 10-minute timeout."""
    os.environ["SLURM_CONF"] = slurm.environment["SLURM_CONF"]
    stacks = [
        "srun",
        "--jobid={job}",
        "--overlap",
        "--gres=none",
        sys.executable,
        "-m",
        "heeler",
        "probe",
        "stacks",
    ]
    probe = json.dumps([*stacks, "{job}", f"--py-spy={jobs.PYTORCH}/py-spy"])
    settings = (
        "[collect.slurm]\n[act.slurm]\n"
        f'[[act.commands.probes]]\nname = "stacks"\nrun = {probe}\n'
        f"[act.commands.diagnose]\nrun = {json.dumps(['sh', '-c', _DIAGNOSIS])}\n"
        '[[act.commands.ladder]]\nname = "burn"\nrun = ["true"]\n'
    )
    arguments = [
        "--fault",
        "hang",
        "--rank",
        3,
        "--at",
        _HANGS_AT,
        "--steps",
        15,
        "--seconds",
        2,
        "--timeout",
        600,
    ]
    options = ["--comment=heeler: restart_if_hung=yes", "--open-mode=append"]
    job = jobs.submit(slurm, folder, 2, arguments, options=options)
    until(lambda: slurm.job(job, "State") == "RUNNING")
    with acting(settings) as site:
        checkpoint = folder / "checkpoint"
        until(lambda: checkpoint.exists() and checkpoint.read_text() == str(_HANGS_AT - 1))
        hung_at = checkpoint.stat().st_mtime
        until(site.service.incidents)
        found_after = time.time() - hung_at
        until(lambda: ("move_job", "gpu2") in site.effects("done"))
        why = site.service.http.get(f"/v1/jobs/{job}").json()
        state = jobs.wait_for_its_end(slurm, job)
        incident = site.incident(status="resolved")
        tasks = [kind for kind, _ in site.effects("done")]
    steps = re.findall(r"iteration (\d+)/", (folder / f"slurm-{job}.out").read_text())
    return {
        "found_after": round(found_after),
        "said": [why["outcome"], why["cause"]["ranks"], why["cause"]["nodes"]],
        "incident": incident["cause"]["kind"],
        "tasks": tasks,
        "tested": sorted(path.name for path in Path().glob("diagnosed-*")),
        "ended": [state, slurm.job(job, "RestartCnt NodeList")],
        "each_step_ran_once": steps == [str(step) for step in range(1, 16)],
    }

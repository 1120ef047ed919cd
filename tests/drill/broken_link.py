"""Cut one node's link under a real job and a running Heeler in `auto`, and see paired tests find the node."""

import json
import os
import subprocess
from pathlib import Path

from tests.drill import jobs
from tests.plans.site import acting
from tests.support.needs import until

NODES = ("gpu1", "gpu2", "gpu3", "gpu4")
_EXCHANGE = """
import os, socket, sys, time
if os.environ["SLURMD_NODENAME"] == sys.argv[1]:
    with socket.create_server((f"10.9.0.{sys.argv[1][-1]}", 2000)) as server:
        server.settimeout(15)
        sys.exit(server.accept()[0].close())
for _ in range(15):
    try:
        sys.exit(socket.create_connection((f"10.9.0.{sys.argv[1][-1]}", 2000), 0.5).close())
    except OSError:
        time.sleep(0.5)
sys.exit(1)
"""


def cable():
    """Give each node a network namespace, with one link to a bridge."""
    script = "mkdir -p /run/netns; mount -t tmpfs none /run/netns; ip link add leaf up type bridge\n"
    for number, node in enumerate(NODES, 1):
        script += (
            f"ip netns add {node}; ip link add to-{node} up master leaf type veth peer rail netns {node}\n"
            f"ip -n {node} addr add 10.9.0.{number}/24 dev rail\n"
            f"ip -n {node} link set rail up; ip -n {node} link set lo up\n"
        )
    subprocess.run(["sh", "-ec", script], check=True)


def run(slurm, folder, broken="gpu3"):
    os.environ["SLURM_CONF"] = slurm.environment["SLURM_CONF"]
    cable()
    Path("pair.py").write_text(_EXCHANGE)
    on_each = f"exec {jobs.IN_ITS_NETWORK} {jobs.PYTORCH}/python pair.py {{node}}"
    test = ["srun", "--immediate=10", "--exclusive", "-N2", "-w", "{node},{peer}", "sh", "-c", on_each]
    settings = (
        f'[collect.slurm]\nevery = "3s"\n[act.slurm]\n[act.commands.test_pairs]\nrun = {json.dumps(test)}\n'
        'timeout = "1m"\n[act.commands.diagnose]\nrun = ["false"]\n'
    )
    arguments = ["--steps", 10_000, "--seconds", 0.2, "--timeout", 10]
    job = jobs.submit(slurm, folder, len(NODES), arguments, options=["--gres=gpu:8"], cabled=True)
    with acting(settings) as site:
        # The job must not end before the collector has begun to follow its output.
        until(lambda: site.service.http.get(f"/v1/jobs/{job}/page").json().get("steps"), 300)
        subprocess.run(["ip", "link", "set", f"to-{broken}", "down"], check=True)
        jobs.wait_for_its_end(slurm, job)
        until(lambda: [one for one in site.effects("done") if one[0] == "contain"], 180)
        tests = [one["detail"] for one in site.outcomes("effect") if one["kind"] == "test_pairs"]
        why = site.service.http.get(f"/v1/jobs/{job}").json()
        drained = [node for kind, node in site.effects("done") if kind == "contain"]
    return {
        "tests": list(filter(None, tests)),
        "said": [why["cause"]["kind"], why["exclude"]],
        "drained": drained,
    }

"""The Slurm readers against a real controller on loopback, whose GPUs are links to /dev/null."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.needs import need, until
from tests.scene import facts, read
from tools.kafka import free_ports

pytestmark = pytest.mark.slurm

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.sock
StateSaveLocation={home}
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
PlugStackConfig=/dev/null
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=2
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=1000 Gres=gpu:h100:8
NodeName=gpu1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=gpu2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]}
NodeName=gpu3 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[3]} Features=spare
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@pytest.fixture(scope="module")
def slurm():
    programs = all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch")))
    need(
        programs and os.geteuid() == 0,
        "needs root, and Slurm: apt-get install slurmctld slurmd slurm-client munge",
    )
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # short enough for a socket's path
        environment = {**os.environ, "SLURM_CONF": str(home / "slurm.conf"), "TZ": "UTC"}

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command, env=environment))
            stack.callback(daemon.terminate)

        def run(*command):
            return subprocess.run(
                command, env=environment, cwd=home, capture_output=True, text=True, check=False
            ).stdout

        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home, ports=free_ports(4)))
        (home / "gres.conf").write_text(f"Name=gpu Type=h100 File={home}/device[0-7]\n")
        for number in range(8):
            (home / f"device{number}").symlink_to("/dev/null")
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        files = (f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed"))
        start("munged", "--foreground", "--force", f"--socket={home}/munge.sock", *files)
        until((home / "munge.sock").exists)
        start("slurmctld", "-D", "-c")
        for node in ("gpu1", "gpu2", "gpu3"):
            (home / node).mkdir()
            start("slurmd", "-D", "-N", node)
        until(lambda: run("sinfo", "-h", "-o", "%D %T").strip() == "3 idle")
        comment = "--comment=heeler: kind=training checkpoint_every=30m restart=30m"
        run(
            "sbatch",
            "-w",
            "gpu[1-2]",
            "--gres=gpu:8",
            "-t",
            "120",
            "-J",
            "a NodeList=gpu3",
            comment,
            "--wrap",
            "sleep 600",
        )
        stack.callback(until, lambda: not run("squeue", "-h"))
        stack.callback(run, "scancel", "1")
        until(lambda: run("squeue", "-h", "-o", "%T").strip() == "RUNNING")
        yield run


@pytest.mark.parametrize(
    ("jobs", "nodes"),
    [
        ("scontrol show job", "scontrol show node"),
        ("scontrol -d -o show job", "scontrol -o show node"),
        ("squeue --json", "sinfo --json"),
    ],
)
def test_what_slurm_prints_gives_the_job_its_price_and_its_spare(slurm, heeler, jobs, nodes):
    Path("jobs").write_text(slurm(*jobs.split()))
    Path("nodes").write_text(slurm(*nodes.split()))
    Path("dmesg").write_text(
        f"{datetime.now(UTC).isoformat()} gpu2 kernel: NVRM: Xid (PCI:0000:1b:00): 79, gone\n"
    )
    result = json.loads(heeler("triage", "jobs", "nodes", "dmesg", "--json").stdout)
    (incident,) = result["incidents"]
    assert [(entry["problem"], entry["skipped"]) for entry in result["inputs"]] == [(None, 0)] * 3
    assert incident["blast_radius"] == {"gpus": 16, "nodes": ["gpu1", "gpu2"], "jobs": ["1"], "node_count": 2}
    assert (incident["decision"]["nodes"], incident["decision"]["spares"]) == (["gpu2"], ["gpu3"])
    if jobs != "scontrol show job":  # only the details say which GPUs
        (job,) = json.loads(heeler("topology", "show", "jobs", "--json").stdout)["jobs"]
        assert job["holds"] == {"gpu[1-2]": list(range(8))}
    assert incident["decision"]["options"][0]["scheduler_usd"] == 16 * 3 * 0.5


def test_a_drains_reason_and_a_jobs_tenant_are_the_same_in_every_form(slurm):
    slurm("scontrol", "update", "nodename=gpu1", "state=drain", "reason=NHC: [ib0] down\nState=IDLE")
    slurm("scontrol", "update", "nodename=gpu1", "comment=Reason=no", "extra=x")
    try:
        for command in ("scontrol show node", "scontrol -o show node", "sinfo --json"):
            closed = [node.closed for node in facts(read(slurm(*command.split())))]
            assert closed == ["NHC: [ib0] down State=IDLE", None, None]
    finally:
        slurm("scontrol", "update", "nodename=gpu1", "state=resume")
    for command in ("scontrol show job", "scontrol -o show job", "squeue --json"):
        assert [job.tenant for job in facts(read(slurm(*command.split())))] == ["root"]

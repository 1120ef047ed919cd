"""A real Slurm controller and three nodes on loopback, whose GPUs are links to /dev/null.

It is the release that is installed, or 24.11 from the Debian 13 root that `make slurm` makes.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.needs import need, until
from tools.kafka import free_ports

NODES = ("gpu1", "gpu2", "gpu3")
DEBIAN_13 = Path(__file__).parents[2] / ".tools/debian-13"
PROGRAMS = ("slurmctld", "slurmd", "sbatch", "scancel", "scontrol", "sinfo", "squeue")
on_each_release = pytest.mark.parametrize("slurm_daemons", ["installed", "24.11"], indirect=True)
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
RebootProgram=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=2
GresTypes=gpu
NodeName=DEFAULT CPUs=1 RealMemory=1000 Gres=gpu:h100:8
{nodes}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def __init__(self, home, stack, root=None, nodes=NODES):
        self.home, self._stack, self._daemons, self.nodes = home, stack, {}, nodes
        self.environment = {**os.environ, "SLURM_CONF": str(home / "slurm.conf"), "TZ": "UTC"}
        self.environment["PATH"] = f"{home}/bin{os.pathsep}{os.environ['PATH']}"
        self.settings = f'[act.slurm]\nprefix = ["env", "SLURM_CONF={home}/slurm.conf"]\n'
        if root:
            _wrap_programs(root, home / "bin")
        self._booted = set()
        ports = free_ports(1 + len(nodes))
        listed = "\n".join(
            f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port}"
            for node, port in zip(nodes, ports[1:], strict=True)
        )
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(home=home, ports=ports, nodes=f"{listed} Features=spare")
        )
        (home / "cgroup.conf").write_text("CgroupPlugin=disabled\n" if root else "")
        self._fit_gpus(8)
        for number in range(8):
            (home / f"device{number}").symlink_to("/dev/null")
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        files = (f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed"))
        self._start("munge", "munged", "--foreground", "--force", f"--socket={home}/munge.sock", *files)
        until((home / "munge.sock").exists)
        self._start("controller", "slurmctld", "-D", "-c")
        for node in nodes:
            (home / node).mkdir()
            self._start(node, "slurmd", "-D", "-N", node)
        self._wait_until_idle()

    def __call__(self, *command):
        done = subprocess.run(
            command, env=self.environment, cwd=self.home, capture_output=True, text=True, check=False
        )
        return done.stdout.strip()

    def update(self, node, *changes):
        self("scontrol", "update", f"nodename={node}", *changes)

    def show(self, node, format):
        return self("sinfo", "-h", "-N", "-n", node, "-o", format)

    def nodes_json(self):
        """As the collector asks for them."""
        is_old = "22.05" in self("sinfo", "--version")
        return self("sinfo", "--json") if is_old else self("scontrol", "--json", "show", "nodes")

    def job(self, id, fields):
        return self(
            "squeue", "-h", "-t", "all", "-j", id, "-O", ",".join(f"{name}: " for name in fields.split())
        )

    def submit(self, *options, script="sleep 600"):
        """The id of a running job, and when it started."""
        id = self("sbatch", "--parsable", "--gres=gpu:8", *options, "--wrap", script)
        until(lambda: "RUNNING" in self.job(id, "State") and "PENDING" not in self.job(id, "State"))
        return id, datetime.fromisoformat(self.job(id, "StartTime").split()[0]).replace(tzinfo=UTC)

    def boot(self, node, gpus=8):
        """With -b, slurmd says that its machine has just started."""
        self._booted.add(node)
        self._fit_gpus(gpus)
        self._start(node, "slurmd", "-D", "-b", "-N", node)

    def empty(self):
        self("scancel", "--me")
        until(lambda: not self("squeue", "-h"))

    def restore(self):
        """Undo whatever a test has done."""
        self.empty()
        for line in self("scontrol", "--oneliner", "show", "reservation").splitlines():
            self("scontrol", "delete", line.split()[0])
        self._fit_gpus(8)
        while self._booted:
            node = self._booted.pop()
            booted = self("scontrol", "show", "node", node).partition("BootTime=")[2][:19]
            self._start(node, "slurmd", "-D", "-N", node)
            until(lambda: f"BootTime={booted}" not in self("scontrol", "show", "node", node))  # noqa: B023
        for node in NODES:
            features = "spare" * (node == "gpu3")
            self.update(node, "state=resume")
            self.update(node, "activefeatures=", "weight=1")
            self.update(node, f"availablefeatures={features}", f"activefeatures={features}")
        self._wait_until_idle()

    def _fit_gpus(self, count):
        """Each slurmd that starts from now on finds this many."""
        (self.home / "gres.conf").write_text(f"Name=gpu Type=h100 File={self.home}/device[0-{count - 1}]\n")

    def _wait_until_idle(self):
        until(lambda: self("sinfo", "-h", "-o", "%D %T") == f"{len(self.nodes)} idle")

    def _start(self, name, *command):
        if former := self._daemons.get(name):
            former.terminate()
            former.wait()
        with (self.home / f"{name}.log").open("a") as log:
            daemon = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        self._daemons[name] = daemon
        if not former:
            self._stack.callback(lambda: (self._daemons[name].terminate(), self._daemons[name].wait()))


def _wrap_programs(root, folder):
    """Each program sees the root's /usr, since slurmd finds slurmstepd and its plugins by fixed paths."""
    folder.mkdir()
    inside = shlex.quote('mount --no-mtab --bind "$0" /usr && PATH=/usr/sbin:/usr/bin exec "$@"')
    for name in PROGRAMS:
        command = f'unshare --mount sh -c {inside} {shlex.quote(str(root / "usr"))} {name} "$@"'
        (folder / name).write_text(f"#!/bin/sh\nexec {command}\n")
        (folder / name).chmod(0o755)


@contextmanager
def started(release="installed", nodes=NODES):
    programs = all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch")))
    need(
        programs and os.geteuid() == 0,
        "needs root, and Slurm: apt-get install slurmctld slurmd slurm-client munge",
    )
    root = DEBIAN_13 if release == "24.11" else None
    need(not root or root.exists(), "needs Slurm 24.11: run `make slurm` once, as root and with debootstrap")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # short enough for a socket's path
        slurm = Slurm(home, stack, root, nodes)
        stack.callback(slurm.empty)
        yield slurm

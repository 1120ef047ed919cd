"""A real lldpd at each end of a veth pair, in two network namespaces that reach nothing else."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.collect.rig import Rig, running
from tests.support.needs import need, until


@pytest.fixture
def link():
    """Yields the command that runs a program on the node, and the node's lldpd's socket."""
    programs = all(map(shutil.which, ("lldpd", "ip", "ethtool", "nsenter")))
    need(programs and os.geteuid() == 0, "needs root, and lldpd: apt-get install lldpd ethtool iproute2")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        holders = [
            stack.enter_context(running("unshare", "--net", "--pid", "--kill-child", "sleep", "600"))
            for _ in range(2)
        ]
        until(lambda: all(Path(f"/proc/{one.pid}/task/{one.pid}/children").read_text() for one in holders))
        firsts = [Path(f"/proc/{one.pid}/task/{one.pid}/children").read_text().strip() for one in holders]
        node, switch = (["nsenter", "--net", "--pid", f"--target={pid}"] for pid in firsts)
        subprocess.run(["nsenter", "--net", f"--target={firsts[0]}", "ip", "link", "add", "ens1", "up", "type", "veth", "peer", "swp7", "netns", firsts[1]], check=True)  # fmt: skip
        subprocess.run([*switch, "ip", "link", "set", "swp7", "up"], check=True)
        for name, inside in (("gpu1", node), ("leaf-r1", switch)):
            (folder / name).write_text(f"configure system hostname {name}\nconfigure lldp tx-interval 1\n")
            stack.enter_context(
                running(*inside, "lldpd", "-d", "-u", folder / f"{name}.sock", "-O", folder / name)
            )
        yield node, folder / "gpu1.sock"


def test_a_real_lldpds_neighbour_and_a_real_ethtools_counters_are_read(link):
    node, socket = link
    until(socket.exists)
    settings = f'[ethernet]\ninterfaces = ["ens1"]\nethtool_command = {json.dumps([*node, "ethtool"])}\nlldp_command = ["lldpctl", "-u", "{socket}"]\n'
    with Rig(settings) as rig:
        until(
            lambda: (
                [(one.interface, one.name) for one in rig.poll("neighbours")[0].neighbours]
                == [("ens1", "leaf-r1")]
            )
        )
        assert [one.component.id for one in rig.poll("counters")] == ["ens1"]
        subprocess.run([*node, "ip", "link", "set", "ens1", "down"], check=True)
        until(lambda: rig.poll("neighbours")[0].neighbours == ())

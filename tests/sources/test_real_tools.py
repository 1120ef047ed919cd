"""The real lspci, lstopo and ibnetdiscover, on a made-up PCI tree and a simulated fabric."""

import json
import os
import re
import shutil
import struct
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from tests.support.needs import need, until

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
ROOT_PORT, UPSTREAM, DOWNSTREAM, ENDPOINT = 4, 5, 6, 0  # as the PCI Express capability numbers them

# Path, class, vendor, kind of port, the buses below it, and the width that its link runs at.
TREE = [
    ("00:01.0", 0x0604, 0x8086, ROOT_PORT, (1, 5), 8),
    ("00:01.0/01:00.0", 0x0604, 0x1000, UPSTREAM, (2, 5), 8),
    ("00:01.0/01:00.0/02:00.0", 0x0604, 0x1000, DOWNSTREAM, (3, 3), 16),
    ("00:01.0/01:00.0/02:00.0/03:00.0", 0x0302, 0x10DE, ENDPOINT, None, 16),
    ("00:01.0/01:00.0/02:01.0", 0x0604, 0x1000, DOWNSTREAM, (4, 4), 16),
    ("00:01.0/01:00.0/02:01.0/04:00.0", 0x0207, 0x15B3, ENDPOINT, None, 16),
    ("00:01.0/01:00.0/02:02.0", 0x0604, 0x1000, DOWNSTREAM, (5, 5), 2),
    ("00:01.0/01:00.0/02:02.0/05:00.0", 0x0108, 0x144D, ENDPOINT, None, 2),
]
EXPECTED = [
    ("0000:00:01.0", "root_port", None),
    ("0000:01:00.0", "pcie_switch", "0000:00:01.0"),
    ("0000:03:00.0", "gpu", "0000:01:00.0"),
    ("0000:04:00.0", "nic", "0000:01:00.0"),
]


def run(*command, package, **environment):
    need(shutil.which(command[0], path=PATH), f"needs {command[0]}: apt-get install {package}")
    environment = {**os.environ, "PATH": PATH, **environment}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=60, check=True
    ).stdout


def configuration(bus, code, vendor, port, buses, width):
    """The first 256 bytes of a function's configuration space, for a link that can do 32 GT/s x16."""
    space = bytearray(256)
    struct.pack_into("<HHHHHH", space, 0, vendor, 0x2330, 6, 0x10, 0, code)
    space[0x34] = 0x40
    if buses:
        space[0x0E] = 1
        space[0x18:0x1B] = bytes([bus, *buses])
    struct.pack_into("<BBH8xI2xH", space, 0x40, 0x10, 0, 2 | port << 4, 5 | 16 << 4, 5 | width << 4)
    return space


@pytest.fixture
def sysfs(tmp_path):
    links = tmp_path / "root/sys/bus/pci/devices"
    links.mkdir(parents=True)
    for path, code, vendor, port, buses, width in TREE:
        relative = Path("devices/pci0000:00", *(f"0000:{part}" for part in path.split("/")))
        folder = tmp_path / "root/sys" / relative
        folder.mkdir(parents=True)
        (links / folder.name).symlink_to(Path("../../..", relative))
        (folder / "config").write_bytes(
            configuration(int(folder.name[5:7], 16), code, vendor, port, buses, width)
        )
        values = {
            "class": f"0x{code:04x}00", "vendor": f"0x{vendor:04x}", "device": "0x2330", "numa_node": 0, "irq": 0, "resource": "0x0 0x0 0x0",
            "current_link_speed": "32.0 GT/s PCIe", "max_link_speed": "32.0 GT/s PCIe", "current_link_width": width, "max_link_width": 16,
        }  # fmt: skip
        for name, value in values.items():
            (folder / name).write_text(f"{value}\n")
    return tmp_path / "root"


def devices(heeler, path):
    (machine,) = json.loads(heeler("topology", "show", path, "--json").stdout)["machine_types"]
    return [(device["id"], device["kind"], device["parent"]) for device in machine["devices"]]


def causes(heeler, *paths):
    incidents = json.loads(heeler("triage", *paths, "--json").stdout)["incidents"]
    return [(incident["cause"]["kind"], incident["cause"]["component"]["id"]) for incident in incidents]


@pytest.mark.parametrize("flags", ["-vvv", "-Dnnvv", "-nvv"])
def test_lspci_gives_the_tree_and_the_narrow_uplink_and_excuses_the_disk(heeler, sysfs, flags):
    Path("out").write_text(
        run("lspci", "-Alinux-sysfs", f"-Osysfs.path={sysfs}/sys/bus/pci", flags, package="pciutils")
    )
    assert (devices(heeler, "out"), causes(heeler, "out")) == (
        EXPECTED,
        [("pcie_link_degraded", "0000:01:00.0")],
    )


def test_sysfs_says_the_same_as_a_folder_and_as_the_manual_lists_it(heeler, sysfs):
    manual = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
    loop = re.search(r"^for d in .*?^done.*?$", manual, re.DOTALL | re.MULTILINE)[0]
    run("bash", "-c", loop.replace("/sys/", f"{sysfs}/sys/") + "; true", package="bash")
    for path in ("sysfs.txt", sysfs / "sys/bus/pci/devices", sysfs / "sys/devices"):
        assert (devices(heeler, path), causes(heeler, path)) == (
            EXPECTED,
            [("pcie_link_degraded", "0000:01:00.0")],
        )


def test_lstopo_gives_the_same_tree(heeler, sysfs):
    cpu = sysfs / "sys/devices/system/cpu/cpu0/topology"
    cpu.mkdir(parents=True)
    (sysfs / "proc").mkdir()
    for name in ("core_cpus", "package_cpus", "thread_siblings", "core_siblings"):
        (cpu / name).write_text("1\n")
    Path("out").write_text(run("lstopo-no-graphics", "-i", str(sysfs), "--of", "xml", package="hwloc-nox"))
    assert devices(heeler, "out") == EXPECTED


def survey(uplinks):
    """Two hosts on each of two leaves, under two spines. ibsim listens on a local socket only."""
    need(shutil.which("ibsim", path=PATH), "needs ibsim: apt-get install ibsim-utils infiniband-diags")
    records = [
        f'Hca 1 "gpu{host} mlx5_{rail}"\n[1] "leaf{rail}"[{host}]\n' for host in (1, 2) for rail in (0, 1)
    ]
    for leaf in (0, 1):
        ports = [f'[{host}] "gpu{host} mlx5_{leaf}"[1]\n' for host in (1, 2)]
        ports += [f'[{5 + spine}] "spine{spine}"[{1 + leaf}]\n' for own, spine in uplinks if own == leaf]
        records.append(f'Switch 8 "leaf{leaf}"\n' + "".join(ports))
    for spine in (0, 1):
        ports = [f'[{1 + leaf}] "leaf{leaf}"[{5 + spine}]\n' for leaf, own in uplinks if own == spine]
        records.append(f'Switch 8 "spine{spine}"\n' + "".join(ports))
    Path("net").write_text("\n".join(records))
    socket = f"heeler{uuid.uuid4().hex[:8]}"
    environment = {"PATH": PATH, "IBSIM_SOCKNAME": socket}
    with subprocess.Popen(
        ["ibsim", "-s", "-n", "net"], env=environment, stdout=subprocess.DEVNULL
    ) as simulator:
        try:
            until(lambda: socket in Path("/proc/net/unix").read_text())
            return run(
                "ibsim-run", "ibnetdiscover", package="ibsim-utils infiniband-diags", IBSIM_SOCKNAME=socket
            )
        finally:
            simulator.kill()


def test_two_surveys_by_ibnetdiscover_show_the_fabric_and_the_uplink_that_it_lost(heeler):
    uplinks = [(0, 0), (0, 1), (1, 0), (1, 1)]
    Path("before").write_text(survey(uplinks))
    second = int(time.time())
    until(lambda: time.time() >= second + 1.1)  # a survey is dated to the second
    Path("after").write_text(survey(uplinks[:3]))
    counts = json.loads(heeler("topology", "show", "before", "--json").stdout)["counts"]
    assert [counts[name] for name in ("nodes", "nics", "switches", "rails")] == [2, 4, 4, 2]
    assert causes(heeler, "after", "before") == [("cables_lost", "leaf1")]

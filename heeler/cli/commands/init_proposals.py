"""The sources that this machine's own files and programs show. Nothing is run, and no address is asked."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from heeler.events.vendors import AMD, NVIDIA, Vendor

_METADATA = 'url = "http://169.254.169.254"'
# By what the firmware says of the machine's maker, or of its asset tag.
_CLOUDS = {
    "Amazon EC2": ("AWS", f'[collect.cloud]\nprovider = "aws"\n{_METADATA}'),
    "Google": ("Google Cloud", f'[collect.cloud]\nprovider = "gcp"\n{_METADATA}'),
    "7783-7084-3265-9085-8269-3286-77": ("Azure", f'[collect.cloud]\nprovider = "azure"\n{_METADATA}'),
    "OracleCloud.com": ("Oracle Cloud", '[collect.oracle]\ncompartment = "ocid1.compartment.oc1..YOURS"'),
}


class Proposal(NamedTuple):
    found: str
    settings: str


def proposals(root: Path = Path("/")) -> Iterator[Proposal]:
    if (root / "dev/kmsg").exists():
        yield Proposal("the kernel's log", "[collect.kmsg]")
    if _has_gpus(root, NVIDIA):
        yield Proposal("NVIDIA GPUs", '[[collect.dcgm]]\nurl = "http://127.0.0.1:9400/metrics"')
    if _has_gpus(root, AMD):
        yield Proposal("AMD GPUs", '[[collect.amd]]\nurl = "http://127.0.0.1:5000/metrics"')
    if layers := {_text(path) for path in root.glob("sys/class/infiniband/*/ports/*/link_layer")}:
        yield Proposal("RDMA devices", "[collect.sysfs]")
    if "Ethernet" in layers and shutil.which("ethtool"):
        yield Proposal(
            "RoCE", "[collect.ethernet]" + ("" if shutil.which("lldpctl") else "\nlldp_command = []")
        )
    if shutil.which("squeue"):
        yield Proposal("Slurm", "[collect.slurm]")
    for name in ("sys_vendor", "chassis_asset_tag"):
        if cloud := _CLOUDS.get(_text(root / "sys/class/dmi/id" / name)):
            yield Proposal(*cloud)
            break


def _has_gpus(root: Path, vendor: Vendor) -> bool:
    classes = tuple(f"{code:#06x}" for code in vendor.pci_classes)
    return any(
        _text(device / "vendor") == f"{vendor.pci_id:#06x}" and _text(device / "class").startswith(classes)
        for device in root.glob("sys/bus/pci/devices/*")
    )


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace").strip()
    return ""

"""Write what a fleet's programs would write, in their own formats."""

import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from heeler.topology import hostlist

GPU_BUSES = ("1b", "3c", "4e", "60", "9d", "bd", "ce", "e0")
GPUS = len(GPU_BUSES)


@dataclass(frozen=True)
class RawInput:
    time: datetime
    text: str
    node: str | None = None
    job: str | None = None


def kernel(time: datetime, node: str, message: str) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S.%f%z} {node} kernel: {message}\n"


def xid(time: datetime, node: str, gpu: int, code: int, text: str) -> str:
    return kernel(time, node, f"NVRM: Xid (PCI:0000:{GPU_BUSES[gpu]}:00): {code}, {text}")


def sxid(time: datetime, node: str, switch: int, code: int, text: str) -> str:
    return kernel(
        time, node, f"nvidia-nvswitch{switch}: SXid (PCI:0000:{5 + switch:02x}:00.0): {code}, {text}"
    )


def watchdog(time: datetime, rank: int) -> str:
    return (
        f"[rank{rank}]:[E{time.month}{time:%d %H:%M:%S.%f}000 ProcessGroupNCCL.cpp:629] [Rank {rank}] "
        "Watchdog caught collective operation timeout: WorkNCCL(OpType=ALLREDUCE, Timeout(ms)=600000)\n"
    )


def dcgm_page(time: datetime, node: str, fields: Mapping[str, Iterable[int]]) -> str:
    labels = [
        f'gpu="{gpu}",UUID="GPU-{uuid.uuid5(uuid.NAMESPACE_OID, node + bus)}",'
        f'pci_bus_id="00000000:{bus.upper()}:00.0",Hostname="{node}"'
        for gpu, bus in enumerate(GPU_BUSES)
    ]
    return "".join(
        f"DCGM_FI_DEV_{field}{{{label}}} {value} {time.timestamp() * 1000:.0f}\n"
        for field, values in fields.items()
        for label, value in zip(labels, values, strict=True)
    )


def redfish_xid(time: datetime, gpu: int, code: int, text: str) -> str:
    relayed = f"[{time:%a %b %d %H:%M:%S} UTC {time.year}][1][00] XID {code} {text}"
    entry = {
        "EventTimestamp": time.isoformat(),
        "MessageId": "ResourceEvent.1.0.ResourceErrorsDetected",
        "MessageArgs": [f"GPU_SXM_{gpu + 1} Driver Event Message", relayed],
        "MessageSeverity": "Critical",
    }
    return json.dumps({"@odata.type": "#Event.v1_7_0.Event", "Events": [entry]})


def sel(time: datetime, sensor: str, event: str) -> str:
    return f"  2a | {time:%m/%d/%Y} | {time:%H:%M:%S} | {sensor} | {event} | Asserted\n"


def checkpoint(time: datetime, job: str) -> str:
    return json.dumps({"type": "checkpoint", "time": time.isoformat(), "job": job}) + "\n"


def slurm_job(
    now: datetime, id: str, nodes: list[str], ran: int, left: int, hints: str, user: str | None = None
) -> str:
    """A job as `scontrol show job` prints it. `ran` and `left` are in hours."""
    start, end = now - timedelta(hours=ran), now + timedelta(hours=left)
    return (
        f"JobId={id} JobName=job-{id}\n   UserId={user or 'tenant'}(2001) GroupId=tenant(2001)\n"
        "   JobState=RUNNING Reason=None\n"
        f"   RunTime={ran // 24}-{ran % 24:02}:00:00\n"
        f"   StartTime={start:%Y-%m-%dT%H:%M:%S} EndTime={end:%Y-%m-%dT%H:%M:%S}\n"
        f"   NodeList={hostlist.compress(nodes)}\n"
        f"   AllocTRES=node={len(nodes)},gres/gpu={len(nodes) * GPUS}\n"
        f"   Comment=heeler: {hints}\n\n"
    )


def slurm_node(name: str, state: str, features: str, model: str = "h100") -> str:
    return f"NodeName={name} Arch=x86_64 ActiveFeatures={features} Gres=gpu:{model}:{GPUS} State={state}\n"


def topology_conf(nodes: list[str], a_leaf: int) -> str:
    """A topology.conf with two spines, each above every leaf."""
    units = [nodes[first : first + a_leaf] for first in range(0, len(nodes), a_leaf)]
    leaves = (f"SwitchName=leaf{n} Nodes={hostlist.compress(unit)}\n" for n, unit in enumerate(units, 1))
    return "".join((*leaves, *(f"SwitchName=spine{n} Switches=leaf[1-{len(units)}]\n" for n in (1, 2))))


def upstream_port(gpu: int, gpus_a_switch: int = 1) -> str:
    """The address of the PCIe switch above a GPU."""
    return f"0000:{int(GPU_BUSES[gpu - gpu % gpus_a_switch], 16) - 2:02x}:00.0"


def lspci(
    widths: Mapping[str, int] | None = None, speeds: Mapping[str, float] | None = None, gpus_a_switch: int = 1
) -> str:
    """`lspci -vv` of a node with a NIC beside each GPU. Links that are not x16 go by their lower ends."""

    def function(address: str, what: str, role: str, lower: str) -> str:
        below = "" if role == "Endpoint" else f"\tBus: primary={address[5:7]}, secondary={lower[5:7]}\n"
        end = address if role in ("Endpoint", "Upstream Port") else lower
        speed, width = (speeds or {}).get(end, 32), (widths or {}).get(end, 16)
        return (
            f"{address} {what}\n\tNUMA node: {int(address[5:7], 16) // 0x80}\n{below}"
            f"\tCapabilities: [40] Express (v2) {role}, MSI 00\n"
            "\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16\n"
            f"\t\tLnkSta:\tSpeed {speed:g}GT/s, Width x{width}\n\n"
        )

    text, bridge = "", "PCI bridge: Broadcom / LSI PEX890xx PCIe Gen 5 Switch"
    for gpu, bus in enumerate(int(bus, 16) for bus in GPU_BUSES):
        switch = upstream_port(gpu, gpus_a_switch)
        inner = int(switch[5:7], 16) + 1
        if gpu % gpus_a_switch == 0:
            text += function(
                f"0000:{inner - 2:02x}:01.0", "PCI bridge: Intel Corporation", "Root Port", switch
            )
            text += function(switch, bridge, "Upstream Port", f"0000:{inner:02x}:00.0")
        for slot, what in enumerate(("3D controller: NVIDIA Corporation", "Infiniband controller: Mellanox")):
            device = f"0000:{bus + slot:02x}:00.0"
            text += function(f"0000:{inner:02x}:{gpu * 2 + slot:02x}.0", bridge, "Downstream Port", device)
            text += function(device, what, "Endpoint", device)
    return text

"""A good input of each format for the fuzzers to damage. All are about one small fleet, so that they meet."""

import json
from functools import cache
from pathlib import Path

from heeler.sim.demo import formats
from tests.support import amd, job_output
from tests.support.log_builder import T0, LogBuilder, at
from tests.support.site import Site
from tests.topology import samples

NOW = T0.isoformat()
SECONDS = int(T0.timestamp())
SITE = Site(units=1, unit=2, rails=1, spines=1, trunk=2)

KERNEL = f"""\
[    0.000000] Linux version 6.8.0-45 (builder) #1 SMP
[    0.100000] DMI: Maker Board/X, BIOS 2.1 01/02/2025
<4>[    9.5] NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  570.158.01  Release
4,812,95000000,-;NVRM: GPU at PCI:0000:18:00: {samples.UUIDS[0]}
-- Boot 0123abcd --
Mar  1 09:58:00 n01 kernel: pcieport 0000:15:01.0: AER: Uncorrected (Fatal) error received: 0000:18:00.0
[Sun Mar  1 09:59:00 2026] mlx5_core 0000:19:00.0 ib0: Link down
n02: [Mar 1 09:59] EDAC MC0: 3 CE memory read error
{SECONDS}.25 n02 kernel: NVRM: Xid (PCI:0000:2a:00): 45, pid=7, name=python3, caused by previous Xid 94
NVRM: The NVIDIA GPU 0000:3a:00.0
NVRM: fallen off the bus and is not responding to commands.
kern.log:{formats.xid(T0, "n01", 0, 79, "GPU has fallen off the bus.")}{formats.sxid(T0, "n02", 0, 12028, "Non-fatal, Link 3")}"""

_HEALTH = (
    "    Module ID : 1\n    Utilization\n        Gpu : 99 %\n    Clocks\n        SM : 1980 MHz\n"
    "    Remapped Rows\n        Pending : Yes\n        Uncorrectable Error : 2\n    HW Slowdown : Active\n"
)
_NVLINK = "".join(
    f"GPU {gpu}: NVIDIA H100 (UUID: GPU-{gpu}a)\n\t Link 0: 26.5 GB/s\n\t Link 1: {state}\n\t Link 1: CRC Errors: 3\n"
    for gpu, state in enumerate(["26.5 GB/s", "26.5 GB/s", "<inactive>"])
)
_LSPCI = "\n\n".join(formats.lspci({"0000:18:00.0": 4}).split("\n\n")[:4]) + "\n"
_RULE = "_" * 44 + "\n"
_DCGM = "".join(
    f'DCGM_FI_DEV_{field}{{gpu="{gpu}",UUID="GPU-{gpu}a",pci_bus_id="00000000:{bus}:00.0",Hostname="n01",DCGM_FI_DRIVER_VERSION="570.1"}} {values[gpu]} {SECONDS - 60 * ago}000\n'
    for ago, fields in (
        (1, {"XID_ERRORS": (0, 0, 0), "PCIE_REPLAY_COUNTER": (1, 1, 1)}),
        (0, {"XID_ERRORS": (48, 0, 0), "PCIE_REPLAY_COUNTER": (9000, 1, 1), "GPU_UTIL": (99, 99, 99), "SM_CLOCK": (345, 1980, 1980)}),
        (0, {"CLOCK_THROTTLE_REASONS": (0, 64, 0), "PCIE_LINK_WIDTH": (16, 16, 4), "POWER_MGMT_LIMIT": (700,)}),
    )
    for field, values in fields.items()
    for gpu, bus in enumerate(formats.GPU_BUSES[: len(values)])
)  # fmt: skip
_SYSFS = "".join(
    f"/sys/devices/pci0000:15/{path}/{name}:{value}\n"
    for path, attributes in {
        "0000:15:01.0": {"class": "0x060400", "max_link_speed": "32.0 GT/s PCIe", "max_link_width": 16},
        "0000:15:01.0/0000:18:00.0": {
            "class": "0x030200", "vendor": "0x10de", "device": "0x2330", "numa_node": 0, "max_link_speed": "32.0 GT/s PCIe",
            "max_link_width": 16, "current_link_speed": "2.5 GT/s PCIe", "current_link_width": 8,
        },
        "0000:15:01.0/0000:19:00.0": {"class": "0x020700", "infiniband/mlx5_0/node_guid": "a088:c203:0000:0001"},
    }.items()
    for name, value in attributes.items()
)  # fmt: skip
REPORTS = [
    *(
        {"type": "step", "time": SECONDS - 99 + step, "job": "9", "step": step, "seconds": 10.5, "nodes": {"n01": 9.5, "n02": 10}, "stages": {"n01": "a"}}
        for step in range(2)
    ),
    {"type": "checkpoint", "time": NOW, "job": "9"},
    {"type": "corruption", "time": NOW, "job": 9, "node": "n02", "gpu": 3, "detail": "checksums differ"},
    {"type": "complaint", "job": "9", "detail": "slow"},
]  # fmt: skip

_PASTED = Path(__file__).parents[1] / "sources" / "pasted"
TEXTS = {
    "nvidia-smi-table": (_PASTED / "nvidia-smi.txt").read_text(),
    "sinfo": (_PASTED / "sinfo-R.txt").read_text(),
    "squeue": (_PASTED / "squeue.txt").read_text(),
    "kubectl-describe": (_PASTED / "describe.txt").read_text(),
    "kubectl-nodes": "NAME  STATUS  ROLES  AGE  VERSION\nn01  NotReady  <none>  4d  v1.34.1\n",
    "kernel": KERNEL,
    "job-output": job_output.raised(1, job_output.ECC) + job_output.torchrun("n01", {0: -15, 1: 1}) + job_output.iteration(3, 0) + "srun: error: n01: tasks 0-1: Killed\n",
    "py-spy": 'Process 1: python t.py\nPython v3.11.9 (/bin/python)\n\nThread 1 (idle): "MainThread"\n    load (data.py:7)\n',
    "stacks": "".join(json.dumps({"type": "stack", "rank": rank, "node": "n01", "frames": [{"name": "f", "short_filename": name, "line": 1}]}) + "\n" for rank, name in enumerate(["t.py", "distributed_c10d.py", "distributed_c10d.py"])),
    "dumps": "".join(json.dumps({"type": "dump", "rank": rank, "node": "n01", "summary": [{}, {"0": [last, 1, {"1": "x"}, []]}, ["0", last, "x"], None, last > 1, 0]}) + "\n" for rank, last in enumerate([1, 2, 2])),
    "amd-exporter": amd.page("n01", gpu_afid_errors=22),
    "amd-cper": "2026/03/01 10:00:00  2  FATAL  fatal-1.cper  30, 25\n",
    "ethtool": "ethtool -S ens1\nNIC statistics:\n     tx_prio3_pause_duration: 40\n     rx_crc_errors_phy: 2\n",
    "paired-tests": "paired test: n01 failed with n02, and then with n03, which had passed\n",
    "nccl-ras": "NCCL version 2.24.3\n\nJob summary\n===========\n\n#0-0 (27a0) MISMATCH\n  3 ranks have launched up to operation 5\n  Rank 1 has launched up to operation 4 -- GPU 1 managed by process 4 on node 192.0.2.3\n",
    "tenant-reports": "".join(json.dumps(report) + "\n" for report in REPORTS),
    "nvidia-bug-report": (
        f"Start of NVIDIA bug report log file\nuname: Linux n01 6.8.0\n{_RULE}\n/usr/bin/lspci -nnDvvv\n\n{_LSPCI}"
        f"{_RULE}\n/usr/bin/nvidia-smi nvlink --status\n\n{_NVLINK}{_RULE}\ndmesg:\n{formats.xid(T0, 'n01', 0, 48, 'DBE')}"
    ),
    "dcgm-exporter": "# TYPE DCGM_FI_DEV_XID_ERRORS gauge\n" + _DCGM,
    "slurm": (
        formats.slurm_job(T0, "9", SITE.nodes, 20, 48, "kind=inference replicas=4 load=0.5 restart=15m pcie_share=0.1").replace(
            "   Comment", "     Nodes=n[01-02] CPU_IDs=0-7 Mem=0 GRES=gpu:h100:8(IDX:0-7)\n   Comment"
        )
        + formats.slurm_node("n01", "ALLOCATED", "h100")
        + formats.slurm_node("n03", "IDLE", "spare")
        + "NodeName=n02 Arch=x86_64 OS=Linux 6.8.0 State=IDLE+DRAIN CfgTRES=gres/gpu=8\n   Reason=NHC: xid 79 [root@2026-03-01T09:00:00]\n"
    ),
    "ipmi-sel": (
        "   1 | Pre-Init | 0000000012 | System Event #0x1 | OS Boot C: boot completed | Asserted\n"
        + formats.sel(T0, "Power Supply #0x1", "Failure detected")
        + "  2b | 03/01/26 | 10:00:05 AM UTC | Power Supply #0x1 | Failure detected | Deasserted\n"
    ),
    "freeipmi-sel": (
        "ID | Date | Time | Name | Type | Event Direction | Event\n"
        "1 | PostInit | PostInit | Fan1 | Fan | Deassertion Event | Lower Critical\n"
        "2 | Mar-01-2026 | 10:00:00 | PS1 | Power Supply | Assertion Event | Failure detected\n"
    ),
    "fabric-manager": "[Mar 01 2026 10:00:00] [ERROR] [tid 12] detected NVSwitch fatal error 24007 on fid 0 on NVSwitch pci bus id 00000000:05:00.0 physical id 1\n",
    "nccl-tests": (
        "# nThread 1 nGpus 1 minBytes 8\n#  Rank  0 Group 0 Pid 7 on n01 device  0 [0x18] NVIDIA H100\n"
        "  1073741824  268435456  float  sum  -1  4011.2  267.69  468.45  0\n"
        "# Out of bounds values : 1 FAILED\n# Avg bus bandwidth    : 468.4\n"
    ),
    "vllm": "INFO 03-01 09:59:00 [core.py:58] Starting\nERROR 03-01 10:00:00 [async_llm.py:408] EngineDeadError: it died\n",
    "nccl": formats.watchdog(T0, 0) + "[2026-03-01 10:00:00] n01:7:8 [0] misc/ib.cc:1 NCCL WARN NET/IB : Got completion with error 12\n",
    "slurm-log": (
        "[2026-03-01T09:59:00.123] error: Nodes n[01-02] not responding, setting DOWN\n"
        "[2026-03-01T10:00:00.123] [9.0] error: *** STEP 9.0 STEPD TERMINATED ON n01 AT 10:00 DUE TO JOB NOT ENDING WITH SIGNALS ***\n"
    ),
    "sacct": (
        "JobID|State|NodeList|Start|End|AllocTRES|Account|Comment\n"
        "9|NODE_FAIL|n[01-02]|2026-03-01T08:00:00|2026-03-01T10:00:00|gres/gpu=16|vision|heeler: restart=5m\n"
        "10|RUNNING|n01|2026-03-01T09:00:00|Unknown|gres/gpu:h100=8|speech|\n"
    ),
    "dcgmi": (
        "| Diagnostic   | Result |\n|-----  Hardware  ----+------|\n| GPU Memory   | Fail - GPUs: 0, 2 |\n"
        "|              | GPU1: Fail |\n| Error        | GPU 1 is too hot |\n| -> GPU ID: 3 | Warning |\n"
    ),
    "nvidia-smi-nvlink": _NVLINK,
    "perfquery": "# Port counters: Lid 3 port 1\nSymbolErrorCounter:.....65535\nLinkDownedCounter:.....2\n",
    "sysfs-ports": "".join(f"/sys/class/infiniband/mlx5_0/ports/1/{one}\n" for one in ("state:1: DOWN", "counters/symbol_error:12")),
    "nvidia-smi": samples.QUERY.replace("Driver", "Timestamp : Sun Mar  1 10:00:00 2026\nDriver") + _HEALTH,
    "nvidia-smi-topo": samples.MATRIX,
    "ibnetdiscover": SITE.survey(when=0, without=lambda lower, upper, number: lower == "n02"),
    "ibstat": SITE.ibstat("n01", down=[0]),
    "sysfs": _SYSFS,
    "lspci": _LSPCI,
    "slurm-topology": "SwitchName=s1 \\\n Nodes=n[01-03]\nSwitchName=top Switches=s[1]\nBlockName=b1 Nodes=n[01-02]\n",
    "inventory": (
        "node,rack,model,gpus,driver,spare,bmc,nic,switch,nvlink_domain,role\n"
        'n01,R1,H100,8,570.1,no,https://u:p@bmc1/,mlx5_0,leaf-0-0,d1,\nn02,"R1",H100,8,570.2,yes,,,leaf-0-0,d1,NVLink switch\n'
    ),
    "nccl-topology": samples.NCCL,
    "hwloc": samples.HWLOC,
    "libvirt": samples.LIBVIRT,
    "nvidia-smi-xml": samples.QUERY_XML,
}  # fmt: skip

_LABELS = {"nvidia.com/gpu.count": "8", "nvidia.com/gpu.clique": "c.1", "network.topology.nvidia.com/leaf": "s1", "node.kubernetes.io/instance-type": "p5"}  # fmt: skip
_SENSOR = {"Name": "Inlet", "MemberId": "0", "ReadingCelsius": 48.5, "Status": {"Health": "Critical"}}
VALUES = {
    "tenant-reports": REPORTS,
    "flight-recorder": job_output.dump({"0": range(2)}, job_output.entry("0", 3, finished=False)),
    "amd-smi": [{"gpu": 0, "bdf": "0000:05:00.0", "asic": {"market_name": "MI300X"}, "ecc": {"total_uncorrectable_count": 1}, "pcie": {"speed": {"value": 32, "unit": "GT/s"}}, "link_status": ["D"], "pending": [1], "links": [{"gpu": 1, "link_type": "XGMI"}]}],
    "lldp": {"lldp": [{"interface": [{"name": "ens1", "chassis": [{"id": [{"value": "02:01"}], "name": [{"value": "leaf"}]}]}]}]},
    "cloud-notices": {"DocumentIncarnation": 1, "Events": [{"EventId": "e", "EventType": "Reboot", "Resources": ["n01"], "NotBefore": "Sun, 01 Mar 2026 10:09:00 GMT"}]},
    "py-spy-json": [{"thread_name": "MainThread", "owns_gil": False, "frames": [{"name": "f", "short_filename": "t.py", "line": 1}]}],
    "nccl-ras-json": {"nccl_version": "2.29", "communicators_count": 1, "communicators": [{"size": 2, "ranks": [{"rank": 0, "host": "192.0.2.1", "pid": 1, "collective_counts": {"AllReduce": 5}}], "missing_ranks": [{"rank": 1, "host": "192.0.2.2", "pid": 2, "status": {"considered_dead": True}}]}]},
    "slurm-json": {
        "meta": {},
        "last_update": {"set": True, "number": SECONDS},
        "nodes": [{"name": "n02", "state": ["IDLE", "DRAIN"], "gres": "gpu:h100:8", "features": "spare", "operating_system": "Linux 6.8", "reason": "NHC"}],
        "jobs": [{"job_id": 9, "job_state": "RUNNING", "nodes": "n[01-02]", "start_time": SECONDS - 9000, "end_time": SECONDS + 9000, "restart_cnt": 1, "account": "vision",
                  "tres_per_node": "gres:gpu:4", "gres_detail": ["gpu:h100:4(IDX:0-3)", "gpu:h100:4(IDX:4-7)"], "comment": "heeler: checkpoint_every=1h checkpoint_signal=USR1"}],
    },
    "sacct-json": {"jobs": [{"job_id": 9, "nodes": "n01", "user": "u", "state": {"current": ["FAILED"]}, "time": {"start": SECONDS - 900, "end": SECONDS},
                             "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 8}]}, "comment": {"job": "heeler: snapshot=1m"}}]},
    "dcgmi-json": {"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": [{"name": "memory", "results": [{"status": "Fail", "entity_id": 1}]}]}]}},
    "alertmanager": {"status": "firing", "alerts": [{"labels": {"alertname": "Hot", "instance": "n01:9400", "gpu": "1", "severity": "critical"}, "annotations": {"summary": "hot"}, "startsAt": NOW}]},
    "redfish": {"hostname": "n01", "Members": [
        *json.loads(formats.redfish_xid(T0, 1, 79, "gone"))["Events"],
        {"Id": "2", "Created": NOW, "Message": "Fan 1 failed", "Severity": "Critical", "SensorType": "Fan", "SensorNumber": 4, "EntryCode": "Assert", "Resolved": False},
    ]},
    "redfish-processors": {"Members": [{"ProcessorType": "GPU", "Id": "GPU_SXM_1", "UUID": samples.UUIDS[0], "SerialNumber": "165001"}]},
    "redfish-sensors": {"Members": [
        {"@odata.type": "#Thermal.v1.Thermal", "@odata.id": "/Thermal", "Temperatures": [_SENSOR], "Fans": [_SENSOR]},
        {"@odata.type": "#PCIeDevice.v1.PCIeDevice", "Id": "GPU_SXM_1", "SerialNumber": "165001", "Status": {"Health": "OK"}},
        {"@odata.type": "#ProcessorMetrics.v1.ProcessorMetrics", "Id": "GPU_SXM_1", "PCIeErrors": {"ReplayCount": 7}},
    ]},
    "kubernetes-pods": {"kind": "PodList", "items": [{
        "metadata": {"name": "p", "namespace": "vision", "creationTimestamp": at(-900).isoformat(), "annotations": {"heeler/kind": "training"}, "ownerReferences": [{"kind": "Job", "name": "j"}]},
        "spec": {"nodeName": "n01", "containers": [{"resources": {"limits": {"nvidia.com/gpu": "8"}}}]},
        "status": {"phase": "Running", "containerStatuses": [{"state": {"terminated": {"finishedAt": NOW}}}]},
    }]},
    "kubernetes-nodes": {"kind": "NodeList", "items": [{
        "metadata": {"name": "n01", "labels": _LABELS},
        "spec": {"unschedulable": True, "taints": [{"key": "heeler/spare"}]},
        "status": {"allocatable": {"nvidia.com/gpu": "7"}, "nodeInfo": {"kernelVersion": "6.8"}, "conditions": [{"type": "GpuXid", "status": "True", "message": "Xid 79"}]},
    }]},
}  # fmt: skip

SHIPPED = {
    "message": "NVRM: Xid (PCI:0000:18:00): 79, gone",
    "hostname": "n01",
    "timestamp": NOW,
    "ident": "kernel",
}
SEEDS = [*TEXTS.items(), *((name, json.dumps(value, indent=1)) for name, value in VALUES.items())]


@cache
def signals():
    """What the readers make of them all, as JSON values."""
    builders = (LogBuilder().add("nodes/n01/input", seed) for _, seed in SEEDS)
    return [one.model_dump(mode="json") for logs in builders for one in logs.delivery(imported=False).signals]

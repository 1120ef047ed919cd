"""The readers of tests, sensors, counters, alerts and logs, through to what is decided."""

import gzip
import io
import json
import tarfile
from pathlib import Path
from random import Random

import pytest

from heeler.events.signals import Delivery
from heeler.policies.policy import load_policy
from heeler.settings.limits import Limits
from heeler.sim.demo import formats
from heeler.streams.offline import conclude
from tests.support.log_builder import MINUTE, T0, LogBuilder, OwnerDriver, address, at, causes, facts, read
from tests.support.nccl_tests import benchmark
from tests.topology import samples


def node(text):
    return LogBuilder().add("nodes/n1/input", text)


def smi(more):
    return samples.QUERY.replace("    Fabric\n", more + "    Fabric\n", 1)


def nvlink(*up):
    links = (
        "".join(f"\t Link {n}: {'25 GB/s' if n < count else '<inactive>'}\n" for n in range(4))
        for count in up
    )
    return "".join(f"GPU {n}: NVIDIA A100 (UUID: GPU-{n + 1})\n{text}" for n, text in enumerate(links))


def thermal(health):
    fans = [
        {"Name": "Fan3", "Reading": 0, "Status": {"Health": health}},
        {"Name": "Fan9", "Status": {"State": "Absent"}},
    ]
    return json.dumps({"@odata.type": "#Thermal.v1_7_1.Thermal", "Fans": fans, "Temperatures": None})


def alert(status="firing", severity="critical"):
    labels = {"alertname": "GpuXid", "instance": "n1:9400", "gpu": "0", "severity": severity}
    times = {
        "startsAt": "2026-03-01T09:59:50.123456789Z",
        "endsAt": "0001-01-01T00:00:00Z" if status == "firing" else "2026-03-01T10:00:40Z",
    }
    return json.dumps({"status": status, "alerts": [{"labels": labels, **times}]})


FABRIC_MANAGER = "[Mar 01 2026 10:00:00] [ERROR] [tid 1] detected NVSwitch fatal error 20034 on fid 0 on NVSwitch pci bus id 00000000:86:00.0 physical id 3\nmore\n"
FREEIPMI = "ID | Date | Time | Name | Type | Event\n1 | Mar-01-2026 | 09:00:00 | PS1 Status | Power Supply | Power Supply input lost (AC/DC)\n"
SLURMD = "[2026-03-01T09:44:56.002] [20.0] error: *** STEP 20.0 STEPD TERMINATED ON n1 AT 2026-03-01T09:44:56 DUE TO JOB NOT ENDING WITH SIGNALS ***\n"
VLLM = "(APIServer pid=1) ERROR 03-01 09:59:28 [async_llm.py:704] vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue.\n"
DIAG = "| Diagnostic  | Result |\n|-----  Hardware  -----+---|\n| GPU Memory  | Pass - GPUs: 1, 2 |\n|             | Fail - GPU: 3 |\n"

SICK = [
    ("nvidia-smi", smi("    Remapped Rows\n        Pending : No\n        Remapping Failure Occurred : Yes\n"), "row_remap_failure", address(0)),
    ("nvidia-smi", smi("    Clocks Event Reasons\n        HW Slowdown : Active\n            HW Power Brake Slowdown : Active\n"), "power_brake", address(0)),
    ("nvidia-smi", smi("    GPU Recovery Action : Reset\n"), "reset_required", address(0)),
    ("nvidia-smi", smi("    Fabric\n        State : Completed\n        Status : Insufficient Resources\n"), "nvlink_fabric_failed", address(0)),
    ("nvidia-smi-xml", samples.QUERY_XML.replace("<fabric>", "<gpu_temp>GPU is lost</gpu_temp><fabric>", 1), "gpu_off_bus", address(0)),
    ("nvidia-smi-nvlink", nvlink(4, 3, 4, 4), "nvlinks_down", "GPU1"),
    ("fabric-manager", FABRIC_MANAGER, "nvswitch_port_fatal", "0000:86:00.0"),
    ("freeipmi-sel", FREEIPMI, "power_supply_fault", "n1"),
    ("redfish-sensors", thermal("Critical"), "fan_fault", "n1"),
    ("redfish-sensors", json.dumps({"@odata.type": "#LeakDetector.v1_1_0.LeakDetector", "Id": "1", "DetectorState": "Critical"}), "coolant_leak", "n1"),
    ("redfish-sensors", json.dumps({"Members": [{"@odata.type": "#LeakDetector.v1_1_0.LeakDetector", "Id": id, "Name": "Leak", "DetectorState": id} for id in ("Critical", "OK")]}), "coolant_leak", "n1"),
    ("slurm-log", SLURMD, "unkillable_step", "n1"),
    ("slurm-log", "[2026-03-01T09:44:56.002] error: Nodes n2 not responding, setting DOWN\n", "node_not_responding", "n2"),
    ("vllm", VLLM, "engine_dead", "n1"),
    ("dcgmi", DIAG, "diagnostic_failed", "GPU3"),
    ("dcgmi", DIAG.replace("Hardware", "Deployment"), "health_notice", "GPU3"),
    ("dcgmi", "| Health Monitor Report |\n| Overall Health | Warning |\n| -> 2 | Warning |\n", "health_notice", "GPU2"),
    ("dcgmi-json", json.dumps({"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": [{"name": "memory", "results": [{"entity_id": 0, "status": "Pass"}, {"entity_id": 5, "status": "Fail"}]}]}]}}), "diagnostic_failed", "GPU5"),
    ("alertmanager", alert(), "critical_alert", "GPU0"),
    ("nccl-tests", benchmark("n1", 400, wrong="2 FAILED"), "silent_corruption", "n1"),
]  # fmt: skip
WELL = [
    smi("    Clocks Event Reasons\n        Idle : Active\n        SW Thermal Slowdown : Not Active\n    ECC Mode\n        Pending : Enabled\n"),
    nvlink(4, 4, 4, 0) + "  MIG 3g.40gb     Device  0: (UUID: MIG-5)\n",
    nvlink(0, 0, 0, 0), nvlink(4, 4, 4, 4).rpartition("\t Link 2")[0], thermal("OK"), thermal(None), alert(severity="warning"), benchmark("n1", 400),
]  # fmt: skip


@pytest.mark.parametrize(("format", "text", "kind", "part"), SICK, ids=[f"{row[0]}-{row[2]}" for row in SICK])
def test_each_format_shows_its_fault(format, text, kind, part):
    cause = node(text).incident().cause
    assert (read(text).format, cause.kind, cause.component.id) == (format, kind, part)


@pytest.mark.parametrize("text", WELL, ids=range(len(WELL)))
def test_what_only_looks_like_a_fault_is_none(text):
    assert (read(text).problem, node(text).incidents()) == (None, [])


@pytest.mark.parametrize(
    ("sick", "well"),
    [(thermal("Critical"), thermal("OK")), (alert(), alert("resolved"))],
    ids=["fan", "alert"],
)
def test_a_fault_clears_when_its_source_says_so(sick, well):
    driver = OwnerDriver().hear(node(sick), 0).hear(node(well), 11 * MINUTE).wait(12 * MINUTE)
    assert [incident.status for incident in driver.incidents] == ["resolved"]


@pytest.mark.parametrize("text", [alert(), VLLM], ids=["alert", "vllm"])
def test_others_words_join_the_fault_that_explains_them(text):
    assert causes(node(text).xid("n1", 79, when=-40).incidents()) == [("gpu_off_bus", "gpu", "n1")]


def perfquery(total):
    return f"# Port counters: Lid 7 port 1 (CapMask: 0x1)\nSymbolErrorCounter:......{total}\nPortXmitWait:......0\n"


def sysfs(total, name="counters/symbol_error"):
    return f"/sys/class/infiniband/mlx5_0/ports/1/{name}:{total}\n/sys/class/infiniband/mlx5_0/ports/1/state:4: ACTIVE\n"


@pytest.mark.parametrize(
    ("poll", "kind", "remedy"),
    [
        (perfquery, "port_errors", "watch"),
        (sysfs, "port_errors", "watch"),
        (lambda total: sysfs(total * 10**8, "counters/port_xmit_wait"), "congestion", "notify"),
        (
            lambda total: sysfs(total * 10**6, "hw_counters/np_ecn_marked_roce_packets"),
            "roce_congestion",
            "notify",
        ),
    ],
)
def test_a_ports_counters_are_judged_from_poll_to_poll(poll, kind, remedy):
    driver = OwnerDriver()
    for minute in range(4):
        driver.hear(node(poll(5000 + 60 * minute)), minute * MINUTE)
    assert [(i.cause.kind, i.decision.remedy) for i in driver.wait(5 * MINUTE).incidents] == [(kind, remedy)]


@pytest.mark.parametrize(
    ("results", "slow"), [([300, 470, 465, 480], ["n0"]), ([450, 470, 465, 480], []), ([300, 470, 465], [])]
)
def test_bandwidth_is_held_against_like_nodes(results, slow):
    logs = LogBuilder().add("other", benchmark("a100", 200).replace("H100", "A100"))
    for number, bandwidth in enumerate(results):
        logs.add(f"run{number}", benchmark(f"n{number}", bandwidth))
    assert causes(logs.incidents()) == [("low_bandwidth", "node", name) for name in slow]


SACCT = "JobID|State|NodeList|Start|End|AllocTRES\n7|CANCELLED by 1|n[1-2]|2026-03-01T08:00:00|2026-03-01T10:00:30|gres/gpu=16\n7.0|FAILED|n1|Unknown|Unknown|\n8|PENDING|None assigned|Unknown|Unknown|\n"
SACCT_JSON = json.dumps({"jobs": [{
    "job_id": 7, "nodes": "n[1-2]", "state": {"current": ["NODE_FAIL"]}, "time": {"start": at(-7200).timestamp(), "end": at(30).timestamp()},
    "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 16}]}, "comment": {"job": None},
}]})  # fmt: skip


@pytest.mark.parametrize("text", [SACCT, SACCT_JSON], ids=["text", "json"])
def test_accounting_names_the_job_that_a_fault_ended(text):
    blast = LogBuilder().add("sacct", text).xid("n2", 79).incident().blast_radius
    assert (blast.jobs, blast.gpus, read(text).skipped) == (("7",), 16, 0)


def pod(name, node, labels=None, phase="Running", **metadata):
    return {
        "metadata": {
            "name": name,
            "namespace": "ml",
            "creationTimestamp": "2026-03-01T08:00:00Z",
            "labels": labels or {},
            **metadata,
        },
        "spec": {"nodeName": node, "containers": [{"resources": {"limits": {"nvidia.com/gpu": "8"}}}]},
        "status": {"phase": phase},
    }


LEADER = {"leaderworkerset.sigs.k8s.io/name": "serve"}
PODS = json.dumps({"kind": "PodList", "items": [
    *(pod(f"a{n}", f"n{n}", {"jobset.sigs.k8s.io/jobset-name": "set", "batch.kubernetes.io/job-name": f"set-{n}"}) for n in (1, 2)),
    pod("old", "n9", {"jobset.sigs.k8s.io/jobset-name": "set"}, "Failed"),
    *(pod(f"b{n}", f"n{n}", ownerReferences=[{"kind": "PyTorchJob", "name": "torch"}], annotations={"heeler/pcie-share": "0.3"}) for n in (3, 4)),
    *(pod(f"c{n}", f"n{n}", {**LEADER, "leaderworkerset.sigs.k8s.io/group-index": str(n // 7)}) for n in (5, 6, 7)),
    pod("replica", "n8", ownerReferences=[{"kind": "ReplicaSet", "name": "web"}], deletionTimestamp="2026-03-01T09:00:00Z"),
    pod("waiting", ""),
]})  # fmt: skip


def test_pods_that_stop_together_are_one_job():
    assert [
        (job.id, job.nodes, job.gpus, job.hints.pcie_share, bool(job.ended))
        for job in facts(read(PODS))
        if job.type == "job"
    ] == [
        ("ml/set", "n[1-2]", 16, None, False),
        ("ml/torch", "n[3-4]", 16, 0.3, False),
        ("ml/serve-0", "n[5-6]", 16, None, False),
        ("ml/serve-1", "n7", 8, None, False),
        ("ml/replica", "n8", 8, None, True),
    ]


XID = formats.xid(T0, "n1", 0, 79, "gone").encode()


def test_gzip_is_read_whole_or_as_far_as_it_goes_and_within_the_limit():
    filler = formats.kernel(T0, "n1", "all is well").encode() * 40_000
    assert len(facts(read(gzip.compress(XID + filler) + gzip.compress(XID)))) == 2
    cut = read(gzip.compress(XID + filler)[:-200])
    assert (len(facts(cut)), "cut short" in cut.problem) == (1, True)
    assert "limits.file_bytes" in read(gzip.compress(filler), limits=Limits(file_bytes=2**20)).problem


def test_a_bug_report_is_read_section_by_section():
    sections = [
        "Start of NVIDIA bug report log file.\nuname: Linux gpu7 6.8.0 x86_64\n",
        "/usr/bin/lspci -d '10de:*' -vvv\n" + samples.LSPCI,
        "/usr/bin/lspci -nnDvvv\n" + formats.lspci(widths={address(3): 8}),
        "dmesg:\n[ 9.0] NVRM: Xid (PCI:0000:9d:00): 48, pid=1, bad\n",
        "/usr/bin/nvidia-smi --query\n"
        + smi("    Remapped Rows\n        Remapping Failure Occurred : Yes\n"),
    ]
    text = "".join(f"{'_' * 44}\n\n{section}\n" for section in sections)
    assert (read(gzip.compress(text.encode())).format, read(text).skipped) == ("nvidia-bug-report", 0)
    assert causes(LogBuilder().add("report", text).incidents()) == [
        ("double_bit_ecc", "gpu", "gpu7"), ("pcie_link_degraded", "pcie_link", "gpu7"), ("row_remap_failure", "gpu", "gpu7"),
    ]  # fmt: skip


def test_a_bundles_files_are_read_as_a_folders_are(heeler):
    with tarfile.open("night.tar.gz", "w:gz") as bundle:
        for name, content in (
            ("night/nodes/gpu7/report.log.gz", gzip.compress(XID)),
            ("../noise", Random(1).randbytes(90_000)),
        ):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            bundle.addfile(member, io.BytesIO(content))
    Path("cut.tgz").write_bytes(Path("night.tar.gz").read_bytes()[:50_000])
    for name in ("night.tar.gz", "cut.tgz"):
        result = json.loads(heeler("triage", name, "--json").stdout)
        assert result["inputs"][0]["path"] == f"{name}/night/nodes/gpu7/report.log.gz"
        assert [incident["decision"]["nodes"] for incident in result["incidents"]] == [["gpu7"]]
    assert "cut short" in result["inputs"][-1]["problem"]
    assert "limits.file_bytes" in heeler("triage", "night.tar.gz", "--config", small()).stderr


def small():
    Path("small.toml").write_text("[limits]\nfile_bytes = 90050\n")
    return "small.toml"


DAMAGED = [
    *{row[0]: row[1] for row in SICK}.values(),
    perfquery(1),
    sysfs(1),
    SACCT,
    SACCT_JSON,
    PODS[:900] + "]}",
    PODS,
]
SPLINTERS = [
    "",
    "\n",
    '"',
    "[",
    "]",
    "|",
    ":",
    " ",
    "-1",
    "0",
    "0.00",
    "9" * 400,
    "x" * 300,
    "null",
    "{}",
    "\x1b",
    "\u0663",
]


@pytest.mark.parametrize("seed", range(len(DAMAGED)))
def test_damaged_input_never_crashes_these_readers_or_their_judges(seed):
    random, policy = Random(seed), load_policy()
    for _ in range(100):
        text = DAMAGED[seed]
        for _ in range(random.randint(1, 3)):
            start = random.randrange(len(text) + 1)
            text = text[:start] + random.choice(SPLINTERS) + text[start + random.choice([0, 1, 2, 8]) :]
        delivery = node(text).delivery()
        assert Delivery.model_validate_json(delivery.model_dump_json()) == delivery
        conclude(delivery.signals, "default", policy, at(MINUTE))


def test_a_job_whose_pods_end_one_at_a_time_is_over_when_the_last_does():
    def listing(*phases):
        pods = [
            pod(f"p{n}", f"n{n}", {"batch.kubernetes.io/job-name": "j"}, phase)
            for n, phase in enumerate(phases)
        ]
        for n, one in enumerate(pods):
            ending = {"state": {"terminated": {"finishedAt": at(n * MINUTE).isoformat()}}}
            one["status"] |= {"startTime": at(n - 3600).isoformat(), "containerStatuses": [ending]}
        return LogBuilder().add("pods", json.dumps({"kind": "PodList", "items": pods}))

    driver = (
        OwnerDriver().hear(listing("Succeeded", "Running"), 0).hear(listing("Succeeded", "Succeeded"), MINUTE)
    )
    assert driver.owner.fleet.schedule.running(at(2 * MINUTE)) == []

"""What people paste: tables, programs' logs, and several commands' output in one file."""

import json
from pathlib import Path

import pytest

from tests.support.log_builder import LogBuilder, OwnerDriver, at, facts, read

SAMPLES = {path.name: path.read_text() for path in (Path(__file__).parent / "pasted").iterdir()}
XID = "2026-03-01T10:00:00+00:00 n01 kernel: NVRM: Xid (PCI:0000:18:00): 79, GPU has fallen off the bus.\n"


@pytest.fixture
def triage(heeler):
    def run(*texts, flags=()):
        for number, text in enumerate(texts):
            Path(f"{number}.txt").write_text(text)
        names = (f"{number}.txt" for number in range(len(texts)))
        report = json.loads(heeler("triage", "--json", "--at", "2026-03-01T10:01:00Z", *flags, *names).stdout)
        assert report["dead_letters"] == []
        report["causes"] = sorted(
            (one["cause"]["kind"], one["cause"]["component"]["id"]) for one in report["incidents"]
        )
        return report

    return run


@pytest.mark.parametrize(
    ("name", "format", "causes"),
    [
        ("nvidia-smi.txt", "nvidia-smi-table", [("gpu_unreadable", "0000:3a:00.0"), ("uncorrectable_ecc_counted", "0000:2a:00.0")]),
        ("sinfo.txt", "sinfo", [("drained_by_automation", "n03")]),
        ("sinfo-R.txt", "sinfo", [("drained_by_automation", "n03"), ("drained_by_automation", "n04")]),
        ("describe.txt", "kubectl-describe", [("gpu_missing", "k2"), ("node_not_ready", "k1")]),
        ("nhc.log", "log", [("health_check_failed", "unknown")]),
        ("journal.txt", "log", [("fabric_manager_mismatch", "n01")]),
    ],
)  # fmt: skip
def test_each_is_read_and_shows_its_faults(triage, name, format, causes):
    report = triage(SAMPLES[name])
    assert (report["inputs"][0]["format"], report["causes"]) == (format, causes)


def test_squeue_and_sinfo_give_the_job_and_its_spare_in_files_of_their_own_or_in_one(triage):
    parts = (SAMPLES["squeue.txt"], SAMPLES["sinfo-R.txt"], SAMPLES["sinfo.txt"], XID)
    prompts = ("$ squeue\n", "[ana@login1 ~]$ sinfo -R\n", "ana@login1:~$ sinfo\n", "```\n")
    for report in (triage(*parts), triage("Here you are:\n" + "".join(map(str.__add__, prompts, parts)))):
        (fallen,) = (one for one in report["incidents"] if one["cause"]["kind"] == "gpu_off_bus")
        assert (fallen["blast_radius"]["jobs"], fallen["decision"]["spares"]) == (["901"], ["n06"])
        assert len(report["causes"]) == 3


def test_tables_and_a_log_with_no_prompt_between_them_are_all_read(triage):
    report = triage(XID + SAMPLES["squeue.txt"] + SAMPLES["sinfo.txt"] + "\n" + XID.replace("n01", "n02"))
    assert [cause for cause in report["causes"] if cause[0] == "gpu_off_bus"] == [
        ("gpu_off_bus", "0000:18:00.0")
    ] * 2


def test_a_prompt_names_the_host_unless_the_command_ran_elsewhere(triage):
    panic = "[ 12.000000] Kernel panic - not syncing: x\n"
    report = triage(f"root@n01:~# dmesg\n{panic}root@n01:~# ssh n02 dmesg\n{panic}")
    assert report["causes"] == [("kernel_panic", "n01"), ("kernel_panic", "n02")]


def test_format_overrides_the_guess_and_a_wrong_one_says_so(heeler, triage):
    report = triage("widget 7 has failed\n", flags=("--format", "log"))
    assert [one["template"] for one in report["unexplained"]] == ["widget <N> has failed"]
    assert "holds nothing in the format sinfo" in heeler("triage", "--format", "sinfo", "0.txt").stderr
    assert "is not one of" in heeler("triage", "--format", "nope", "0.txt").stderr


def test_prose_is_still_not_a_log():
    assert read("Dear all,\nthe job failed again.\n").problem == "it is text of no known format"


def test_a_table_never_replaces_what_scontrol_has_said():
    full = LogBuilder().job("901", ["n01", "n02"]).nodes(["n06"], features="h100,heeler_ignore")
    tables = LogBuilder().add("a", SAMPLES["sinfo.txt"]).add("b", SAMPLES["squeue.txt"])
    fleet = OwnerDriver().hear(full, 0).hear(tables, 60).owner.fleet
    assert (fleet.machines["n06"].marks, fleet.machines["n04"].state) == ({"ignore"}, "out")
    assert [run.job.gpus for run in fleet.schedule.runs_on("n01", at(120))] == [16]


def test_the_table_of_kubectl_shows_a_node_that_is_not_ready_unless_it_is_cordoned():
    table = "NAME  STATUS  ROLES  AGE  VERSION\nk1  NotReady  <none>  4d  v1.34.1\nk2  NotReady,SchedulingDisabled  <none>  4d  v1.34.1\n"
    assert [(node.state, len(node.conditions)) for node in facts(read(table))] == [("out", 1), ("out", 0)]


def test_a_pod_that_the_kubelet_refused_for_a_lost_gpu_is_its_nodes_fault(triage):
    pod = {
        "kind": "Pod",
        "metadata": {"name": "web", "creationTimestamp": "2026-03-01T10:00:00Z"},
        "spec": {"nodeName": "k1", "containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]},
        "status": {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "nvml: GPU is lost"},
    }
    assert triage(json.dumps(pod))["causes"] == [("pod_refused", "k1")]

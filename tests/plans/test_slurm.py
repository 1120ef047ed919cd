"""An Xid 79 under a running job, from the kernel's line to the node's return, on real Slurm."""

import json
from pathlib import Path

import pytest

from tests.daemons.slurm import on_each_release
from tests.daemons.sushy import PASSWORD
from tests.plans.site import acting, witnesses
from tests.support.needs import until

pytestmark = [pytest.mark.slurm, on_each_release]

WITH_SPARES = '[collect.slurm]\nevery = "0.5s"\n[act.slurm]\nreservation = "spares"\n'


def beside_a_spare(slurm, monkeypatch):
    """A job that runs on gpu1 and gpu2, with gpu3 reserved."""
    spares = "reservationname=spares nodes=gpu3 starttime=now duration=infinite users=nobody"
    slurm("scontrol", "create", "reservation", *spares.split())
    job, _ = slurm.submit("-N2", script="srun sleep 600")
    assert slurm.job(job, "NodeList") == "gpu[1-2]"
    monkeypatch.setenv("SLURM_CONF", slurm.environment["SLURM_CONF"])
    return job


def test_a_job_that_slurm_requeues_from_a_node_that_is_down_restarts_on_the_spare(slurm, monkeypatch):
    job = beside_a_spare(slurm, monkeypatch)
    with acting(WITH_SPARES) as site:
        site.has_heard_of(job)
        slurm.update("gpu2", "state=down", "reason=Not responding")
        until(lambda: ("free_spare", "gpu3") in site.effects("done"))
    slurm("scontrol", "update", f"jobid={job}", "starttime=now")  # Slurm would hold it back for two minutes
    until(lambda: slurm.job(job, "State RestartCnt NodeList") == "RUNNING 1 gpu[1,3]")
    assert " Nodes=gpu2 " in slurm("scontrol", "show", "reservation")
    assert slurm.show("gpu2", "%E") == "Not responding"


def test_the_job_restarts_on_the_spare_and_the_node_is_rebooted_validated_and_resumed(
    slurm, sushy, runtime, monkeypatch
):
    job = beside_a_spare(slurm, monkeypatch)
    at_boot = []

    def boot(node):
        at_boot.append((slurm.show(node, "%T %E"), slurm("squeue", "-h", "-w", node)))
        slurm.boot(node)

    with sushy.wired_to(boot), acting(WITH_SPARES + sushy.settings + witnesses(sushy.log)) as site:
        site.has_heard_of(job)
        site.logs_xid("gpu1", 79)
        incident = site.incident(status="resolved")
        done, trail = site.effects("done"), json.dumps(site.service.topic("audit")) + site.service.log

    assert [step for step in done if step[0] != "save_evidence"] == [
        ("contain", "gpu1"),
        ("free_spare", "gpu3"),
        ("move_job", "gpu1"),
        ("reboot", "gpu1"),
        ("validate", "gpu1"),
        ("mark", "gpu1"),
        ("release", "gpu1"),
    ]
    until(lambda: slurm.job(job, "State RestartCnt NodeList") == "RUNNING 1 gpu[2-3]")
    assert at_boot == [(f"drained heeler: {incident['id']} GPU fell off the bus", "")]
    assert (sushy.resets(), PASSWORD in trail) == (["gpu1"], False)
    (evidence,) = Path("heeler-evidence/gpu1").iterdir()
    assert json.loads((evidence / "dossier.json").read_text())["dossier"]["cause"]["kind"] == "gpu_off_bus"
    assert [sushy.resets(path) for path in (evidence / "bmc.out", Path("validated-gpu1"))] == [[], ["gpu1"]]
    assert ("drain" in slurm.show("gpu1", "%T"), set(slurm.show("gpu1", "%b").split(","))) == (
        False,
        {"spare", "heeler_probation", "heeler_weight_1_1001"},
    )
    assert " Nodes=gpu1 " in slurm("scontrol", "show", "reservation")


def test_a_gpu_that_is_still_missing_after_the_reboot_is_sent_for_repair(slurm, sushy, monkeypatch):
    job, _ = slurm.submit("-w", "gpu1")
    monkeypatch.setenv("SLURM_CONF", slurm.environment["SLURM_CONF"])
    settings = '[approval]\nthreshold_usd = 1e6\n[collect.slurm]\nevery = "0.5s"\n[act.slurm]\n'
    with sushy.wired_to(lambda node: slurm.boot(node, gpus=7)), acting(settings + sushy.settings) as site:
        site.has_heard_of(job)
        site.logs_xid("gpu1", 79)
        until(lambda: site.effects("unsupported").count(("ticket", "gpu1")))
        incident = site.incident(action_state="running")
        assert (incident["decision"]["remedy"], site.effects("failed")) == ("repair", [("reboot", "gpu1")])
        assert site.effects("done").count(("free_spare", "gpu3")) == 0  # the job names its node
    assert sushy.resets() == ["gpu1"]

"""Acting on a real Slurm controller."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.connectors.bench import REASON
from tests.daemons.slurm import on_each_release
from tests.support.log_builder import facts, read
from tests.support.needs import until

pytestmark = [pytest.mark.slurm, on_each_release]

REMEDIES = '[act.commands]\nreboot.run = ["touch", "rebooted"]\nreset_gpu.run = ["touch", "reset"]\n'


@pytest.fixture
def do(slurm, bench):
    return bench(slurm.settings + REMEDIES)


def test_it_drains_once_and_resumes_what_it_drained(slurm, do):
    assert do("contain", may=lambda: False).result == "blocked"
    assert slurm.show("gpu1", "%T") == "idle"
    contained = do("contain", reason='heeler: x\n State=IDLE Comment=[a@b] "y"')
    assert (contained.result, contained.boot.isdecimal()) == ("done", True)
    assert do("contain").result == "needless"
    assert slurm.show("gpu1", "%T %E") == "drained heeler: x State:IDLE Comment:(a@b) 'y'"
    assert [do("release").result, do("release").result] == ["done", "needless"]
    assert slurm.show("gpu1", "%T").startswith("idle")
    assert do.check()["slurm"][0]


@pytest.mark.parametrize(
    "reason", ["NHC: check_nv failed", "disk  swap\nState=IDLE [bob@home]", "not heeler: mine"]
)
def test_anothers_drain_is_neither_overwritten_nor_lifted_and_is_named_as_the_collector_names_it(
    slurm, do, reason
):
    slurm.update("gpu1", "state=drain", f"reason={reason}")
    seen = read(slurm.nodes_json()).observations[0].fact.cordon_reason
    for kind in ("contain", "release", "reboot"):
        assert do(kind)[:2] == ("overruled", seen)
    assert [do(kind, adopted=seen).result for kind in ("contain", "reset_gpu", "release")] == [
        "needless",
        "done",
        "needless",
    ]
    assert json.loads(slurm.nodes_json())["nodes"][0]["reason"] == reason
    assert not Path("rebooted").exists()


def test_an_administrators_resume_or_drain_stops_the_steps_that_were_queued(slurm, do):
    job, started = slurm.submit("-w", "gpu1")
    do("contain")
    slurm.update("gpu1", "state=resume")
    for kind in ("move_job", "checkpoint", "reset_gpu", "reboot"):
        assert do(kind, job=job, started=started, signal="USR1")[:2] == ("overruled", "")
    do("contain")
    slurm.update("gpu1", "state=drain", "reason=mine now")
    assert do("release")[:2] == ("overruled", "mine now")
    assert (slurm.job(job, "State RestartCnt"), slurm.show("gpu1", "%T")[:8], list(Path().iterdir())) == (
        "RUNNING 0",
        "draining",
        [],
    )


def test_a_name_that_slurm_would_expand_never_reaches_it(slurm, bench):
    do = bench('[act.slurm]\nprefix = ["sh", "-c", "touch asked"]')
    for name in ("ALL", "all", "gpu[1-9]", "gpu1,gpu2", "-a", "gpu1 state=down", "gpu1\n", None):
        for kind in ("contain", "release", "mark", "free_spare", "move_job"):
            result, detail, *_ = do(kind, name, mark="probation", job="1")
            assert (result, "is not the name of one node" in detail) == ("error", True)
    assert not Path("asked").exists()


def test_a_list_of_jobs_or_a_deadly_signal_is_refused(slurm, do):
    job, started = slurm.submit("-w", "gpu1")
    do("contain")
    for name in (f"{job},{job}", f"{job}_[1-3]", f"-{job}", "train"):
        assert do("move_job", job=name, started=started).result == "error"
    for signal in ("KILL", "9", "USR1 --me"):
        assert do("checkpoint", job=job, started=started, signal=signal).result == "error"
    assert slurm.job(job, "State RestartCnt") == "RUNNING 0"
    assert do("contain", "nosuch").result == "error"


def test_a_run_is_requeued_once_and_restarts_at_once_elsewhere(slurm, do, monkeypatch):
    job, started = slurm.submit("-N2")
    do("contain")
    monkeypatch.setenv("SQUEUE_USERS", "nobody")
    assert do("reset_gpu")[:2] == ("blocked", f"gpu1 still runs job {job}")
    assert do("move_job", job=job, started=started - timedelta(hours=1)).result == "needless"
    # As the owner does, withdraw the task as soon as the run is seen to have ended.
    moved = do("move_job", job=job, started=started, may=lambda: slurm.job(job, "State") == "RUNNING")
    assert moved[:2] == ("done", "requeued")
    until(lambda: slurm.job(job, "State NodeList") == "RUNNING gpu[2-3]", 90)
    for unsettled in (False, True):
        assert do("move_job", job=job, started=started, unsettled=unsettled).result == "needless"
    assert (slurm.job(job, "RestartCnt"), do("reset_gpu").result) == ("1", "done")
    assert do("move_job", job="9999", started=started).result == "needless"


def test_a_requeue_that_was_cut_short_is_finished_and_not_repeated(slurm, do):
    job, started = slurm.submit()
    do("contain")
    slurm("scontrol", "requeue", job)
    assert do("move_job", job=job, started=started, unsettled=True, may=lambda: False).result == "blocked"
    assert do("move_job", job=job, started=started, unsettled=True).result == "done"
    until(lambda: slurm.job(job, "State RestartCnt") == "RUNNING 1", 90)


def test_the_last_task_of_an_array_is_requeued_without_the_others(slurm, do):
    job, _ = slurm.submit("--array=1-2")
    node, start = slurm.job(f"{job}_2", "NodeList StartTime").split()
    do("contain", node)
    assert do("move_job", node, job=job, started=datetime.fromisoformat(f"{start}Z")).result == "done"
    assert [slurm.job(f"{job}_{task}", "RestartCnt") for task in (1, 2)] == ["0", "1"]


def test_a_job_that_may_not_be_requeued_is_left_running(slurm, do):
    job, started = slurm.submit("--no-requeue")
    do("contain")
    result, detail, *_ = do("move_job", job=job, started=started)
    assert (result, "--no-requeue" in detail, slurm.job(job, "State")) == ("failed", True, "RUNNING")


def test_a_checkpoint_signal_reaches_the_tasks_or_the_batch_shell(slurm, do, tmp_path):
    Path("train.py").write_text(
        "import signal, time\nsignal.signal(signal.SIGUSR1, lambda *_: open('task', 'a').write('x'))\nopen('ready', 'w')\ntime.sleep(600)"
    )
    script = f"trap 'touch shell' USR2; srun {sys.executable} train.py & wait; sleep 600"
    job, started = slurm.submit(f"--chdir={tmp_path}", script=script)
    until(Path("ready").exists)
    do("contain")
    run = {"job": job, "started": started}
    assert do("checkpoint", signal="USR1", unsettled=True, **run).result == "needless"
    assert do("checkpoint", signal="SIGUSR1", **run).result == "done"
    assert do("checkpoint", signal="B:USR2", **run).result == "done"
    until(lambda: Path("shell").exists() and Path("task").exists() and Path("task").read_text() == "x")


def test_a_mark_comes_and_goes_beside_the_sites_features(slurm, do):
    for node, own in (("gpu1", []), ("gpu3", ["spare"])):
        assert [do("mark", node, mark="probation").result for _ in range(2)] == ["done", "needless"]
        features = [set(listed.split(",")) for listed in slurm.show(node, "%f %b").split()]
        assert features == [{*own, "heeler_probation", "heeler_weight_1_1001"}] * 2
        assert [do("unmark", node, mark="probation").result for _ in range(2)] == ["done", "needless"]
        assert slurm.show(node, "%f %b").replace("(null)", "").split() == own * 2


def test_the_last_spare_leaves_the_reservation_and_another_takes_its_place(slurm, do, bench):
    assert do("free_spare", "gpu3").result == "needless"
    do = bench(slurm.settings + 'reservation = "spares"')
    assert not do.check()["slurm"][0]
    reservation = "reservationname=spares nodes=gpu3 starttime=now duration=infinite users=nobody"
    slurm("scontrol", "create", "reservation", *reservation.split())
    assert do("free_spare", "gpu1").result == "needless"
    slurm.submit("-w", "gpu1")
    assert (do("free_spare", "gpu3", replaces="ALL").result, slurm.show("gpu3", "%b")) == ("error", "spare")
    assert do("free_spare", "gpu3", replaces="gpu1")[:2] == ("done", "it is out of the reservation spares")
    assert " Nodes=gpu1 " in slurm("scontrol", "show", "reservation")
    assert do("free_spare", "gpu3", replaces="gpu1", unsettled=True).result == "done"
    slurm.submit("-w", "gpu3")
    assert do("free_spare", "gpu1", replaces="gpu3").result == "done"  # as when the plan is cancelled
    assert ["spare" in slurm.show(node, "%b") for node in ("gpu1", "gpu3")] == [False, True]
    assert " Nodes=gpu3 " in slurm("scontrol", "show", "reservation")
    assert do("free_spare", "gpu3", replaces="gpu1").result == "done"
    assert do("keep_spare", "gpu1").result == "needless"
    assert " Nodes=gpu1 " in slurm("scontrol", "show", "reservation")
    assert ["spare" in slurm.show(node, "%b") for node in ("gpu1", "gpu3")] == [True, False]
    assert [do(kind, "gpu2").result for kind in ("keep_spare", "free_spare")] == ["done", "done"]
    assert " Nodes=gpu1 " in slurm("scontrol", "show", "reservation")


def test_a_node_is_rebooted_through_its_bmc_once(slurm, sushy, bench):
    do = bench(slurm.settings + sushy.settings)
    before = do("contain").boot
    assert do("reboot", boot=str(int(before) - 2), unsettled=True).result == "error"  # jitter is no boot
    with sushy.wired_to(slurm.boot):
        result, _, after, _ = do("reboot", boot=before)
    assert (result, int(after) > int(before)) == ("done", True)
    assert do("reboot", boot=before).result == "needless"
    assert do("reboot", faulted=datetime.now(UTC) - timedelta(minutes=1)).result == "needless"
    assert do("reboot", boot=before, unsettled=True).result == "done"
    assert (sushy.resets(), slurm.show("gpu1", "%E")) == (["gpu1"], REASON)
    # Slurm's BootTime wavers by a second, and one that is later than the resume is taken for another boot.
    until(lambda: time.time() > int(after) + 3)
    assert do("release").result == "done"
    slurm.submit("-w", "gpu1")


def test_a_node_that_the_sites_script_has_slurm_resume_is_drained_again(slurm, bench):
    script = f'SLURM_CONF={slurm.home}/slurm.conf scontrol reboot ASAP nextstate=RESUME "$1"'
    do = bench(
        f"{slurm.settings}[act.commands]\nreboot.run = {json.dumps(['sh', '-c', script, 'sh', '{node}'])}\n"
    )
    before = do("contain").boot

    def boot_when_asked():
        until(lambda: "REBOOT_ISSUED" in slurm("scontrol", "show", "node", "gpu1"))
        # Slurm compares whole seconds, and waits for a boot that is later than its request.
        later = max(int(before) + 5, time.time() + 2)
        until(lambda: time.time() > later)
        slurm.boot("gpu1")

    with ThreadPoolExecutor() as pool:
        booting = pool.submit(boot_when_asked)
        result = do("reboot", boot=before, cordoned=True).result
        booting.result()
    assert (result, slurm.show("gpu1", "%T")) == ("done", "drained")


def test_a_controller_that_goes_away_during_a_reboot_is_no_failure_of_the_node(slurm, bench):
    wrapper = f'test -e rebooted && exit 1; SLURM_CONF={slurm.home}/slurm.conf exec "$@"'
    do = bench(f"[act.slurm]\nprefix = {json.dumps(['sh', '-c', wrapper, 'sh'])}\n{REMEDIES}")
    result, detail, *_ = do("reboot", boot=do("contain").boot, seconds=3)
    assert (result, detail.startswith("the scheduler cannot say whether it is back")) == ("unknown", True)


def test_a_controller_that_is_away_is_no_empty_node(slurm, bench, dead_port):
    configuration = (slurm.home / "slurm.conf").read_text()
    Path("away.conf").write_text(f"{configuration}\nSlurmctldPort={dead_port}\nMessageTimeout=1\n")
    do = bench(f'[act.slurm]\nprefix = ["env", "SLURM_CONF={Path("away.conf").absolute()}"]\n{REMEDIES}')
    result, detail, *_ = do("reboot")
    assert (result, "Unable to contact slurm controller" in detail) == ("error", True)
    assert (do("reboot", unsettled=True).result, Path("rebooted").exists()) == ("blocked", False)


def test_with_leave_a_job_that_may_not_be_requeued_is_cancelled(slurm, do):
    job, started = slurm.submit("--no-requeue")
    do("contain")
    assert do("move_job", job=job, started=started, may_lose_work=True).result == "done"
    until(lambda: slurm.job(job, "State") == "CANCELLED")


def test_a_node_stays_heelers_when_slurm_writes_its_own_reason_over_heelers(slurm, do):
    do("contain")
    slurm.update("gpu1", "state=drain", "reason=Kill task failed (JobId=6 StepId=batch)")
    assert do("reset_gpu").result == "overruled"
    assert [do(kind, cordoned=True).result for kind in ("reset_gpu", "release")] == ["done", "done"]


def test_a_gpu_that_is_still_missing_after_the_reboot_fails_it(slurm, sushy, bench):
    do = bench(slurm.settings + sushy.settings)
    before = do("contain").boot
    with sushy.wired_to(lambda node: slurm.boot(node, gpus=7)):
        result, detail, *_ = do("reboot", boot=before, cordoned=True)
    assert (result, "its scheduler refuses it" in detail) == ("failed", True)


def test_the_parts_of_a_heterogeneous_job_are_one_job_and_restart_together(slurm, do):
    job, started = slurm.submit("-N1", ":", "--gres=gpu:8", "-N1")
    for listing in (slurm("scontrol", "show", "job"), slurm("squeue", "--json")):
        (fact,) = [one for one in facts(read(listing)) if one.type == "job" and not one.ended]
        assert (fact.id, fact.nodes, fact.gpus, fact.started) == (job, "gpu[1-2]", 16, started)
    do("contain")
    assert do("move_job", job=job, started=started)[:2] == ("done", "requeued")
    until(lambda: slurm.job(job, "State RestartCnt").split() == ["RUNNING", "1"] * 2, 90)


def test_a_node_in_a_maintenance_reservation_is_left_alone(slurm, do):
    window = "reservationname=flash nodes=gpu1 starttime=now duration=60 users=root flags=maint"
    slurm("scontrol", "create", "reservation", *window.split())
    until(lambda: "maint" in slurm.show("gpu1", "%T"))
    assert do("contain")[:2] == ("blocked", "gpu1 is under maintenance")


def test_a_marked_node_is_used_last_until_its_last_mark_goes(slurm, do):
    def next_node():
        node = slurm.job(slurm.submit()[0], "NodeList").strip()
        slurm.empty()
        return node

    do("mark", mark="probation")
    do("mark", mark="restricted")
    do("unmark", mark="probation")
    assert (slurm.show("gpu1", "%w"), next_node()) == ("1001", "gpu2")
    do("unmark", mark="restricted")
    assert (slurm.show("gpu1", "%w %f"), next_node()) == ("1 (null)", "gpu1")


def test_the_sites_weight_comes_back_and_one_that_it_set_meanwhile_stays(slurm, do):
    slurm.update("gpu1", "weight=7")
    do("mark", mark="probation")
    assert slurm.show("gpu1", "%w") == "1007"
    do("unmark", mark="probation")
    assert slurm.show("gpu1", "%w") == "7"
    do("mark", mark="probation")
    slurm.update("gpu1", "weight=50")
    do("unmark", mark="probation")
    assert slurm.show("gpu1", "%w %f") == "50 (null)"


def test_maintenance_keeps_long_jobs_off_and_lets_short_ones_run(slurm, do):
    start = datetime.now(UTC) + timedelta(hours=1)
    window = {"nodes": ("gpu1", "gpu2"), "started": start, "until": start + timedelta(hours=2)}
    assert [do("reserve", None, **window).result for _ in range(2)] == ["done", "needless"]
    placed = [slurm.job(slurm.submit(f"--time={minutes}")[0], "NodeList").strip() for minutes in (120, 10)]
    assert placed == ["gpu3", "gpu1"]
    assert [do("unreserve", None).result for _ in range(2)] == ["done", "needless"]

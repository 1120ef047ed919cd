"""One plan on real Slurm, with the service killed before, after and between all of its effects."""

import json
import re
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.service import saboteur
from tests.service.process import Service, fresh_xid
from tests.support.needs import until

pytestmark = pytest.mark.slurm
MOST_STARTS = 40


def configure(slurm, runtime):
    def run(*command):
        return json.dumps([sys.executable, "-S", saboteur.__file__, *command])

    settings = Path("heeler.toml").read_text() + 'session_timeout = "2s"\n' * (runtime == "kafka")
    Path("heeler.toml").write_text(f"""mode = "auto"
{settings}
[execution]
claim = "2s"
retry_after = "1s"
soak = "0s"
[act]
look_every = "1s"
boot_wait = "2s"
[act.slurm]
prefix = {run("env", f"SLURM_CONF={slurm.home}/slurm.conf")}
[act.commands]
reboot.run = {run("true", "reboot")}
evidence = [{{ name = "report", run = {run("true", "evidence")} }}]
ladder = [{{ name = "burn", run = {run("true", "validate")} }}]
""")


def effects():
    return Counter(Path("effects").read_text().split() if Path("effects").exists() else ())


def boot_if_asked(slurm):
    def booted():
        return re.search(r"BootTime=(\S+)", slurm("scontrol", "show", "node", "gpu2"))[1]

    if effects()["reboot"] and not Path("booted").exists():
        before = booted()
        slurm.boot("gpu2")
        until(lambda: booted() not in (before, "None"))
        Path("booted").touch()


def live_until_killed(service, slurm, reported):
    """The saboteur strikes within a step. This strikes between two, as soon as an outcome is stored."""
    deadline, alive = time.monotonic() + 300, True
    while alive:
        alive = service.process.poll() is None  # its last lines are read too
        assert time.monotonic() < deadline, service.log
        boot_if_asked(slurm)
        if new := set(re.findall(r"(\w+) on gpu2: (?:done|needless)", service.log)) - reported:
            reported |= new
            service.process.kill()
        time.sleep(0.02)


def test_no_effect_is_lost_and_none_is_done_twice(slurm_daemons, runtime, heeler):
    slurm, on_kafka = slurm_daemons, runtime == "kafka"
    slurm.restore()
    configure(slurm, runtime)
    job, _ = slurm.submit("--nodes=2", "--requeue")
    assert slurm.job(job, "NodeList") == "gpu[1-2]"
    role, reported = ["--role", "decide"] * on_kafka, set()
    with ExitStack() as stack:
        steady = stack.enter_context(Service("--role", "detect")) if on_kafka else None
        for start in range(MOST_STARTS):
            with Service(*role, ready=not start) as service:
                if not start:
                    for text in (
                        slurm("scontrol", "show", "node"),
                        slurm("scontrol", "show", "job"),
                        fresh_xid("gpu2"),
                    ):
                        (steady or service).http.post("/v1/ingest", content=text + "\n").raise_for_status()
                if "release" not in reported:
                    live_until_killed(service, slurm, reported)
                    continue
                service.wait_until_ready()
                until(lambda: [one["status"] for one in service.incidents()] == ["resolved"])
                assert heeler("audit", "verify", "--url", service.url).returncode == 0
                assert heeler("replay", "--url", service.url).returncode == 0
                break
    done = effects()
    struck = {path.name for path in Path().glob("struck-*")}
    assert struck == {
        f"struck-{side}-{one}" for side in ("before", "after") for one in saboteur.EFFECTS.values()
    }
    assert reported == {"contain", "move_job", "save_evidence", "reboot", "validate", "mark", "release"}
    assert [done[effect] for effect in ("drain", "requeue", "reboot", "probation", "resume")] == [1] * 5
    assert slurm.job(job, "State RestartCnt NodeList").split() == ["RUNNING", "1", "gpu[1,3]"]
    assert slurm.show("gpu2", "%T %f") == "idle heeler_probation,heeler_weight_1_1001"

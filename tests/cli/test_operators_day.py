"""The commands for silences, repairs, previews and placement, against a running service."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from heeler.sim.demo import formats
from tests.service.process import Service, fresh_xid
from tests.support.needs import until


@pytest.fixture
def run(heeler):
    with Service() as service:
        now = datetime.now(UTC)
        listed = "".join(
            formats.slurm_node(f"n{n}", "ALLOCATED" if n < 3 else "IDLE", "h100") for n in range(1, 41)
        )
        for text in (listed, formats.slurm_job(now, "7", ["n1", "n2"], 5, 50, "", "vision")):
            service.http.post("/v1/ingest", content=text)
        service.http.post("/v1/ingest", content=formats.dcgm_page(now, "n1", {"GPU_TEMP": [50] * 8}))
        service.http.post("/v1/ingest", content=fresh_xid("n1"))

        def run(*arguments):
            return heeler(*arguments, "--url", service.url)

        (run.incident,) = service.settled()
        yield run


def test_a_problem_is_silenced_until_monday_and_then_dismissed(run):
    Path("heeler.toml").write_text('timezone = "Asia/Tokyo"\n')
    assert (
        "Nobody is told"
        in run("silence", run.incident["id"], "--until", "Monday", "--reason", "a part").stdout
    )
    assert (
        "Maintenance"
        in run("maintenance", "n[3-4]", "--from", "friday", "--for", "2h", "--reason", "BIOS").stdout
    )
    made = {one["note"]: one for one in json.loads(run("silences", "--json").stdout)["silences"]}
    assert f"{datetime.fromisoformat(made['a part']['end']):%A %H:%M}" == "Monday 00:00"
    assert "has ended" in run("unsilence", made["BIOS"]["id"]).stdout
    assert "Notices and actions stopped on nodes n1, fault gpu_off_bus until" in run("silences").stdout
    assert (
        "neither a weekday nor a time"
        in run("silence", "--nodes", "n1", "--until", "soon", "--reason", "x").stderr
    )
    assert "It is dismissed" in run("dismiss", run.incident["id"]).stdout


def test_a_repair_has_its_details_and_evidence_that_names_no_tenant(run):
    assert run("repair", "open", "n1", "--now", "--reason", "it smells of smoke").returncode == 0
    until(lambda: run("repair", "update", "n1", "--ticket", "T-1", "--new-serial", "S-2").returncode == 0)
    assert "n1: planned, ticket T-1" in run("repairs").stdout
    evidence = run("repair", "evidence", "n1").stdout
    assert ("Xid" in evidence, "T-1" in evidence, "vision" in evidence, "$" in evidence) == (
        True,
        True,
        False,
        False,
    )
    assert "GPU fell off the bus, in n1" in run("gpu", run.incident["location"]["uuid"]).stdout
    assert "counts as repaired" in run("repair", "done", "n1").stdout


def test_going_live_is_previewed_and_the_sick_node_is_avoided(run):
    assert "1 plan would run now, and interrupt 1 job" in (shown := run("preview").stdout)
    assert "Interrupts job 7 of vision, on 16 GPUs." in shown
    Path("next.toml").write_text('mode = "approve"\ncluster = "default"\n', encoding="utf-8-sig")
    assert "Would ask first" in run("preview", "next.toml").stdout
    avoided = run("avoid", "--gpus", "512")
    assert (avoided.stdout, avoided.stderr) == ("n1\n", "n1: GPU fell off the bus.\n")

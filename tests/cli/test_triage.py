import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.log_builder import HOUR, LogBuilder, at, cascade

XID = "[ 12.5] NVRM: Xid (PCI:0000:9b:00): 79, GPU has fallen off the bus.\n"


def test_the_report_gives_the_cause_the_order_the_blast_radius_and_the_options(heeler, tmp_path):
    result = heeler("triage", cascade().write(tmp_path))
    for expected in (
        "1 open incident, as of 2026-03-01 10:10:20 UTC",
        "n03, GPU 0000:4e:00.0: GPU fell off the bus",
        "Drain n03 now and reboot it; restart job 900 with n17 in its place.",
        "128 GPUs, job 900, on n[01-16]",
        " lost job time, ",
        "Evidence  10:00:00 n03, GPU 0000:4e:00.0: NVRM: Xid (PCI:0000:4e:00): 79",
        "Diagnose now, $",
        "over the running work and the next 30 days. Ruled out: Dead hardware",
    ):
        assert expected in result.stdout
    assert (result.returncode, result.stderr) == (0, "")
    assert len(result.stdout.splitlines()) < 24


def test_details_adds_the_assumptions_and_every_option(heeler, tmp_path):
    folder = cascade().write(tmp_path)
    short, full = heeler("triage", folder).stdout, heeler("triage", folder, "--details").stdout
    for detail in ("A GPU-hour is worth $3.00", "Lost job time", "Watch "):
        assert detail not in short
        assert detail in full
    assert "add --details" in short


def test_a_cheaper_option_that_is_ruled_out_says_why(heeler, tmp_path):
    report = heeler("triage", LogBuilder().job("7", ["n1"]).xid("n1", 31).write(tmp_path)).stdout
    assert "Ruled out: Hardware is not blamed for an application's fault." in report


def test_the_period_of_a_price_follows_the_settings(heeler, tmp_path):
    Path("heeler.toml").write_text('[jobs]\nlook_ahead = "7d"\n')
    assert "the next 7 days" in heeler("triage", cascade().write(tmp_path / "night")).stdout


def test_the_json_has_the_documented_shape(heeler, tmp_path):
    result = json.loads(heeler("triage", LogBuilder().xid("n1", 79).write(tmp_path), "--json").stdout)
    (finding,), (incident,) = result["findings"], result["incidents"]
    gpu = {"type": "gpu", "node": "n1", "id": "0000:1b:00.0"}
    assert result["schema"] == 1
    assert result["inputs"] == [
        {"path": "nodes/n1/dmesg.log", "format": "kernel", "records": 1, "skipped": 0, "problem": None}
    ]
    assert (
        finding.items()
        >= {"kind": "xid", "code": 79, "count": 1, "source": "kernel", "component": gpu}.items()
    )
    assert incident.items() >= {"cluster": "default", "status": "open", "opened_at": "2026-03-01T10:00:00Z", "revision": 1, "merged_into": None}.items()  # fmt: skip
    assert (
        incident["cause"].items() >= {"kind": "gpu_off_bus", "origin": "hardware", "component": gpu}.items()
    )
    assert incident["decision"].keys() >= {
        "when",
        "remedy",
        "nodes",
        "spares",
        "needs_approval",
        "why",
        "options",
    }


def test_bad_files_are_named_and_the_rest_are_read(heeler):
    Path("good").write_text(XID + "[ 13.0] NVRM: Xid (PCI:00")
    Path("empty").touch()
    Path("binary").write_bytes(bytes(range(256)))
    result = heeler("triage", "good", "empty", "binary", "missing", "--json")
    output = json.loads(result.stdout)
    assert (result.returncode, len(output["incidents"])) == (0, 1)
    assert [entry["format"] for entry in output["inputs"]] == ["kernel", None, None, None]
    assert [letter["origin"] for letter in output["dead_letters"]] == [
        "good, line 2",
        "empty",
        "binary",
        "missing",
    ]
    for warning in (
        "good, line 2: an Xid line is cut short",
        "empty: it is empty",
        "binary: it is binary",
        "No such file",
    ):
        assert warning in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"), [(["."], "holds no files"), (["-", "--at", "noon"], "--at: 'noon'")]
)
def test_it_exits_2_when_nothing_can_be_read(heeler, arguments, message):
    result = heeler("triage", *arguments, input="")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_standard_input_takes_its_node_and_time_from_the_flags(heeler):
    result = heeler(
        "triage", "-", "--node", "n9", "--at", "2026-03-01T10:00", "--json", input=XID + "[ 72.5] eth0: up\n"
    )
    (incident,) = json.loads(result.stdout)["incidents"]
    assert (incident["decision"]["nodes"], incident["opened_at"]) == (["n9"], "2026-03-01T09:59:00Z")


def test_at_shows_the_decision_that_stood_then(heeler, tmp_path):
    folder = LogBuilder().xid("n1", 79).boot("n1", HOUR).write(tmp_path)
    then, now = heeler("triage", folder, "--at", at(60).isoformat()), heeler("triage", folder)
    assert "Drain n1 now" in then.stdout
    assert "Left out: 1 " in then.stderr
    assert "No open incidents" in now.stdout


def test_other_peoples_text_stays_text(heeler, tmp_path):
    logs = LogBuilder().add("nodes/[bold]\x1b]0;x\x07:smile:/dmesg", XID).add("\x1b[2J", "?")
    result = heeler("triage", logs.write(tmp_path))
    assert "[bold] ]0;x :smile:" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_inputs_that_name_no_node_are_pointed_out(heeler, tmp_path):
    result = heeler("triage", LogBuilder().add("a", XID).add("b", XID.replace("9b", "1a")).write(tmp_path))
    assert "2 inputs name no node" in result.stderr


def test_a_large_input_shows_progress_on_a_terminal_and_in_a_log(heeler):
    Path("large").write_text(XID + "[ 13.0] eth0: a line of no interest\n" * 1_000_000)
    assert "Read 32 MiB of 34" in heeler("triage", "large", "--json").stderr
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "heeler", "triage", "large"]
    drawn = b""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                drawn += chunk
    os.close(ours)
    assert b"Reading" in drawn


def test_one_wrong_clock_does_not_move_the_present(heeler, tmp_path):
    logs = (
        LogBuilder()
        .xid("n1", 13)
        .add("nodes/n2/sel", "   1 | 01/01/2936 | 00:00:00 | Fan 1 | Failure detected\n")
    )
    result = heeler("triage", logs.write(tmp_path))
    assert "2 open incidents, as of 2026-03-01 10:00:00" in result.stdout
    assert "1 of the records are dated in the future" in result.stderr

"""The site's own commands, the validation ladder and the evidence that is saved before a remedy."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.connectors.bench import DOSSIER, Bench, built
from tests.support.needs import until

GPUS = ("0000:1b:00.0", "GPU3")


def noting(*arguments):
    """A command that notes the arguments which it was given."""
    script = "import json, sys; print(json.dumps(sys.argv[1:]), file=open('ran', 'a'))"
    return json.dumps([sys.executable, "-c", script, *arguments])


def shell(script):
    return json.dumps(["sh", "-c", script])


def ran():
    return [json.loads(line) for line in Path("ran").read_text().splitlines()]


def ladder(**rungs):
    return "".join(f'[[act.commands.ladder]]\nname = "{n}"\nrun = {shell(s)}\n' for n, s in rungs.items())


def test_a_command_runs_with_no_shell_once_for_each_sick_gpu(bench):
    do = bench(f"[act.commands]\nreset_gpu.run = {noting('{node}', '--id={gpu}', '$HOME; * ${node}')}")
    assert do("reset_gpu", may=lambda: False).result == "blocked"
    assert [do("reset_gpu", gpus=gpus).result for gpus in (GPUS, ())] == ["done", "done"]
    assert ran() == [
        ["gpu1", "--id=0000:1b:00.0", "$HOME; * ${node}"],
        ["gpu1", "--id=3", "$HOME; * ${node}"],
        ["gpu1", "$HOME; * ${node}"],
    ]


def test_a_nic_reset_runs_once_for_each_sick_nic_and_never_for_none(bench):
    do = bench(f"[act.commands]\nreset_nic.run = {noting('{node}', '-d', '{nic}')}")
    assert do("reset_nic").result == "unsupported"
    assert do("reset_nic", nics=("mlx5_0", "--all")).result == "error"
    assert do("reset_nic", nics=("mlx5_3", "0000:1a:00.0")).result == "done"
    assert ran() == [["gpu1", "-d", "mlx5_3"], ["gpu1", "-d", "0000:1a:00.0"]]


@pytest.mark.parametrize("name", ["ALL", "gpu[1-9]", "-v", "a b", "a;b", "$(a)", "../a", "a\n", "{job}"])
def test_a_name_that_could_mean_something_else_reaches_no_command(bench, name):
    do = bench(
        f"[act.commands]\nreset_gpu.run = {noting('{node}', '{gpu}')}\n"
        f"checkpoint.run = {noting('{job}', '{signal}')}"
    )
    reports = [
        do("reset_gpu", name),
        do("save_evidence", name),
        do("reset_gpu", gpus=(GPUS[0], name)),
        do("checkpoint", job="1", signal=name),
        do("checkpoint", job=f"default/{name}/", signal="USR1"),
    ]
    assert {(one.result, one.detail.endswith("so nothing was sent")) for one in reports} == {("error", True)}
    assert list(Path().iterdir()) == []


def test_the_ladder_stops_at_the_first_rung_that_fails_and_gives_what_each_printed(bench):
    do = bench(ladder(diag="echo fine", burn="echo hot; echo too hot >&2; exit 3", reduce="touch reduced"))
    assert do("validate") == ("failed", "burn: sh exited with 3: too hot", None, (b"fine\n", b"hot\n"))
    assert not Path("reduced").exists()
    assert bench(ladder(diag="true", burn="true"))("validate")[:2] == ("done", "passed diag, burn")


def test_a_pause_stops_the_ladder_between_rungs(bench):
    do = bench(ladder(diag="touch paused", burn="touch burnt"))
    assert do("validate", may=lambda: not Path("paused").exists()).result == "blocked"
    assert not Path("burnt").exists()


def test_output_is_cut_and_a_complaint_stays_one_line(bench):
    script = shell(r"head -c 9000 /dev/zero; printf 'a\n\033[2Jb' >&2; exit 1")
    result, detail, _, (output,) = bench(f"[act.commands]\noutput_bytes = 100\ndiagnose.run = {script}")(
        "diagnose"
    )
    assert (result, detail.isprintable(), len(output)) == ("failed", True, 100)


def test_a_command_that_hangs_is_ended_with_its_children(bench):
    hangs = shell("sleep 600 & echo $! >child; wait")
    do = bench(f'[act.commands]\ndiagnose = {{ run = {hangs}, timeout = "1s" }}')
    assert do("diagnose")[:2] == ("failed", "diagnose: sh did not finish in 1 s")
    status = Path(f"/proc/{Path('child').read_text().strip()}/status")
    until(lambda: not status.exists() or "zombie" in status.read_text(), 20)


@pytest.mark.parametrize(
    ("kind", "unsettled", "result"),
    [("diagnose", False, "error"), ("diagnose", True, "blocked"), ("reset_gpu", False, "unknown")],
)
def test_what_the_deadline_cuts_short_is_tried_again_only_if_that_is_safe(bench, kind, unsettled, result):
    do = bench(f'[act.commands]\n{kind}.run = ["sleep", "600"]')
    assert do(kind, seconds=0.5, unsettled=unsettled)[:2] == (
        result,
        "commands had not finished by the deadline",
    )


@pytest.mark.parametrize(
    ("kind", "result"), [("reboot", "unknown"), ("reset_gpu", "unknown"), ("diagnose", "error")]
)
def test_a_lost_ssh_is_no_verdict_on_the_node(bench, kind, result):
    assert bench(f"[act.commands]\n{kind}.run = {shell('exit 255')}")(kind).result == result


def test_a_missing_program_is_named_and_a_step_with_no_command_is_unsupported(bench):
    do = bench('[act.commands]\nreset_gpu.run = ["no-such-program"]')
    assert do.check()["commands"] == (False, "cannot find or run no-such-program")
    assert [do(kind).result for kind in ("reset_gpu", "validate", "contain")] == [
        "error",
        *["unsupported"] * 2,
    ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('reboot.run = "ssh {node} reboot"', "reboot.run"),
        ('reboot.run = ["ssh", "{host}"]', "{host} is not one of"),
        ('reboot.run = ["{node}"]', "may not hold a placeholder"),
        ('reset_gpu.run = ["ssh", "{node}", "nvidia-smi -r -i {gpu}"]', "an argument of its own"),
        ('power_cap.run = ["true"]', "needs an uncap"),
        ('evidence = [{ name = "../a", run = ["true"] }]', "evidence.0.name"),
        ('evidence = [{ name = "a", run = ["true"] }, { name = "a", run = ["true"] }]', "a name of its own"),
    ],
)
def test_commands_that_cannot_work_are_refused(line, problem):
    with pytest.raises(ValueError, match=problem):
        built(f"[act.commands]\n{line}")


def test_evidence_is_saved_as_far_as_a_sick_node_can_give_it(bench):
    do = bench(
        f'[[act.commands.evidence]]\nname = "smi"\nrun = {shell("echo half; exit 15")}\n'
        '[[act.commands.evidence]]\nname = "hung"\nrun = ["sleep", "600"]\ntimeout = "0.2s"\n'
        '[[act.commands.evidence]]\nname = "dmesg"\nrun = ["echo", "ring of {node}"]\n'
    )
    result, detail, *_ = do("save_evidence", dossier=DOSSIER)
    (folder,) = Path("heeler-evidence/gpu1").absolute().iterdir()
    assert (result, detail.split("; ")) == (
        "done",
        [str(folder), "smi: sh exited with 15: half", "hung: sleep did not finish in 0.2 s"],
    )
    saved = {path.name: path.read_text() for path in folder.iterdir()}
    assert json.loads(saved.pop("dossier.json"))["dossier"] == DOSSIER.model_dump(mode="json")
    assert (saved, folder.stat().st_mode & 0o777) == (
        {"smi.out": "half\n", "dmesg.out": "ring of gpu1\n"},
        0o700,
    )


def test_evidence_that_cannot_be_written_is_an_error_that_names_the_place(bench):
    Path("heeler-evidence").touch()
    do = bench("")
    result, detail, *_ = do("save_evidence")
    assert (result, "cannot save evidence in" in detail, do.check()["evidence"][0]) == ("error", True, False)


def test_a_reset_that_nvidia_smi_refuses_has_failed_though_it_exits_as_ssh_does(bench):
    refusal = shell("echo 'GPU 00000000:1B:00.0: In use by another client'; exit 255")
    assert bench(f"[act.commands]\nreset_gpu.run = {refusal}")("reset_gpu").result == "failed"


def diagnosed(error_id):
    result = {"status": "Fail", "entity_id": 0, "warnings": [{"warning": "no", "error_id": error_id}]}
    tests = [{"name": "software", "results": [result]}]
    return {"test_categories": [{"category": "Deployment", "tests": tests}]}


@pytest.mark.parametrize(
    ("printed", "status", "result"),
    [
        ({"runtime_error": "another is running"}, 217, "error"),
        (None, 204, "error"),
        (None, 127, "error"),
        (diagnosed(29), 226, "error"),
        (diagnosed(80), 226, "failed"),
        (None, 205, "failed"),
        (None, 226, "failed"),
    ],
)
def test_only_what_dcgmi_holds_against_the_hardware_fails_a_node(bench, printed, status, result):
    Path("dcgmi.json").write_text(json.dumps({"DCGM Diagnostic": printed}) if printed else "")
    assert bench(ladder(dcgm=f"cat dcgmi.json; exit {status}"))("validate").result == result


def test_scontrol_is_never_asked_to_resume_a_node_after_its_reboot(bench):
    command = noting("scontrol", "reboot", "ASAP", "nextstate=RESUME", "{node}")
    bench(f"[act.commands]\nreboot.run = {command}")("reboot")
    assert ran() == [["scontrol", "reboot", "gpu1"]]


def test_a_command_and_its_children_die_with_the_worker():
    command = ["sh", "-c", "sleep 600 & echo $! >child; wait"]
    script = (
        "import asyncio, datetime; from heeler.clients import subprocesses\n"
        f"asyncio.run(subprocesses.run({command}, datetime.timedelta(hours=1)))"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as worker:
        child = until(lambda: Path("child").exists() and Path("child").read_text().strip())
        worker.kill()

    def state():
        with suppress(FileNotFoundError, ProcessLookupError):
            return Path(f"/proc/{child}/stat").read_text().split()[2]

    assert until(lambda: state() in (None, "Z"))


def test_a_vendors_commands_serve_its_nodes_and_anothers_gpu_commands_never_do():
    def says(word):
        return f'run = ["sh", "-c", "echo {word} >>ran"]\n'

    settings = f"[act.commands.reset_gpu]\n{says('nvidia')}[act.commands.diagnose]\n{says('dcgmi')}"
    settings += f"[act.commands.power_off]\n{says('off')}[act.vendors.amd.reset_gpu]\n{says('amd')}"
    with Bench(settings) as do:
        results = [do(kind, vendor="amd").result for kind in ("reset_gpu", "diagnose", "power_off")]
        assert (results, do("reset_gpu").result) == (["done", "unsupported", "done"], "done")
    assert Path("ran").read_text().split() == ["amd", "off", "nvidia"]

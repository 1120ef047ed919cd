import json
from pathlib import Path

import pytest

from tests.collect.rig import PAGE, serving
from tests.service.process import Service, fresh_xid
from tests.slack.workspace import SECRETS, workspace
from tests.support import amd


@pytest.fixture
def doctor(heeler, dead_port):
    """Its exit code, and its checks by name."""

    def run(settings="", listen=f"127.0.0.1:{dead_port}"):
        Path("doctor.toml").write_text(f'service.listen = "{listen}"\n{settings}')
        result = heeler("doctor", "--json", "--config", "doctor.toml")
        assert not [secret for secret in SECRETS.values() if secret in result.stdout + result.stderr]
        return result.returncode, {check["name"]: check for check in json.loads(result.stdout)["checks"]}

    return run


def statuses(checks):
    return {name: check["status"] for name, check in checks.items()}


def dcgm(url, nodes):
    return f'[[collect.dcgm]]\nurl = "{url}/{{node}}"\nnodes = "{nodes}"\n'


def test_a_bad_setting_is_named_and_nothing_else_is_tried(doctor):
    code, checks = doctor("[act.slurm]\nprefx = []")
    assert (code, statuses(checks)) == (2, {"settings": "failure"})
    assert "act.slurm.prefx" in checks["settings"]["detail"]


def test_a_mode_that_acts_with_nothing_set_up_is_warned_of(doctor):
    code, checks = doctor('mode = "auto"')
    warned = dict.fromkeys(("service", "collect", "act", "tokens", "people"), "warning")
    assert (code, statuses(checks)) == (0, {"settings": "ok", **warned})


def test_it_tells_the_service_from_another_program(doctor):
    with Service() as service:
        assert doctor(listen=service.url.removeprefix("http://"))[1]["service"]["status"] == "ok"
    with serving(lambda _: (200, "<html>")) as url:
        code, checks = doctor(listen=url.removeprefix("http://"))
    assert (code, checks["service"]["detail"]) == (2, f"{url} answers, and not as Heeler would")


def test_the_fields_that_it_names_are_those_that_unblind_the_detectors(doctor, heeler):
    added = []

    def page(request):
        xid = PAGE.format(node=request.path[1:], xid=0)
        return 200, xid + "".join(xid.replace("DCGM_FI_DEV_XID_ERRORS", field) for field in added)

    with serving(page) as url:
        code, checks = doctor(dcgm(url, "gpu[1-2]"))
        blind = checks["detectors"]
        assert (code, blind["status"], checks["collect.dcgm"]["status"]) == (0, "warning", "ok")
        assert blind["detail"].startswith("on gpu[1-2], DCGM shows nothing of pcie_link_width, ")
        assert "DCGM_FI_DEV_XID_ERRORS" not in blind["fields"]
        assert "  DCGM_FI_DEV_PCIE_LINK_WIDTH\n" in heeler("doctor", "--config", "doctor.toml").stdout
        added += blind["fields"]
        assert doctor(dcgm(url, "gpu[1-2]"))[1]["detectors"]["status"] == "ok"


@pytest.mark.slack
def test_what_works_is_tried_and_nothing_is_stored_posted_or_run(doctor):
    Path("kern.log").write_text(fresh_xid("gpu1") + "\n")
    with workspace("socket") as slack, serving(lambda _: (200, [])) as url:
        settings = (
            f'{slack.settings()}[alertmanager]\nurl = "{url}"\n[[collect.logs]]\npath = "kern.log"\n'
            f'[act.webhook]\nurl = "{url}"\nsecret.file = "signing"\n'
            '[act.commands]\nreboot.run = ["touch", "rebooted"]\n'
            '[[tenants]]\nname = "vision"\ntoken.file = "bot"\n'
        )
        before = {*Path().iterdir(), Path("doctor.toml")}
        code, checks = doctor(settings)
    good = [
        "settings",
        "access",
        "tokens",
        "collect.logs",
        "act.commands",
        "act.webhook",
        "act.evidence",
        "slack",
        "alertmanager",
    ]
    assert statuses(checks) == dict.fromkeys(good, "ok") | {"service": "warning", "steps": "warning"}
    assert ("contain" in checks["steps"]["detail"], "reboot" in checks["steps"]["detail"]) == (True, False)
    assert (code, slack.messages, set(Path().iterdir())) == (0, {}, before)


def test_one_thing_that_is_broken_hides_no_other(doctor, dead_port):
    url = f"http://127.0.0.1:{dead_port}"
    Path("secret").write_text(SECRETS["bot"])
    bmc = f'url = "{url}"\nnodes = "gpu1"\nusername = "heeler"\npassword.file = "secret"\n'
    code, checks = doctor(
        f'kafka.broker = "kafka://127.0.0.1:{dead_port}"\n[[tenants]]\nname = "vision"\ntoken.file = "none"\n'
        f'{dcgm(url, "gpu1")}[[collect.logs]]\npath = "none.log"\n[[collect.redfish]]\n{bmc}'
        f'[collect.kubernetes]\nurl = "{url}"\ntoken.file = "none"\n'
        f'[act.slurm]\nprefix = ["false"]\n[act.redfish]\n{bmc}[act.commands]\nreboot.run = ["no-such"]\n'
        f'[slack]\nurl = "{url}"\nteam = "T012"\nchannel = "C012"\nbot_token.file = "secret"\n'
        f'[alertmanager]\nurl = "{url}"\n'
    )
    assert code == 2
    assert {name for name, status in statuses(checks).items() if status == "failure"} == {
        *("broker", "access", "slack", "alertmanager", "act.slurm", "act.redfish", "act.commands"),
        *("collect.dcgm", "collect.logs", "collect.redfish", "collect.kubernetes"),
    }


def test_an_amd_exporter_is_held_to_amds_fields_and_a_cloud_is_tried(heeler):
    with serving(lambda request: (200, amd.page("n01")) if request.path == "/metrics" else (403, "")) as url:
        Path("heeler.toml").write_text(
            f'[[collect.amd]]\nurl = "{url}/metrics"\n[collect.cloud]\nprovider = "gcp"\nurl = "{url}"\n'
        )
        checks = {one["name"]: one for one in json.loads(heeler("doctor", "--json").stdout)["checks"]}
    assert (checks["collect.amd"]["status"], checks["collect.cloud"]["status"]) == ("ok", "failure")
    assert "gpu_ecc_uncorrect_total" in checks["detectors"]["fields"]
    assert not any("DCGM" in field for field in checks["detectors"]["fields"])

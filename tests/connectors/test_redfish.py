"""Rebooting through OpenStack's emulator, and through a stand-in for the ways in which BMCs go wrong."""

import json
from pathlib import Path

import pytest

from tests.collect.bmc import PASSWORD, ROOT, Bmc, to
from tests.collect.rig import serving
from tests.connectors.bench import built

LOGIN = 'username = "heeler"\npassword.file = "bmc-password"\n'


class Switch(Bmc):
    def __init__(self):
        super().__init__()
        self.resets, self.statuses, self.requests = [], {}, 0
        self.system, self.answer = self.add("1"), None

    def add(self, id):
        action = {"target": f"{ROOT}/Systems/{id}/Reset"}
        system = to(f"Systems/{id}") | {
            "Id": id,
            "PowerState": "On",
            "Actions": {"#ComputerSystem.Reset": action},
        }
        self.answers[f"{ROOT}/Systems/{id}"] = 200, system
        listed = self.answers.setdefault(f"{ROOT}/Systems", (200, {"Members": []}))
        listed[1]["Members"].append(to(f"Systems/{id}"))
        return system

    def __call__(self, request):
        self.requests += 1
        if not request.path.endswith("/Reset"):
            return super().__call__(request)
        assert request.headers["X-Auth-Token"] in self.sessions
        reset = json.loads(request.body)["ResetType"]
        self.resets.append((request.path.split("/")[-2], reset))
        if self.answer:
            return self.answer
        if (status := self.statuses.get(reset, 204)) == 204:
            self.system["PowerState"] = "Off" if reset == "ForceOff" else "On"
        return status, ""


@pytest.fixture
def bmc():
    Path("bmc-password").write_text(PASSWORD)
    with serving(switch := Switch()) as switch.url:
        switch.settings = f'[act.redfish]\nurl = "{switch.url}"\nnodes = "gpu1"\n{LOGIN}'
        yield switch


def test_the_emulator_resets_the_one_system_that_is_named(sushy, bench):
    do = bench(sushy.settings.replace("[act.redfish]", "[[act.redfish]]"))
    assert do.check()["redfish"] == (True, "the BMC of gpu1 answers, and its power is On")
    assert (do("reboot", "gpu2", may=lambda: False).result, do("reboot", "gpu4").result) == (
        "blocked",
        "unsupported",
    )
    do("reboot", "gpu2")  # with no scheduler, the verdict depends on how soon the emulator's power comes back
    assert sushy.resets() == ["gpu2"]
    unnamed = bench(sushy.settings.replace('"gpu[1-3]"\nsystem = "{node}"', '"gpu1"'))("reboot")
    assert unnamed[:2] == (
        "error",
        "the BMC of gpu1 has 3 systems that can be reset: name one in act.redfish.system",
    )
    untrusted = bench(sushy.settings.replace("ca_file", "# ca_file"))("reboot")
    assert (untrusted.result, "ca_file" in untrusted.detail, sushy.resets()) == ("error", True, ["gpu2"])


def test_it_restarts_the_host_and_not_its_baseboard_and_logs_out(bmc, bench):
    bmc.add("HGX_Baseboard_0")
    result, detail, *_ = bench(bmc.settings)("reboot")
    assert (result, detail) == (
        "done",
        "its BMC accepted ForceRestart; there is no scheduler to confirm the boot",
    )
    assert (bmc.resets, bmc.sessions) == ([("1", "ForceRestart")], set())


def test_a_bmc_that_cannot_restart_is_switched_off_and_on(bmc, bench):
    bmc.system["Actions"]["#ComputerSystem.Reset"]["ResetType@Redfish.AllowableValues"] = [
        "On",
        "ForceOff",
        "PowerCycle",
    ]
    bmc.statuses["PowerCycle"] = 501
    assert bench(bmc.settings)("reboot").result == "done"
    assert [reset for _, reset in bmc.resets] == ["PowerCycle", "ForceOff", "On"]
    bmc.statuses["ForceOff"] = 400
    assert bench(bmc.settings)("reboot")[:2] == (
        "error",
        "its BMC made no reset: PowerCycle was answered 501; ForceOff was answered 400",
    )


@pytest.mark.parametrize(("unsettled", "result"), [(False, "done"), (True, "unknown")])
def test_a_node_that_was_left_off_is_only_switched_on(bmc, bench, unsettled, result):
    bmc.system["PowerState"] = "Off"
    assert (bench(bmc.settings)("reboot", unsettled=unsettled).result, bmc.resets) == (result, [("1", "On")])


@pytest.mark.parametrize(("status", "result"), [(500, "unknown"), (429, "error"), (403, "error")])
def test_only_a_reset_that_was_plainly_refused_may_be_tried_again(bmc, bench, status, result):
    bmc.statuses["ForceRestart"] = status
    assert (bench(bmc.settings)("reboot").result, len(bmc.resets)) == (result, 1)


def test_a_refused_password_is_tried_once_until_it_changes(bmc, bench):
    Path("bmc-password").write_text(f"not {PASSWORD}")
    do = bench(bmc.settings)
    assert ([do("reboot").result for _ in range(3)], bmc.logins) == (["error"] * 3, 1)
    Path("bmc-password").write_text(PASSWORD)
    assert do("reboot").result == "done"


def test_a_bmc_that_is_silent_before_the_reset_has_done_nothing(bmc, bench, silent_port):
    do = bench(bmc.settings.replace(bmc.url, f"http://127.0.0.1:{silent_port}") + 'timeout = "0.1s"')
    result, detail, *_ = do("reboot")
    assert (result, "did not answer in 0.1 s" in detail) == ("error", True)


def test_an_inventory_cannot_choose_who_is_sent_the_password(tls, bench):
    Path("bmc-password").write_text(PASSWORD)
    with serving(switch := Switch(), tls) as url:
        access = f'[act.redfish]\nurl = "{url.replace("127.0.0.1", "{bmc}")}"\nca_file = "{tls[0]}"\n{LOGIN}'
        do = bench(access + 'bmcs = ["192.0.2.0/24", "*.bmc.invalid"]')
        for address in ("127.0.0.1", "localhost", "a.bmc.invalid@127.0.0.1", "127.0.0.1/.bmc.invalid"):
            result, detail, *_ = do("reboot", bmc=address)
            assert (result, detail.endswith("so it was sent no password")) == ("error", True)
        assert (do("reboot").result, switch.requests) == ("unsupported", 0)
        assert bench(access + 'bmcs = ["127.0.0.1"]')("reboot", bmc="127.0.0.1/8").result == "done"


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ('url = "https://{bmc}"', "say where BMCs may be"),
        ('url = "https://{node}.invalid"', "say whose BMC it is"),
        ('url = "https://bmc.invalid"\nnodes = "gpu[1-2]"', "must hold {node}"),
        ('url = "http://bmc.invalid"\nnodes = "gpu1"', "must be https"),
    ],
)
def test_settings_that_could_reach_the_wrong_machine_are_refused(keys, problem):
    with pytest.raises(ValueError, match=problem):
        built(f"[act.redfish]\n{LOGIN}{keys}")


@pytest.mark.parametrize(("state", "result"), [("Completed", "done"), ("Exception", "error")])
def test_a_reset_that_is_made_a_task_is_followed_to_its_end(bmc, bench, state, result):
    bmc.answer = 202, json.dumps(to("TaskService/Tasks/1") | {"TaskState": "Running"})
    bmc.answers[f"{ROOT}/TaskService/Tasks/1"] = 200, {"TaskState": state}
    assert (bench(bmc.settings)("reboot").result, len(bmc.resets)) == (result, 1)


def test_a_bmc_that_is_busy_is_asked_again_later_and_its_reason_is_given(bmc, bench):
    bmc.answer = 400, json.dumps({"error": {"code": "iLO.2.14.InvalidOperationForSystemState"}})
    result, detail, *_ = bench(bmc.settings)("reboot")
    assert (result, "InvalidOperationForSystemState" in detail, len(bmc.resets)) == ("error", True, 1)


def test_a_node_that_is_powered_off_stays_off(bmc, bench):
    do = bench(bmc.settings)
    assert ([do("power_off").result for _ in range(2)], bmc.resets) == (
        ["done", "needless"],
        [("1", "ForceOff")],
    )


def test_a_bmc_with_no_session_left_is_reached_by_basic_authentication(bmc, bench):
    class Full(Switch):
        def __call__(self, request):
            if request.command == "POST":
                return 503, {"error": {"code": "Base.1.8.SessionLimitExceeded"}}
            return super().__call__(request)

    full = Full()
    full.has_sessions = False
    with serving(full) as url:
        assert bench(bmc.settings.replace(bmc.url, url)).check()["redfish"][0]


def test_a_session_is_ended_whatever_the_bmc_calls_itself(bmc, bench, monkeypatch):
    def log_in(login):
        status, body, headers = Bmc._log_in(bmc, login)
        return status, body, headers | {"Location": f"https://bmc.invalid{headers['Location']}"}

    monkeypatch.setattr(bmc, "_log_in", log_in)
    assert (bench(bmc.settings).check()["redfish"][0], bmc.sessions) == (True, set())

import json
import ssl
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from heeler.errors import HeelerError
from tests.collect.bmc import ENTRIES, PASSWORD, ROOT, Bmc
from tests.collect.rig import Rig, serving
from tools.kafka import free_ports


@pytest.fixture
def bmc(tls, monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", PASSWORD)
    bmc = Bmc()
    with serving(bmc, tls) as url:
        bmc.untrusted = f'[[redfish]]\nurl = "{url}"\nusername = "heeler"\npassword.env = "BMC_PASSWORD"\n'
        bmc.settings = f'{bmc.untrusted}ca_file = "{tls[0]}"'
        yield bmc


def texts(rig):
    return sorted(message.text for message in rig.poll("message"))


@pytest.mark.parametrize("modern", [True, False])
def test_every_page_is_read_and_each_entry_comes_once_across_restarts(bmc, modern):
    bmc.has_sessions = bmc.expands = modern
    for text in "abcde":
        bmc.log(text)
    with Rig(bmc.settings) as rig:
        assert texts(rig) == list("abcde")
        sensors = {member["Id"] for body in rig.bodies[1:] for member in json.loads(body)["Members"]}
        assert sensors == {"Thermal", "Inlet", "Leak", "GPU0"}
        assert (texts(rig), rig.bodies, bmc.logins) == ([], [], modern)
    assert not bmc.sessions
    bmc.log("f")
    with Rig(bmc.settings) as rig:
        assert texts(rig) == ["f"]


def test_a_leak_detector_reaches_its_reader(bmc):
    with Rig(bmc.settings) as rig:
        (read,) = rig.poll("sensors")
        assert ([(sensor.kind, sensor.ok) for sensor in read.sensors], rig.letters) == ([("leak", False)], [])


def test_a_cleared_log_uses_its_ids_again_and_one_that_only_seemed_empty_is_not_news(bmc):
    bmc.log("old")
    with Rig(bmc.settings) as rig:
        rig.poll()
        before, bmc.entries = bmc.entries, []
        bmc.sessions.clear()  # as when it restarts
        bmc.log("new")
        assert texts(rig) == ["new"]
        bmc.entries += before
        assert texts(rig) == []


@pytest.mark.parametrize("days", [-400, 0.3, 20_000])
def test_a_wrong_clock_is_allowed_for_and_what_it_had_dated_before_is_not_live(bmc, days):
    bmc.behind = timedelta(days=days)
    bmc.log("before")
    with Rig(bmc.settings) as rig:
        rig.poll("message")
        assert rig.signals[0].as_of is not None
        bmc.log("since")
        rig.poll("message")
        assert rig.signals[0].as_of is None
        assert abs(rig.entries[0].time - datetime.now(UTC)) < timedelta(minutes=5)


def test_a_certificate_is_verified_before_the_password_is_sent(bmc):
    with Rig(bmc.untrusted) as rig, pytest.raises(HeelerError, match=r"CERTIFICATE_VERIFY_FAILED.*ca_file"):
        rig.poll()
    assert bmc.logins == 0
    with Rig(f"{bmc.untrusted}verify = false") as rig:
        rig.poll()


def test_a_wrong_password_is_tried_once_and_never_shown(bmc, monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", "hunter2")
    with Rig(bmc.settings) as rig:
        for _ in range(3):
            with pytest.raises(HeelerError, match="refused the password") as raised:
                rig.poll()
            assert "hunter2" not in str(raised.value)
        assert bmc.logins == 1
        monkeypatch.setenv("BMC_PASSWORD", PASSWORD)
        rig.poll()


@pytest.mark.parametrize("by", ["link", "redirect"])
def test_another_server_is_never_followed_to(bmc, tls, by):
    reached = []
    with (
        serving(lambda request: reached.append(request) or (200, {}), tls) as other,
        Rig(bmc.settings) as rig,
    ):
        linked = (200, {"Members": [{"@odata.id": f"{other}/entry"}]})
        bmc.answers[ENTRIES] = linked if by == "link" else (307, "", {"Location": other})
        with pytest.raises(HeelerError, match="points to another server"):
            rig.poll()
        assert (reached, len(rig.bodies)) == ([], 2)  # the sensors are still read


def test_a_broken_chassis_does_not_hide_the_log(bmc):
    bmc.log("leak")
    bmc.answers[f"{ROOT}/Chassis/1"] = (200, '{"Fans": [')
    with Rig(bmc.settings) as rig:
        with pytest.raises(HeelerError, match="Chassis/1 cannot be read: its JSON is cut short"):
            rig.poll()
        assert [message.text for message in rig.take("message")] == ["leak"]


def test_a_pushed_event_needs_the_token_and_is_dated_on_arrival(tls, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    (port,), (cert, key) = free_ports(1), tls
    settings = (
        f'[redfish_events]\nport = {port}\ntoken.env = "TOKEN"\ncert_file = "{cert}"\nkey_file = "{key}"'
    )
    event = {"Events": [{"MessageId": "Leak", "EventTimestamp": "2001-01-01T00:00:00Z"}]}

    async def post(**request):
        async with httpx.AsyncClient(verify=ssl.create_default_context(cafile=cert), trust_env=False) as http:
            return (await http.post(f"https://127.0.0.1:{port}/redfish/gpu7", **request)).status_code

    with Rig(settings) as rig:
        rig.poll()
        requests = [
            {"json": event},
            {"json": {**event, "Context": "another"}},
            {"content": "{"},
            {"json": event, "headers": {"Authorization": "Bearer hunter2"}},
            {"json": {**event, "Context": "hunter2"}},
            {"json": {"Context": "hunter2"}},
        ]
        assert [rig.runner.run(post(**request)) for request in requests] == [401, 401, 400, 204, 204, 204]
        assert [message.component.node for message in rig.take("message")] == ["gpu7"] * 2
        first, again = rig.entries
        assert (first.id, first.time.year > 2001) == (again.id, True)
        assert [letter.content for letter in rig.letters] == ['{"Context": ""}']

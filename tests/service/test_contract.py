import json
import socket
import time
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import pytest

from heeler.sim import render
from tests.cli.service import Service
from tests.scene import cascade


@pytest.fixture(autouse=True)
def _quick_to_settle(_in_an_empty_folder):
    Path("heeler.toml").write_text('[correlation]\nsettle = "0.3s"\n[limits]\nrequest_bytes = 1000000\n')


@pytest.fixture
def night(tmp_path):
    scene = cascade().xid("n18", 48, when=30).add("notes.txt", "call the vendor")
    return scene.add("nodes/n19/dmesg", "[ 5.0] NVRM: Xid (PCI:0000:01:00): 119, late\n").write(
        tmp_path / "night"
    )


def verdicts(incidents):
    keys = ("id", "status", "revision", "opened_at", "cause", "blast_radius", "decision", "symptoms")
    return sorted([incident[key] for key in keys] for incident in incidents)


def fresh_xid(node, code=79):
    return render.xid(datetime.now(UTC), node, 0, code, "gone")


def test_send_gives_what_triage_gives_and_sending_again_changes_nothing(heeler, night):
    expected = json.loads(heeler("triage", night, "--json").stdout)["incidents"]
    with Service() as service:
        first = heeler("send", night, "--url", service.url)
        service.settled()
        audit = service.topic("audit")
        second = heeler("send", night, "--url", service.url)
        service.settled()
        shown = json.loads(heeler("incidents", "--json", "--url", service.url).stdout)["incidents"]
        assert (len(shown), verdicts(shown)) == (3, verdicts(expected))
        assert (first.returncode, "Signals: 0 stored" in second.stdout, service.topic("audit")) == (
            0,
            True,
            audit,
        )
        assert [letter["origin"] for letter in service.topic("dead-letters")] == ["notes.txt"]
    assert service.process.returncode == 0


@pytest.mark.parametrize("seed", range(3))
def test_kill_9_after_an_acknowledgement_loses_and_repeats_nothing(heeler, night, seed):
    random = Random(seed)
    delivery = cascade().delivery(700).model_dump_json()
    for attempt in range(3):
        with Service() as service:
            if attempt == 0:
                assert service.http.post("/private/deliveries", content=delivery).status_code == 202
            time.sleep(random.choice([0, 0.01, 0.05, 0.3]))  # only chooses where the blow lands
            service.process.kill()
    with Service() as service:
        expected = [incident.model_dump(mode="json") for incident in cascade().incidents(700)]
        assert verdicts(service.settled()) == verdicts(expected)
        audit = service.topic("audit")
        assert [entry["previous"] for entry in audit[1:]] == [entry["hash"] for entry in audit[:-1]]
        assert (len(service.topic("incidents")), len(service.topic("actions"))) == (1, 1)


def test_raw_input_over_http_is_live_and_can_be_looked_up(heeler):
    with Service("--mode", "auto") as service:
        answer = service.http.post(
            "/v1/ingest", params={"node": "n5"}, content=fresh_xid("ignored") + "NVRM: Xid (PCI"
        )
        assert answer.status_code == 202
        assert answer.json() == {
            "format": "kernel",
            "records": 1,
            "skipped": 1,
            "stored": 1,
            "repeated": 0,
            "dead_letters": 1,
        }
        (incident,) = service.settled()
        assert (incident["decision"]["nodes"], incident["action_state"]) == (["n5"], "ready")
        assert "Drain n5 now" in heeler("incidents", "--url", service.url).stdout
        assert "Dead hardware cannot stay" in heeler("incidents", incident["id"], "--url", service.url).stdout
        missing = heeler("incidents", "inc/../x", "--url", service.url)
        assert (missing.returncode, missing.stderr) == (2, "heeler: there is no incident 'inc/../x'\n")
        assert 'heeler_incidents{status="open"} 1.0' in service.http.get("/metrics").text


def test_incidents_come_in_pages_and_survive_the_loss_of_the_views(heeler):
    with Service() as service:
        service.http.post("/v1/ingest", content="".join(fresh_xid(f"n{n}", 1000 + n) for n in range(130)))
        assert len(service.settled()) == 100
    Path("heeler-data/views.sqlite").unlink()
    with Service() as service:
        assert len(json.loads(heeler("incidents", "--json", "--url", service.url).stdout)["incidents"]) == 130


def test_a_bad_request_gets_a_status_and_a_reason():
    with Service() as service:
        get, post = service.http.get, service.http.post
        for response, status, reason in [
            (post("/v1/ingest", content="hello"), 422, "no known format"),
            (post("/v1/ingest"), 422, "empty"),
            (post("/v1/ingest", content="x" * 1_000_001), 413, "limits.request_bytes"),
            (post("/private/deliveries", content='{"signals": [{}]}'), 400, "signals.0.cluster: missing"),
            (get("/v1/incidents?limit=0"), 400, "limit: '0'"),
            (get("/v1/topics/audit?from=-1"), 400, "from: '-1'"),
            (get("/v1/topics/inbox"), 404, "no topic 'inbox'"),
            (get("/v1/ingest"), 405, "Method Not Allowed"),
            (
                post("/v1/ingest", content=fresh_xid("n1"), headers={"Origin": "https://site.example"}),
                403,
                "another site",
            ),
            (get("/v1/incidents", headers={"Host": "rebound.example"}), 403, "loopback"),
        ]:
            assert (response.status_code, reason in response.json()["error"]) == (status, True), response.text
        assert (get("/healthz").status_code, get("/readyz").status_code) == (200, 200)
        assert 'heeler_records_total{topic="signals"} 0.0' in get("/metrics").text


@pytest.mark.parametrize(
    ("listen", "message"), [("0.0.0.0:0", "refusing 0.0.0.0"), ("8470", "not an address")]
)
def test_it_listens_on_loopback_only(heeler, listen, message):
    result = heeler("run", "--listen", listen)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_a_port_that_is_taken_or_silent_is_named(heeler):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert f"cannot listen on {address}" in heeler("run", "--listen", address).stderr
        assert f"cannot reach http://{address}" in heeler("incidents", "--url", address).stderr

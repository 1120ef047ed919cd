"""What the service promises, on either runtime."""

import json
import time
from pathlib import Path
from random import Random

import pytest

from tests.service.process import Service, fresh_xid, settling_together
from tests.support.log_builder import cascade

pytestmark = pytest.mark.usefixtures("runtime")


@pytest.fixture
def night(tmp_path):
    logs = cascade().xid("n18", 48, when=30).add("notes.txt", "call the vendor")
    return logs.add("nodes/n19/dmesg", "[ 5.0] NVRM: Xid (PCI:0000:01:00): 119, late\n").write(
        tmp_path / "night"
    )


def verdicts(incidents):
    keys = ("id", "status", "revision", "opened_at", "cause", "blast_radius", "decision", "symptoms")
    return sorted([incident[key] for key in keys] for incident in incidents)


def test_send_gives_what_triage_gives_and_sending_again_changes_nothing(runtime, heeler, night):
    expected = json.loads(heeler("triage", night, "--json").stdout)["incidents"]

    def feed(service):
        assert heeler("send", night, "--url", service.url).returncode == 0

    with settling_together(runtime, feed) as service:
        service.settled()
        audit = service.topic("audit")
        heeler("send", night, "--url", service.url)
        service.settled()
        shown = json.loads(heeler("incidents", "--json", "--url", service.url).stdout)["incidents"]
        assert (len(shown), verdicts(shown), service.topic("audit")) == (3, verdicts(expected), audit)
        assert [
            letter["origin"] for letter in service.http.get("/v1/dead-letters").json()["dead_letters"]
        ] == ["notes.txt"]
    assert service.process.returncode == 0


def test_kill_9_after_an_acknowledgement_loses_and_repeats_nothing(runtime):
    random = Random(0)
    for attempt in range(6 if runtime == "embedded" else 1):  # on Kafka, the chaos test does the rest
        with Service() as service:
            if attempt == 0:
                delivery = cascade().delivery(700).model_dump_json()
                assert service.http.post("/private/deliveries", content=delivery).status_code == 202
            time.sleep(random.choice([0, 0.01, 0.05]) * attempt)  # only chooses where the blow lands
            service.process.kill()
    with Service() as service:
        (incident,), expected = service.settled(), cascade().incident(700).model_dump(mode="json")
        assert all(
            incident[key] == expected[key] for key in ("cause", "blast_radius", "decision", "symptoms")
        )
        audit = service.topic("audit")
        assert [entry["previous"] for entry in audit[1:]] == [entry["hash"] for entry in audit[:-1]]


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
        assert (incident["decision"]["nodes"], service.topic("actions")[0]["state"]) == (["n5"], "ready")
        assert "Drain n5 now" in heeler("incidents", "--url", service.url).stdout
        assert "Dead hardware cannot stay" in heeler("incidents", incident["id"], "--url", service.url).stdout
        missing = heeler("incidents", "inc/../x", "--url", service.url)
        assert (missing.returncode, missing.stderr) == (2, "heeler: there is no incident 'inc/../x'\n")
        counts = ("heeler_incidents", "heeler_dead_letters_total", "heeler_owner", "heeler_ready")
        assert [service.metric(name) for name in counts] == [1, 1, 1, 1]
        assert service.metric("heeler_processed_total") > service.metric("heeler_latency_seconds_count") == 2


def test_incidents_come_in_pages_and_survive_a_restart_without_the_views(heeler):
    with Service() as service:
        service.http.post("/v1/ingest", content="".join(fresh_xid(f"n{n}", 1000 + n) for n in range(130)))
        service.settled()
        assert len(service.http.get("/v1/incidents").json()["incidents"]) == 100
    Path("heeler-data/views.sqlite").unlink(missing_ok=True)
    with Service() as service:
        assert len(json.loads(heeler("incidents", "--json", "--url", service.url).stdout)["incidents"]) == 130


def test_a_dead_letter_is_listed_and_goes_through_once_its_cause_is_mended(heeler):
    settings = Path("heeler.toml").read_text()
    Path("heeler.toml").write_text(settings.replace("[limits]\n", "[limits]\nline_bytes = 50\n"))
    with Service() as service:
        assert (
            service.http.post("/v1/ingest?node=n1", content="[ 1.0] eth0: up\n" + fresh_xid("x")).status_code
            == 202
        )
        assert "line 2: the line is over 50 bytes" in heeler("dead-letters", "--url", service.url).stdout
        again = heeler("dead-letters", "--retry", "--url", service.url)
        assert (again.returncode, "over 50 bytes" in again.stdout) == (2, True)
    Path("heeler.toml").write_text(settings)
    with Service() as service:
        assert "went through" in heeler("dead-letters", "--retry", "--url", service.url).stdout
        assert [incident["decision"]["nodes"] for incident in service.settled()] == [["n1"]]


def test_a_bad_request_gets_a_status_and_a_reason():
    with Service() as service:
        get, post = service.http.get, service.http.post
        for response, status, reason in [
            (post("/v1/ingest", content="hello"), 422, "no known format"),
            (post("/v1/ingest"), 422, "empty"),
            (post("/v1/ingest", content="x" * 1_000_001), 413, "limits.request_bytes"),
            (post("/private/deliveries", content='{"signals": [{}]}'), 400, "signals.0.cluster: missing"),
            (post("/v1/dead-letters/none/retry"), 404, "no dead letter 'none'"),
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
        assert get("/healthz").status_code == 200
        assert get("/v1/topics/audit?from=999999").json() == {"records": [], "next": 999999}
        assert 'heeler_records_total{topic="signals"} 0.0' in get("/metrics").text


def test_views_that_are_damaged_past_their_first_pages_are_rebuilt():
    with Service() as service:
        service.http.post("/v1/ingest", content="".join(fresh_xid(f"n{n}", 1000 + n) for n in range(30)))
        service.settled()
    for path in Path().glob("heeler-data/views.sqlite"):
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\xff"))
    with Service() as service:
        assert len(service.http.get("/v1/incidents").raise_for_status().json()["incidents"]) == 30

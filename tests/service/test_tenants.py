"""Tenants' tokens, and the route that takes them."""

import gzip
import json
import time
from pathlib import Path

import httpx
import pytest

from heeler.console.tokens import Tenant, Tokens
from heeler.errors import HeelerError
from heeler.reporter import Reporter
from tests.service.process import Service, fresh_xid
from tests.support.needs import until

SETTINGS = """
[correlation]
settle = "1s"
[limits]
request_bytes = 100_000
[[tenants]]
name = "ana"
token = { file = "ana.token" }
[[tenants]]
name = "bo"
token = { env = "BO_TOKEN" }
"""
ANA, BO = {"Authorization": "Bearer secret-of-ana"}, {"Authorization": "bearer secret-of-bo"}
COMPLAINT = json.dumps({"type": "complaint", "job": "1"})


@pytest.fixture
def service(monkeypatch):
    Path("heeler.toml").write_text(SETTINGS)
    Path("ana.token").write_text("secret-of-ana\n")
    monkeypatch.setenv("BO_TOKEN", "secret-of-bo")
    with Service() as service:
        yield service
        stored = b"".join(path.read_bytes() for path in Path("heeler-data").iterdir())
        assert b"secret-of" not in stored + service.log.encode()


def test_a_reporter_with_a_token_is_heard_on_its_own_job_only(service):
    job = {"job_id": 1, "account": "ana", "nodes": "n[1-2]", "job_state": "RUNNING"}
    service.http.post("/v1/ingest", json={"meta": {}, "jobs": [{**job, "start_time": time.time() - 60}]})
    for token, node, dropped in [
        ("secret-of-ana", "n1", 0),
        ("secret-of-bo", "n2", 0),
        ("secret-of", "n2", 1),
    ]:
        reporter = Reporter(service.url, "1", token)
        reporter.corruption("checksums differ", node=node)
        reporter.close(60)
        assert reporter.dropped == dropped
    findings = until(lambda: len(found := service.topic("findings")) == 2 and found)
    assert {(one["tenant"], one["fault"]) for one in findings} == {
        ("ana", "silent_corruption"),
        ("bo", "disregarded"),
    }
    assert [incident["cause"]["component"]["node"] for incident in service.incidents()] == ["n1"]


def test_the_route_takes_only_reports_and_only_with_a_token(service):
    def post(body, headers):
        return service.http.post("/v1/reports", content=body, headers=headers)

    for header in (
        None,
        "Bearer",
        "Bearer secret-of-an",
        "Basic secret-of-ana",
        "secret-of-ana",
        b"Bearer \xff",
    ):
        answer = post(COMPLAINT, {"Authorization": header} if header else {})
        assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert service.metric("heeler_dead_letters_total") == 0
    nodes = json.dumps({"meta": {}, "nodes": [{"name": "n1", "state": "down"}]})
    for body in (fresh_xid("n1"), nodes, "node,spare\nn1,yes\n"):
        answer = post(body, BO)
        assert answer.status_code == 422
        assert "only tenant reports" in answer.json()["error"]
    assert "limits.request_bytes" in post(gzip.compress(f"{COMPLAINT}\n".encode() * 10_000), BO).text
    assert post(f"[\n{COMPLAINT}]", ANA).json()["records"] == 1
    mixed = post(f"{COMPLAINT}\n{fresh_xid('n2')}", ANA).json()
    assert (mixed["records"], mixed["skipped"]) == (1, 1)
    for letter in service.http.get("/v1/dead-letters").json()["dead_letters"]:
        assert service.http.post(f"/v1/dead-letters/{letter['id']}/retry").status_code == 422


def tenants(**tokens):
    for name, token in tokens.items():
        Path(name).write_text(token)
    return [Tenant(name=name, token={"file": name}) for name in tokens]


def test_a_token_that_is_missing_or_shared_stops_the_service_from_starting():
    with pytest.raises(HeelerError, match="ana and bo have the same token"):
        Tokens(tenants(ana="one", bo="one"))
    with pytest.raises(HeelerError, match="the token of ana: ana must hold a secret"):
        Tokens(tenants(ana=""))


def test_a_token_can_be_changed_or_revoked_while_the_service_runs(caplog):
    now = 0
    tokens = Tokens(tenants(ana="one", bo="two", cy="three", di="four"), lambda: now)
    tenants(ana="new", bo="", cy="four")
    now = 60
    admitted = [tokens.bearer(f"Bearer {token}") for token in ("new", "one", "two", "", "four")]
    assert [bearer and bearer.name for bearer in admitted] == ["ana", None, None, None, None]
    assert "the token of bo" in caplog.text


def test_a_tenant_cannot_read_more_by_leaving_its_token_out(service):
    assert httpx.get(f"{service.url}/v1/incidents").status_code == 401
    assert service.http.get("/v1/incidents").status_code == 200

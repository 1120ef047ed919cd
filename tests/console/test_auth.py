"""Who gets in."""

import json
import re
from pathlib import Path

import pytest

from heeler.cli.client.connection import Connection
from heeler.cli.settings import Site
from heeler.console.route_table import OPERATIONS
from heeler.console.settings import ServiceSettings
from heeler.errors import HeelerError
from heeler.reporter import Reporter
from tests.console.conftest import bearing
from tests.service.process import Service, fresh_xid

CALLERS = {
    "none": None,
    "viewer": "vi",
    "operator": "olga",
    "collector": "cole",
    "tenant": "vision",
    "technician": "tess",
}
# Written apart from the table that it checks. A route that is not named here is for the site's own people.
OPEN = {"GET /healthz", "GET /readyz", "GET /openapi.json", "GET /", "GET /static/{name}"}
FOR_COLLECTORS = {
    "POST /v1/ingest",
    "POST /private/deliveries",
    "GET /v1/session",
    "GET /v1/nodes/{node}/health",
}
FOR_TECHNICIANS = {
    "GET /v1/session",
    "GET /v1/repairs",
    "GET /v1/gpus/{gpu}",
    "GET /v1/nodes/{node}/evidence",
    "POST /v1/nodes/{node}/repair/details",
    "POST /v1/nodes/{node}/repair/done",
}
FOR_TENANTS = {
    "POST /v1/reports",
    "GET /v1/session",
    "GET /v1/incidents",
    "GET /v1/incidents/{id}",
    "GET /v1/summaries",
    "GET /v1/jobs",
    "GET /v1/jobs/{job}",
    "GET /v1/jobs/{job}/page",
    "GET /v1/search",
    "GET /v1/avoid",
    "GET /v1/report/tenants/{tenant}",
}


def is_allowed(role, route):
    return route in OPEN or {
        "none": False,
        "viewer": route.startswith("GET"),
        "operator": route != "POST /v1/reports",
        "collector": route in FOR_COLLECTORS,
        "tenant": route in FOR_TENANTS,
        "technician": route in FOR_TECHNICIANS,
    }[role]  # fmt: skip


@pytest.mark.parametrize("role", CALLERS)
def test_every_route_admits_the_roles_that_it_should_and_no_other(guarded, role):
    for route in (one.route for one in OPERATIONS):
        method, path = re.sub(r"{\w+}", "vision", route).split()
        for verb in {method, method.replace("GET", "HEAD")}:
            response = guarded.http.request(verb, path, headers=bearing(CALLERS[role]))
            if is_allowed(role, route):
                assert response.status_code not in (401, 403, 405, 500), route
                assert "Not Found:" not in response.text, f"{route} is in the table, and is not served"
            else:
                assert response.status_code == (401 if role == "none" else 403), route


@pytest.mark.parametrize("header", ["Bearer secret-of-olg", "Basic secret-of-olga", "Bearer", b"Bearer \xff"])
def test_a_wrong_token_is_refused(guarded, header):
    response = guarded.http.get("/v1/session", headers={"Authorization": header})
    assert (response.status_code, response.json()) == (401, {"error": "the token is not known"})


def test_a_tenant_sees_only_its_own_incidents_and_no_other_name_in_them(guarded):
    def get(name, path):
        return guarded.http.get(path, headers=bearing(name))

    ids = {
        one["cause"]["component"]["node"]: one["id"] for one in get("vi", "/v1/incidents").json()["incidents"]
    }
    assert "speech" in get("vi", f"/v1/incidents/{ids['shared']}").text
    assert len(get("speech", "/v1/incidents").json()["incidents"]) == 2
    (own,) = get("vision", "/v1/incidents").json()["incidents"]
    assert (own["id"], own["blast_radius"]["jobs"]) == (ids["shared"], ["7001"])
    for path in ("/v1/incidents", "/v1/summaries", f"/v1/incidents/{ids['shared']}"):
        assert not re.search(r"speech|\b900[23]\b|shared|alone", get("vision", path).text)
    assert not re.search(r"speech|\b900[23]\b|alone", get("vision", "/v1/report/tenants/vision").text)
    assert get("vision", "/v1/report/tenants/speech").status_code == 404
    assert own["blast_radius"]["gpus"] > 0
    hidden, absent = (get("vision", f"/v1/incidents/{id}") for id in (ids["alone"], "inc-none"))
    assert (hidden.status_code, hidden.text.replace(ids["alone"], "inc-none")) == (404, absent.text)
    found = {
        word: len(get("vision", f"/v1/summaries?q={word}").json()["summaries"]) for word in ("7001", "speech")
    }
    assert found == {"7001": 1, "speech": 0}
    assert get("vision", "/v1/incidents?node=shared").status_code == 400


def test_a_tenant_learns_nothing_of_another_from_jobs_or_a_search(guarded):
    def get(path, name="vision"):
        return guarded.http.get(path, headers=bearing(name))

    assert [one["id"] for one in get("/v1/jobs").json()["jobs"]] == ["7001"]
    for words in ("speech", "9002", "job 9003", "alone", "GPU-", "gone"):
        assert any(get(f"/v1/search?q={words}", "vi").json().values()), words
        assert not any(get(f"/v1/search?q={words}").json().values()), words
        assert get(f"/v1/jobs?q={words}").json()["jobs"] == []
    for path in ("/v1/jobs", "/v1/jobs/7001/page", "/v1/search?q=7001"):
        assert "7001" in get(path).text
        assert not re.search(r"speech|\b900[23]\b|alone|gone", get(path).text)
    hidden, absent = get("/v1/jobs/9002/page"), get("/v1/jobs/1234/page")
    assert (hidden.status_code, hidden.text.replace("9002", "1234")) == (404, absent.text)
    assert get("/v1/avoid").json()["nodes"] == []


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/v1/session", {"Host": "heeler.example:8470"}, 200),
        ("/v1/session", {"Host": "192.0.2.7:8470"}, 200),
        ("/v1/session", {"Host": "heeler.example", "Origin": "https://heeler.example"}, 200),
        ("/v1/session", {"Host": "rebound.example"}, 403),
        ("/v1/session", {"Host": "localhost.rebound.example"}, 403),
        ("/v1/session", {"Host": "[::"}, 403),
        ("/v1/session", {"Origin": "https://site.example"}, 403),
        ("/v1/session", {"Origin": "https://127.0.0.1:1"}, 403),
        ("/v1/session", {"Origin": "null"}, 403),
        ("/v1/session", {"Sec-Fetch-Site": "same-site"}, 403),
        ("/v1/session", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}, 403),
        ("/healthz", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, 403),
        ("/healthz", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}, 200),
    ],
)
def test_another_sites_page_is_refused_even_with_a_token(guarded, path, headers, status):
    response = guarded.http.get(path, headers=bearing("olga") | headers)
    assert response.status_code == status
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_with_no_tokens_only_loopback_names_are_served_and_a_stray_token_is_refused():
    with Service() as service:
        assert service.http.get("/v1/session").json()["role"] is None
        assert service.http.get("/v1/session", headers={"Host": "192.0.2.7"}).status_code == 403
        assert service.http.get("/v1/session", headers=bearing("olga")).status_code == 401


def test_commands_and_the_collector_send_a_token_and_trust_an_authority(guarded, tls, heeler, monkeypatch):
    assert "client.ca_file" in heeler("incidents", "--url", guarded.url).stderr
    Path("kern.log").write_text(fresh_xid("n9", 13))
    Path("heeler.toml").write_text(
        f'[client]\nurl = "{guarded.url}"\nca_file = "{tls[0]}"\n[[collect.logs]]\npath = "kern.log"\n'
    )
    assert "HEELER_TOKEN" in heeler("incidents").stderr
    monkeypatch.setenv("HEELER_TOKEN", "secret-of-vision")
    assert "job 7001" in heeler("incidents").stdout
    assert "needs collector or operator" in heeler("collect", "--once").stderr
    monkeypatch.setenv("HEELER_TOKEN", "secret-of-cole")
    assert heeler("collect", "--once").returncode == 0
    checks = json.loads(heeler("doctor", "--json").stdout)["checks"]
    assert f"{guarded.url} is ready (collector)" in [check["detail"] for check in checks]
    assert "secret-of" not in guarded.log


def test_a_training_loop_reports_over_tls(guarded, tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
    before = guarded.http.get("/metrics", headers=bearing("vi")).text
    reporter = Reporter(guarded.url, "7001", "secret-of-vision")
    reporter.checkpoint()
    reporter.close(60)
    after = guarded.http.get("/metrics", headers=bearing("vi")).text
    stored = [float(re.search(r'records_total{topic="signals"} (.*)', page)[1]) for page in (before, after)]
    assert (reporter.dropped, stored[1] - stored[0]) == (0, 1)


def test_a_token_is_not_sent_in_the_clear(monkeypatch):
    monkeypatch.setenv("HEELER_TOKEN", "secret")
    with pytest.raises(HeelerError, match="in the clear"):
        Connection("http://heeler.example:8470", Site())


@pytest.mark.parametrize(
    ("listen", "given", "has_tokens", "refusal"),
    [
        ("0.0.0.0:1", {"cert_file": "c"}, False, r"needs \[\[tokens\]\]"),
        ("[::]:1", {}, True, "in the clear"),
        ("127.0.0.1:1", {"hosts": ["heeler.example"]}, False, r"need \[\[tokens\]\]"),
        ("127.0.0.1:1", {"tls_proxy": True}, False, r"need \[\[tokens\]\]"),
        ("0.0.0.0:1", {"cert_file": "c"}, True, None),
        ("0.0.0.0:1", {"tls_proxy": True}, True, None),
    ],
)
def test_beyond_loopback_it_needs_tokens_and_tls(listen, given, has_tokens, refusal):
    if refusal:
        with pytest.raises(HeelerError, match=refusal):
            ServiceSettings(**given).address(listen, has_tokens)
    else:
        assert ServiceSettings(**given).address(listen, has_tokens) == ("0.0.0.0", 1)


@pytest.mark.parametrize(("name", "reason"), [("absent.pem", "No such file"), ("junk.pem", "in PEM")])
def test_a_certificate_that_cannot_be_used_is_named(name, reason):
    Path("junk.pem").write_text("junk")
    with pytest.raises(HeelerError, match=reason):
        ServiceSettings(cert_file=name).tls()

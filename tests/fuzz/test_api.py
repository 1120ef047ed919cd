"""One real service on loopback, which must answer every request in good order and still be deciding after."""

import gzip
import http.client
import json
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heeler.console.route_table import OPERATIONS
from tests.console.conftest import bearing, settings
from tests.fuzz import damage
from tests.fuzz.runs import fuzzed
from tests.fuzz.seeds import REPORTS, SEEDS, signals
from tests.service.process import Service, fresh_xid
from tests.support.needs import until

QUERIES = {"from": "0", "limit": "5", "order": "newest", "status": "open", "origin": "hardware", "node": "n01", "asking": "true", "q": "n01 off", "name": "R1", "nodes": "false", "job": "9", "format": "html", "state": "stuck", "since": "2026-03-01T00:00:00Z", "gpus": "64", "hours": "1.5", "part": "n01/GPU0", "mode": "auto", "line": "foo: command 7 failed", "log": "kernel", "month": f"{datetime.now(UTC):%Y-%m}"}  # fmt: skip
FIELDS = {"by": "olga", "note": "a note", "revision": 1, "when": "now", "remedy": "reboot", "nodes": "n[01-02]", "right": True, "override": False, "rack": None, "pool": None, "fault": "gpu_off_bus", "job": "9", "incident": None, "stops": "both", "start": "2026-03-01T00:00:00Z", "end": None, "lasts": "2h", "maintenance": False, "reserve": True, "now": False, "ticket": "T-1", "part": "GPU 3", "old_serial": "1", "new_serial": "2", "vendor_state": "shipped", "options": {"node": "n01"}, "files": [{"name": "nodes/n01/kern.log", "content": "b29wcwo=", "modified": "2026-03-01T00:00:00Z"}], "columns": 80}  # fmt: skip
HEADERS = {"Authorization": "Bearer a", "Host": "[::1]:80", "Origin": "http://a", "Content-Type": "text/plain; charset=utf-8", "Content-Encoding": "gzip"}  # fmt: skip


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    config = settings(tmp_path_factory.mktemp("fuzzed"))
    with Service("--config", config, "--mode", "approve", headers=bearing("olga")) as service:
        service.http.post("/v1/ingest", content=fresh_xid("n01"))
        (service.incident,) = service.settled()
        yield service
        service.http.post("/v1/ingest", content=fresh_xid("afterwards"))
        until(lambda: service.http.get("/v1/incidents", params={"node": "afterwards"}).json()["incidents"])
        assert "failed" not in service.log.replace("detect failed on", "")


def words(good):
    text = damage.rarely(st.just(good) | st.sampled_from(damage.WORDS), damage.texts(good))
    return text.map(lambda text: quote(damage.encoded(text[:600]), safe=""))


def bodies(operation):
    if operation.route == "POST /private/deliveries":
        return st.sampled_from(signals()).flatmap(lambda signal: damage.documents({"signals": [signal]}))
    if operation.body == "application/jsonl":
        return st.sampled_from(REPORTS).flatmap(damage.documents)
    if operation.body == "text/plain":
        texts = st.sampled_from(SEEDS).flatmap(lambda seed: damage.texts(seed[1])).map(damage.encoded)
        return damage.rarely(
            texts, texts.map(lambda text: gzip.compress(text, mtime=0)).flatmap(damage.spliced)
        )
    if operation.body == "application/toml":
        return damage.texts('mode = "auto"\n[prices]\ngpu_hour = 2\n').map(damage.encoded)
    if operation.body:
        good = {name: FIELDS[name] for name in operation.body.model_fields if name != "id"}
        return (
            st.just(json.dumps(good).encode())
            | damage.documents(good)
            | damage.documents({"id": "a", **good})
        )
    return st.just(b"")


def ask(service, method, target, body, headers):
    """By http.client, which sends what httpx would mend or refuse."""
    connection = http.client.HTTPConnection(urlsplit(service.url).netloc, timeout=60)
    try:
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read()
    finally:
        connection.close()


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.route)
@fuzzed(8)
@given(data=st.data())
def test_any_request_gets_an_answer_or_a_reason(service, operation, data):
    method, path = operation.route.split()
    good = {
        "id": service.incident["id"],
        "node": "n01",
        "topic": "audit",
        "job": "9",
        "tenant": "vision",
        "name": "main.js",
        "gpu": "GPU-1",
        "silence": "a",
        "tool": "triage",
    }
    target = path.format(
        **{name: data.draw(words(value)) for name, value in good.items() if f"{{{name}}}" in path}
    )
    if operation.query:
        names = [field.alias or name for name, field in operation.query.model_fields.items()]
        chosen = data.draw(st.lists(st.sampled_from(names), max_size=2))
        target += "?" + "&".join(f"{name}={data.draw(words(QUERIES[name]))}" for name in chosen)
    headers = bearing(
        data.draw(st.sampled_from(["olga", "vision"])) if "tenant" in operation.roles else "olga"
    )
    if name := data.draw(damage.rarely(st.none(), st.sampled_from(list(HEADERS)))):
        value = damage.encoded(data.draw(st.just(HEADERS[name]) | damage.texts(HEADERS[name]))[:600])
        headers[name] = value.translate(None, bytes([*range(32), 127]))
    status, kind, answer = ask(service, method, target, data.draw(bodies(operation)), headers)
    assert status < 500, answer
    if status >= 400:
        assert kind.startswith("application/json"), answer
        assert json.loads(answer)["error"]

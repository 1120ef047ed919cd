"""The console's tools give what their commands give."""

import base64
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from heeler.console.tools import TOOLS
from tests.console.conftest import bearing, settings
from tests.service.process import Service, fresh_xid
from tests.support import job_output

EXAMPLE = Path(__file__).parents[2] / "examples/last-night"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    config = settings(tmp_path_factory.mktemp("tools"), "[prices]\ngpu_hour = 7.5")
    with Service("--config", config, headers=bearing("olga")) as running:
        running.config = config
        running.http.post("/v1/ingest", content=fresh_xid("n1"))
        running.settled()
        yield running


def use(service, tool, files=None, by="olga", **options):
    uploads = [
        {"name": name, "content": base64.b64encode(content).decode()}
        for name, content in (files or {}).items()
    ]
    body = {"options": options, "files": uploads}
    return service.http.post(f"/v1/tools/{tool}", json=body, headers=bearing(by), timeout=300)


def printed(*arguments, **options):
    found = use(*arguments, **options).json()
    assert found.get("succeeded"), found
    return " ".join(found["output"].split())


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_each_option_is_one_of_its_command(tool, heeler):
    usage = heeler(*tool.command.split(), "--help").stdout
    for option in tool.options:
        assert (option.name.upper() if option.kind == "argument" else f"--{option.name} ") in usage


def test_triage_says_what_the_command_says_and_stores_nothing(service, heeler):
    files = {str(one.relative_to(EXAMPLE)): one.read_bytes() for one in EXAMPLE.rglob("*") if one.is_file()}
    before = service.http.get("/v1/summaries").json()
    expected = heeler("triage", EXAMPLE, "--config", service.config).stdout
    assert "".join(printed(service, "triage", files).split()) == "".join(expected.split())
    assert service.http.get("/v1/summaries").json() == before


def test_a_job_whose_id_looks_like_an_option_is_explained_from_a_packed_file(service):
    output = job_output.started(["n3"]) + job_output.raised(5, "KeyError: 'x'")
    text = printed(service, "why", {"out.gz": gzip.compress(output.encode())}, job="--help")
    assert text.startswith("Job --help crashed.")
    assert "ank 5" in text


def test_an_uploaded_settings_file_is_only_input(service):
    files = {"heeler.toml": b"mode = 5", "kern.log": fresh_xid("n9").encode()}
    found = use(service, "triage", files).json()
    assert (found["succeeded"], "Not read: heeler.toml" in found["messages"]) == (True, True)


def test_what_is_sent_reaches_the_owner_once(service):
    files = {"inventory.csv": b"node,rack\nn77,R9\n"}
    assert printed(service, "send", files).startswith("Signals: 1 stored")
    service.settled()
    assert service.http.get("/v1/nodes/n77").json()["rack"] == "R9"
    nonsense = use(service, "send", {"notes": b"hello"}).json()
    assert (nonsense["succeeded"], "Not read: notes" in nonsense["messages"]) == (False, True)


def test_the_services_own_settings_and_trail_are_used(service):
    assert "$7.50 a GPU-hour" in printed(service, "spares", gpus="512")
    assert "nothing is at" not in printed(service, "doctor")
    assert printed(service, "audit-verify").startswith("Intact")
    assert "differ" in printed(service, "replay")
    assert json.loads(use(service, "audit-export").text.splitlines()[-1])
    assert '"sequence","time"' in use(service, "audit-export", format="csv").text.splitlines()[0]


def test_a_tool_runs_once_at_a_time(service):
    options = {"world": "no_faults", "seeds": "1", "gpus": "256", "days": "0.5", "workers": "1"}
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: use(service, "backtest", **options), range(2)))
    assert sorted(one.status_code for one in answers) == [200, 429]
    assert next(one.json()["succeeded"] for one in answers if one.status_code == 200)


@pytest.mark.parametrize(
    ("tool", "files", "options", "status", "words"),
    [
        ("run", {}, {}, 404, "no such tool"),
        ("triage", {}, {}, 400, "choose some files"),
        ("triage", {"../x": b"a"}, {}, 400, "not a name inside a folder"),
        ("triage", {"/x": b"a"}, {}, 400, "not a name inside a folder"),
        ("triage", {"a": b"a", "a/b": b"b"}, {}, 400, "cannot keep 'a/b'"),
        ("triage", {"a": b"a"}, {"config": "x"}, 400, "has no 'config'"),
        ("send", {"a": b"a"}, {"at": "soon"}, 422, "--at"),
        ("audit-export", {}, {"since": "soon"}, 422, "--since"),
        ("spares", {}, {"gpus": "many"}, 200, "--gpus"),
    ],
)
def test_a_bad_request_is_explained(service, tool, files, options, status, words):
    answer = use(service, tool, files, **options)
    assert (answer.status_code, words in answer.text) == (status, True)


@pytest.mark.parametrize("name", ["vi", "tess", "cole", "vision"])
def test_only_an_operator_runs_a_tool(service, name):
    assert use(service, "rules", by=name).status_code == 403

"""An operator's commands, on a service whose only connectors are a site's own programs."""

import json
import signal
import sys
from pathlib import Path

import pytest

from heeler.sim.demo import formats
from tests.daemons.plugins import effects
from tests.service.process import Service, fresh_xid
from tests.support.log_builder import nodes
from tests.support.nccl_tests import benchmark
from tests.support.needs import until

LADDER = "import pathlib, sys, time; time.sleep(0.1); print(pathlib.Path(sys.argv[1]).read_text())"


@pytest.fixture
def site(runtime, stand_in):
    for node in nodes(1, 20):
        Path(node).write_text(benchmark(node, 300 if node == "n06" else 480))
    usual = Path("heeler.toml").read_text()

    def configure(mode):
        Path("heeler.toml").write_text(f"""mode = "{mode}"
{usual}
[execution]
soak = "3s"
retry_after = "1s"
[act]
boot_wait = "1s"
[act.connectors.stand]
kinds = ["contain", "release", "mark", "unmark", "reboot", "ticket"]
[act.commands]
ladder = [{{ name = "all-reduce", run = {json.dumps([sys.executable, "-c", LADDER, "{node}"])} }}]
""")

    return configure


def fleet(service):
    idle = "".join(formats.slurm_node(node, "IDLE", "h100") for node in nodes(1, 20))
    for text in (idle, "node,rack\n" + "".join(f"{node},r7\n" for node in nodes(1, 20))):
        service.http.post("/v1/ingest", content=text).raise_for_status()


def in_state(service, state):
    return until(lambda: next((one for one in service.incidents() if one["action_state"] == state), None))


def test_a_plan_is_observed_then_asked_about_paused_approved_as_a_repair_and_handed_back(site, heeler):
    site("observe")
    with Service() as service:

        def say(*arguments):
            return heeler(*arguments, "--url", service.url)

        fleet(service)
        service.http.post("/v1/ingest", content=fresh_xid("n03"))
        id = in_state(service, "observed")["id"]
        assert "only observed" in say("approve", id).stderr

        Path("heeler.toml").write_text('mode = "reckless"')
        service.process.send_signal(signal.SIGHUP)
        until(lambda: "the policy in force stays" in service.log)
        site("approve")
        in_state(service, "awaiting_approval")
        assert "Paused" in say("pause").stdout
        in_state(service, "paused")
        assert say("approve", id).returncode == 2
        assert "Resumed" in say("resume").stdout

        options = in_state(service, "awaiting_approval")["decision"]["options"]
        repair = next(n for n, one in enumerate(options, 1) if one["remedy"] == "repair")
        assert f"`heeler approve {id} --revision 1` lets it run" in say("incidents", id).stdout
        assert "revision 9" in say("approve", id, "--revision", 9).stderr
        assert effects() == []
        assert say("approve", id, "--option", repair, "--note", "third time").stdout.startswith("Approved")
        assert "approved it already" in say("reject", id).stderr

        until(lambda: "heeler done n03" in service.incidents()[0]["action_detail"])
        assert say("repairs").stdout.startswith(f"Rack r7\n  {id}  ")
        assert "not stuck" in say("retry", "n03").stderr
        assert say("done", "n03").returncode == 0
        until(lambda: service.incidents()[0]["status"] == "resolved")
        assert effects() == ["contain n03", "ticket n03", "mark n03", "release n03"]
        assert json.loads(say("repairs", "--json").stdout)["repairs"] == []


def test_validate_runs_the_ladder_and_fails_the_node_that_is_slower_than_its_peers(site, heeler):
    site("approve")
    with Service() as service:
        fleet(service)
        until(lambda: "has named n21." in heeler("validate", "n[20-21]", "--url", service.url).stderr)
        result = heeler("validate", "n[01-06]", "--url", service.url)
        assert (result.returncode, result.stderr) == (2, "heeler: 1 of 6 did not pass: n06\n")
        assert result.stdout.count("passed validation") == 5
        assert "release n06" not in effects()


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/v1/incidents/x/approve", "{}", "revision"),
        ("/v1/incidents/x/approve", '{"revision": 1, "remdy": "reboot"}', "remdy"),
        ("/v1/pause", "[", "JSON"),
        ("/v1/validations", '{"nodes": 7}', "nodes"),
        (f"/v1/nodes/{'n' * 300}/done", "", "node"),
    ],
)
def test_a_malformed_command_names_its_field(plain_service, path, body, named):
    response = plain_service.http.post(path, content=body)
    assert (response.status_code, named in response.json()["error"]) == (400, True)


@pytest.fixture(scope="module")
def plain_service(tmp_path_factory):
    (empty := tmp_path_factory.mktemp("plain") / "empty.toml").touch()
    with Service("--config", empty, "--data-dir", empty.with_name("data")) as service:
        yield service

"""A service with no `[[tokens]]`: nothing without a credential can cause or approve a task."""

import json
import re
from pathlib import Path

import httpx
import pytest

from heeler.console import local_token
from heeler.console.route_table import OPERATIONS
from tests.daemons.plugins import effects
from tests.service.process import Service, fresh_xid
from tests.support.needs import until

SETTINGS = '[correlation]\nsettle = "1s"\n[act.connectors.stand]\nkinds = ["contain"]\n'
ONE_RULE = '[[modes]]\nfault = "gpu_off_bus"\nmode = "approve"\n'


def stranger(service):
    return httpx.Client(base_url=service.url, trust_env=False, timeout=180)


def open_posts(service):
    posts = [one.route.split()[1] for one in OPERATIONS if one.route.startswith("POST")]
    with stranger(service) as http:
        assert http.get("/v1/session").json()["anonymous"]
        return [path for path in posts if http.post(re.sub(r"{\w+}", "x", path)).status_code != 401]


@pytest.mark.parametrize("settings", ['mode = "auto"', 'mode = "approve"', ONE_RULE])
def test_in_a_mode_that_acts_a_request_with_no_token_can_only_read(settings, heeler):
    Path("heeler.toml").write_text(settings)
    with Service() as service:
        assert open_posts(service) == []
        assert heeler("pause", "--url", service.url).returncode == 0
    checks = {one["name"]: one for one in json.loads(heeler("doctor", "--json").stdout)["checks"]}
    assert checks["tokens"]["status"] == "warning"


def test_input_that_came_with_no_token_starts_no_plan_when_the_mode_changes(stand_in):
    Path("heeler.toml").write_text(SETTINGS)
    with Service() as service, stranger(service) as http:
        assert open_posts(service) == ["/v1/ingest", "/private/deliveries"]
        line = fresh_xid("n1")
        http.post("/v1/ingest", content=line).raise_for_status()
        assert [one["action_state"] for one in service.settled()] == ["observed"]

        Path("heeler.toml").write_text(f'mode = "auto"\n{SETTINGS}')
        until(lambda: service.incidents()[0]["action_state"] != "observed")
        assert (service.incidents()[0]["action_state"], open_posts(service), effects()) == ("held", [], [])

        service.http.post("/v1/ingest", content=line).raise_for_status()
        until(lambda: effects() == ["contain n1"])


def test_the_services_own_token_is_private_and_goes_with_it(heeler):
    with Service() as service:
        file = local_token.token_file(service.http.base_url.port)
        assert file.stat().st_mode & 0o777 == 0o600
        assert heeler("token", "--url", service.url).stdout == file.read_text()
    assert not file.exists()
    assert "there is no token" in heeler("token", "--url", service.url).stderr

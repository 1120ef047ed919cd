import ssl
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from heeler.sim.demo import formats
from tests.console.browser import chromium
from tests.service.process import Service, fresh_xid

ROLES = {"vi": "viewer", "olga": "operator", "cole": "collector", "tess": "technician"}


def bearing(name):
    return {"Authorization": f"Bearer secret-of-{name}"} if name else {}


def settings(folder, service=""):
    """A token for each role, and for the tenants `vision` and `speech`."""
    text = f'[correlation]\nsettle = "1s"\n[service]\ndata_dir = "{folder}/data"\n{service}\n'
    for name in (*ROLES, "vision", "speech"):
        Path(folder, name).write_text(f"secret-of-{name}\n")
        table = f'[[tokens]]\nrole = "{ROLES[name]}"' if name in ROLES else "[[tenants]]"
        text += f'{table}\nname = "{name}"\ntoken = {{ file = "{folder}/{name}" }}\n'
    Path(folder, "service.toml").write_text(text)
    return Path(folder, "service.toml")


def sign_in(browser, service, name, page=""):
    browser.open(f"{service.url}/healthz")
    browser.run("sessionStorage.clear()")
    browser.open(f"{service.url}/#/{page}")
    browser.sees("Your token")
    browser.press(f"secret-of-{name}", Keys.ENTER)


@pytest.fixture(scope="module")
def running():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(running):
    running.resize(1360)
    yield running
    errors = running.errors()
    running.open("about:blank")
    assert errors == []


def job(id, account, nodes):
    return {
        "job_id": id,
        "account": account,
        "nodes": nodes,
        "job_state": "RUNNING",
        "start_time": time.time() - 600,
    }


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, tls):
    """Tokens and TLS. Both tenants have a job on `shared`, and `speech` has one on `alone`. Both nodes fail."""
    config = settings(
        tmp_path_factory.mktemp("guarded"),
        f'cert_file = "{tls[0]}"\nkey_file = "{tls[1]}"\nhosts = ["Heeler.example"]',
    )
    trust = ssl.create_default_context(cafile=tls[0])
    with Service("--config", config, verify=trust, headers=bearing("olga")) as service:
        jobs = [job(7001, "vision", "shared"), job(9002, "speech", "shared"), job(9003, "speech", "alone")]
        service.http.post("/v1/ingest", json={"meta": {}, "jobs": jobs})
        service.http.post(
            "/v1/ingest", content=formats.dcgm_page(datetime.now(UTC), "shared", {"GPU_TEMP": [50] * 8})
        )
        service.http.post("/v1/ingest", content=fresh_xid("shared") + fresh_xid("alone", 48))
        assert len(service.settled()) == 2
        del service.http.headers["Authorization"]
        yield service

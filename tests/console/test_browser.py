"""The console, in a real browser."""

import json
import re
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

import pytest
from selenium.webdriver import Keys

from heeler.sim.demo import formats
from tests.console.conftest import bearing, job, settings, sign_in
from tests.service.process import Service, fresh_xid
from tests.support.needs import until

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"
ARRIVAL = "Uncorrectable GPU memory error"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It has tokens, asks about every plan, and has heard markup from a log, an inventory and a tenant."""
    with Service(
        "--config", settings(tmp_path_factory.mktemp("site")), "--mode", "approve", headers=bearing("olga")
    ) as service:
        post = service.http.post
        post("/v1/ingest", content=f"node,rack,model\nn1,{MARKUP},{MARKUP}\nn2,{MARKUP},\nn3,R2,\n")
        post("/v1/ingest", json={"meta": {}, "jobs": [job(7001, "vision", "n1"), job(9002, MARKUP, "n2")]})
        post("/v1/ingest", content=fresh_xid("n2").replace("gone", MARKUP))
        said = {"type": "corruption", "job": "7001", "node": "n1", "detail": MARKUP}
        post("/v1/reports", content=json.dumps(said), headers=bearing("vision"))
        post(
            "/v1/ingest", content=formats.kernel(datetime.now(UTC), "n3", f"foo_core: error {MARKUP} failed")
        )
        post("/v1/silences", json={"nodes": "n3", "lasts": "1h", "note": MARKUP})
        assert len(service.settled()) == 2
        yield service


def test_an_incident_of_the_demo_arrives_is_approved_runs_and_is_reviewed(browser):
    with Service("--serve", command="demo") as demo:
        browser.open(demo.url)
        browser.sees("GPU fell off the bus")
        assert ARRIVAL not in browser.text()
        browser.click(ARRIVAL)
        browser.sees("Awaiting approval", ".heading")
        assert browser.run("return document.querySelectorAll('.fabric .faulty').length") == 1
        assert "Labour" in browser.run("return document.querySelector('.chosen .bar').ariaLabel")
        browser.click("Approve", "main")
        browser.click("Approve", "dialog")
        browser.sees("Resolved", ".heading")
        browser.sees("back in service", ".timeline")
        browser.click("Read the review")
        browser.sees("Approved by local", ".paper")
        browser.click("Report")
        browser.sees(ARRIVAL, ".paper")
        loaded = browser.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert all(name.startswith(f"{demo.url}/") for name in loaded)


def test_markup_from_logs_and_tenants_stays_text_on_every_page(browser, site):
    sign_in(browser, site, "vi")
    browser.sees("Racks")
    ids = [incident["id"] for incident in site.incidents()]
    stories = [f"incidents/{id}{more}" for id in ids for more in ("", "/review")]
    named = [f"{page}{quote(MARKUP)}" for page in ("racks/", "nodes/", "search?q=", "jobs/")]
    others = [
        "jobs",
        "jobs/9002",
        "silences",
        "handover",
        "trends",
        "preview",
        "unexplained",
        "nodes/n2/evidence",
    ]
    for page in ("", "nodes/n1", *named, *others, *stories):
        browser.open("about:blank")
        browser.open(f"{site.url}/#/{page}")
        browser.sees(MARKUP, "main")
        assert browser.run("return document.querySelectorAll('main img').length") == 0


def test_no_script_makes_elements_of_a_string():
    for script in files("heeler.console").joinpath("static").iterdir():
        assert not re.search(
            r"innerHTML|outerHTML|insertAdjacent|DOMParser|document\.write|eval\(", script.read_text()
        )


def test_each_role_is_shown_what_is_its_own(browser, site):
    sign_in(browser, site, "nobody")
    browser.sees("The token is not known.")
    sign_in(browser, site, "cole")
    browser.sees("A collector's token can read nothing.")
    sign_in(browser, site, "vi", "approvals")
    browser.sees("An operator must answer.")
    assert browser.text("main button") == ""
    sign_in(browser, site, "vision")
    browser.sees("7001", "tbody")
    assert (browser.text("h1"), "9002" in browser.text()) == ("Your jobs", False)
    assert browser.text("nav").split() == ["Jobs", "Incidents", "Placement", "Report"]
    browser.click("Incidents")
    browser.sees("job 7001")
    browser.press("j", Keys.ENTER)
    browser.sees("Blast radius")
    browser.click("Report")
    browser.sees("vision", "h1")
    browser.click("Sign out")
    browser.sees("Your token")


def test_a_plan_can_be_found_and_answered_by_keyboard_alone(browser, site):
    def tab_to(name):
        until(lambda: browser.focus.startswith(name) or browser.press(Keys.TAB))

    sign_in(browser, site, "olga")
    browser.sees("Racks")
    tab_to("Nodes. Use the arrow keys.")
    browser.press(Keys.RIGHT, Keys.RIGHT)
    assert browser.focus == "n2: Faulty"
    browser.press("/", "xid 79", Keys.ENTER)
    browser.sees("Search for", "main")  # the page before lists the incident too
    browser.sees("n2, GPU", "tbody")
    browser.press(Keys.TAB, "j", Keys.ENTER)
    browser.sees("Timeline")
    tab_to("Reject")
    browser.press(Keys.ENTER, "not today", Keys.ENTER)
    browser.sees("Rejected by olga", ".timeline")
    tab_to("Approve after all")
    browser.press(Keys.ENTER, Keys.ENTER)
    browser.sees("Approved by olga", ".timeline")


def test_a_dialog_that_was_open_while_another_rejected_the_plan_does_not_run_it(browser):
    with Service("--config", settings(Path()), "--mode", "approve", headers=bearing("olga")) as service:
        service.http.post("/v1/ingest", content=fresh_xid("n1"))
        (incident,) = service.settled()
        path = f"/v1/incidents/{incident['id']}"
        sign_in(browser, service, "olga", f"incidents/{incident['id']}")
        browser.click("Approve", "main")
        service.http.post(f"{path}/reject", json={"revision": 1, "note": "not today"})
        browser.click("Approve", "dialog")
        browser.sees('olga has rejected it: "not today"', "dialog")
        assert service.http.get(path).json()["approval"]["answer"] == "rejected"
        browser.open("about:blank")


def test_a_lost_connection_is_shown_and_the_page_recovers(browser):
    with Service() as service:
        service.http.post("/v1/ingest", content=fresh_xid("n1"))
        browser.open(f"{service.url}/#/incidents")
        browser.sees("n1, GPU")
    browser.sees("Heeler does not answer", "[role=alert]")
    assert "n1, GPU" in browser.text("main")
    with Service("--listen", service.url.removeprefix("http://")) as again:
        again.http.post("/v1/ingest", content=fresh_xid("n2", 48))
        browser.sees("n2, GPU")
        assert browser.text("[role=alert]") == ""

"""The console off the usual path: late answers, long lists, restarts, proxies and old files."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from heeler.sim.demo import formats
from tests.collect.rig import append
from tests.console.conftest import bearing, settings, sign_in
from tests.service.process import Service, fresh_xid
from tests.support.fake_notifier_port import in_background
from tests.support.job_output import raised
from tests.support.needs import until
from tools.kafka import free_ports

pytestmark = pytest.mark.browser

EXAMPLE = Path(__file__).parents[2] / "examples/last-night"


def test_an_overdue_plan_is_rejected_and_then_chosen_otherwise(browser):
    config, now = settings(Path()), datetime.now(UTC)
    append(config, '[approval]\nremind_after = "1s"\n')
    with Service("--config", config, "--mode", "approve", headers=bearing("olga")) as service:
        service.http.post("/v1/ingest", content=formats.slurm_job(now, "7", ["n1", "n2"], 5, 50, ""))
        service.http.post("/v1/ingest", content=fresh_xid("n1"))
        sign_in(browser, service, "olga", "approvals")
        browser.sees("Overdue.")
        browser.sees("Jobs restart elsewhere now", ".meaning")
        browser.click("Reject", "main")
        browser.sees("goes on costing $48 an hour", "dialog")
        browser.fill("A note", "not today")
        browser.confirm("Reject", "Rejected")
        browser.click("See the incident", "#news")
        browser.sees("Nothing is being done", ".lead")
        browser.sees("“not today”", "[data-key=Plan]")
        browser.click("Choose")
        browser.confirm("Override and approve", "Approved: Diagnose now")
        browser.sees("Approved by olga", "[data-key=Plan]")
        browser.click("Dismiss", "main")
        browser.driver.back()
        until(lambda: not browser.count("dialog"))


def test_an_approved_plan_that_still_waits_is_withdrawn(browser):
    with Service("--serve", command="demo") as demo:
        browser.open(f"{demo.url}/#/approvals")
        plans = until(lambda: demo.http.get("/v1/incidents?asking=true").json()["incidents"])
        later = next(
            (one, o)
            for one in plans
            for o in one["decision"]["options"]
            if o["allowed"] and o["when"] == "after_job"
        )
        incident, option = later
        choice = {"revision": incident["revision"], "when": option["when"], "remedy": option["remedy"]}
        assert demo.http.post(f"/v1/incidents/{incident['id']}/approve", json=choice).json()["accepted"]
        browser.open(f"{demo.url}/#/incidents/{incident['id']}")
        browser.click("Withdraw approval")
        browser.confirm("Reject", "Rejected")
        browser.sees("Rejected", ".heading")


def test_a_long_list_is_paged_and_back_undoes_a_filter(browser):
    with Service() as service:
        for job in range(60):
            service.http.post(f"/v1/ingest?job={job}", content=raised(0, "KeyError: 'x'"))
        browser.open(f"{service.url}/#/incidents?origin=application")
        until(lambda: len(service.http.get("/v1/summaries?origin=application").json()["summaries"]) == 60)
        until(lambda: browser.count("tbody tr") == 50)
        assert len(browser.download("CSV").splitlines()) == 1 + 60
        browser.click("Older")
        until(lambda: browser.count("tbody tr") == 10)
        browser.click("← Newest")
        until(lambda: browser.count("tbody tr") == 50)
        browser.driver.find_element("name", "state").send_keys("Stuck")
        browser.sees("No incident fits")
        browser.driver.back()
        until(lambda: browser.count("tbody tr") == 50)


def test_a_merged_incident_leads_to_the_one_that_absorbed_it(browser):
    with Service() as service:
        jobs = "".join(formats.slurm_job(datetime.now(UTC), str(n), [f"n{n}"], 1, 9, "") for n in range(60))
        service.http.post("/v1/ingest", content=jobs)
        service.http.post("/v1/ingest", content=fresh_xid("n0", 13) + fresh_xid("n1", 13))
        assert len(service.settled()) == 2
        service.http.post("/v1/ingest", content="".join(fresh_xid(f"n{n}", 13) for n in range(2, 60)))
        (merged, *_) = until(lambda: service.http.get("/v1/incidents?status=merged").json()["incidents"])
        browser.open(f"{service.url}/#/incidents/{merged['id']}")
        browser.sees("Merged", ".heading")
        browser.click(merged["merged_into"], ".subtitle")
        browser.sees("480 GPUs", ".figures")


def test_a_stuck_plan_is_retried_and_ended_across_a_restart(browser):
    config = settings(Path())
    with Service("--config", config, "--mode", "auto", headers=bearing("olga")) as service:
        service.http.post(
            "/v1/ingest",
            content=formats.slurm_node("n1", "IDLE", "h100")
            + "".join(formats.slurm_node(f"m{n}", "IDLE", "h100") for n in range(40)),
        )
        service.http.post("/v1/ingest", content=fresh_xid("n1"))
        sign_in(browser, service, "olga", "incidents?state=stuck")
        browser.click("GPU fell off the bus", "tbody")
        browser.click("Retry", "main")
        browser.confirm("Retry", "will be tried again")
    browser.sees("Heeler does not answer", "#link")
    address = service.url.removeprefix("http://")
    with Service("--config", config, "--mode", "auto", "--listen", address, headers=bearing("olga")):
        until(lambda: not browser.text("#link"))
        browser.click("Done", "main")
        browser.confirm("Done", "counts as done")
        browser.sees("olga: The step", ".timeline")


def test_a_fault_that_came_back_links_to_its_first_time(browser):
    with Service() as service:
        service.http.post(
            "/v1/ingest", content=formats.xid(datetime.now(UTC) - timedelta(hours=1), "n1", 0, 79, "gone")
        )
        (first,) = service.settled()
        service.http.post("/v1/nodes/n1/done")
        until(lambda: service.incidents()[0]["status"] == "resolved")
        service.http.post("/v1/ingest", content=fresh_xid("n1"))
        browser.open(f"{service.url}/#/incidents/{first['id']}")
        browser.click("GPU fell off the bus", "[data-key='The same fault on this part']")
        browser.sees("Resolved", "[data-key='The same fault on this part']")


def test_signing_in_and_out_has_no_dead_end(browser):
    with Service("--config", settings(Path()), headers=bearing("olga")) as service:
        browser.open(service.url)
        browser.sees("Your token")
        browser.run("document.querySelector('[name=token]').value = 'x'.repeat(9000)")
        browser.press(Keys.ENTER)
        assert (
            browser.run("return document.querySelector('[name=token]').validationMessage")
            == "No token is this long."
        )
        browser.fill("Your token", "secret-of-olga\n", "main")
        browser.sees("examples/last-night")
    browser.click("Sign out")
    browser.sees("Heeler does not answer")
    assert "olga" not in browser.text()


def test_every_page_says_the_same_of_old_files(browser, heeler):
    with Service() as service:
        heeler("send", EXAMPLE, "--url", service.url)
        service.settled()
        browser.open(service.url)
        browser.sees("As of 2026-03-01 10:10 UTC", "tbody")
        browser.sees("$0 an hour", ".figures")
        browser.click("Jobs", "nav")
        browser.sees("Unknown", "[data-key='4711']")
        browser.click("Report", "nav")
        browser.sees("2 began before this month")


def test_it_works_behind_a_proxy_that_ends_tls(browser, tls):
    async def pipe(source, sink):
        try:
            while data := await source.read(65536):
                sink.write(data)
        finally:
            sink.close()

    async def proxy(port, upstream):
        async def relay(reader, writer):
            answers, requests = await asyncio.open_connection("127.0.0.1", upstream)
            await asyncio.gather(pipe(reader, requests), pipe(answers, writer), return_exceptions=True)

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls)
        await (await asyncio.start_server(relay, "127.0.0.1", port, ssl=context)).serve_forever()

    (port,) = free_ports(1)
    with (
        Service("--config", settings(Path(), "tls_proxy = true"), headers=bearing("olga")) as service,
        in_background(proxy(port, service.http.base_url.port)),
    ):
        browser.driver.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})
        service.url = f"https://127.0.0.1:{port}"
        sign_in(browser, service, "olga")
        browser.click("Pause", "#bar")
        browser.confirm("Pause", "Paused")
        browser.open("about:blank")


@pytest.mark.kafka
@pytest.mark.usefixtures("prefix")
def test_a_worker_that_is_not_the_owner_shows_incidents_and_says_where_the_rest_is(browser):
    with Service(), Service("--role", "api") as other:
        other.http.post("/v1/ingest", content=fresh_xid("n1"))
        browser.open(other.url)
        browser.sees("does not own the cluster")
        browser.sees("n1, GPU", "tbody")
        for tab, text in (("Handover", "n1, GPU"), ("Repairs", "does not own it")):
            browser.click(tab, "nav")
            browser.sees(text, "main")
        assert other.http.get("/v1/nodes/n1/health").json()["fit"] is False

"""Each of an operator's jobs from start to end, in a real browser, at a desk and on a phone."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from heeler.sim.demo import formats
from tests.console.conftest import bearing, job, settings, sign_in
from tests.service.process import Service, fresh_xid
from tests.support import job_output
from tests.support.needs import until

pytestmark = pytest.mark.browser

EXAMPLE = Path(__file__).parents[2] / "examples/last-night"
ODD_LINE = "foo_core 0000:3c:00.0: command 17 timed out"


@pytest.fixture(scope="module", params=[1360, 390], ids=["desktop", "phone"])
def width(request):
    return request.param


@pytest.fixture(scope="module")
def demo(width):
    """Its fleet does whatever is approved."""
    with Service("--serve", command="demo") as service:
        yield service


@pytest.fixture(scope="module")
def site(width, tmp_path_factory):
    """It has tokens and no connector. A GPU of n2 has failed under job 7001, and job 9002 has its own bug."""
    config, now = settings(tmp_path_factory.mktemp("site")), datetime.now(UTC)
    with Service("--config", config, "--mode", "approve", headers=bearing("olga")) as service:
        post = service.http.post
        cables = "".join(f"n{n},R{n % 2},h100,mlx5_{nic},leaf{nic}\n" for n in range(1, 9) for nic in (0, 1))
        post("/v1/ingest", content=f"node,rack,model,nic,switch\n{cables}")
        post(
            "/v1/ingest",
            json={"meta": {}, "jobs": [job(7001, "vision", "n[1-2]"), job(9002, "=speech", "n[3-6]")]},
        )
        post("/v1/ingest?node=n2", content=formats.lspci(gpus_a_switch=2))
        post("/v1/ingest", content=formats.dcgm_page(now, "n2", {"GPU_TEMP": [50] * 8}))
        for step in range(30):
            time = (now - timedelta(seconds=15 * (30 - step))).isoformat()
            report = {
                "type": "step",
                "job": "9002",
                "step": step,
                "time": time,
                "seconds": 14 + step // 25 / 4,
            }
            post("/v1/ingest", content=json.dumps(report))
        post("/v1/ingest", content=fresh_xid("n2") + formats.kernel(now, "n7", ODD_LINE))
        lost = "".join(job_output.raised(rank, job_output.LOST) for rank in range(32) if rank != 11)
        started = job_output.started(["n3", "n4", "n5", "n6"])
        post("/v1/ingest?job=9002", content=started + job_output.raised(11, "KeyError: 'x'") + lost)
        service.settled()
        yield service


@pytest.fixture
def browser(browser, width):
    browser.resize(width)
    return browser


def go(browser, service, page):
    browser.open(f"{service.url}/#/{page}")


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_repair_is_opened_followed_and_ended(browser, demo):
    racks = demo.http.get("/v1/racks").json()["racks"]
    node = next(node for rack in racks for node, health in rack["nodes"].items() if health == "spare")
    go(browser, demo, f"nodes/{node}")
    browser.click("Open a repair")
    browser.fill("What is wrong", "A fan rattles")
    browser.fill("Its work leaves", "At once")
    browser.fits("repair-dialog")
    browser.confirm("Open a repair", "gets a plan")
    browser.click("A person has asked for a repair", "main")
    browser.click("Approve", "main")
    browser.confirm("Approve", "Follow the plan")
    browser.click("Repairs", "nav")
    row = f"tr[data-key^='{node} ']"
    browser.sees("In repair", row)
    browser.click("Details", row)
    browser.fill("Ticket", "RMA-77")
    browser.fill("The new part's serial", "FAN-0002")
    browser.confirm("Save", "now has its ticket")
    browser.sees("RMA-77", row)
    browser.fits("repairs")
    browser.click("Evidence", row)
    browser.sees("A fan rattles", "main")
    assert "RMA-77" in browser.download("Markdown")
    browser.driver.back()
    browser.click("Done", row)
    browser.confirm("Done", "counts as done")
    browser.sees("Returned", row)
    browser.click("FAN-0002", row)
    browser.sees("RMA-77", "main")
    browser.click("A person has asked", "main")
    browser.sees("Final cost", ".figures")
    browser.sees("counts as done", ".timeline")
    browser.fits("closed-incident")


def test_the_reports_and_the_trends_are_drawn_and_download(browser, demo):
    go(browser, demo, "")
    browser.sees("Racks")
    browser.fits("fleet")
    browser.click("Approvals", "nav")
    browser.sees("Waiting costs")
    browser.fits("approvals")
    browser.click("Trends", "nav")
    browser.sees("Failures by rack")
    assert browser.count(".plot .column") >= 2
    browser.fits("trends")
    by_rack = rows(browser.download("CSV", "[data-key='Failures by rack']"))
    assert int(by_rack[0]["Failures"]) >= 1
    browser.click("Report", "nav")
    browser.sees("GPU-hours", ".paper")
    browser.fits("report")
    assert browser.download("HTML").startswith("<!doctype html>")
    lines = browser.run("return document.querySelector('.paper table').innerText.trim().split('\\n').length")
    assert (
        lines == browser.run("return document.querySelector('.paper table').rows.length")
        or browser.width < 640
    )


def test_going_live_is_previewed_and_nothing_changes(browser, site):
    sign_in(browser, site, "olga", "preview")
    browser.sees("In auto mode")
    browser.sees("7001 of vision", "tbody")
    browser.fits("preview")
    browser.fill("A whole heeler.toml", "[prices]\ngpu_hour = -1", "main")
    browser.click("Try them")
    browser.sees("gpu_hour", "[data-key='It cannot be tried']")
    assert site.http.get("/v1/fleet").json()["standing"]["mode"] == "approve"


def test_a_nodes_page_draws_its_insides_with_the_fault(browser, site):
    sign_in(browser, site, "olga", "nodes/n2")
    browser.sees("GPU fell off the bus", ".part.gpu.faulty")
    assert [browser.count(f".part.{kind}") for kind in ("numa", "pcie_switch", "gpu")] == [2, 4, 8]
    browser.sees("leaf1, rail 1", ".part.nic")
    browser.fits("node")
    browser.click("GPU-", "[data-key=GPUs]")
    browser.sees("GPU fell off the bus", "[data-key=Faults]")
    browser.fits("gpu")
    go(browser, site, "nodes/n1")
    browser.sees("n2, GPU", "[data-key='Faults elsewhere that reach it']")


def test_a_jobs_page_says_why_and_who_waited(browser, site):
    sign_in(browser, site, "olga", "jobs")
    browser.sees("9002", "tbody")
    browser.fits("jobs")
    assert {one["Job"] for one in rows(browser.download("CSV"))} == {"7001 vision", "9002 =speech"}
    browser.click("9002", "tbody")
    browser.sees("31 ranks waited for rank 11.")
    browser.sees("KeyError", "[data-key=Evidence]")
    assert (browser.count(".ranks .faulty"), browser.count(".ranks .rack"), browser.count("svg path")) == (
        1,
        4,
        1,
    )
    browser.fits("job")


@pytest.mark.parametrize(
    ("words", "found"),
    [("Xid 79", "n2, GPU"), ("job 7001", "vision"), ("n7", "n7"), ("GPU-", "GPU-"), ("foo_core", ODD_LINE)],
)
def test_one_box_finds_codes_jobs_nodes_gpus_and_log_text(browser, site, words, found):
    sign_in(browser, site, "vi")
    browser.sees("Racks")
    browser.press("/", words, Keys.ENTER)
    browser.sees("Search for", "h1")
    browser.sees(found, "main .card")
    browser.fits("search")


def test_an_unexplained_line_leads_to_a_rule(browser, site):
    sign_in(browser, site, "olga", "unexplained")
    browser.click("Draft a rule")
    browser.sees("[rules.foo_core_command_timed_out]", "pre")
    browser.fits("unexplained")
    assert site.http.post("/v1/preview", content=browser.text("pre")).status_code == 200


def test_placement_names_what_to_avoid_and_what_a_part_takes_with_it(browser, site):
    sign_in(browser, site, "olga", "placement")
    browser.sees("sbatch --exclude=n2")
    browser.fill("A node, switch", "leaf1", "main")
    browser.click("Work it out")
    browser.sees("If switch leaf1 stopped")
    browser.fits("placement")


def test_a_silence_a_window_and_a_pause_are_made_handed_over_and_ended(browser, site):
    sign_in(browser, site, "olga", "incidents")
    browser.click("GPU fell off the bus", "tbody")
    browser.sees("Timeline")
    browser.fits("incident")
    browser.click("Silence", "main")
    browser.fill("The reason", "=the part comes on Monday")
    browser.fill("For, such as", "a while")
    browser.click("Silence", "dialog")
    browser.sees("is not a duration", "dialog")
    browser.fill("For, such as", "3d")
    browser.confirm("Silence", "Nobody is told and nothing is done")
    browser.sees("Silenced", ".heading")
    browser.click("Silences", "nav")
    browser.click("Plan maintenance", "main")
    browser.fill("The reason", "Firmware")
    browser.fill("Rack", "R1")
    browser.fits("maintenance-dialog")
    browser.confirm("Plan maintenance", "Maintenance")
    browser.sees("rack R1", "main")
    browser.fits("silences")
    browser.click("Handover", "nav")
    browser.sees("olga, through api", "[data-key='What people did']")
    browser.sees("Monday", "[data-key=Silences]")
    browser.fits("handover")
    for left in (1, 0):
        browser.click("End", "[data-key=Silences]")
        browser.confirm("End", "has ended")
        until(lambda left=left: browser.count("[data-key=Silences] tbody tr") == left)
    browser.click("Pause", "#bar")
    browser.confirm("Pause", "Paused")
    browser.click("Approvals", "nav")
    browser.sees("GPU fell off the bus", "[data-key=Paused]")
    browser.click("Resume", "#bar")
    browser.confirm("Resume", "Resumed")
    browser.sees("Waiting costs")


def test_a_wrong_incident_is_dismissed(browser, site):
    site.http.post("/v1/ingest", content=fresh_xid("n8", 48))
    sign_in(browser, site, "olga", "incidents?node=n8")
    browser.click("Uncorrectable", "tbody")
    browser.click("Dismiss", "main")
    browser.confirm("Dismiss", "counts against no part")
    browser.sees("Dismissed", ".heading")


def test_a_tenant_and_a_technician_land_on_their_own_pages(browser, site):
    sign_in(browser, site, "vision", "nodes/n2")
    browser.click("7001", "tbody")
    browser.sees("GPU fell off the bus", "[data-key=Why]")
    assert (browser.count("main a[href*='nodes/']"), "$" in browser.text("main")) == (0, False)
    browser.fits("tenant")
    go(browser, site, "incidents?node=n2")
    browser.sees("job 7001", "tbody")
    sign_in(browser, site, "tess", "approvals")
    browser.sees("Repairs", "h1")
    assert browser.text("nav") == "Repairs"


def test_last_nights_files_are_triaged_and_the_trail_is_exported(browser, site):
    sign_in(browser, site, "olga", "tools")
    browser.sees("Triage some logs", "main")
    browser.fits("tools")
    browser.click("Triage some logs")
    browser.choose_files("A folder", EXAMPLE)
    browser.fill("Pasted text", "hello", "main")
    browser.click("Run", "main")
    browser.sees("gpu007", "pre.printed")
    browser.sees("Not read: pasted", "main")
    browser.fits("triage")
    browser.click("Tools", "nav")
    browser.click("Export the audit trail")
    browser.fill("jsonl or csv", "csv", "main")
    assert "incident" in {one["type"] for one in rows(browser.download("Run"))}

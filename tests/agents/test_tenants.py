"""A tenant's token speaks for its own jobs and no others."""

import json
from itertools import permutations

import pytest

from heeler.events.inbox import Finding
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, OwnerDriver, at, causes
from tests.support.tenant_reports import Sent, job, report


def steps(job, first, last, slow=None, usual=1.0):
    for step in range(first, last):
        times = {node: 1.5 if node == slow else usual for node in ("n01", "n02", "n03", "n04")}
        yield report("step", job, step, step=step, seconds=max(times.values()), nodes=times)


def queue(*jobs):
    return LogBuilder().add("jobs.json", json.dumps({"meta": {}, "jobs": jobs}))


def two_jobs():
    """They share n04."""
    return queue(job(1, "ana", "n[01-04]"), job(2, "bo", "n[04-05]"))


def test_a_report_on_a_tenants_own_job_and_node_counts():
    driver = OwnerDriver().hear(two_jobs(), 0).hear(Sent("ana", report("corruption", "1", node="N02.lan")), 0)
    assert causes(driver.wait(MINUTE).incidents) == [("silent_corruption", "node", "n02")]
    assert [(one.source, one.tenant, one.job) for one in driver.said(Finding)] == [("tenant", "ana", "1")]


@pytest.mark.parametrize(
    "reports",
    [
        [report("complaint", "1")],
        [report("corruption", "1")],
        [report("corruption", "1", node="n04")],
        [report("corruption", "2", node="n01", gpu=3)],
        [report("corruption", "2", -3 * HOUR, node="n05")],
        [report("corruption", "99", node="n05")],
        [*steps("2", 0, 20), *steps("2", 20, 40, slow="n01")],
        [*steps("1", 0, 20), *steps("1", 20, 40, usual=2.0)],
    ],
)
def test_a_report_on_anything_else_is_disregarded_and_then_forgotten(reports):
    driver = OwnerDriver().hear(two_jobs(), 0).hear(Sent("bo", *reports), MINUTE).wait(HOUR)
    assert ({finding.fault for finding in driver.said(Finding)}, driver.incidents) == ({"disregarded"}, [])
    assert not driver.wait(DAY).state.evidence


def test_a_disregarded_report_is_no_symptom_of_a_real_fault():
    driver = OwnerDriver().hear(two_jobs().xid("n01", 79), 0).hear(Sent("bo", report("complaint", "1", 1)), 1)
    (incident,) = driver.wait(MINUTE).incidents
    assert [symptom.fault for symptom in incident.symptoms] == ["gpu_off_bus"]


def test_it_does_not_matter_whether_the_job_or_the_reports_come_first():
    said = report("corruption", "1", node="n02")
    for order in permutations([two_jobs(), Sent("ana", said), Sent("bo", said)]):
        driver = OwnerDriver()
        for number, logs in enumerate(order):
            driver.hear(logs, number * MINUTE)
        (incident,) = driver.wait(5 * MINUTE).incidents
        assert [(symptom.fault, symptom.count) for symptom in incident.symptoms] == [("silent_corruption", 1)]


def test_a_node_is_no_longer_a_tenants_once_its_job_has_ended():
    ended = queue(job(1, "ana", "n01", job_state="COMPLETED", end_time=at(-10 * MINUTE).timestamp()))
    driver = OwnerDriver().hear(ended, 0).hear(Sent("ana", report("corruption", "1", node="n01")), 0)
    assert driver.wait(MINUTE).incidents == []


def test_an_incident_stays_when_the_job_is_moved_off_its_node():
    driver = OwnerDriver().hear(two_jobs(), 0).hear(Sent("ana", report("corruption", "1", node="n01")), 0)
    driver.hear(queue(job(1, "ana", "n[02-04]")), MINUTE).wait(HOUR)
    assert [incident.status for incident in driver.incidents] == ["open"]


def test_another_tenant_can_neither_blind_nor_clear_a_straggler():
    driver = OwnerDriver().hear(two_jobs(), 0)
    driver.hear(Sent("bo", report("step", "1", 50, step=10**9, seconds=1)), 50)
    driver.hear(Sent("ana", *steps("1", 0, 20), *steps("1", 20, 40, slow="n04")), MINUTE)
    for id in ("1", "2"):
        driver.hear(
            Sent("bo", *steps(id, 60, 80), *steps(id, 80, 100, slow="n04"), *steps(id, 100, 140)), 150
        )
    (incident,) = driver.wait(10 * MINUTE).incidents
    assert (incident.cause.kind, incident.status) == ("straggler", "open")
    assert driver.hear(Sent("ana", *steps("1", 600, 640)), 640).wait(HOUR).incidents[0].status == "resolved"


def test_another_tenant_can_neither_add_to_a_jobs_checkpoints_nor_crowd_them_out():
    own = [-20 * MINUTE, -10 * MINUTE]
    driver = OwnerDriver().hear(Sent("ana", *(report("checkpoint", "1", when) for when in own)), 0)
    driver.hear(Sent("bo", *(report("checkpoint", "1", when) for when in (*own, -3, -2, -1))), 0)
    schedule = driver.hear(two_jobs(), 0).wait(MINUTE).owner.fleet.schedule
    assert schedule.checkpoints(schedule.runs_of("1", at(0))[0], at(0)) == [at(when) for when in own]
    known = driver.hear(two_jobs(), DAY).wait(DAY + MINUTE).state.facts
    assert [known[key].dated.fact.tenant for key in known if key.startswith("checkpoint")] == ["ana"] * 2


@pytest.mark.parametrize("tenant", ["ana", None])
def test_whatever_rests_on_reports_alone_has_the_source_tenant(tenant):
    sent = Sent(
        tenant,
        *steps("1", 0, 20),
        *steps("1", 20, 40, slow="n02"),
        *steps("3", 0, 20),
        *steps("3", 20, 40, usual=2.0),
        report("corruption", "1", node="n01", gpu=0),
        report("complaint", "1"),
    )
    jobs = queue(job(1, "ana", "n[01-04]"), job(3, "ana", "n[01-04]"))
    findings = OwnerDriver().hear(jobs, 0).hear(sent, MINUTE).wait(2 * MINUTE).said(Finding)
    assert {finding.fault for finding in findings} == {
        "straggler",
        "slow_job",
        "silent_corruption",
        "complaint",
    }
    assert {finding.source for finding in findings} == {"tenant"}

import json

import pytest

from heeler.events.commands import Opinion
from heeler.views.shadow import shadow
from tests.audit.trails import history
from tests.console.conftest import bearing, job, settings
from tests.service.process import Service, fresh_xid
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, nodes
from tests.support.slurm_listing import slurm


def observing(busy=True):
    cluster = FakeCluster(mode="observe", correlation={"review": "3h"}).run(MINUTE)
    return cluster.job("900", nodes(1, 4), left=9 * DAY) if busy else cluster


def verdicts(cluster):
    return [(case.verdict, case.nodes) for case in shadow(history(cluster)).cases]


def test_a_drain_by_another_is_agreement_and_a_late_one_gives_the_lead():
    cluster = observing().xid("n01").run(30).cordon("n01", "NHC: check_gpu").run(HOUR)
    cluster.xid("n07", 48).run(40 * MINUTE).cordon("n07", "bad memory").run(HOUR)
    first, second = shadow(history(cluster)).cases
    assert (first.verdict, first.others) == ("agreed", "nhc cordoned it: NHC: check_gpu")
    assert (second.verdict, second.others) == ("earlier", "A person cordoned it: bad memory")
    assert second.lead_seconds == 40 * MINUTE + 10 - 5  # the poll, and the settling


def test_a_reboot_by_another_counts_as_taking_the_node():
    cluster = observing().xid("n07").run(HOUR)
    assert verdicts(cluster.see(LogBuilder().boot("n07", cluster.now)).run(MINUTE)) == [("earlier", "n07")]


def test_a_node_that_others_close_with_no_incident_is_missed_once_however_its_reason_changes():
    cluster = observing().cordon("n07", "slow").run(HOUR).cordon("n07", "slow, with the vendor").run(HOUR)
    assert verdicts(cluster) == [("missed", "n07")]


def test_an_incident_that_only_repeats_anothers_drain_is_no_credit():
    cluster = observing().run(MINUTE).see(slurm({"n07": "NHC: bad disk"}))
    assert cluster.run(HOUR).incidents
    assert verdicts(cluster) == [("missed", "n07")]


def test_a_node_that_heeler_would_have_kept_is_a_disagreement():
    cluster = observing().xid("n01", 31).run(10 * MINUTE)
    assert verdicts(cluster) == []
    assert verdicts(cluster.cordon("n01", "xid").run(MINUTE)) == [("would_leave", "n01")]


def test_a_node_has_stayed_healthy_only_after_a_day_of_work():
    cluster, silent = (observing(busy).xid("n01", 63).run(20 * HOUR) for busy in (True, False))
    assert verdicts(cluster) == [("undecided", "n01")]
    assert verdicts(cluster.run(5 * HOUR)) == [("stayed_healthy", "n01")]
    assert verdicts(silent.run(5 * HOUR)) == [("undecided", "n01")]


@pytest.mark.parametrize("codes", [[79], [63, 48]])
def test_a_node_that_stays_dead_or_fails_has_not_stayed_healthy(codes):
    cluster = observing()
    for code in codes:
        cluster.xid("n01", code).run(5 * HOUR)
    assert set(verdicts(cluster.run(DAY))) == {("unheeded", "n01")}


def test_what_heeler_did_itself_is_no_case():
    assert verdicts(FakeCluster().job("900", nodes(1, 4)).xid("n01").run(2 * HOUR)) == []


def test_the_latest_marks_give_a_precision_for_each_kind_of_fault():
    cluster = observing()
    for node, code in (("n05", 79), ("n06", 79), ("n07", 79), ("n08", 79), ("n09", 48)):
        cluster.xid(node, code).run(HOUR)
    for number, right in ((0, False), (0, True), (1, True), (2, False)):
        assert cluster.order(Opinion, incident=cluster.incidents[number].id, right=right).accepted
    found = [
        (one.incidents, one.right, one.wrong, one.precision) for one in shadow(history(cluster)).precision
    ]
    assert found == [(4, 2, 1, 0.667), (1, 0, 0, None)]


def test_a_running_service_takes_a_mark_and_serves_each_write_up(heeler, runtime):
    with Service() as service:
        service.http.post("/v1/ingest", json={"meta": {}, "jobs": [job(7001, "vision", "n01")]})
        service.http.post("/v1/ingest", content=fresh_xid("n01"))
        (id,), url = [one["id"] for one in service.settled()], ["--url", service.url]
        assert "no incident 'inc-none'" in heeler("verdict", "inc-none", "right", *url).stderr
        assert "GPU fell off the bus" in heeler("report", *url).stdout
        assert heeler("verdict", id, "wrong", "--note", "a loose cable", *url).returncode == 0
        assert json.loads(heeler("shadow", "--json", *url).stdout)["precision"][0]["precision"] == 0
        assert "a loose cable" in heeler("review", id, *url).stdout
        page = service.http.get(f"/v1/incidents/{id}/review?format=html")
        assert page.text.startswith("<!doctype html>")
        assert service.http.get("/v1/incidents/inc-none/review").status_code == 404
        assert "is not a month" in service.http.get("/v1/report?month=13").json()["error"]


def test_a_tenants_token_gets_its_own_report_and_no_other(tmp_path):
    with Service("--config", settings(tmp_path), headers=bearing("olga")) as service:
        service.http.post(
            "/v1/ingest", json={"meta": {}, "jobs": [job(1, "vision", "a"), job(2, "speech", "b")]}
        )
        service.settled()
        answers = [
            service.http.get(f"/v1/report/tenants/{name}", headers=bearing("vision"))
            for name in ("vision", "speech", "none")
        ]
    assert [answer.status_code for answer in answers] == [200, 404, 404]
    assert answers[0].json()["jobs"] == 1
    assert answers[1].text == answers[2].text

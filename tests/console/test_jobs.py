import json

from tests.console.conftest import bearing, job, settings
from tests.service.process import Service
from tests.support.job_output import raised
from tests.support.needs import until


def test_a_tenant_can_ask_about_its_own_job_whose_fault_stays_off_the_operators_list(
    heeler, tmp_path, monkeypatch
):
    with Service("--config", settings(tmp_path), headers=bearing("olga")) as service:
        http = service.http
        http.post("/v1/ingest", content=json.dumps({"meta": {}, "jobs": [job(7, "vision", "n1")]}))
        http.post("/v1/ingest?job=7", content=raised(2, "KeyError: 'x'"))
        until(lambda: http.get("/v1/jobs/7").json()["incident"])
        monkeypatch.setenv("HEELER_TOKEN", "secret-of-vision")
        own = json.loads(heeler("why", "7", "--url", service.url, "--json").stdout)
        others, absent = (http.get(f"/v1/jobs/{id}", headers=bearing("speech")) for id in (7, 8))
        listed = [
            len(http.get(f"/v1/incidents{query}").json()["incidents"])
            for query in ("", "?origin=application")
        ]
        priced = http.get("/v1/jobs/7").json()["lost_usd"]

    assert (own["outcome"], own["cause"]["ranks"], own["cause"]["nodes"], own["retry"]) == (
        "crashed",
        [2],
        ["n1"],
        False,
    )
    assert (own["lost_usd"], priced > 0) == (None, True)
    assert (others.status_code, others.text.replace("7", "8")) == (404, absent.text)
    assert listed == [0, 1]

"""The API's description, its refusals, and what it says where the owner is elsewhere."""

import re

import pytest

from heeler.console.route_table import OPERATIONS
from tests.console.conftest import bearing
from tests.service.process import Service, fresh_xid
from tests.support.needs import until


def test_every_answer_is_what_the_description_says(guarded):
    id = guarded.http.get("/v1/incidents", headers=bearing("vi")).json()["incidents"][0]["id"]
    names = {"id": id, "node": "shared", "tenant": "vision", "topic": "audit", "job": "7001"}
    names["gpu"] = guarded.http.get("/v1/nodes/shared", headers=bearing("vi")).json()["gpus"][0]["uuid"]
    required = {"GET /v1/blast": {"part": "shared"}, "GET /v1/rules/draft": {"line": "foo: command 7 failed"}}
    for one in (one for one in OPERATIONS if one.route.startswith("GET") and one.answer):
        path = one.route.split()[1].format(**names)
        response = guarded.http.get(path, params=required.get(one.route), headers=bearing("vi"))
        assert response.status_code == 200, one.route
        assert one.answer.model_validate_json(response.text).model_dump(mode="json") == response.json()


def test_the_description_has_every_public_route_and_each_schema_that_it_refers_to(guarded):
    response = guarded.http.get("/openapi.json")
    paths, schemas = response.json()["paths"], response.json()["components"]["schemas"]
    described = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert described == {one.route for one in OPERATIONS if one.summary}
    assert set(re.findall(r'"\$ref": "([^"]+)"', response.text)) <= {
        f"#/components/schemas/{s}" for s in schemas
    }


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/v1/summaries?limit=1001", "limit"),
        ("/v1/summaries?from=1e3", "from"),
        ("/v1/summaries?from=99999999999999999999999", "from"),
        ("/v1/incidents?order=up", "order"),
        ("/v1/incidents?asking=perhaps", "asking"),
        ("/v1/incidents?staus=open", "staus"),
        ("/v1/incidents?q=" + "x" * 254, "q"),
        ("/v1/racks?nodes=2", "nodes"),
        ("/v1/avoid?gpus=0", "gpus"),
        ("/v1/avoid?hours=nan", "hours"),
        ("/v1/handover?since=yesterday", "since"),
        ("/v1/preview?mode=on", "mode"),
        ("/v1/incidents/x/timeline?limit=", "limit"),
    ],
)
def test_a_malformed_request_names_the_field(guarded, path, field):
    response = guarded.http.get(path, headers=bearing("vi"))
    assert (response.status_code, response.json()["error"].partition(":")[0]) == (400, field)


@pytest.mark.parametrize("odd", ["%00", "%ff%fe", "%ED%A0%80", "..%2F..%2Fpages.py", "%22%27"])
def test_odd_bytes_in_a_name_find_nothing(guarded, odd):
    for path in ("/v1/nodes/{}", "/v1/incidents/{}/radius", "/v1/incidents/{}/timeline", "/static/{}"):
        assert guarded.http.get(path.format(odd), headers=bearing("vi")).status_code == 404
    assert (
        guarded.http.get(f"/v1/summaries?node={odd}&q={odd}", headers=bearing("vi")).json()["summaries"] == []
    )


def test_an_answer_goes_under_the_tokens_name_whatever_the_body_says(guarded):
    body = {"id": "named", "by": "someone else", "revision": 1}
    guarded.http.post("/v1/incidents/none/reject", json=body, headers=bearing("olga"))
    outcomes = guarded.http.get("/v1/topics/outcomes", headers=bearing("vi")).json()["records"]
    assert [one["value"]["by"] for one in outcomes if one["value"].get("id") == "named"] == ["olga"]


@pytest.mark.kafka
@pytest.mark.usefixtures("prefix")
def test_a_worker_that_is_not_the_owner_shows_the_incidents_and_says_what_it_lacks():
    with Service() as owner, Service("--role", "api") as other:
        other.http.post("/v1/ingest", content=fresh_xid("n1"))
        (incident,) = until(other.incidents)
        until(lambda: owner.http.get("/v1/fleet").json()["standing"]["health"]["faulty"] == 1)
        glance = other.http.get("/v1/fleet").json()
        assert (glance["open"], glance["standing"]) == (1, None)
        assert other.http.get(f"/v1/incidents/{incident['id']}/radius").json()["placed"] is False
        for path in ("/v1/racks", "/v1/nodes/n1"):
            assert "does not own it" in other.http.get(path).json()["error"]

import json

import pytest

from tests.service.process import Service
from tests.support.demo_outcome import STORY, story
from tests.support.needs import until


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_wherever_the_faults_strike_each_gets_its_own_answer(heeler, seed):
    assert story(json.loads(heeler("demo", "--json", "--seed", seed).stdout)["incidents"]) == STORY


def test_a_seed_fixes_the_whole_output(heeler):
    assert (
        heeler("demo", fresh=True).stdout
        == heeler("demo", "--seed", 1).stdout
        != heeler("demo", "--seed", 2).stdout
    )


def test_it_can_serve_its_result_but_never_writes_into_another_log(heeler):
    with Service("--serve", "--data-dir", "kept", command="demo") as service:
        assert set(story(service.incidents())) >= set(STORY)  # one more fault is on its way
        reboot = next(one for one in service.incidents() if one["decision"]["remedy"] == "reboot")
        path = f"/v1/incidents/{reboot['id']}"
        until(lambda: service.http.get(path).json()["approval"])
        assert service.http.post(f"{path}/approve", json={"revision": 1}).json()["accepted"]
        until(lambda: service.http.get(path).json()["status"] == "resolved")
    assert "already holds a log" in heeler("demo", "--data-dir", "kept").stderr

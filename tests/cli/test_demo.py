import json

import pytest

from tests.service.process import Service
from tests.support.needs import until

STORY = sorted([
    ("gpu_off_bus", "now", "reboot", 512),
    ("row_remap_pending", "after_job", "reset_gpu", 384),
    ("page_fault", "never", "notify", 40),
    ("gpu_off_bus", "now", "repair", 1),
    ("power_supply_fault", "never", "notify", 16),
    ("pcie_link_degraded", "never", "restrict", 8),
    ("pcie_link_degraded", "now", "restrict", 16),
])  # fmt: skip


def story(incidents):
    return sorted(
        (i["cause"]["kind"], i["decision"]["when"], i["decision"]["remedy"], i["blast_radius"]["gpus"])
        for i in incidents
        if i["status"] == "open"
    )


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

"""The acceptance cases are kept beside the checkout, not in it."""

import json
from pathlib import Path

import pytest

from tests.service.process import settling_together

FOLDER = Path(__file__).parents[3] / "shared" / "cases"
FLEETS = json.loads((FOLDER / "fleet.json").read_text()) if FOLDER.exists() else []
DECIDED = [pytest.param(case, id=case["name"]) for case in FLEETS if case["group"] in ("core", "topology")]
ABSENT = pytest.param(
    None, marks=pytest.mark.skip(reason="needs the acceptance cases, which are not distributed")
)


def decisions(incidents):
    return sorted((i["id"], i["cause"], i["blast_radius"], i["decision"]) for i in incidents)


@pytest.mark.parametrize("case", DECIDED or [ABSENT])
def test_each_runtime_decides_a_fleet_case_as_triage_does(runtime, heeler, case):
    arguments = [*(FOLDER / path for path in case["inputs"]), "--at", case["at"]]
    expected = json.loads(heeler("triage", "--json", *arguments).stdout)["incidents"]

    def feed(service):
        assert heeler("send", "--url", service.url, *arguments).returncode == 0

    with settling_together(runtime, feed) as service:
        assert decisions(service.settled()) == decisions(expected)

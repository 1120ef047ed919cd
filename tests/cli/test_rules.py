"""From an error that no rule explains to a rule that fires, in `triage` and in the service."""

import json
from datetime import UTC, datetime
from pathlib import Path

from heeler.sim.demo.formats import kernel
from tests.service.process import Service
from tests.support.needs import until

UNKNOWN = "foo_core 0000:3b:00.0: command 17 can't complete"
QUIET = "bar_core: entering safe mode"  # it has no word for an error
ROW = '[faults.bar]\ntitle = "Bar"\nkinds = ["kernel"]\nmatch = "safe mode"\norigin = "hardware"\neffect = "notice"\nremedy = "notify"\n'


def lines(*messages):
    return "".join(kernel(datetime.now(UTC), "n01", message) for message in messages)


def test_triage_never_gives_a_bare_all_clear_and_a_drafted_rule_fires(heeler):
    Path("kern.log").write_text(lines(UNKNOWN))
    said = heeler("triage", "kern.log").stdout
    assert "No open incidents, but 1 kind of error that no rule explains" in said
    assert "There are no GPU readings for n01" in said
    (unexplained,) = json.loads(heeler("triage", "--json", "kern.log").stdout)["unexplained"]
    for given in (unexplained["template"], lines(UNKNOWN)):
        Path("heeler.toml").write_text(heeler("rules", "--draft", given).stdout)
        report = json.loads(heeler("triage", "--json", "kern.log").stdout)
        assert ([one["cause"]["component"]["id"] for one in report["incidents"]], report["unexplained"]) == (
            ["0000:3b:00.0"],
            [],
        )


def test_it_lists_the_rules_and_shows_what_takes_each_line(heeler):
    Path("heeler.toml").write_text(ROW)
    Path("kern.log").write_text(lines("all is well", QUIET, UNKNOWN, "NVRM: Xid (PCI:0000:3b:00): 79, gone"))
    assert heeler("rules").stdout.split()[:3] == ["faults.bar", "kernel", "Bar"]
    assert [
        (one["line"], one["taken_by"])
        for one in json.loads(heeler("rules", "--json", "kern.log").stdout)["lines"]
    ] == [
        (2, "rule faults.bar: bar"),
        (3, "no rule: foo_core <PCI>: command <N> can't complete"),
        (4, "the reader of Xids, boots and versions"),
    ]


def test_a_row_that_is_added_while_the_service_runs_fires_there_and_in_a_collector(heeler):
    config = Path("heeler.toml")
    config.write_text('[correlation]\nsettle = "1s"\n')
    with Service() as service:
        service.http.post("/v1/ingest", content=lines(UNKNOWN))
        until(lambda: service.http.get("/v1/unexplained").json()["unexplained"])
        assert "but 1 kind of error" in heeler("incidents", "--url", service.url).stdout
        assert [one["sample"] for one in service.http.get("/v1/nodes/n01").json()["unexplained"]] == [UNKNOWN]

        config.write_text(config.read_text() + ROW + '[[collect.logs]]\npath = "logs/*.log"\n')
        until(lambda: "is in force" in service.log)
        service.http.post("/v1/ingest", content=lines(QUIET))
        Path("logs").mkdir()
        Path("logs/a.log").write_text(lines(QUIET).replace("n01", "n02"))
        assert heeler("collect", "--once", "--url", service.url).returncode == 0
        until(lambda: len(service.incidents()) == 2)
        assert {one["cause"]["kind"] for one in service.incidents()} == {"bar"}

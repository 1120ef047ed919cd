"""The Grafana dashboard and the alert rules."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from heeler.sim.demo import formats
from tests.console.conftest import bearing
from tests.support.needs import need, until

HERE = Path(__file__).parent
ALERTS, DASHBOARD = (
    HERE.parent.parent / "deploy/monitoring" / name for name in ("alerts.yaml", "dashboard.json")
)
QUERIES = [
    target["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel["targets"]
]


def promtool(*arguments, input=None):
    need(shutil.which("promtool"), "needs promtool: apt-get install prometheus")
    result = subprocess.run(
        ["promtool", *arguments], input=input, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_fires_for_its_trouble_and_none_for_a_healthy_service():
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", HERE / "alerts.yaml")
    assert all(
        name in (HERE / "alerts.yaml").read_text() for name in re.findall(r"alert: (\w+)", ALERTS.read_text())
    )


def test_the_dashboards_queries_parse():
    rules = [{"record": f"q{n}", "expr": q.replace("$__rate_interval", "5m")} for n, q in enumerate(QUERIES)]
    Path("queries.json").write_text(json.dumps({"groups": [{"name": "queries", "rules": rules}]}))
    promtool("check", "rules", "queries.json")


def test_every_metric_and_label_that_they_name_is_served(guarded):
    scrape = formats.dcgm_page(datetime.now(UTC), "shared", {"CLOCKS_EVENT_REASONS": [0] * formats.GPUS})
    guarded.http.post("/v1/ingest", content=scrape, headers=bearing("olga"))

    def page():
        return guarded.http.get("/metrics", headers=bearing("vi")).text

    until(lambda: "heeler_source_nodes{" in page())
    promtool("check", "metrics", input=page())
    samples = [sample for family in text_string_to_metric_families(page()) for sample in family.samples]
    for text in (ALERTS.read_text(), *QUERIES, DASHBOARD.read_text().partition('"panels"')[0]):
        selectors = re.findall(r"(heeler_\w+)(?:{(.*?)})?", text)
        for name, matchers in selectors:
            wanted = set(re.findall(r'(\w+)="(\w+)"', matchers))
            assert any(one.name == name and wanted <= one.labels.items() for one in samples), (name, matchers)
        labels = {label for one in samples if one.name in dict(selectors) for label in one.labels}
        grouped = {label for group in re.findall(r"by \((.*?)\)", text) for label in group.split(", ")}
        assert selectors
        assert grouped - {"job"} <= labels, text

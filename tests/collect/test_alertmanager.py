"""A real Alertmanager posts its webhook straight to the service."""

import json
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

from tests.collect.rig import running
from tests.service.process import Service
from tests.support.needs import need, until
from tools.kafka import free_ports


def test_an_alert_becomes_a_finding_and_is_taken_back_when_it_resolves():
    need(
        shutil.which("prometheus-alertmanager"), "needs Alertmanager: apt-get install prometheus-alertmanager"
    )
    address = f"127.0.0.1:{free_ports(1)[0]}"
    alert = {"labels": {"alertname": "GpuHot", "Hostname": "gpu2", "gpu": "3", "severity": "critical"}}

    def post(**more):
        with suppress(httpx.TransportError):
            return httpx.post(
                f"http://{address}/api/v2/alerts", json=[alert | more], trust_env=False
            ).is_success
        return False

    Path("heeler.toml").write_text('[correlation]\nsettle = "1s"\n')
    with Service() as service:
        route = {"receiver": "heeler", "group_wait": "0s", "group_interval": "1s"}
        receiver = {"name": "heeler", "webhook_configs": [{"url": f"{service.url}/v1/ingest"}]}
        Path("config").write_text(json.dumps({"route": route, "receivers": [receiver]}))
        flags = f"--config.file=config --storage.path=data --web.listen-address={address} --cluster.listen-address="
        with running("prometheus-alertmanager", *flags.split()):
            until(post)
            finding = until(lambda: service.topic("findings"))[0]
            assert (finding["kind"], finding["component"]["node"]) == ("alert", "gpu2")
            assert post(endsAt=datetime.now(UTC).isoformat())
            until(lambda: any(entry["record"]["type"] == "recovery" for entry in service.topic("audit")))

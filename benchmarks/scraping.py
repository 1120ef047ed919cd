"""Exporters' pages through to findings, beside Prometheus scraping the same pages through to alerts."""

import json
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks import exporters
from benchmarks.exporters import FIELDS, SAMPLES
from benchmarks.figures import Figure
from benchmarks.processes import cpu_seconds, peak_mib
from heeler.agents.detect.columns import LOADED, WORKING
from heeler.events.vendors import NVIDIA
from heeler.policies.policy import load_policy
from tests.collect.rig import running
from tests.service.process import Service
from tests.support.needs import until
from tools.kafka import free_ports

NODES, EVERY = 1000, 10
WARM_UP, ROUNDS = 2, 6
_REASONS = "DCGM_FI_DEV_CLOCKS_EVENT_REASONS"
BUSY, CLOCK, XID = NVIDIA.roles.busy, NVIDIA.roles.clock, NVIDIA.roles.last_error
WIDTH, GENERATION = NVIDIA.roles.link_width, NVIDIA.roles.link_generation


def rules() -> Iterator[tuple[str, str, float]]:
    """An alert for each test that detect makes of these fields: its name, its PromQL, and its `for`."""
    policy = load_policy()
    catalogue = policy.catalogue

    def rule(fault: str, expression: str) -> tuple[str, str, float]:
        return fault, expression, catalogue[fault].persists.total_seconds()

    def bits(mask: int) -> str:
        return " or ".join(f"floor({_REASONS} / {1 << n}) % 2 == 1" for n in range(8) if mask >> n & 1)

    def behind(field: str, busy: int, share: float = 1) -> str:
        values = f"({field} and {BUSY} >= {busy})" if busy else field
        return f"{values} < on (Hostname) group_left () {share} * quantile by (Hostname) (0.5, {values})"

    yield "xid", f"{XID} > 0", 0
    for field in FIELDS:
        if fault := catalogue.flags.get(field):
            yield rule(fault, f"{field} > 0")
        if fault := catalogue.counters.get(field):
            yield rule(fault, f"increase({field}[5m]) > 0")
        if (fault := catalogue.rising.get(field)) and (rate := catalogue[fault].rate):
            yield rule(fault, f"increase({field}[{rate.within.total_seconds():.0f}s]) >= {rate.count}")
    yield from (rule(fault, f"{field} > {most}") for field, most, fault in catalogue.limits)
    yield from (rule(fault, bits(mask)) for field, mask, fault in catalogue.bits if field == _REASONS)
    slow = f"({behind(CLOCK, LOADED, 1 - policy.detection.clock_below)}) unless {_REASONS} >= 4"
    yield rule(catalogue.classify("clock_low", None, ""), slow)
    yield rule(
        catalogue.classify("gpu_missing", None, ""), f"count by (Hostname) ({BUSY}) < {exporters.GPUS}"
    )
    yield "link_width", behind(WIDTH, 0), 60
    yield "link_speed", behind(GENERATION, WORKING), 60


def prometheus_flags(home: Path, server: str, port: int) -> list[str]:
    alerts = [{"alert": name, "expr": query, "for": f"{seconds:.0f}s"} for name, query, seconds in rules()]
    (home / "rules.yml").write_text(json.dumps({"groups": [{"name": "gpus", "rules": alerts}]}))
    targets = [
        {"targets": [server], "labels": {"__metrics_path__": f"/prometheus/{node}", "instance": node}}
        for node in map(exporters.name, range(NODES))
    ]
    settings = {
        "global": {"scrape_interval": f"{EVERY}s", "evaluation_interval": f"{EVERY}s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "dcgm", "static_configs": targets}],
    }
    (home / "prometheus.yml").write_text(json.dumps(settings))
    return [
        f"--config.file={home}/prometheus.yml",
        f"--storage.tsdb.path={home}/tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
    ]


def scrapes_by(prometheus: httpx.Client) -> float:
    """Each adds five samples of Prometheus's own, which are not counted."""
    with suppress(httpx.TransportError):
        pattern = r"^prometheus_tsdb_head_samples_appended_total\S* (\S+)$"
        return sum(map(float, re.findall(pattern, prometheus.get("/metrics").text, re.MULTILINE))) / (
            SAMPLES + 5
        )
    return 0


def measure() -> Iterator[Figure]:
    with ExitStack() as stack:
        home, (port,) = Path(stack.enter_context(TemporaryDirectory())), free_ports(1)
        server = stack.enter_context(exporters.serving(home / "exporters.log"))
        config = home / "heeler.toml"
        config.write_text(exporters.collecting(server, NODES, EVERY, home))
        service = stack.enter_context(Service("--config", config, "--data-dir", home / "data"))
        flags = prometheus_flags(home, server, port)
        prometheus = stack.enter_context(running("prometheus", *flags, log=home / "prometheus.log"))
        api = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        )
        command = [sys.executable, "-m", "heeler", "collect", "--config", config, "--url", service.url]
        collector = stack.enter_context(running(*command, log=home / "collector.log"))
        processes = (collector, service.process, prometheus)

        def counts() -> list[float]:
            return [service.processed("detect"), scrapes_by(api), *map(cpu_seconds, processes)]

        until(lambda: time.sleep(1) or min(counts()[:2]) >= WARM_UP * NODES)
        before = counts()
        time.sleep(ROUNDS * EVERY)
        ours, theirs, collecting, serving, scraping = (b - a for a, b in zip(before, counts(), strict=True))
        memory = list(map(peak_mib, processes))

        sick = {exporters.name(number) for number in range(NODES) if exporters.is_sick(number)}
        until(lambda: {finding["component"]["node"] for finding in service.topic("findings")} == sick, 60)
        assert {
            one["labels"]["Hostname"] for one in api.get("/api/v1/alerts").json()["data"]["alerts"]
        } == sick
    each, baseline = 1e6 / (ours * SAMPLES), 1e6 * scraping / (theirs * SAMPLES)
    yield Figure(
        "CPU a sample", (collecting + serving) * each, "µs", "Prometheus", baseline, at_most=baseline
    )
    yield Figure("of which the collector", collecting * each, "µs")
    yield Figure("peak memory", sum(memory[:2]), "MiB", "Prometheus", memory[2], at_most=memory[2])
    yield Figure("of which the collector", memory[0], "MiB")
    yield Figure("pages in the time measured", ours, "", "Prometheus", theirs)

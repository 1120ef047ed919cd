"""Against a real Prometheus, which scrapes a stand-in exporter."""

import json
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from heeler.errors import HeelerError
from heeler.sources.collectors.targets import prometheus as collector
from tests.collect.rig import PAGE, Rig, running, serving
from tests.support import amd
from tests.support.needs import need, until
from tools.kafka import free_ports


def samples(url, value, metric="DCGM_FI_DEV_XID_ERRORS"):
    with suppress(httpx.TransportError, ValueError):
        query = {"query": f"max_over_time({metric}[1h]) == {value}"}
        return httpx.get(f"{url}/api/v1/query", params=query, trust_env=False).json()["data"]["result"]
    return None


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    need(shutil.which("prometheus"), "needs Prometheus: apt-get install prometheus")
    home, (port,) = tmp_path_factory.mktemp("prometheus"), free_ports(1)
    rig = SimpleNamespace(url=f"http://127.0.0.1:{port}", blips=[], amd={})
    odd = 'DCGM_FI_DEV_GPU_TEMP{gpu="0",Hostname="gpu2",pod="a\\"b\\\\c\\nd"} NaN\n'

    def page(_):
        text = PAGE.format(node="gpu2", xid=rig.blips.pop() if rig.blips else 0) + odd
        text += re.sub(r" \d+$", "", amd.page("mi1", prefix="amd_", **rig.amd), flags=re.MULTILINE)
        text += "slurm_gpu_health 0\n"
        return 200, text, {"Content-Type": "text/plain; version=0.0.4"}

    with serving(page) as exporter:
        scrape = {"job_name": "dcgm", "static_configs": [{"targets": [exporter.removeprefix("http://")]}]}
        config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [scrape]}
        (home / "config").write_text(json.dumps(config))
        flags = [f"--config.file={home}/config", f"--storage.tsdb.path={home}/data"]
        with running("prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}", log=home / "log"):
            until(lambda: samples(rig.url, 0))
            yield rig


def test_each_sample_comes_once_across_a_restart_and_a_brief_xid_is_among_them(prometheus):
    settings, entries = f'[prometheus]\nurl = "{prometheus.url}"\nlag = "2s"', []

    def has_come(xid):
        with Rig(settings) as rig:
            rig.poll("scrape")
        assert rig.letters == []
        entries.extend(rig.entries)
        return any(entry.fact.fields.get("DCGM_FI_DEV_XID_ERRORS") == (xid,) for entry in entries)

    until(lambda: has_come(0))
    prometheus.blips.append(48)
    until(lambda: has_come(48))
    assert len({(entry.fact.node, entry.time) for entry in entries}) == len(entries)
    assert {entry.fact.node for entry in entries} == {"gpu2", "mi1"}


def test_its_samples_are_dated_by_our_clock_where_the_two_differ(prometheus, monkeypatch):
    monkeypatch.setattr(collector, "now", lambda: time.time() - 86_400)
    with Rig(f'[prometheus]\nurl = "{prometheus.url}"\nlag = "0.001s"') as rig:
        assert rig.poll("scrape")
        assert all(abs(entry.time.timestamp() - collector.now()) < 3600 for entry in rig.entries)


def test_triage_reads_a_past_range(prometheus, heeler):
    prometheus.blips.append(79)
    until(lambda: samples(prometheus.url, 79))
    Path("inventory.csv").write_text("node,rack\ngpu2,R1\n")
    result = json.loads(heeler("triage", "inventory.csv", "--prometheus", prometheus.url, "--json").stdout)
    assert [entry["path"] for entry in result["inputs"]] == ["inventory.csv", prometheus.url, prometheus.url]
    assert 79 in [finding["code"] for finding in result["findings"]]
    earlier = heeler("triage", "--prometheus", prometheus.url, "--last", "5m", "--at", "2020-01-01T00:00Z")
    assert (earlier.returncode, "nothing matches" in earlier.stderr) == (2, True)


def test_amds_exporter_is_read_beside_nvidias(prometheus, heeler):
    prometheus.amd["gpu_afid_errors"] = 24
    until(lambda: samples(prometheus.url, 24, "amd_gpu_afid_errors"))
    result = json.loads(heeler("triage", "--prometheus", prometheus.url, "--json").stdout)
    assert [entry["format"] for entry in result["inputs"]] == ["amd-exporter", "dcgm-exporter"]
    assert ("mi1", 24) in [(one["component"]["node"], one["code"]) for one in result["findings"]]


def test_a_bad_selector_is_explained(prometheus):
    with (
        Rig(f'[prometheus]\nurl = "{prometheus.url}"\nselector = "{{"') as rig,
        pytest.raises(HeelerError, match=r"refused the query.*parse error"),
    ):
        rig.poll()

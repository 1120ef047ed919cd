import logging
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.collect import bmc
from tests.connectors.bench import SECRET, Bench
from tests.rigs import sushy as emulator


@pytest.fixture
def bench(caplog, monkeypatch):
    """Whatever a test puts the connectors through, no report and no log holds a secret."""
    caplog.set_level(logging.DEBUG, "heeler")
    caplog.set_level(logging.DEBUG, "httpx")
    monkeypatch.setenv("SECRET", SECRET)
    made = []
    with ExitStack() as stack:
        yield lambda settings: made.append(stack.enter_context(Bench(settings))) or made[-1]
    said = repr([one.said for one in made]) + "".join(map(caplog.handler.format, caplog.get_records("call")))
    # A Kubernetes token is a JWT, and so begins with the same letters each time.
    assert [word for word in (SECRET, emulator.PASSWORD, bmc.PASSWORD, "eyJhbGci") if word in said] == []


@pytest.fixture
def slurm(slurm_daemons):
    yield slurm_daemons
    slurm_daemons.restore()


@pytest.fixture
def cluster(kubernetes_cluster):
    for name in ("gpu1", "gpu2"):
        kubernetes_cluster.add_node(name)
    kubernetes_cluster.settings = f"[act.kubernetes]\n{kubernetes_cluster.access('heeler-act')}"
    return kubernetes_cluster


@pytest.fixture
def sushy(tmp_path, tls):
    with emulator.started(tmp_path, tls) as started:
        yield started


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a module where Python finds it, as a package with that entry point."""

    def write(entry_point, source):
        module = entry_point.split()[-1].partition(":")[0]
        Path(f"{module}.py").write_text(source)
        (info := Path(f"{module}-1.dist-info")).mkdir()
        (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[heeler.connectors]\n{entry_point}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return write

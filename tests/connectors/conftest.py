import logging
from contextlib import ExitStack

import pytest

from tests.collect import bmc
from tests.connectors.bench import SECRET, Bench
from tests.daemons import sushy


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
    assert [word for word in (SECRET, sushy.PASSWORD, bmc.PASSWORD, "eyJhbGci") if word in said] == []


@pytest.fixture
def cluster(kubernetes_cluster):
    for name in ("gpu1", "gpu2"):
        kubernetes_cluster.add_node(name)
    kubernetes_cluster.settings = f"[act.kubernetes]\n{kubernetes_cluster.access('heeler-act')}"
    return kubernetes_cluster

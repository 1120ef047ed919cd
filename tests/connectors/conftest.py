from contextlib import ExitStack

import pytest

from tests.connectors.bench import Bench
from tests.rigs import sushy as emulator


@pytest.fixture
def bench():
    with ExitStack() as stack:
        yield lambda settings: stack.enter_context(Bench(settings))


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

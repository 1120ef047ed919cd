import gc
import os
import shutil
import socket
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import parallel
from tests.collect.rig import certificate
from tests.daemons import forks, kubernetes, plugins, slurm, sushy
from tests.support.needs import need
from tools import kafka

gc.set_threshold(50_000)  # or the collector walks all that pytest has loaded, again and again

QUICK = '[correlation]\nsettle = "1s"\n[limits]\nrequest_bytes = 1000000\n'


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """No test sees a developer's own heeler.toml, or leaves anything in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def _with_its_own_tokens(tmp_path_factory):
    """A service writes its token under this folder, which is otherwise in the developer's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.delenv("HEELER_TOKEN", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _in_utc():
    """Heeler reads a time with no zone as the machine's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield


@pytest.fixture
def heeler():
    """Run the command as its user would."""

    def run(*arguments, input=None, fresh=False):
        result = forks.run(list(map(str, arguments)), input, fresh)
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def kafka_is_here():
    need(parallel.has_kafka(), f"needs Kafka: run `make kafka` once. It {kafka.NEEDS}")


@pytest.fixture(scope="session")
def broker(pytestconfig, tmp_path_factory, kafka_is_here):
    """One real broker for all the tests, which keep apart by their topics' prefix. None may stop it."""
    if port := parallel.shared_port(pytestconfig):
        yield SimpleNamespace(port=port, url=f"kafka://127.0.0.1:{port}")
        return
    running = kafka.Broker(tmp_path_factory.mktemp("kafka"), *kafka.free_ports(1))
    running.start()
    yield running
    running.kill()


@pytest.fixture
def prefix(broker):
    """Write a heeler.toml that runs on the broker, under a prefix that is this test's alone."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    Path("heeler.toml").write_text(
        f'{QUICK}[kafka]\nbroker = "{broker.url}"\nprefix = "{name}"\npartitions = 3\n'
    )
    return name


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def runtime(request):
    """Write a heeler.toml for each runtime in turn."""
    if request.param == "kafka":
        request.getfixturevalue("prefix")
    else:
        Path("heeler.toml").write_text(QUICK)
    return request.param


@pytest.fixture
def dead_port():
    """One that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def silent_port():
    """One that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as held:
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    need(shutil.which("openssl"), "needs openssl: apt-get install openssl")
    return certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def slurm_daemons(request):
    """The installed release, unless the test is marked `on_each_release`."""
    with slurm.started(getattr(request, "param", "installed")) as rig:
        yield rig


@pytest.fixture(name="slurm")
def idle_slurm(slurm_daemons, monkeypatch):
    monkeypatch.setenv("PATH", slurm_daemons.environment["PATH"])
    yield slurm_daemons
    slurm_daemons.restore()


@pytest.fixture(name="sushy")
def emulated_bmcs(tmp_path, tls):
    with sushy.started(tmp_path, tls) as emulator:
        yield emulator


@pytest.fixture(scope="session")
def kubernetes_daemons(tmp_path_factory, tls):
    with kubernetes.started(tmp_path_factory.mktemp("kubernetes"), tls) as cluster:
        yield cluster


@pytest.fixture
def kubernetes_cluster(kubernetes_daemons):
    yield kubernetes_daemons
    kubernetes_daemons.empty()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a module where this process and its children find it, as a package with that entry point."""

    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    def write(entry_point, source):
        plugins.install(entry_point, source)
        monkeypatch.syspath_prepend(tmp_path)

    return write


@pytest.fixture
def stand_in(install):
    """For the table [act.connectors.stand]."""
    install(*plugins.STAND_IN)

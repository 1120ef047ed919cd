import shutil
import socket

import pytest

from tests.collect.rig import certificate
from tests.needs import need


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

"""moto for AWS's API, and AWS's own mock of the metadata service. Both listen on loopback."""

import importlib.util
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.collect.rig import running
from tests.support.needs import need, until
from tools.kafka import free_ports

METADATA_MOCK = Path(__file__).parents[2] / ".tools/ec2-metadata-mock/ec2-metadata-mock"


def need_sdk(module):
    need(importlib.util.find_spec(module), "needs the optional extras: run `make extras` once")


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def api(monkeypatch):
    """Yields its URL, and a function that makes a client."""
    need_sdk("moto")
    for name, value in {
        "ACCESS_KEY_ID": "made-up",
        "SECRET_ACCESS_KEY": "made-up",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    (port,) = free_ports(1)
    with running(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port, log="moto.log"):
        until(lambda: _listens(port))
        url, session = f"http://127.0.0.1:{port}", importlib.import_module("botocore.session").Session()
        yield url, lambda service: session.create_client(service, "us-east-1", endpoint_url=url)


@contextmanager
def metadata(*arguments):
    need(METADATA_MOCK.exists(), "needs AWS's metadata mock: run `make extras` once, with Go")
    (port,) = free_ports(1)
    with running(METADATA_MOCK, *arguments, "--imdsv2", "--hostname", "127.0.0.1", "--port", port):
        until(lambda: _listens(port))
        yield f"http://127.0.0.1:{port}"

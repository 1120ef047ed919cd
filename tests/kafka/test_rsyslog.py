"""A real rsyslog relays two nodes' lines to Kafka, with the manual's configuration."""

import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.collect.rig import running
from tests.manual.pages import blocks
from tests.service.process import Service
from tests.support.needs import need, until
from tools.kafka import free_ports

pytestmark = pytest.mark.kafka
RSYSLOGD = Path("/usr/sbin/rsyslogd")
XID = "NVRM: Xid (PCI:0000:1b:00): 79, GPU has fallen off the bus."


def connected(port):
    with suppress(ConnectionRefusedError):
        return socket.create_connection(("127.0.0.1", port))


def test_the_kernels_lines_become_incidents_and_a_users_line_does_not(broker, prefix):
    need(any(Path("/usr/lib").glob("*/rsyslog/omkafka.so")), "needs rsyslog: apt-get install rsyslog-kafka")
    (port,), (shipping,) = free_ports(1), blocks("docs/deploy.md", "rsyslog")
    shipping = shipping.replace("broker1:9092", f"127.0.0.1:{broker.port}").replace(
        "heeler.raw", f"{prefix}.raw"
    )
    relay = f'module(load="imtcp")\ninput(type="imtcp" address="127.0.0.1" port="{port}")\n'
    Path("rsyslog.conf").write_text(relay + shipping)
    command = [RSYSLOGD, "-n", "-iNONE", "-f", Path("rsyslog.conf").absolute()]
    lines = [
        f"<14>{datetime.now(UTC).isoformat()} gpu3 mallory: {XID}",
        f"<4>{datetime.now(UTC).isoformat()} gpu1 kernel: [ 77.500000] {XID}",
        f"<3>{datetime.now(UTC).isoformat()} gpu2 kernel: nvme nvme1: Disabling device after reset failure: -19",
    ]
    with (
        Service() as service,
        running(*command, log=Path("rsyslog.log")),
        until(lambda: connected(port)) as node,
    ):
        node.sendall("".join(f"{line}\n" for line in lines).encode())
        until(lambda: len(service.incidents()) >= 2)
        causes = {one["cause"]["component"]["node"]: one["cause"]["kind"] for one in service.settled()}
    assert causes == {"gpu1": "gpu_off_bus", "gpu2": "disk_failed"}

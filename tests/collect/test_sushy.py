"""OpenStack's Redfish emulator, for what it has: TLS, Basic authentication and Thermal, but no logs or sessions."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from heeler.errors import HeelerError
from tests.collect.rig import Rig, running
from tests.needs import need, until
from tools.kafka import free_ports

PASSWORD = "rig-password"


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def settings(tls, tmp_path):
    emulator = shutil.which("sushy-emulator")
    need(emulator, "needs sushy-emulator on the PATH: pip install sushy-tools, in an environment of its own")
    hashing = f"import bcrypt; print('admin:' + bcrypt.hashpw(b'{PASSWORD}', bcrypt.gensalt(4)).decode())"
    Path("users").write_bytes(
        subprocess.check_output([Path(emulator).resolve().with_name("python"), "-c", hashing])
    )
    Path("sushy.conf").write_text(
        f"SUSHY_EMULATOR_STATE_DIR = '{tmp_path / 'state'}'\nSUSHY_EMULATOR_AUTH_FILE = '{tmp_path / 'users'}'\n"
    )
    (port,) = free_ports(1)
    command = [emulator, "--fake", "--config", tmp_path / "sushy.conf", "-i", "127.0.0.1", "-p", str(port)]
    command += ["--ssl-certificate", tls[0], "--ssl-key", tls[1]]
    with running(*command):
        until(lambda: listens(port))
        yield f'[[redfish]]\nurl = "https://127.0.0.1:{port}"\nca_file = "{tls[0]}"\nusername = "admin"\npassword.env = "BMC_PASSWORD"\n'


def test_a_wrong_password_is_named_and_the_right_one_gives_the_sensors(settings, monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", "wrong")
    with Rig(settings) as rig:
        with pytest.raises(HeelerError, match="password"):
            rig.poll()
        monkeypatch.setenv("BMC_PASSWORD", PASSWORD)
        (read,) = rig.poll("sensors")
        assert ({(sensor.kind, sensor.ok) for sensor in read.sensors}, rig.letters) == (
            {("fan", True), ("temperature", True)},
            [],
        )

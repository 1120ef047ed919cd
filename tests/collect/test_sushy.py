"""OpenStack's Redfish emulator, for what it has: TLS, Basic authentication and Thermal, but no logs or sessions."""

import pytest

from heeler.errors import HeelerError
from tests.collect.rig import Rig
from tests.daemons.sushy import PASSWORD, started


@pytest.fixture
def settings(tls, tmp_path):
    with started(tmp_path, tls, ["gpu1"]) as sushy:
        yield f'[[redfish]]\n{sushy.access}password.env = "BMC_PASSWORD"\n'


def test_a_wrong_password_is_named_and_the_right_one_gives_the_sensors(settings, monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", "wrong")
    with Rig(settings) as rig:
        with pytest.raises(HeelerError, match="password"):
            rig.poll()
        monkeypatch.setenv("BMC_PASSWORD", PASSWORD)
        (read,) = rig.poll("sensors")
        assert ({(sensor.kind, sensor.ok) for sensor in read.sensors}, rig.letters) == (
            {("fan", True), ("temperature", True), ("inlet", True)},
            [],
        )

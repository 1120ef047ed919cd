"""TLS and SASL, against a broker of its own with a certificate made for the test."""

from pathlib import Path

import pytest

from tests.service.process import Service, fresh_xid
from tests.support.needs import until
from tools import kafka

pytestmark = pytest.mark.kafka

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def secured(tmp_path_factory, kafka_is_here, tls):
    home = tmp_path_factory.mktemp("secured")
    cert, key = (path.read_text() for path in tls)
    (home / "cert").write_text(cert)
    (home / "both").write_text(key + cert)
    plain, secure, sasl = kafka.free_ports(3)
    module = "org.apache.kafka.common.security"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": home / "both",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": home / "cert",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{module}.plain.PlainLoginModule required user_heeler="{PASSWORD}";',
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
    }
    users = [f"SCRAM-SHA-{bits}=[name=heeler,password={PASSWORD}]" for bits in (256, 512)]
    broker = kafka.Broker(home, plain, {"SSL": secure, "SASL_SSL": sasl}, settings, users)
    broker.start()

    def configure(mechanism, trust=True, host="127.0.0.1"):
        lines = [
            f'broker = "kafka://{host}:{sasl if mechanism else secure}"',
            f'prefix = "p{mechanism}"',
            "partitions = 1",
            "tls = true",
        ]
        lines += [f'ca_file = "{home}/cert"'] * trust
        lines += (
            [f'sasl = "{mechanism}"', 'username = "heeler"'] if mechanism else [f'cert_file = "{home}/both"']
        )
        Path("heeler.toml").write_text('[correlation]\nsettle = "0.2s"\n[kafka]\n' + "\n".join(lines))

    yield configure
    broker.kill()


@pytest.mark.parametrize("mechanism", [None, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_fault_goes_through_and_the_password_is_written_nowhere(secured, monkeypatch, mechanism):
    secured(mechanism)
    monkeypatch.setenv("HEELER_KAFKA_PASSWORD", PASSWORD)
    with Service() as service:
        service.http.post("/v1/ingest", content=fresh_xid("n1"))
        assert len(service.settled()) == 1
        assert PASSWORD not in service.log + str(service.topic("audit"))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_stops_it_with_a_message(secured, monkeypatch, heeler, mechanism):
    secured(mechanism)
    monkeypatch.setenv("HEELER_KAFKA_PASSWORD", "wrong-horse")
    result = heeler("run", "--listen", "127.0.0.1:0")
    assert (result.returncode, "refused Heeler" in result.stderr, "horse" in result.stderr) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize(("trust", "host"), [(False, "127.0.0.1"), (True, "localhost")])
def test_a_certificate_that_is_untrusted_or_for_another_name_is_refused(secured, trust, host):
    secured(None, trust, host)
    with Service(ready=False) as service:
        until(lambda: "certificate verify failed" in service.log)
        assert service.http.get("/readyz").status_code == 503

"""The `[service]` table of heeler.toml."""

import ssl
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from heeler.clients.tls import server_tls
from heeler.errors import BadInput, HeelerError
from heeler.events.duration import Period
from heeler.settings.section import Section
from heeler.settings.servers import is_loopback

_Host = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]+$", max_length=253, to_lower=True)]


class ServiceSettings(Section):
    listen: str = "127.0.0.1:8470"  # the address, or `--listen`; port 0 takes a free port
    data_dir: Path = Path("heeler-data")  # the data directory, or `--data-dir`; not used on Kafka
    hosts: tuple[_Host, ...] = ()  # the names by which the service is reached
    cert_file: Path | None = None  # the service's TLS certificate
    key_file: Path | None = None  # the certificate's key
    tls_proxy: bool = False  # a proxy or a mesh in front of the service does the TLS
    # Telemetry is refused once a record has waited this long for its agent.
    shed_after: Period = timedelta(seconds=10)
    refuse_after: Period = timedelta(minutes=5)  # events are refused once a record has waited this long
    # How long a data directory keeps events and the inbox, once they are read.
    input_retention: Period = timedelta(hours=1)
    # How long a data directory keeps the audit trail and the other outputs.
    output_retention: Period = timedelta(days=365)
    # Input is refused when the data directory's disk has less than this free.
    reserve_bytes: Annotated[int, Field(ge=0)] = 64 * 2**20

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise BadInput("a key_file needs its cert_file")
        return self

    @model_validator(mode="after")
    def _telemetry_goes_first(self) -> Self:
        if self.refuse_after < self.shed_after:
            raise BadInput(
                "refuse_after is shorter than shed_after, so fault events would be the first to go"
            )
        return self

    def address(self, listen: str | None, has_tokens: bool) -> tuple[str, int]:
        host, port = _split(listen or self.listen)
        if not has_tokens and not is_loopback(host):
            raise HeelerError(f"listen: refusing {host}: beyond loopback the service needs [[tokens]]")
        if not has_tokens and (self.hosts or self.tls_proxy):
            raise HeelerError("service.hosts and service.tls_proxy let others in, so they need [[tokens]]")
        if not is_loopback(host) and not (self.cert_file or self.tls_proxy):
            raise HeelerError(
                f"listen: refusing {host}: tokens would cross the network in the clear. "
                "Set service.cert_file, or service.tls_proxy if a proxy or a mesh does the TLS"
            )
        return host, port

    @property
    def own_url(self) -> str:
        """Where a command on the same machine finds it."""
        host, port = _split(self.listen)
        return self.url({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)

    def url(self, host: str, port: int) -> str:
        return f"{'https' if self.cert_file else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"

    def tls(self) -> ssl.SSLContext | None:
        return server_tls("service", self.cert_file, self.key_file)


def _split(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    host = host.strip("[]").lower()
    if not host or not port.isascii() or not port.isdigit() or len(port) > 5 or int(port) > 65535:
        raise HeelerError(f"listen: {text!r} is not an address such as 127.0.0.1:8470")
    return "127.0.0.1" if host == "localhost" else host, int(port)

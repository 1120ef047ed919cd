"""The `[kafka]` table of heeler.toml."""

import os
import re
import ssl
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from heeler.errors import BadInput, HeelerError
from heeler.events.duration import Period
from heeler.settings.section import Section

PASSWORD_VARIABLE = "HEELER_KAFKA_PASSWORD"
_SERVER = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}")


def servers(url: str) -> list[str]:
    found = [server.strip().removeprefix("kafka://") for server in url.rstrip("/").split(",")]
    if not url.startswith("kafka://") or not all(map(_SERVER.fullmatch, found)):
        # The URL is not repeated, since someone may have put a password in it.
        raise BadInput("the broker must be given as kafka://HOST:PORT, with commas between several")
    return found


def _checked(url: str) -> str:
    servers(url)
    return url


class KafkaSettings(Section):
    # `kafka://HOST:PORT`, with commas between several; or `--broker`.
    broker: Annotated[str, AfterValidator(_checked)] | None = None
    # The start of every topic's and consumer group's name.
    prefix: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")] = "heeler"
    # The partitions of every topic; it cannot change later, since records are placed by it.
    partitions: Annotated[int, Field(ge=1, le=1024)] = 6
    # By default 3, or as many brokers as there are; with 3 or more, a majority must acknowledge.
    replication: Annotated[int, Field(ge=1, le=32)] | None = None
    # How long to keep the raw topics, the signals and the inbox; set only when a topic is created.
    input_retention: Period = timedelta(days=7)
    # How long to keep the output topics; an older incident drops out of `heeler incidents`.
    output_retention: Period = timedelta(days=365)
    session_timeout: Period = timedelta(seconds=8)  # how long a silent worker keeps its work
    tls: bool = False  # use TLS; the broker's certificate and name are always verified
    ca_file: Path | None = None  # the authority of the broker's certificate; by default, the system's
    cert_file: Path | None = None  # a client certificate
    key_file: Path | None = None  # the certificate's key, unencrypted
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None  # `PLAIN` needs TLS
    username: str | None = None  # for SASL
    password_file: Path | None = None  # for SASL; else the variable `HEELER_KAFKA_PASSWORD`

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("ca_file, cert_file and key_file need tls = true")
        if self.sasl == "PLAIN" and not self.tls:
            raise ValueError('sasl = "PLAIN" would send the password in the clear: it needs tls = true')
        if bool(self.sasl) != bool(self.username):
            raise ValueError("sasl and username go together")
        return self

    def ssl_context(self) -> ssl.SSLContext | None:
        """The broker's certificate and name are always verified."""
        if not self.tls:
            return None
        key = "ca_file"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                key = "cert_file"
                context.load_cert_chain(self.cert_file, self.key_file, password=b"")
        except OSError as error:
            raise HeelerError(f"kafka.{key}: {error}") from None
        return context

    def password(self) -> str | None:
        if not self.sasl:
            return None
        try:
            text = self.password_file.read_text() if self.password_file else os.environ.get(PASSWORD_VARIABLE)
        except (OSError, UnicodeDecodeError) as error:
            raise HeelerError(
                f"kafka.password_file: {getattr(error, 'strerror', 'it is not text')}"
            ) from None
        if not text:
            raise HeelerError(f"kafka.sasl needs a password, in kafka.password_file or {PASSWORD_VARIABLE}")
        return text.rstrip("\r\n")

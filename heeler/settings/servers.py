"""Settings that say where another program is: its URL, its TLS and the place of its secret."""

import ipaddress
import os
import re
import ssl
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from heeler.errors import BadInput, HeelerError
from heeler.events.duration import Period
from heeler.settings.section import Section
from heeler.topology import hostlist

_MOST_TARGETS = 10_000
_HOST = re.compile(r"[\w.:-]+", re.ASCII)


def checked_url(url: str) -> str:
    """The URL, if it is valid. No message repeats the URL, since someone may have put a password in it."""
    try:
        parts = urlsplit(re.sub(r"\{(node|bmc)\}", "host", url))
        usable = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable()
    except ValueError:
        usable = False
    if not usable or not _HOST.fullmatch(parts.hostname or "") or parts.query or parts.fragment:
        raise BadInput("it must be a URL such as https://HOST:PORT")
    if "@" in parts.netloc:
        raise BadInput("a URL may not hold a user or a password")
    return url.rstrip("/")


def checked_nodes(nodes: str) -> str:
    if not 0 < hostlist.count(nodes) <= _MOST_TARGETS:
        raise BadInput(f"it must name from 1 to {_MOST_TARGETS:,} nodes")
    if not all(map(_HOST.fullmatch, hostlist.expand(nodes))):
        raise BadInput('it must be a host list such as "gpu[001-064]"')
    return nodes


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


Url = Annotated[str, AfterValidator(checked_url)]
Command = Annotated[tuple[str, ...], Field(min_length=1)]


class Secret(Section):
    file: Path | None = None
    env: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _names_one_place(cls, given: object) -> object:
        if not isinstance(given, dict) or len(given) != 1:
            raise BadInput('say where it is: { file = "PATH" } or { env = "VARIABLE" }')
        return given

    def read(self) -> str:
        """Afresh each time, so that it can be rotated."""
        where = self.file or f"the variable {self.env}"
        try:
            text = self.file.read_text("utf-8-sig") if self.file else os.environ.get(self.env or "", "")
        except (OSError, UnicodeDecodeError) as error:
            reason = getattr(error, "strerror", "it is not text")
            raise HeelerError(f"cannot read the secret in {where}: {reason}") from None
        if not (secret := text.strip()) or not (secret.isprintable() and secret.isascii()):
            raise HeelerError(f"{where} must hold a secret, as one line of ASCII")
        return secret


class Server(Section):
    url: Url  # the server's URL
    timeout: Period = timedelta(seconds=30)  # for each request
    ca_file: Path | None = None  # the authority of the server's certificate; by default, the system's
    verify: bool = True  # false turns off the check of the server's certificate

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise HeelerError(f"cannot use the ca_file {self.ca_file}: {error.strerror}") from None
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    @model_validator(mode="after")
    def _keeps_secrets(self) -> Self:
        parts = urlsplit(self.url)
        has_secret = any(isinstance(value, Secret) for _, value in self)
        if has_secret and parts.scheme == "http" and not is_loopback(parts.hostname):
            raise BadInput("the url must be https, or the secret would be sent in the clear")
        return self

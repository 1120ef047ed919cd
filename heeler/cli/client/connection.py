"""Where the service is, and with what token and trust a command or a collector calls it."""

import os
import re
import ssl
from collections.abc import Callable, Generator
from typing import Any
from urllib.parse import urlsplit

import httpx

from heeler.cli.settings import Site
from heeler.console import local_token
from heeler.errors import BadInput, HeelerError
from heeler.settings.servers import Secret, checked_url, is_loopback

_VARIABLE = "HEELER_TOKEN"
_PORTS = {"http": 80, "https": 443}
_LONGEST_REST = 60  # seconds
NO_TOKEN_ADVICE = (
    "Set HEELER_TOKEN, or client.token in the settings. The service's own user can run `heeler token`."
)


class Connection:
    def __init__(self, url: str | None, site: Site) -> None:
        url = url or site.client.url or site.service.own_url
        try:
            self.url = checked_url(url if "://" in url else f"http://{url}")
        except BadInput as error:
            raise HeelerError(f"--url: {error}") from None
        token = Secret(env=_VARIABLE) if os.environ.get(_VARIABLE) else site.client.token
        parts = urlsplit(self.url)
        if token and parts.scheme == "http" and not is_loopback(parts.hostname):
            raise HeelerError(f"{self.url} must be https, or the token would be sent in the clear")
        self._token = token
        self._local_port = (parts.port or _PORTS[parts.scheme]) if is_loopback(parts.hostname) else None
        try:
            trust = parts.scheme == "http" or ssl.create_default_context(cafile=site.client.ca_file)
        except OSError as error:
            raise HeelerError(f"cannot use client.ca_file {site.client.ca_file}: {error.strerror}") from None
        self.options: dict[str, Any] = {
            "base_url": self.url,
            "auth": _BearerAuth(self.token),
            "verify": trust,
            "trust_env": False,  # a proxy in the environment is meant for the internet
        }

    def token(self) -> str | None:
        """The configured token, or else the one that this user's service on this machine has made."""
        if self._token:
            return self._token.read()
        return local_token.find(self._local_port) if self._local_port else None


class _BearerAuth(httpx.Auth):
    def __init__(self, token: Callable[[], str | None]) -> None:
        self._token = token

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if token := self._token():
            request.headers["Authorization"] = f"Bearer {token}"
        yield request


def retry_after(response: httpx.Response) -> float | None:
    """The seconds after which a service that is busy or unavailable asks to be tried again."""
    asked = response.headers.get("Retry-After", "")
    if response.status_code in (429, 503) and re.fullmatch(r"[0-9]{1,9}", asked):
        return min(max(int(asked), 1), _LONGEST_REST)
    return None


def distrusted(error: httpx.HTTPError) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def trouble(error: httpx.HTTPError) -> str:
    reason = str(error) or type(error).__name__
    return f"{reason}; name its authority in client.ca_file" if distrusted(error) else reason

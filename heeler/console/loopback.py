"""The service has no authentication, so it deals with programs on this machine alone."""

import ipaddress

from aiohttp import web

from heeler.errors import HeelerError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_listen(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    host = host.strip("[]")
    if not host or not port.isascii() or not port.isdigit() or len(port) > 5 or int(port) > 65535:
        raise HeelerError(f"listen: {text!r} is not an address such as 127.0.0.1:8470")
    if not is_loopback(host):
        raise HeelerError(
            f"listen: refusing {host}: beyond loopback the API needs tokens, and this release has none"
        )
    return "127.0.0.1" if host.lower() == "localhost" else host, int(port)


def from_a_web_page(request: web.Request) -> bool:
    """A page on another site can make a browser call loopback, directly or through a name that it rebinds."""
    try:
        host = request.url.host or ""
    except ValueError:
        return True
    return (
        not is_loopback(host)
        or request.headers.get("Origin", f"http://{request.host}") != f"http://{request.host}"
    )

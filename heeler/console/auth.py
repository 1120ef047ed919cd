"""Who gets in. Every request passes here, and a route that `operations` does not list is closed."""

import ipaddress
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from heeler.console.errors import refusal
from heeler.console.route_table import ANYONE, Operation, operation
from heeler.console.settings import ServiceSettings
from heeler.console.tokens import Tokens
from heeler.settings.servers import is_loopback

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

# What a request with no token may send while every mode is `observe`. It is marked as anonymous, and so
# starts no plan later. A command has no such mark, and could let a task run once the mode has changed.
_OPEN_WHILE_OBSERVING = ("POST /v1/ingest", "POST /private/deliveries")


class Caller(NamedTuple):
    name: str
    role: str | None  # None where the service has no `[[tokens]]`
    anonymous: bool = False  # the request came with no token

    @property
    def tenant(self) -> str | None:
        return self.name if self.role == "tenant" else None

    def may(self, wanted: Operation) -> bool:
        return self.role in wanted.roles if self.role else wanted.roles != {"tenant"}


_LOCAL = Caller("local", None)
_ANONYMOUS = Caller("local", None, anonymous=True)
_CALLER = web.RequestKey("caller", Caller)


def caller(request: web.Request) -> Caller:
    """Who made the request. There is nobody on a route that is open to anyone."""
    return request[_CALLER]


class AuthMiddleware:
    """`acts` says whether any plan may run now. `demo` is for a made-up fleet, where nobody needs a token."""

    def __init__(
        self, settings: ServiceSettings, tokens: Tokens, acts: Callable[[], bool], demo: bool = False
    ) -> None:
        self.settings, self._tokens, self._acts, self._demo = settings, tokens, acts, demo

    @property
    def local_token(self) -> str | None:
        return self._tokens.local

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._is_our_name(request):
            more = ", an address or one of service.hosts" if self._tokens.required else ""
            return refusal(403, f"Host: it must be a loopback name{more}")
        if request.match_info.http_exception:
            raise request.match_info.http_exception
        resource = request.match_info.route.resource
        wanted = operation(request.method, resource.canonical if resource else "")
        if wanted is None:
            return refusal(403, "no role may use this route")
        if _is_from_another_site(request, wanted):
            return refusal(403, "Origin: a request may not come from another site's page")
        if wanted.roles is not ANYONE:
            who = self._identify(request.headers.get("Authorization"))
            if who is None or not who.may(wanted):
                return _turned_away(who, wanted, "Authorization" in request.headers)
            if who.anonymous and not self._is_open(wanted):
                return _unauthorised(
                    "this needs a token, as Authorization: Bearer TOKEN, since it could start a task. "
                    "`heeler token` prints the service's own"
                )
            request[_CALLER] = who
        return await handler(request)

    async def harden(self, _: web.Request, response: web.StreamResponse) -> None:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        response.headers["Server"] = "heeler"

    def _identify(self, authorization: str | None) -> Caller | None:
        if self._demo or (authorization and self._tokens.is_local(authorization)):
            return _LOCAL
        if authorization is None:
            return _ANONYMOUS if self._tokens.admits_anyone else None
        bearer = self._tokens.bearer(authorization)
        return Caller(bearer.name, bearer.role) if bearer else None

    def _is_open(self, wanted: Operation) -> bool:
        """Whether a service with no `[[tokens]]` takes this request with no token."""
        return wanted.route.startswith("GET ") or (wanted.route in _OPEN_WHILE_OBSERVING and not self._acts())

    def _is_our_name(self, request: web.Request) -> bool:
        """Whether the Host header names this service.

        Another site can point a name of its own at this service. It cannot do that with an address.
        """
        try:
            host = (urlsplit(f"//{request.host}").hostname or "").removesuffix(".")
            if is_loopback(host) or host in self.settings.hosts:
                return True
            ipaddress.ip_address(host)
        except ValueError:
            return False
        return self._tokens.required


def _is_from_another_site(request: web.Request, wanted: Operation) -> bool:
    """Whether another site's page made the request.

    A link to the console may be followed from anywhere, since its pages hold no data.
    """
    headers = request.headers
    if wanted.roles is ANYONE and request.method == "GET" and headers.get("Sec-Fetch-Mode") == "navigate":
        return False
    ours = (None, f"http://{request.host}", f"https://{request.host}")
    site = headers.get("Sec-Fetch-Site", "none")
    return headers.get("Origin") not in ours or site not in ("same-origin", "none")


def _turned_away(who: Caller | None, wanted: Operation, offered: bool) -> web.Response:
    roles = " or ".join(sorted(wanted.roles))
    if who and who.role:
        return refusal(403, f"{who.name} has the role {who.role}, and this needs {roles}")
    needed = f"it needs a token ({roles}), as Authorization: Bearer TOKEN"
    return _unauthorised("the token is not known" if offered else needed)


def _unauthorised(reason: str) -> web.Response:
    response = refusal(401, reason)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response

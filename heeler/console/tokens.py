"""Who may call the API, and how a request shows that it is theirs."""

import hashlib
import hmac
import logging
import time
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import StringConstraints

from heeler.console.local_token import new_token
from heeler.errors import HeelerError
from heeler.settings.section import Section
from heeler.settings.servers import Secret

_log = logging.getLogger(__name__)
_READ_EVERY = 10  # seconds, so that a token can be changed or revoked with no restart


class Bearer(Section):
    # Who holds the token; a tenant's name is its Slurm account (else its user) or namespace.
    name: Annotated[str, StringConstraints(pattern=r"^[\w@.+-]+$", max_length=253)]
    token: Secret  # the token


class StaffBearer(Bearer):
    """One of the site's own people or programs. An operator's name goes on its answers."""

    role: Literal["viewer", "operator", "collector", "technician"]  # what the holder may do


class Tenant(Bearer):
    """Its name is its Slurm account, or its Kubernetes namespace."""

    role: ClassVar[Literal["tenant"]] = "tenant"


Holder = StaffBearer | Tenant


class Tokens:
    def __init__(self, bearers: Sequence[Holder], clock: Callable[[], float] = time.monotonic) -> None:
        self._bearers, self._clock = bearers, clock
        self.required = any(isinstance(bearer, StaffBearer) for bearer in bearers)
        self.admits_anyone = not bearers  # else a tenant could read more by leaving its token out
        self.local = None if self.required else new_token()  # see local_token.py
        self._known, problems = self._read()
        self._read_at, self._problems = clock(), problems
        if problems:
            raise HeelerError("; ".join(problems))

    def bearer(self, authorization: str) -> Holder | None:
        """Whose token an Authorization header holds. The time taken says nothing of any token."""
        self._refresh()
        given = _offered(authorization)
        found = [bearer for known, bearer in self._known.items() if hmac.compare_digest(known, given)]
        return found[0] if found else None

    def is_local(self, authorization: str) -> bool:
        """Whether an Authorization header holds the token that the service made for its own user."""
        return self.local is not None and hmac.compare_digest(_hashed(self.local), _offered(authorization))

    def _refresh(self) -> None:
        if self._clock() - self._read_at >= _READ_EVERY:
            self._known, problems = self._read()
            for problem in problems:
                if problem not in self._problems:
                    _log.warning("%s", problem)
            self._read_at, self._problems = self._clock(), problems

    def _read(self) -> tuple[dict[bytes, Holder], list[str]]:
        """Each token's holder, and the problems with the tokens.

        A token that cannot be read, or that two bearers share, admits no one.
        """
        known: dict[bytes, Holder] = {}
        shared, problems = set(), []
        for bearer in self._bearers:
            try:
                token = _hashed(bearer.token.read())
            except HeelerError as error:
                problems.append(f"the token of {bearer.name}: {error}")
                continue
            first = known.setdefault(token, bearer)
            if (first.name, first.role) != (bearer.name, bearer.role):
                problems.append(f"{first.name} and {bearer.name} have the same token")
                shared.add(token)
        return {token: bearer for token, bearer in known.items() if token not in shared}, problems


def _offered(authorization: str) -> bytes:
    """The hash of the header's bearer token. No token is empty, so another scheme matches none."""
    scheme, _, token = authorization.partition(" ")
    return _hashed(token.strip() if scheme.lower() == "bearer" else "")


def _hashed(token: str) -> bytes:
    """All are then of one length."""
    return hashlib.sha256(token.encode(errors="replace")).digest()

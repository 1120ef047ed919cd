"""Read the policy that a configuration record holds, whichever release wrote it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from heeler import __version__
from heeler.errors import HeelerError, explain
from heeler.events.inbox import Configuration
from heeler.policies.catalogue import Fault
from heeler.policies.policy import Policy, load_policy, packaged_policy


class LaterRelease(HeelerError):
    """Only an upgrade can read it, so the owner stops, and does not quarantine it."""


def stored_policy(record: Configuration, retired: Mapping[str, Fault] = {}) -> Policy:
    """The policy in a stored record.

    A key that this release no longer takes has its default, until the service stores its own policy.
    """
    settings = from_json(to_json(record.policy))
    if retired:
        rows = {name: row.model_dump(mode="json", exclude_defaults=True) for name, row in retired.items()}
        settings["faults"] = {**settings.get("faults", {}), **rows}
    while True:
        try:
            return _loaded(to_json(settings))
        except ValidationError as error:
            if _numbers(record.release) > _numbers(__version__):
                wrote = f"the policy in force was stored by Heeler {record.release}"
                raise LaterRelease(f"{wrote}, and {__version__} cannot read it: {explain(error)}") from None
            if not _drop(settings, error.errors()[0]["loc"] or ("faults",)):
                return packaged_policy()


def _drop(table: Any, path: tuple[int | str, ...]) -> bool:
    """Delete the deepest key on the path. False if the table has none of it."""
    if not (path and isinstance(table, dict) and path[0] in table):
        return False
    if not _drop(table[path[0]], path[1:]):
        del table[path[0]]
    return True


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]


@lru_cache(maxsize=4)
def _loaded(policy: bytes) -> Policy:
    """Checking the catalogue is most of what a new owner costs, and a process may make many."""
    return load_policy(from_json(policy))

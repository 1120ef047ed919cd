"""Read the policy that a configuration record holds."""

from functools import lru_cache

from pydantic_core import from_json, to_json

from heeler import __version__
from heeler.errors import HeelerError, explain
from heeler.events.inbox import Configuration
from heeler.policies.policy import Policy, load_policy


def stored_policy(record: Configuration) -> Policy:
    try:
        return _loaded(to_json(record.policy))
    except ValueError as error:
        wrote = f"the policy in force was stored by Heeler {record.release}"
        raise HeelerError(f"{wrote}, and {__version__} cannot read it: {explain(error)}") from None


@lru_cache(maxsize=4)
def _loaded(policy: bytes) -> Policy:
    """Checking the catalogue is most of what a new owner costs, and a process may make many."""
    return load_policy(from_json(policy))

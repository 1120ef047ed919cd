"""What is missing is skipped on a user's machine, and fails in CI."""

import os

import pytest


def need(present, how_to_get_it):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(how_to_get_it)

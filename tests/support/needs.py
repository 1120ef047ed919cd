"""For tests of real programs. What is missing is skipped on a user's machine, and fails in CI."""

import os
import time

import pytest


def need(present, how_to_get_it):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(how_to_get_it)


def until(condition, seconds=180):
    """Wait for another process, and return what the condition then gave."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(pause)
        pause = min(pause * 1.3, 0.5)  # asking takes CPU from what is waited for
    return result

import subprocess
import sys

import pytest

from tests.audit.trails import four_days


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's data directory. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "heeler", "demo", "--data-dir", "data"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=120)
    return folder / "data"


@pytest.fixture(scope="session")
def days():
    return four_days()

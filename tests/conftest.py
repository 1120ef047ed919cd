import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """No test sees a developer's own heeler.toml, or leaves anything in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def heeler():
    """Run the command as its user would."""

    def run(*arguments, input=None):
        command = [sys.executable, "-m", "heeler", *map(str, arguments)]
        result = subprocess.run(
            command, input=input, capture_output=True, text=True, timeout=120, check=False
        )
        assert "Traceback" not in result.stderr
        return result

    return run

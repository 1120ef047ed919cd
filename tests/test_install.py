"""The package works away from the checkout, with only the dependencies that it declares."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = [
    pytest.mark.install,
    pytest.mark.skipif(
        not os.environ.get("CI"), reason="downloads packages and needs git: CI=true make test"
    ),
]


def wheel():
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=ROOT, check=True
    )
    return next(Path.cwd().glob("*.whl"))


def git_url():
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """One environment for both sources, since the dependencies take long to install."""
    venv.create(folder := tmp_path_factory.mktemp("elsewhere"))
    return folder


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_triage_and_why_run_from_an_install(source, elsewhere):
    def printed(*command):
        return json.loads(subprocess.check_output([elsewhere / "bin/heeler", *command, "--json"]))

    pip = [sys.executable, "-m", "pip", "--python", elsewhere, "--quiet"]
    subprocess.run([*pip, "uninstall", "--yes", "heeler"], check=True)
    install = [*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt"]
    subprocess.run([*install, source()], check=True)
    shutil.copytree(ROOT / "examples/last-night", "night")
    for command in (["demo"], ["triage", "night"]):
        assert "gpu_off_bus" in {incident["cause"]["kind"] for incident in printed(*command)["incidents"]}
    assert printed("why", "4711", "night")["exclude"] == ["gpu007"]

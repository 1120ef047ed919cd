"""No container runs here: the file is checked by Compose, and its commands are run natively."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.demo_outcome import STORY, story
from tests.support.needs import need, until
from tools import kafka

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("kafka_is_here")]

FOLDER = Path(__file__).parents[2] / "compose"


def test_its_commands_bring_up_the_demo_on_kafka(heeler):
    need(
        shutil.which("docker-compose"),
        "needs docker-compose: micromamba install -c conda-forge docker-compose",
    )
    ports = dict(
        zip(("KAFKA_PORT", "CONTROLLER_PORT", "HEELER_PORT"), map(str, kafka.free_ports(3)), strict=True)
    )
    command = ["docker-compose", "-f", FOLDER / "compose.yaml", "config", "--format", "json"]
    services = json.loads(
        subprocess.run(command, env={**os.environ, **ports}, capture_output=True, check=True).stdout
    )["services"]
    assert services["kafka"]["image"].endswith(":4.0.2")
    properties = {name.removeprefix("KAFKA_").lower().replace("_", "."): value for name, value in services["kafka"]["environment"].items()}  # fmt: skip
    broker = kafka.Broker(Path.cwd(), int(ports["KAFKA_PORT"]), settings=properties)
    with ExitStack() as stack:
        for name in ("decide", "detect"):  # before the broker, as depends_on allows
            worker = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "heeler", *services[name]["command"]])
            )
            stack.callback(worker.terminate)
        broker.start()
        stack.callback(broker.kill)
        _, _, *check = services["decide"]["healthcheck"]["test"]
        until(
            lambda: subprocess.run([sys.executable, *check], capture_output=True, check=False).returncode == 0
        )
        assert heeler(*services["fleet"]["command"]).returncode == 0
        url = f"127.0.0.1:{ports['HEELER_PORT']}"
        until(
            lambda: (
                story(json.loads(heeler("incidents", "--json", "--url", url).stdout)["incidents"]) == STORY
            )
        )

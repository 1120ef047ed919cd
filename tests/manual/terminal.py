"""Type the manual's commands into a shell, in a folder where each thing that they name is the test's own."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import click
import httpx
import tomlkit

from heeler.cli.main import heeler
from heeler.sim.demo import formats
from tests.manual.pages import ROOT
from tests.service.process import fresh_xid
from tests.support.needs import until
from tools.kafka import free_ports

# What cannot be run by a test, and why. Each is still parsed: by the shell, and by Heeler if it is Heeler's.
NOT_RUN = {
    r"make |\. \.venv/|python3 -m venv ": "it installs, or runs these tests; CI does both",
    r"python -m benchmarks": "it takes minutes",
    r"heeler backtest": "it takes minutes; tests/sim runs it on a small fleet",
    r"heeler triage .*--prometheus": "it names a site's Prometheus; tests/collect runs it on a real one",
    r"curl -u admin https://gpu001-bmc/": "it needs a BMC",
    r"curl .*/v1/reports": "it needs a tenant's token; tests/service/test_tenants.py makes the same request",
    r"cp deploy/|systemctl ": "it changes this machine",
    r"docker |kubectl port-forward |export \w+=\$\(kubectl exec ": "it needs a container runtime",
    r"sbatch ": "it needs a job's script; tests/sources/test_slurm_live.py submits such a comment",
    r"for d in /sys/": "tests/sources/test_real_tools.py runs it, on a made-up tree",
}
# These stand in for the programs of a GPU node.
_PROGRAMS = {
    "heeler": f'exec {shlex.quote(sys.executable)} -m heeler "$@"',
    "sudo": '[ "$1" = --non-interactive ] && shift; exec "$@"',
    "dmesg": "cat kern.log",
    "lspci": "cat lspci.txt",
    "ssh": 'echo "$@" >>ssh.log',
}
_ID = r"inc-[0-9a-f]{10}"


def parse(command):
    subprocess.run(["bash", "-n", "-c", command], check=True)
    for words in (shlex.split(part) for part in command.replace("\\\n", "").split(" | ")):
        if words[0] == "heeler":
            found, rest = heeler, words[1:]
            while isinstance(found, click.Group):
                found, rest = found.get_command(click.Context(found), rest[0]), rest[1:]
            found.make_context("heeler", rest)
        elif words[0] == "make":
            targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
            assert set(words[1:]) <= set(targets)
        elif words[:2] == ["python", "-m"]:
            module = ROOT / words[2].replace(".", "/")
            assert module.is_dir() or module.with_suffix(".py").exists()


class Terminal(ExitStack):
    """`swaps` has what stands in for each of the manual's addresses and paths."""

    def __init__(self):
        super().__init__()
        self.address = f"127.0.0.1:{free_ports(1)[0]}"
        self.swaps = {r"127\.0\.0\.1:8470": self.address, r"/var/log/": ""}
        self.swaps["--month 2026-03"] = f"--month {datetime.now(UTC):%Y-%m}"
        self.settings = {"service": {"listen": self.address}, "correlation": {"settle": "1s"}}
        self.environment = {
            **os.environ,
            "PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}",
            "no_proxy": "*",
        }
        self._running = {}
        self._http = self.enter_context(
            httpx.Client(base_url=f"http://{self.address}", trust_env=False, timeout=180)
        )
        Path("bin").mkdir()
        for name, script in _PROGRAMS.items():
            Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
            Path("bin", name).chmod(0o755)
        Path("kern.log").write_text(fresh_xid("gpu001", 48))
        Path("lspci.txt").write_text(formats.lspci())
        for name in ("examples", "deploy"):
            Path(name).symlink_to(ROOT / name)
        for name in ("site", "last-month"):
            Path(name).symlink_to(ROOT / "examples/last-night")
        self.callback(lambda: [self._stop(role) for role in sorted(self._running)])
        self.configure("")

    def configure(self, text):
        """Add to heeler.toml, as a reader would."""
        for key, value in tomllib.loads(self.swapped(text)).items():
            self.settings[key] = self.settings.get(key, {}) | value if isinstance(value, dict) else value
        Path("next.toml").write_text(tomlkit.dumps(self.settings))
        Path("next.toml").replace("heeler.toml")

    def swapped(self, text):
        for theirs, ours in self.swaps.items():
            text = re.sub(theirs, ours, text)
        return text

    def type(self, command):
        """Returns what it printed. What keeps running takes the place of the last of its kind."""
        parse(command)
        if any(re.match(pattern, command) for pattern in NOT_RUN):
            return None
        command = self.swapped(command)
        assert re.match(r"(sudo )?(heeler|dmesg|lspci|echo|curl|helm) ", command), (
            f"list it in NOT_RUN: {command}"
        )
        assert set(re.findall(r"://([^/:\s]+)", command)) <= {"127.0.0.1"}, (
            f"it names another host: {command}"
        )
        assert not re.search(r":(8470|9092)\b", command), f"it names a port that is not the test's: {command}"
        if re.match(r"heeler (run|demo --serve)", command):
            return self._serve(command)
        if re.match(r"heeler collect(?!.*--once)", command):
            return self._start("collector", command)
        if command == "heeler init":
            Path("heeler.toml").unlink()
        if re.search(_ID, command) or command == "heeler incidents":
            command = re.sub(
                _ID, self.incident(asks=bool(re.match("heeler (approve|reject)", command))), command
            )
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command.replace("curl ", "curl --fail ")],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert done.returncode == 0, (command, done.stdout, done.stderr)
        self.configure("")
        return done.stdout

    def incident(self, asks=False):
        """The id of a dead GPU's, once there is one."""
        states = ("awaiting_approval", "held", "rejected")
        return until(
            lambda: [
                one["id"]
                for one in self.get("/v1/incidents").get("incidents", ())
                if one["cause"]["kind"] == "gpu_off_bus" and (not asks or one["action_state"] in states)
            ]
        )[0]

    def get(self, path):
        for role, process in self._running.items():
            assert process.poll() is None, Path(f"{role}.log").read_text()
        try:
            return self._http.get(path).json()
        except httpx.TransportError:
            return {}

    def _serve(self, command):
        self._start("service", f"{command} --listen {self.address}")
        until(lambda: self.get("/readyz").get("status") == "ready")

    def _start(self, role, command):
        if role in self._running:
            self._stop(role)
        log = Path(f"{role}.log")
        with log.open("w") as output:
            self._running[role] = process = subprocess.Popen(
                ["bash", "-c", f"exec {command}"], env=self.environment, stdout=output, stderr=output
            )
        until(lambda: re.search("Listening on|collecting as", log.read_text()) or process.poll() is not None)

    def _stop(self, role):
        process = self._running.pop(role)
        process.terminate()
        try:
            assert process.wait(120) == 0, Path(f"{role}.log").read_text()
        finally:
            process.kill()

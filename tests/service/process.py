"""`heeler run` in a process of its own, on a free loopback port."""

import re
import subprocess
import sys
import time

import httpx


class Service:
    def __init__(self, *arguments, command="run"):
        self._command = [
            sys.executable,
            "-m",
            "heeler",
            command,
            "--listen",
            "127.0.0.1:0",
            *map(str, arguments),
        ]

    def __enter__(self):
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        greeting = self.process.stderr.readline()
        assert greeting.startswith("Listening on"), greeting
        self.url = re.search(r"http://\S+", greeting)[0]
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=30)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        assert "Traceback" not in self.process.communicate(timeout=30)[1]

    def topic(self, name):
        values, position = [], 0
        while (page := self.http.get(f"/v1/topics/{name}", params={"from": position}).json())["records"]:
            values += [record["value"] for record in page["records"]]
            position = page["next"]
        return values

    def settled(self):
        """Wait until a tick has come after all the input, and return the incidents."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            waiting = re.findall(
                r"^heeler_lag_records\S+ (\S+)", self.http.get("/metrics").text, re.MULTILINE
            )
            heard = [entry["record"]["type"] for entry in self.topic("audit") if entry["direction"] == "in"]
            if not any(map(float, waiting)) and heard[-1] == "tick":
                return self.http.get("/v1/incidents").json()["incidents"]
            time.sleep(0.05)
        raise AssertionError("the service did not settle in a minute")

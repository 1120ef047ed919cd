"""`heeler run` in a process of its own, on a free loopback port."""

import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from heeler.console import local_token
from heeler.sim.demo import formats
from tests.support.needs import until

NO_TICK_WILL_COME = timedelta(seconds=20)


def fresh_xid(node, code=79):
    return formats.xid(datetime.now(UTC), node, 0, code, "gone")


class Service:
    """Where the settings have no `[[tokens]]`, `http` sends the token that the service has made."""

    def __init__(self, *arguments, command="run", ready=True, checkout=None, **client):
        self._command = [
            sys.executable,
            "-m",
            "heeler",
            command,
            "--listen",
            "127.0.0.1:0",
            *map(str, arguments),
        ]
        self._waits, self._checkout, self._client = ready, checkout, client

    def __enter__(self):
        self._stderr = tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen(
            self._command, cwd=self._checkout, stdout=subprocess.DEVNULL, stderr=self._stderr
        )
        self.http = httpx.Client(trust_env=False, timeout=180, **self._client)
        try:
            self.url = self.http.base_url = until(self._announced)
            if token := local_token.find(self.http.base_url.port):
                self.http.headers.setdefault("Authorization", f"Bearer {token}")
            if self._waits:
                self.wait_until_ready()
        except BaseException:
            self.process.kill()
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(120)
        finally:
            self.process.kill()
            log = self.log
            self._stderr.close()
            print(log)
        assert "Traceback" not in log
        assert "this is a bug" not in log

    @property
    def log(self):
        return Path(self._stderr.name).read_text()

    def _announced(self):
        """A test may have it killed as soon as it has started."""
        alive = self.process.poll() is None
        listening = re.search(r"Listening on (\S+)", self.log)
        assert listening or alive, self.log
        return listening and listening[1]

    def wait_until_ready(self):
        self._until(lambda: self.http.get("/readyz").status_code == 200)

    def metric(self, name):
        """The sum of its series."""
        return sum(
            map(
                float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", self.http.get("/metrics").text, re.MULTILINE)
            )
        )

    def processed(self, agent):
        return self.metric(rf'heeler_processed_total\{{agent="{agent}"\}}')

    def incidents(self):
        found, position = [], 0
        while position is not None:
            page = self.http.get("/v1/incidents", params={"from": position, "limit": 1000}).json()
            found, position = found + page["incidents"], page["next"]
        return found

    def topic(self, name):
        """Its records, less exact repeats."""
        values, position = {}, 0
        while (page := self.http.get(f"/v1/topics/{name}", params={"from": position, "limit": 1000}).json())[
            "records"
        ]:
            values.update((str(record["value"]), record["value"]) for record in page["records"])
            position = page["next"]
        return list(values.values())

    def settled(self):
        """Wait until all the input has had its settle time and a tick, and return the incidents."""
        self._until(self._has_settled)
        return self.incidents()

    def _has_settled(self):
        asked = datetime.now(UTC)
        if any(self.metric("heeler_lag_records") for _ in range(2)):  # twice: work moves between topics
            return False
        heard = [entry["record"] for entry in self.topic("audit") if entry["direction"] == "in"]
        arrivals = [one for one in heard if "received" in one]
        if not arrivals:
            return False
        policy = [one for one in heard if one["type"] == "configuration"][-1]["policy"]
        settle = timedelta(seconds=float(policy["correlation"]["settle"].removesuffix("s")))
        # A finding settles from when it first came, however often it has grown since.
        firsts = {one["id"]: one for one in reversed(arrivals) if one["type"] == "finding"}
        settles = max(datetime.fromisoformat(one["received"]) for one in firsts.values() or arrivals) + settle
        if heard[-1]["type"] == "tick" and datetime.fromisoformat(heard[-1]["time"]) >= settles:
            return True
        # No such tick comes if the last input changed nothing, or joined an incident at an earlier tick.
        return asked > datetime.fromisoformat(arrivals[-1]["received"]) + settle + NO_TICK_WILL_COME

    def _until(self, condition):
        def while_alive():
            assert self.process.poll() is None, self.log
            return condition()

        return until(while_alive)


@contextmanager
def settling_together(runtime, feed, detectors=1):
    """A service that has had all of what `feed` gives it before its first tick, however slow the machine is."""
    with ExitStack() as stack:
        if runtime == "kafka":
            first, *_ = [stack.enter_context(Service("--role", "detect")) for _ in range(detectors)]
            feed(first)
            until(lambda: not first.metric('heeler_lag_records{topic="signals"}'))
            yield stack.enter_context(Service("--role", "decide"))
        else:
            feed(service := stack.enter_context(Service()))
            yield service

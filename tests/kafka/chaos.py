"""Two workers take a stream of faults while they are killed, paused and joined, and brokers are killed.

Run this module for the long form. A checker outside the system then reads the topics and judges them.
"""

import argparse
import json
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import httpx

from heeler.events.audit import AuditRecord
from heeler.sim.demo import formats
from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.topics import Topic
from tests.kafka import wire
from tests.service.process import Service
from tests.support.needs import until
from tools import kafka

PAUSE = 12  # seconds: well past the session timeout of 8
_REQUESTS = 60  # in a round
LAYOUT = TopicLayout("heeler", "default", 6)


class Chaos:
    def __init__(self, brokers, incidents, kills, seed=0):
        self._brokers, self._broker, self._random = brokers, brokers[0], Random(seed)
        url = ",".join(broker.url for broker in brokers)
        Path("heeler.toml").write_text(f'[correlation]\nsettle = "1s"\n[kafka]\nbroker = "{url}"\n')
        to_brokers = "kill leader" if len(brokers) > 1 else "restart broker"
        self._blows = ["kill"] * kills + ["pause", "join", to_brokers] * max(1, kills // 3)
        self._random.shuffle(self._blows)
        self._nodes = [f"node{number:05}" for number in range(incidents)]
        # Far enough apart in event time to be no burst.
        self._start = datetime.now(UTC) - timedelta(minutes=incidents + 1)
        self._workers = []
        self._read_to = 0
        self._probes = 0
        self.takeovers, self.failovers = [], []

    def run(self):
        """Returns figures. Raises AssertionError if a promise is broken."""
        with ExitStack() as self._stack:
            self._workers = [self._worker(), self._worker()]
            for worker in self._workers:
                worker.wait_until_ready()
            rounds = len(self._blows) + 1
            for round, blow in enumerate([*self._blows, None]):
                # A node's GPU hangs in one round and falls off the bus in the next, which revises its plan.
                hung = [
                    self._line(node, 119) for node in self._nodes[round :: rounds - 1] * (blow is not None)
                ]
                gone = [self._line(node, 79) for node in self._nodes[round - 1 :: rounds - 1] * (round > 0)]
                lines = self._random.sample(hung + gone, len(hung + gone))
                feeder = threading.Thread(target=self._feed, args=(lines,), daemon=True)
                feeder.start()
                time.sleep(self._random.uniform(0, 1.5))
                if blow:
                    getattr(self, "_" + blow.replace(" ", "_"))()
                feeder.join()
            views = [until(lambda worker=worker: self._complete(worker), 300) for worker in self._workers]
            assert views[0] == views[1]
            until(lambda: not self._workers[0].metric("heeler_lag_records"))
            return self._check(views[0])

    def _worker(self):
        return self._stack.enter_context(Service(ready=False))

    def _line(self, node, code):
        time = self._start + timedelta(minutes=int(node[4:]), seconds=10 * (code == 79))
        return formats.xid(time, node, 0, code, "first") + formats.xid(time, node, 0, code, "again")

    def _feed(self, lines):
        """Post each batch until some worker acknowledges it, as a collector would."""
        lines = ["".join(lines[first::_REQUESTS]) for first in range(min(len(lines), _REQUESTS))]
        for number, line in enumerate(lines):
            while not self._post(self._workers[number % 2], line) and not self._post(
                self._workers[~number % 2], line
            ):
                time.sleep(0.2)
            time.sleep(min(0.05, 3 / len(lines)))

    def _post(self, worker, line):
        with suppress(httpx.TransportError):
            return (
                httpx.post(f"{worker.url}/v1/ingest", content=line, timeout=5, trust_env=False).status_code
                == 202
            )
        return False

    def _owner(self):
        return until(
            lambda: next((worker for worker in self._workers if worker.metric("heeler_owner")), None)
        )

    def _kill(self):
        victim = self._owner() if len(self.takeovers) % 3 < 2 else self._random.choice(self._workers)
        (survivor,) = (worker for worker in self._workers if worker is not victim)
        survivor.wait_until_ready()
        victim.process.kill()
        self.takeovers.append(self._seconds_to_recover(survivor))
        self._workers[self._workers.index(victim)] = self._worker()

    def _kill_leader(self):
        """The broker that leads the inbox's partition or, the next time, the audit trail's."""
        topic, number = LAYOUT.place((Topic.INBOX, Topic.AUDIT)[len(self.failovers) % 2])
        (leader,) = (one["leader"] for one in self._partitions([topic]) if one["partition"] == number)
        (victim,) = (broker for broker in self._brokers if broker.id == leader)
        victim.kill()
        self.failovers.append(self._seconds_to_recover(self._workers[0]))
        victim.start()
        until(lambda: all(len(one["isr"]) == len(self._brokers) for one in self._partitions(None)))

    def _partitions(self, topics):
        described = wire.administer(self._broker, lambda admin: admin.describe_topics(topics))
        return [partition for topic in described for partition in topic["partitions"]]

    def _seconds_to_recover(self, worker):
        """Until faults on every partition of the signals topic reach incidents again."""
        began, self._probes = time.monotonic(), self._probes + 1
        probes = [f"probe{self._probes}-{number}" for number in range(24)]
        text = "".join(
            formats.xid(datetime.now(UTC), probe, 0, 9000 + self._probes, "probe") for probe in probes
        )
        until(lambda: self._post(worker, text))
        self._await_incident_on(worker, set(probes))
        return time.monotonic() - began

    def _await_incident_on(self, worker, nodes):
        position = self._read_to

        def found():
            nonlocal position
            page = worker.http.get("/v1/topics/incidents", params={"from": position, "limit": 1000}).json()
            position = self._read_to = page.get("next", position)
            return any(
                set(record["value"]["blast_radius"]["nodes"]) == nodes for record in page.get("records", [])
            )

        until(found)

    def _pause(self):
        sleeper = self._owner()
        sleeper.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(PAUSE)
            (other,) = (worker for worker in self._workers if worker is not sleeper)
            until(lambda: other.metric("heeler_owner"))
        finally:
            sleeper.process.send_signal(signal.SIGCONT)

    def _join(self):
        """A third worker comes and goes, which is two rebalances."""
        with Service() as third:
            time.sleep(1)
        assert third.process.returncode == 0

    def _restart_broker(self):
        self._broker.kill()
        worker = self._workers[0]
        until(lambda: "broker" in worker.http.get("/readyz").json().get("error", ""))
        assert worker.http.post("/v1/ingest", content=self._line(self._nodes[0], 119)).status_code == 503
        self._broker.start()
        for worker in self._workers:
            worker.wait_until_ready()

    def _complete(self, worker):
        worker.wait_until_ready()
        ours = [incident for incident in worker.incidents() if incident["cause"]["kind"] != "unknown"]
        done = sum(sum(symptom["count"] for symptom in incident["symptoms"]) >= 4 for incident in ours)
        return done >= len(self._nodes) and ours

    def _check(self, incidents):
        found = sorted(
            (i["decision"]["nodes"], i["decision"]["remedy"], [s["count"] for s in i["symptoms"]])
            for i in incidents
        )
        assert found == [([node], "reboot", [2, 2]) for node in self._nodes], "a fault was lost or repeated"

        outputs = {
            name: wire.consume(self._broker, f"heeler.{name}")
            for name in ("findings", "incidents", "actions", "audit")
        }
        copies = defaultdict(set)
        for name, records in outputs.items():
            for record in records:
                copies[name, int(wire.headers(record)["sequence"])].add(record.value)
        assert all(len(values) == 1 for values in copies.values()), "a redelivery was not byte for byte"

        plans = defaultdict(set)
        for action in (json.loads(record.value) for record in outputs["actions"]):
            if action["state"] != "withdrawn":
                plans[action["id"], action["revision"]].add(
                    (action["when"], action["remedy"], *action["nodes"])
                )
        assert all(len(plan) == 1 for plan in plans.values()), "one revision got two actions"

        chain = [
            AuditRecord.model_validate_json(*values)
            for (name, _), values in sorted(copies.items())
            if name == "audit"
        ]
        assert [entry.sequence for entry in chain] == list(range(1, len(chain) + 1)), (
            "the audit chain has a gap"
        )
        assert [entry.previous for entry in chain] == [
            "",
            *(entry.sealed(entry.record).hash for entry in chain[:-1]),
        ]
        published = {sequence for name, sequence in copies if name != "audit"}
        assert {entry.sequence for entry in chain if entry.direction == "out"} == published
        assert wire.consume(self._broker, "heeler.dead-letters") == []
        return {
            "incidents": len(incidents),
            "blows": {blow: self._blows.count(blow) for blow in sorted(set(self._blows))},
            "revisions": len(plans),
            "audit_records": len(chain),
            "identical_repeats": sum(map(len, outputs.values())) - len(copies),
            "takeover_seconds": _spread(self.takeovers),
            "failover_seconds": _spread(self.failovers),
        }


def _spread(seconds):
    return (
        {"median": round(statistics.median(seconds), 1), "most": round(max(seconds), 1)} if seconds else None
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("incidents", "kills", "seed"):
        parser.add_argument(f"--{name}", type=int, default=0, required=name != "seed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        with kafka.cluster(Path(home), 3) as brokers, redirect_stdout(sys.stderr):  # the workers' logs
            figures = Chaos(brokers, options.incidents, options.kills, options.seed).run()
    print(json.dumps({"kafka": kafka.VERSION, **figures}, indent=2))


if __name__ == "__main__":
    main()

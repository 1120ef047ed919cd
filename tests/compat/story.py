"""A service is left with one plan under way and another that asks. A later one must finish both."""

import json
from datetime import UTC, datetime

from heeler.sim.demo import formats
from tests.daemons.plugins import effects
from tests.support.log_builder import TRAINING, nodes
from tests.support.needs import until

# A repair waits for a person, and so does a question in approve mode: neither ends by itself as years pass.
UNDER_WAY, ASKING = "n05", "n07"
SETTINGS = """mode = "approve"
[correlation]
settle = "1s"
[service]
output_retention = "3650d"
[execution]
soak = "0s"
[act.connectors.stand]
kinds = ["contain", "ticket", "validate", "mark", "unmark", "release"]
"""
LOG = '[[collect.logs]]\npath = "kern.log"\n'


def on_kafka(broker, prefix):
    return f'[kafka]\nbroker = "{broker.url}"\nprefix = "{prefix}"\npartitions = 2\nsession_timeout = "4s"\n'


def begin(service):
    now, busy, idle = datetime.now(UTC), nodes(1, 2), nodes(3, 8)
    step = {"type": "step", "time": now.isoformat(), "job": "900", "step": 1, "seconds": 11.5}
    for text in (
        "".join(
            formats.slurm_node(node, "ALLOCATED" if node in busy else "IDLE", "h100") for node in busy + idle
        ),
        formats.slurm_job(now, "900", busy, 2, 48, TRAINING),
        formats.topology_conf(busy + idle, 4),
        "node,rack\n" + "".join(f"{node},r1\n" for node in busy + idle),
        formats.dcgm_page(now, "n01", {"GPU_TEMP": [60] * 8, "CLOCK_THROTTLE_REASONS": [0] * 8}),
        formats.checkpoint(now, "900") + json.dumps(step),
        formats.xid(now, UNDER_WAY, 0, 79, "gone")
        + formats.xid(now, ASKING, 1, 79, "gone")
        + "NVRM: Xid (PCI",
    ):
        service.http.post("/v1/ingest", content=text).raise_for_status()
    service.settled()
    approve_a_repair(service, UNDER_WAY)
    assert effects() == [f"contain {UNDER_WAY}", f"ticket {UNDER_WAY}"]
    assert incident(service, ASKING)["action_state"] == "awaiting_approval"


def finish(service, ids):
    """`ids` are those of the incidents that were left. Nothing that was done before may be done again."""
    before = len(effects())
    until(lambda: sorted(one["id"] for one in service.incidents()) == sorted(ids))
    assert [incident(service, node)["status"] for node in (UNDER_WAY, ASKING)] == ["open", "open"]

    assert order(service, f"/v1/nodes/{UNDER_WAY}/done")["accepted"]
    until(lambda: incident(service, UNDER_WAY)["status"] == "resolved")
    assert incident(service, ASKING)["action_state"] == "awaiting_approval"
    approve_a_repair(service, ASKING)

    assert effects()[before:] == [
        *(f"{kind} {UNDER_WAY}" for kind in ("validate", "mark", "release")),
        *(f"{kind} {ASKING}" for kind in ("contain", "ticket")),
    ]


def incident(service, node):
    (found,) = [one for one in service.incidents() if one["cause"]["component"]["node"] == node]
    return found


def approve_a_repair(service, node):
    """It returns once the ticket is known to be open."""
    asking = incident(service, node)
    choice = {"revision": asking["revision"], "when": "now", "remedy": "repair"}
    answer = order(service, f"/v1/incidents/{asking['id']}/approve", **choice)
    assert answer["accepted"], answer
    opened = {"type": "effect", "kind": "ticket", "node": node, "state": "done"}
    until(lambda: any(opened.items() <= one.items() for one in service.topic("outcomes")))


def order(service, path, **body):
    """With an id it is safe to repeat, until the owner has answered."""

    def answer():
        heard = service.http.post(path, json={"id": path, **body}).raise_for_status().json()
        return heard if heard["accepted"] is not None else None

    return until(answer)

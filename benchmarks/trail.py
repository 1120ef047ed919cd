"""The audit trail of a healthy fleet: python -m benchmarks.trail [NODES]

A collector lists the nodes and jobs every five minutes, and each node is scraped as often. After an hour,
one day is measured, with its snapshot of the owner's state.
"""

import sys
from datetime import UTC, datetime, timedelta

from heeler.agents.owner import Owner, configuration
from heeler.agents.state.store import State
from heeler.events.audit import AuditRecord
from heeler.events.facts import Job, Node
from heeler.events.hardware import Status
from heeler.events.inbox import Dated, InboxRecord, Snapshot, Tick
from heeler.events.record import batches
from heeler.policies.policy import load_policy

START = datetime(2026, 3, 1, 23, tzinfo=UTC)
POLL = timedelta(minutes=5)
GPUS = tuple(f"0000:{bus:02x}:00.0" for bus in range(8))


def records(nodes: int, poll: int) -> list[InboxRecord]:
    """Detect renews each node's status every half hour."""
    now, names = START + poll * POLL, [f"gpu{number:05}" for number in range(nodes)]
    listing = [Node(source="scheduler", name=name, state="busy", gpus=8) for name in names]
    jobs = [
        Job(id=str(n), nodes=",".join(names[n : n + 4]), gpus=32, started=START) for n in range(0, nodes, 4)
    ]
    statuses = [Status(node=name, source="dcgm", healthy=GPUS, since=START) for name in names[poll % 6 :: 6]]
    groups = [*batches([*listing, *jobs], lambda _: 1, 250), *([status] for status in statuses)]
    dated = (tuple(Dated(time=now, fact=fact) for fact in group) for group in groups)
    return [Snapshot(cluster="default", time=now, received=now, facts=facts) for facts in dated]


def bytes_a_day(nodes: int) -> int:
    owner, size = Owner("default", State()), 0
    owner.step(configuration("default", load_policy(), START))
    first = timedelta(hours=1) // POLL
    for poll in range(first + timedelta(days=1) // POLL):
        ticks = (
            [Tick(cluster="default", time=owner.due)]
            if owner.due and owner.is_due(START + poll * POLL)
            else []
        )
        outputs = [output for record in (*ticks, *records(nodes, poll)) for output in owner.step(record)]
        if poll >= first:
            size += sum(len(one.model_dump_json()) for one in outputs if isinstance(one, AuditRecord))
    return size


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 4000
    print(f"{count:,} nodes: {bytes_a_day(count) * 365 / 1e9:.1f} GB of audit trail a year")

"""Audit trails to read, each written by a real owner."""

from pathlib import Path

from heeler.events.audit import AuditRecord
from heeler.events.inbox import Tick
from heeler.streams.audit.export import lines
from heeler.views.past.history import History
from tests.support.log_builder import DAY, Live, Scene, at, nodes


def four_days(**settings):
    """A GPU of another node falls off the bus each day, and is back ten minutes later."""
    live = Live(correlation={"review": "6h"}, **settings).hear(Scene().nodes(nodes(1, 20)), 0)
    for day, node in enumerate(nodes(1, 4)):
        live.hear(Scene().xid(node, 79, when=day * DAY + 60), day * DAY + 61)
        live.hear(Scene().boot(node, day * DAY + 660), day * DAY + 661)
    return live.wait(3 * DAY + 700).said(AuditRecord)


def exported(records, name="trail.jsonl"):
    Path(name).write_bytes(b"".join(lines(records)))
    return Path(name)


def resealed(records, change):
    """What a forger, or another release, would have written."""
    head = records[0].previous
    for entry in records:
        entry = entry.model_copy(update={"previous": head}).sealed(change(entry.record))
        head = entry.hash
        yield entry


def history(live):
    """All that an owner has written, up to the present if it runs a floor."""
    if now := getattr(live, "now", None):
        live.step(Tick(cluster="default", time=at(now)))
    return History(live.said(AuditRecord))

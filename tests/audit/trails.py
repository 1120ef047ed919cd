"""Audit trails to read, each written by a real owner."""

from pathlib import Path

from heeler.events.audit import AuditRecord
from heeler.events.inbox import Tick
from heeler.streams.audit.export import lines
from heeler.views.past.history import History
from tests.support.log_builder import DAY, LogBuilder, OwnerDriver, at, nodes


def four_days(**settings):
    """A GPU of another node falls off the bus each day, and is back ten minutes later."""
    driver = OwnerDriver(correlation={"review": "6h"}, **settings).hear(LogBuilder().nodes(nodes(1, 20)), 0)
    for day, node in enumerate(nodes(1, 4)):
        driver.hear(LogBuilder().xid(node, 79, when=day * DAY + 60), day * DAY + 61)
        driver.hear(LogBuilder().boot(node, day * DAY + 660), day * DAY + 661)
    return driver.wait(3 * DAY + 700).said(AuditRecord)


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


def history(driver):
    """All that an owner has written, up to the present if it runs a floor."""
    if now := getattr(driver, "now", None):
        driver.step(Tick(cluster="default", time=at(now)))
    return History(driver.said(AuditRecord))

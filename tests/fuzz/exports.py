"""Write, open and seal again an audit export."""

import json
from functools import cache
from pathlib import Path

from heeler.events.audit import AuditRecord, seal
from heeler.streams.audit.export import Export, lines
from tests.support.log_builder import LogBuilder, OwnerDriver


@cache
def exported():
    driver = (
        OwnerDriver()
        .hear(LogBuilder().job("9", ["n01"]).xid("n01", 79), 0)
        .hear(LogBuilder().boot("n01", 60), 61)
    )
    return b"".join(lines(driver.wait(100).said(AuditRecord)))


def opened(content):
    Path("trail").write_bytes(content)
    return Export(Path("trail"))


def resealed(values):
    """As a forger would, or a release with a bug."""
    head = values[0].get("previous")
    for value in values:
        links = (
            {"previous": head} if value.get("type") == "audit" else {"head": head} if "head" in value else {}
        )
        value = {**value, **links}
        value["hash"] = seal(value)
        head = value["hash"] if value.get("type") == "audit" else head
        yield json.dumps(value, separators=(",", ":")).encode() + b"\n"

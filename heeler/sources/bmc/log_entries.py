"""What the Redfish and IPMI readers share."""

import re
from datetime import datetime

from heeler.events.component import node_component
from heeler.events.facts import Boot, Message
from heeler.events.record import plain
from heeler.sources.reading import Observation

ALARMING = re.compile(r"fail|error|fault|critical|lost|uncorrect|non-recoverable", re.IGNORECASE)
_BOOT = re.compile(
    r"System Boot Initiated|OEM System boot event|OS Boot\b.{0,200}boot completed", re.IGNORECASE
)


def log_entry(
    node: str, text: str, sensor: str, withdrawn: bool, routine: bool, critical: bool = False
) -> Boot | Message:
    if _BOOT.search(text) and not withdrawn:
        return Boot(node=node)
    return Message(
        kind="bmc",
        component=node_component(node),
        text=plain(text),
        sensor=plain(sensor, 120),
        withdrawn=withdrawn,
        routine=routine,
        critical=critical,
    )


def date_by_neighbours(entries: list[Observation]) -> None:
    """Date the entries that have no time.

    An entry from before the BMC knew the time is no newer than the next one that has a date.
    """
    dates = [entry.time for entry in entries if entry.time]
    newest_first = len(dates) > 1 and dates[0] > dates[-1]
    following: datetime | None = None
    for entry in entries if newest_first else reversed(entries):
        following = entry.time = entry.time or following

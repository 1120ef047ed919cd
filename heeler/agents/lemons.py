"""A part that keeps failing in one way is a lemon, and needs a repair whatever the catalogue says."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from heeler.agents.clues import Clue, Recoveries
from heeler.events.component import Component
from heeler.events.inbox import Finding
from heeler.policies.policy import Policy


def is_strike(clue: Clue) -> bool:
    return (
        clue.leader is None
        and clue.finding.dated
        and clue.fault.origin == "hardware"
        and clue.fault.effect == "dead"
    )


def mark_lemons(
    clues: list[Clue], history: Iterable[Finding], recoveries: Recoveries, policy: Policy
) -> None:
    """`history` holds one finding for each earlier incident, all of which were strikes in their own right."""
    records: dict[tuple[Component, str], list[tuple[Finding, Clue | None]]] = defaultdict(list)
    for finding in history:
        records[finding.component, finding.fault].append((finding, None))
    for suspect in filter(is_strike, clues):
        records[suspect.component, suspect.name].append((suspect.finding, suspect))
    risk = policy.risk
    for (component, _), record in records.items():
        strikes: list[datetime] = []
        last: datetime | None = None
        for finding, clue in sorted(record, key=lambda pair: (pair[0].time, pair[0].id)):
            time = finding.time
            if (
                not last
                or time - last > risk.strike_gap
                or recoveries.booted_between(component.node, last, time)
            ):
                strikes = [*(strike for strike in strikes if time - strike <= risk.lemon_window), time]
            last = max(finding.last, last or time)
            if clue and len(strikes) >= risk.lemon_strikes:
                clue.strikes = len(strikes)
                clue.fault = clue.fault.model_copy(update={"remedy": "repair"})
                clue.cleared = recoveries.cleared(clue)

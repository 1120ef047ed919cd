"""A part that keeps failing in one way is a lemon, and needs a repair whatever the catalogue says."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from heeler.agents.clues import Clue, Recoveries
from heeler.events.component import Component
from heeler.events.inbox import Finding
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.topology.identity import identity


def is_strike(clue: Clue) -> bool:
    own = clue.leader is None and clue.finding.dated and clue.cohort is None
    return own and clue.fault.origin == "hardware" and clue.fault.effect == "dead"


def as_history(clue: Clue) -> Finding:
    """What is kept of a closed incident's cause."""
    part = clue.component if clue.cohort else clue.part
    return clue.finding.model_copy(
        update={
            "component": part,
            "fault": clue.kind,
            "identity": clue.identity if part.type == "gpu" else None,
        }
    )


def mark_lemons(
    clues: list[Clue], history: Iterable[Finding], recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> None:
    """`history` holds one finding for each earlier incident. A GPU's record goes where it goes."""
    records: dict[tuple[Component | str, str], list[tuple[Finding, Clue | None]]] = defaultdict(list)
    for finding in (finding for finding in history if finding.dated):
        part = finding.component
        gpu = fleet.identities.find(part.node or "", part.id, finding.time) if part.type == "gpu" else None
        records[finding.identity or (gpu and identity(gpu)) or part, finding.fault].append((finding, None))
    for suspect in filter(is_strike, clues):
        name = suspect.part if suspect.blame else suspect.identity or suspect.part
        records[name, suspect.kind].append((suspect.finding, suspect))
    risk = policy.risk
    for record in records.values():
        strikes: list[datetime] = []
        last, place = None, None
        for finding, clue in sorted(record, key=lambda pair: (pair[0].time, pair[0].id)):
            time, node = finding.time, (clue.part if clue else finding.component).node
            apart = not last or time - last > risk.strike_gap or recoveries.booted_between(node, last, time)
            if apart or node != place:
                strikes = [*(strike for strike in strikes if time - strike <= risk.lemon_window), time]
            last, place = max(finding.last, last or time), node
            if clue and len(strikes) >= risk.lemon_strikes:
                clue.strikes = len(strikes)
                clue.fault = clue.fault.model_copy(update={"remedy": "repair"})
                recoveries.clear(clue)

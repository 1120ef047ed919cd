"""A part that keeps failing in one way is a lemon, and needs a repair whatever the catalogue says."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from heeler.agents.clues import Clue, Recoveries, grouped
from heeler.agents.dealings import Strike
from heeler.events.component import Component
from heeler.policies.odds import more_than
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet
from heeler.topology.identity import identity

_Name = Component | str  # a GPU's identity where it is known, and else its place
_Entry = tuple[Strike, Clue | None]  # the clue, while its incident is still held


def is_strike(clue: Clue) -> bool:
    own = clue.leader is None and clue.finding.dated and clue.cohort is None
    return own and clue.fault.origin == "hardware" and clue.fault.effect == "dead"


def is_offence(clue: Clue) -> bool:
    """Whether a node's own part stopped work, or spoiled it."""
    own = clue.leader is None and clue.node is not None and clue.part.node == clue.node
    grave = clue.fault.effect in ("crash", "unsafe", "dead") and clue.fault.lasts
    return own and grave and clue.cohort is None


def lone_crashes(clues: Iterable[Clue]) -> Iterator[Clue]:
    """The first application fault of each job that had them on just one GPU. A bug strikes where it likes."""
    crashes = (
        clue
        for clue in clues
        if (clue.fault.origin, clue.fault.effect, clue.component.type) == ("application", "crash", "gpu")
        and clue.leader is None
        and len(clue.runs) == 1
    )
    for alike in grouped(crashes, lambda clue: clue.runs[0].id):
        if len({clue.component for clue in alike}) == 1 and alike[0].finding.dated:
            yield alike[0]


def as_history(clue: Clue) -> Strike:
    """What is kept of a closed incident's cause."""
    part = clue.component if clue.cohort else clue.part
    job = clue.runs[0].job if clue.fault.origin == "application" and clue.runs else None
    changes = {
        "component": part,
        "fault": clue.kind,
        "identity": clue.identity if part.type == "gpu" else None,
        "offence": is_offence(clue),
        "ended": max(clue.cleared or clue.finding.last, clue.cure.ended if clue.cure else clue.time),
        "under": job and (f"tenant {job.tenant}" if job.tenant else f"job {job.id}"),
    }
    return Strike(**{**vars(clue.finding), **changes})


def mark_lemons(
    clues: list[Clue], history: Collection[Strike], recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> None:
    """`history` holds one finding for each earlier incident. A GPU's record goes where it goes."""
    for clue, strikes in (
        *_failing(clues, history, recoveries, fleet, policy),
        *_misblamed(clues, history, recoveries, fleet, policy),
    ):
        clue.strikes = strikes
        clue.fault = clue.fault.model_copy(update={"remedy": "repair", "origin": "hardware"})
        recoveries.clear(clue)


def _failing(
    clues: list[Clue], history: Iterable[Strike], recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> Iterator[tuple[Clue, int]]:
    suspects, risk = list(filter(is_strike, clues)), policy.risk
    for kind in sorted({suspect.kind for suspect in suspects}):
        alike = (strike for strike in history if strike.fault == kind)
        own = [suspect for suspect in suspects if suspect.kind == kind]
        for name, record in _records(own, alike, risk.lemon_strikes, fleet).items():
            strikes: list[datetime] = []
            last, place = None, None
            for strike, clue in record:
                time, node = strike.time, strike.component.node
                apart = (
                    not last or time - last > risk.strike_gap or recoveries.booted_between(node, last, time)
                )
                if apart or node != place:
                    since = _clean_slate(name, strike, recoveries, policy)
                    strikes = [*(earlier for earlier in strikes if earlier >= since), time]
                last, place = max(strike.last, last or time), node
                if clue and len(strikes) >= risk.lemon_strikes:
                    yield clue, len(strikes)


def _misblamed(
    clues: list[Clue], history: Iterable[Strike], recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> Iterator[tuple[Clue, int]]:
    """One tenant's jobs may share a bug. And where many jobs crash, some GPU is bound to be under a few."""
    if not (suspects := list(lone_crashes(clues))):
        return
    earlier = [strike for strike in history if strike.under]
    times = [*(strike.time for strike in earlier), *(clue.time for clue in suspects)]
    for name, record in _records(suspects, earlier, policy.risk.lemon_jobs, fleet).items():
        for strike, clue in record:
            since = _clean_slate(name, strike, recoveries, policy)
            own = [other.under for other, _ in record if since <= other.time <= strike.time]
            if clue and len(set(own)) >= policy.risk.lemon_jobs:
                gpus = max(sum(fleet.gpus(m.name, policy.jobs.gpus_per_node) for m in fleet.roster), 1)
                elsewhere = sum(since <= time <= strike.time for time in times) - len(own)
                if gpus * more_than(len(set(own)) - 1, elsewhere / gpus) < policy.correlation.cohort_chance:
                    yield clue, len(set(own))


def _records(
    suspects: list[Clue], history: Iterable[Strike], least: int, fleet: Fleet
) -> dict[_Name, list[_Entry]]:
    """Each suspect part's, in order of time, if it has at least so many entries."""
    held: dict[_Name, list[Clue]] = defaultdict(list)
    for clue in suspects:
        held[clue.part if clue.blame else clue.identity or clue.part].append(clue)
    closed: dict[_Name, list[_Entry]] = defaultdict(list)
    for strike in history:
        if strike.dated and (name := name_of(strike, fleet)) in held:
            closed[name].append((strike, None))
    return {
        name: sorted(
            [*((as_history(clue), clue) for clue in clues), *closed[name]], key=lambda e: (e[0].time, e[0].id)
        )
        for name, clues in held.items()
        if len(clues) + len(closed[name]) >= least
    }


def name_of(strike: Strike, fleet: Fleet) -> _Name:
    part = strike.component
    if strike.identity or part.type != "gpu":
        return strike.identity or part
    gpu = fleet.identities.find(part.node or "", part.id, strike.time)
    return (gpu and identity(gpu)) or part


def _clean_slate(name: _Name, strike: Strike, recoveries: Recoveries, policy: Policy) -> datetime:
    """Earlier strikes do not count. A part known only by its place is taken to be new after a repair."""
    attempts = recoveries.attempts_on(strike.component.node) if isinstance(name, Component) else []
    repairs = [one.remedied for one in attempts if (one.remedy, one.result) == ("repair", "cured")]
    return max([strike.time - policy.risk.lemon_window, *(time for time in repairs if time < strike.time)])

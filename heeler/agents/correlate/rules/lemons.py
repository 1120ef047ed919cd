"""A part that keeps failing in one way is a lemon, and needs a repair whatever the catalogue says."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from heeler.agents.correlate.enriched_finding import Clue, grouped
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.state.rows import Strike
from heeler.agents.state.store import State
from heeler.events.component import Component
from heeler.policies.policy import Policy
from heeler.policies.pricing.probability import more_than
from heeler.topology.fleet import Fleet
from heeler.topology.identity import identity

_Name = Component | str  # a GPU's identity where it is known, and else its place
_Entry = tuple[Strike, Clue | None]  # the clue, while its incident is still held


def is_strike(clue: Clue) -> bool:
    own = clue.leader is None and clue.finding.dated and clue.cohort is None and not clue.planned
    return own and clue.fault.origin == "hardware" and clue.fault.effect == "dead"


def is_offence(clue: Clue) -> bool:
    """Whether a node's own part stopped work, or spoiled it."""
    own = clue.leader is None and clue.node is not None and clue.part.node == clue.node
    grave = clue.fault.effect in ("crash", "unsafe", "dead") and clue.fault.lasts
    return own and grave and clue.cohort is None and not clue.planned


def lone_crashes(clues: Iterable[Clue]) -> Iterator[Clue]:
    """The first application fault of each job that had them on just one GPU. A bug strikes where it likes."""
    crashes = (
        clue
        for clue in clues
        if (clue.fault.origin, clue.fault.effect, clue.component.type) == ("application", "crash", "gpu")
        and clue.leader is None
        and len(clue.runs) == 1
        and not clue.planned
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
    clues: list[Clue], state: State, recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> None:
    """Each earlier incident has left one strike. A GPU's record goes where it goes."""
    slots = dict(_failing_slots(clues, state, fleet, policy))
    for clue, strikes in (
        *_failing(clues, state, recoveries, fleet, policy),
        *_misblamed(clues, state, recoveries, fleet, policy),
        *slots.items(),
    ):
        clue.strikes, clue.in_slot = strikes, clue in slots
        clue.fault = policy.catalogue.variant(clue.fault, remedy="repair", origin="hardware")
        recoveries.clear(clue)


def _failing(
    clues: list[Clue], state: State, recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> Iterator[tuple[Clue, int]]:
    risk = policy.risk
    for own in grouped(filter(is_strike, clues), lambda clue: (clue.kind, _name(clue))):
        name = _name(own[0])
        closed = [strike for strike in _strikes_of(name, state, fleet) if strike.fault == own[0].kind]
        if len(own) + len(closed) >= risk.lemon_strikes:
            strikes: list[datetime] = []
            last, place = None, None
            for strike, clue in _record(own, closed):
                time, node = strike.time, strike.component.node
                apart = (
                    not last or time - last > risk.strike_gap or recoveries.booted_between(node, last, time)
                )
                if apart or node != place:
                    since = _clean_slate(name, strike, recoveries, risk.longest_lemon_window)
                    strikes = [*(earlier for earlier in strikes if earlier >= since), time]
                last, place = max(strike.last, last or time), node
                lately = sum(strikes[-1] - earlier <= risk.lemon_window for earlier in strikes)
                if clue and (lately >= risk.lemon_strikes or len(strikes) > risk.lemon_strikes):
                    yield clue, len(strikes)


def _failing_slots(
    clues: list[Clue], state: State, fleet: Fleet, policy: Policy
) -> Iterator[tuple[Clue, int]]:
    """One GPU after another has failed in the same way in one place."""
    on_gpus = (clue for clue in clues if is_strike(clue) and clue.part.type == "gpu" and clue.identity)
    for own in grouped(on_gpus, lambda clue: (clue.kind, clue.part)):
        place = own[0].kind, own[0].part
        closed = [one for one in state.strikes_on[own[0].node] if (one.fault, one.component) == place]
        record = _record(own, closed) if len(own) + len(closed) >= policy.risk.lemon_strikes else []
        for strike, clue in record:
            since = strike.time - policy.risk.longest_lemon_window
            names = (name_of(other, fleet) for other, _ in record if since <= other.time <= strike.time)
            gpus = len({name for name in names if isinstance(name, str)})
            if clue and gpus >= policy.risk.lemon_strikes:
                yield clue, gpus


def _misblamed(
    clues: list[Clue], state: State, recoveries: Recoveries, fleet: Fleet, policy: Policy
) -> Iterator[tuple[Clue, int]]:
    """One tenant's jobs may share a bug. And where many jobs crash, some GPU is bound to be under a few."""
    suspects = list(lone_crashes(clues))
    for held in grouped(suspects, _name):
        name = _name(held[0])
        closed = [strike for strike in _strikes_of(name, state, fleet) if strike.under]
        if len(held) + len(closed) < policy.risk.lemon_jobs:
            continue
        record = _record(held, closed)
        times = [*(one.time for one in state.strikes.values() if one.under), *(one.time for one in suspects)]
        for strike, clue in record:
            since = _clean_slate(name, strike, recoveries, policy.risk.lemon_window)
            own = [other.under for other, _ in record if since <= other.time <= strike.time]
            if clue and len(set(own)) >= policy.risk.lemon_jobs:
                gpus = max(sum(fleet.gpus(m.name, policy.jobs.gpus_per_node) for m in fleet.roster), 1)
                elsewhere = sum(since <= time <= strike.time for time in times) - len(own)
                if gpus * more_than(len(set(own)) - 1, elsewhere / gpus) < policy.correlation.cohort_chance:
                    yield clue, len(set(own))


def _name(clue: Clue) -> _Name:
    return clue.part if clue.blame else clue.identity or clue.part


def _strikes_of(name: _Name, state: State, fleet: Fleet) -> list[Strike]:
    if isinstance(name, Component):
        strikes = state.strikes_on[name.node]
    else:  # a GPU may have been named only after it failed
        strikes = [*state.strikes_of_part[name], *state.strikes_of_part["gpu"]]
    return [strike for strike in strikes if strike.dated and name_of(strike, fleet) == name]


def _record(held: list[Clue], closed: list[Strike]) -> list[_Entry]:
    entries = [*((as_history(clue), clue) for clue in held), *((strike, None) for strike in closed)]
    return sorted(entries, key=lambda entry: (entry[0].time, entry[0].id))


def name_of(strike: Strike, fleet: Fleet) -> _Name:
    part = strike.component
    if strike.identity or part.type != "gpu":
        return strike.identity or part
    gpu = fleet.identities.find(part.node or "", part.id, strike.time)
    return (gpu and identity(gpu)) or part


def _clean_slate(name: _Name, strike: Strike, recoveries: Recoveries, window: timedelta) -> datetime:
    """Earlier strikes do not count. A part known only by its place is taken to be new after a repair."""
    attempts = recoveries.attempts_on(strike.component.node) if isinstance(name, Component) else []
    repairs = [one.remedied for one in attempts if (one.remedy, one.result) == ("repair", "cured")]
    return max([strike.time - window, *(time for time in repairs if time < strike.time)])

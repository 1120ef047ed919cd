"""How long this site's repairs have taken."""

from statistics import mean

from heeler.agents.state.store import State
from heeler.events.duration import hours

_FEWEST, _LATEST = 3, 50


def mean_hours(state: State) -> float | None:
    """From an empty node to its return, with any wait for a technician. None until a few have ended."""
    ended = sorted(
        (one.closed, hours(one.closed - one.began))
        for one in state.repairs.values()
        if one.state == "returned" and one.began and one.closed and not one.is_replacement
    )
    return round(mean(time for _, time in ended[-_LATEST:]), 2) if len(ended) >= _FEWEST else None

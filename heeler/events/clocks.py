"""Times from a sender whose clock is ahead."""

from collections.abc import Sequence
from datetime import datetime, timedelta

FURTHEST_ZONE = timedelta(hours=14)  # a local time that is read in the wrong zone can be this far ahead
SET_BACK = timedelta(minutes=5)  # a clock that goes back by less has only been adjusted

_DRIFT = timedelta(seconds=5)


def not_after(times: Sequence[datetime], now: datetime, latest: datetime | None = None) -> Sequence[datetime]:
    """One sender's times, in the same order and with none after `now`. `latest` is a later time of its own.

    A clock that is a few hours ahead has a wrong zone, so all its times move back. One that is further ahead
    may have jumped, so only its times that lie in the future do.
    """
    ahead = max([*times, latest or now]) - now
    if ahead <= timedelta():
        return times
    if _DRIFT < ahead <= FURTHEST_ZONE:
        return [time - ahead for time in times]
    return squeezed(times, now, ahead)


def squeezed(times: Sequence[datetime], now: datetime, ahead: timedelta) -> list[datetime]:
    """Move only the times after `now` back by `ahead`, as far as they still follow the others."""
    moved, floor = {}, max((time for time in times if time <= now), default=None)
    for time in sorted({time for time in times if time > now}):
        earliest = floor + timedelta.resolution if floor else time - ahead
        floor = moved[time] = min(max(time - ahead, earliest), now)
    return [moved.get(time, time) for time in times]

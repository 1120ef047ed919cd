"""The ways in which sources write the time."""

import re
from datetime import UTC, datetime, timedelta

from heeler.errors import BadInput
from heeler.events.record import in_utc
from heeler.sources.reading import Context

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

_YEARS = range(1969, 3000)
_LEAP_YEARS_APART = 8
_WRONG_CLOCK = timedelta(days=14)
_MOST_SECONDS = 3e10
_CTIME = re.compile(rf"\w{{3}} ({'|'.join(MONTHS)}) +(\d\d?) (\d\d:\d\d:\d\d) (\d{{4}})")


def zoned(time: datetime, context: Context) -> datetime:
    return in_utc(time if time.tzinfo else time.replace(tzinfo=context.zone), _YEARS)


def iso(text: str, context: Context) -> datetime:
    try:
        return zoned(datetime.fromisoformat(text.strip().upper()), context)
    except ValueError:
        raise BadInput(f"{text!r:.60} is not a time such as 2026-03-01T10:00:00Z") from None


def epoch(seconds: float) -> datetime:
    if not 0 <= seconds < _MOST_SECONDS:
        raise BadInput(f"{seconds!r:.30} is not a time in seconds since 1970")
    return datetime.fromtimestamp(seconds, UTC)


def modified(seconds: float) -> datetime | None:
    """When a file was last written, unless that cannot be right."""
    return epoch(int(seconds)) if 0 <= seconds < _MOST_SECONDS else None


def dated(year: int | None, month: int, day: int, clock: str, context: Context) -> datetime:
    """A time from its parts.

    A missing year is the latest that puts the time no further ahead than a wrong clock would.
    """
    latest = context.now + _WRONG_CLOCK
    for guess in [year] if year else range(latest.year + 1, latest.year - _LEAP_YEARS_APART - 1, -1):
        try:
            time = zoned(datetime.fromisoformat(f"{guess:04}-{month:02}-{day:02}T{clock}"), context)
        except ValueError:
            continue
        if year or time <= latest:
            return time
    raise BadInput(f"there is no such time as {clock} on day {day} of month {month}")


def ctime(text: str, context: Context) -> datetime | None:
    """A heading's date, such as `Sun Mar  1 10:00:00 2026`. One that is missing or wrong is none."""
    match = _CTIME.fullmatch(text.strip())
    try:
        return was_set(
            match and dated(int(match[4]), MONTHS.index(match[1]) + 1, int(match[2]), match[3], context)
        )
    except BadInput:
        return None


def was_set(time: datetime | None) -> datetime | None:
    """The time, or None if the clock had not been set. A BMC counts from 1970 until then."""
    return time if time and time.year >= 2000 else None

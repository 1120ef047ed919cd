"""Durations as people write them: `90s`, `15m`, `1h30m`, `7d`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, PlainSerializer, PlainValidator

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d{1,12}(?:\.\d+)?)\s*(d|h|m|s)(?:ays?|ours?|in(?:utes?|s)?|ec(?:onds?|s)?)?\s*")
_LONGEST_DAYS = 3650


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = value.strip().lower() if isinstance(value, str) else ""
    if not text or _PART.sub("", text):
        raise ValueError(f'{value!r:.60} is not a duration such as "90s", "15m", "1h30m" or "7d"')
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST_DAYS * _SECONDS["d"]:
        raise ValueError(f"{value!r:.60} is longer than {_LONGEST_DAYS} days")
    return timedelta(seconds=seconds)


def _write(duration: timedelta) -> str:
    return f"{duration.total_seconds():f}".rstrip("0").rstrip(".") + "s"


def _above_zero(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be longer than zero")
    return duration


Duration = Annotated[timedelta, PlainValidator(parse_duration), PlainSerializer(_write, return_type=str)]
Period = Annotated[Duration, AfterValidator(_above_zero)]


def hours(duration: timedelta) -> float:
    return duration.total_seconds() / 3600

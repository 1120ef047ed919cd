"""The stamps with which programs start the lines of their own logs."""

import re
from datetime import datetime

from heeler.sources.input import timestamps
from heeler.sources.reading import Context

_MONTH = rf"(?P<name>{'|'.join(timestamps.MONTHS)})"
_CLOCK = r"(?P<clock>\d\d:\d\d:\d\d(?:\.\d{1,9})?)"
_STYLES = [
    re.compile(style)
    for style in (
        rf"\[{_MONTH}[ ]+(?P<day>\d\d?)[ ](?P<year>\d{{4}})[ ]{_CLOCK}\]",  # Fabric Manager, IMEX
        rf"(?P<year>\d{{4}})/(?P<month>\d\d)/(?P<day>\d\d)[ ]{_CLOCK}",  # Go
        rf"[IWEF](?P<month>[01]\d)(?P<day>[0-3]\d)[ ]{_CLOCK}[ ]+\d+",  # Kubernetes's klog
        rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)_{_CLOCK}(?P<zone>[+-]\d{{4}}):",  # GPFS
        rf"\w{{3}}[ ]{_MONTH}[ ]+(?P<day>\d\d?)[ ]{_CLOCK}[ ](?P<year>\d{{4}}):",  # older GPFS
        r"\[(?P<epoch>\d{10})\][ ]-",  # NHC
    )
]
STAMP = "|".join(re.sub(r"\(\?P<\w+>", "(?:", style.pattern) for style in _STYLES)


def time_of(stamp: str, context: Context) -> datetime:
    """The time of a stamp that `STAMP` has matched."""
    parts = next(filter(None, (style.fullmatch(stamp) for style in _STYLES))).groupdict()
    if "epoch" in parts:
        return timestamps.epoch(int(parts["epoch"]))
    month = timestamps.MONTHS.index(parts["name"]) + 1 if "name" in parts else int(parts["month"])
    year, clock = int(parts.get("year", 0)) or None, parts["clock"] + parts.get("zone", "")
    return timestamps.dated(year, month, int(parts["day"]), clock, context)

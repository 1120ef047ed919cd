"""One sample of Prometheus's text format."""

import re
from datetime import datetime

from heeler.errors import BadInput
from heeler.events.record import plain
from heeler.sources.input import timestamps

_SAMPLE = re.compile(r"\s*(\w+)\{(.*)\}\s+(\S+)(?:\s+(\d+(?:\.\d+)?))?\s*")
# prometheus_client has a parser for labels, but some malformed ones make it loop for ever.
_LABEL = re.compile(r'\s*+(\w++)\s*=\s*"((?:[^"\\]|\\.)*+)"\s*(?:,|$)')
_LABELS = re.compile(rf"(?:{_LABEL.pattern})*+\s*")
_MILLISECONDS_FROM = 1e11  # OpenMetrics stamps in seconds, Prometheus in milliseconds


def sample(line: str) -> tuple[str, str, float, datetime | None]:
    """Its name, the text of its labels, its value and its time."""
    match = _SAMPLE.fullmatch(line)
    if not match:
        raise BadInput('it is cut short, or is not a sample such as DCGM_FI_DEV_GPU_TEMP{gpu="0"} 41')
    name, labels, text, stamp = match.groups()
    try:
        value = float(text)
    except ValueError:
        raise BadInput(f"the value {text!r:.60} is not a number") from None
    if not stamp:
        return name, labels, value, None
    seconds = float(stamp) / (1000 if float(stamp) >= _MILLISECONDS_FROM else 1)
    if (time := timestamps.was_set(timestamps.epoch(seconds))) is None:
        raise BadInput(f"the time stamp {stamp} is cut short")
    return name, labels, value, time


def labels(text: str) -> dict[str, str]:
    """By their names in lower case."""
    if not _LABELS.fullmatch(text):
        raise BadInput("its labels are malformed")
    return {key.lower(): plain(value, 253) for key, value in _LABEL.findall(text)}

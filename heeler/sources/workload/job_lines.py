"""What one line of a job's output begins with: srun's label, PyTorch's rank, NCCL's host and a time."""

import re
from datetime import datetime
from typing import NamedTuple

from heeler.events.record import UNKNOWN
from heeler.sources.input import timestamps
from heeler.sources.reading import Context

_LABELS = re.compile(
    r"(?:\[pod/[^\]]{1,500}\] )?(?:\d{4}-\d\d-\d\dT[\d:.]+Z )?(?: *(?P<task>\d{1,6}): )?"
    r"(?P<teed>\[default\d+\]:|\[rank\d+\]:(?=\[rank))?(?:\[rank(?P<rank>\d{1,6})\]: ?)?",
    re.ASCII,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_GLOG = re.compile(r"\b[IWEF](\d\d?)(\d\d) (\d\d:\d\d:\d\d\.\d+)")
_VLLM = re.compile(r"\b(?:INFO|WARNING|ERROR) (\d\d)-(\d\d) (\d\d:\d\d:\d\d)")
_HOST = re.compile(r"(?<![\w.-])([A-Za-z][\w.-]{0,252}):\d+:\d+ \[\d+\]", re.ASCII)
STAMPED_WITHIN = 160  # characters of a line's start


class Labels(NamedTuple):
    task: int | None  # srun's, with `--label`
    rank: int | None  # PyTorch's, which it puts on its own lines and on an exception that nothing caught
    teed: bool  # torchrun has labelled it with the rank's number within its node
    message: str


def labels(line: str) -> Labels:
    found = _LABELS.match(line)
    assert found  # every part of it is optional
    task, rank = (int(text) if text else None for text in found.group("task", "rank"))
    return Labels(task, rank, bool(found["teed"]), line[found.end() :])


def host(text: str) -> str | None:
    found = _HOST.search(text)
    return found[1] if found else None


def time(text: str, context: Context) -> datetime | None:
    if found := _ISO.search(text):
        return timestamps.iso(found[0], context)
    if found := _GLOG.search(text) or _VLLM.search(text):
        return timestamps.dated(None, int(found[1]), int(found[2]), found[3], context)
    return None


def job_of(context: Context) -> str:
    return context.job or context.fallback_job or UNKNOWN

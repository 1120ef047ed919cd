"""PyTorch's flight recorder dumps, pickled or in JSON. A dump is one rank's, and its name gives the rank."""

import re
from concurrent.futures import BrokenExecutor, Executor
from functools import cache
from typing import Any

from heeler.errors import BadInput
from heeler.sources.input import timestamps
from heeler.sources.reading import Reading
from heeler.sources.workload import dump_summary
from heeler.sources.workload.dump_summary import DumpSummary

NAME = "flight-recorder"
_RANK = re.compile(r"(?<!\d)(\d{1,6})(?:\.[a-z]+)*$", re.ASCII)


def recognises_json(value: Any) -> bool:
    return isinstance(value, dict) and {"version", "pg_config"} <= value.keys()


def read_json(value: Any, reading: Reading) -> None:
    try:
        summary = dump_summary.summarise({"entries": [], **value})
    except (LookupError, TypeError, AttributeError) as error:
        raise BadInput(f"it is not a whole flight recorder dump: {error!r:.200}") from None
    _keep(summary, reading)


def read_pickle(data: bytes, reading: Reading) -> None:
    reading.format, reading.source = NAME, "tenant"
    try:
        summary = _unpickler().submit(dump_summary.from_pickle, data).result()
    except ValueError as error:
        raise BadInput(f"it is a pickle, but not a flight recorder dump: {error}") from None
    except BrokenExecutor:
        _unpickler.cache_clear()
        raise BadInput("it is a pickle that takes more time, memory or nesting than a dump may") from None
    _keep(summary, reading)


def rank_in(path: str) -> int:
    if not (found := _RANK.search(path)):
        raise BadInput("its name must end in its rank, since that is not in the file")
    return int(found[1])


def _keep(summary: DumpSummary, reading: Reading) -> None:
    reading.dump = rank_in(reading.path), summary
    reading.records += 1
    reading.saw(timestamps.epoch(summary.seconds) if summary.seconds else None)


@cache
def _unpickler() -> Executor:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    return ProcessPoolExecutor(1, get_context("spawn"), dump_summary.limit_this_process)

"""Reduce one rank's flight recorder dump to its place in each group.

A dump is a tenant's pickle. Nothing in it is executed. A few crafted bytes can still take all the memory or
overflow the stack, so `unpickler` calls `from_pickle` in a process of its own, within limits.
"""

import gc
import io
import json
import pickle
import resource
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

_MEMORY = 1024**3
_CPU_SECONDS = 20
_COMPARED = 16  # of a group's latest collectives, which are compared between ranks
_TIMED = 512  # of a group's latest collectives, whose times are compared
# Every rank must give these the same shapes. An all-to-all's or a gather's may differ.
_SAME_SHAPES = ("all_reduce", "allreduce", "broadcast", "_all_gather_base", "_reduce_scatter_base")


class Collective(NamedTuple):
    group: str
    number: int  # within its group
    name: str


class GroupPlace(NamedTuple):
    entered: int  # the last collective that the rank has entered
    finished: int  # it has finished all up to this one
    calls: dict[int, str]  # the latest, each with its shapes if every rank must give the same
    times: Sequence[float] = ()  # when it entered each of the latest, in seconds since 1970


class DumpSummary(NamedTuple):
    members: dict[str, str]  # each group's ranks, as a JSON list, where the dump gives them
    places: dict[str, GroupPlace]
    last: Collective | None  # the last that it entered
    unfinished: Collective | None  # its oldest unfinished entry, unless that is a send or a receive
    is_waiting: bool  # it has an unfinished entry of any kind
    seconds: float  # since 1970, of its newest entry; zero if it has none
    has_stages: bool = False  # it sends or receives, as a pipeline's stage does


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module:.40}.{name:.40}, and a dump holds only plain data")


def limit_this_process() -> None:
    gc.disable()  # plain data has no cycles, and collecting would double the time
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))


def from_pickle(data: bytes) -> DumpSummary:
    used = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
    resource.setrlimit(
        resource.RLIMIT_CPU, (int(used) + _CPU_SECONDS, resource.getrlimit(resource.RLIMIT_CPU)[1])
    )
    try:
        # The unpickler reads ahead only from a stream that can peek, and is then three times as fast.
        return summarise(_DataOnly(io.BufferedReader(io.BytesIO(data), len(data))).load())
    except Exception as error:  # the unpickler documents no limit on what it raises
        raise ValueError(f"{error!s:.200}" or type(error).__name__) from None


def summarise(dump: Any) -> DumpSummary:
    """Raises LookupError, TypeError or ValueError if it is not a dump."""
    entries = dump["entries"]
    oldest = next((entry for entry in entries if not _is_finished(entry)), None)
    by_group: dict[str, list[Any]] = {}
    for entry in entries:
        if not entry.get("is_p2p"):
            by_group.setdefault(entry["process_group"][0], []).append(entry)
    config = dump.get("pg_config", {})
    return DumpSummary(
        members={_text(name): str(group["ranks"]) for name, group in config.items() if name},
        places={_text(name): _place(own) for name, own in by_group.items()},
        last=_collective(entries[-1]) if entries else None,
        unfinished=oldest and _collective(oldest),
        is_waiting=oldest is not None,
        seconds=int(entries[-1].get("time_created_ns", 0)) / 1e9 if entries else 0,
        has_stages=sum(map(len, by_group.values())) < len(entries),
    )


def _is_finished(entry: Any) -> bool:
    return bool(entry.get("retired")) or entry.get("state") == "completed"


def _place(entries: list[Any]) -> GroupPlace:
    entered = _number(entries[-1])
    waiting = next((index for index, entry in enumerate(entries) if not _is_finished(entry)), None)
    finished = entered if waiting is None else _number(entries[waiting]) - 1
    compared = entries[-_COMPARED:] + ([] if waiting is None else entries[waiting : waiting + _COMPARED])
    timed = entries[-_TIMED:]
    in_a_row = entered - _number(timed[0]) == len(timed) - 1
    times = array("d", [entry.get("time_created_ns", 0) / 1e9 for entry in timed] if in_a_row else [])
    return GroupPlace(entered, finished, {_number(entry): _call(entry) for entry in compared}, times)


def _collective(entry: Any) -> Collective | None:
    return (
        None
        if entry.get("is_p2p")
        else Collective(_text(entry["process_group"][0]), _number(entry), _name(entry))
    )


def _number(entry: Any) -> int:
    return int(entry["collective_seq_id"] if "collective_seq_id" in entry else entry["seq_id"])


def _name(entry: Any) -> str:
    return _text(entry["profiling_name"]).rpartition(":")[2]


def _call(entry: Any) -> str:
    name = _name(entry)
    if name not in _SAME_SHAPES:
        return name
    return (
        f"{name} of {json.dumps(entry.get('input_sizes')):.100} {json.dumps(entry.get('input_dtypes')):.60}"
    )


def _text(value: Any) -> str:
    return str(value)[:100]

"""Summarise pickled dumps in other processes, a few at a time. A dump that kills one fails alone."""

import atexit
import threading
from collections import deque
from concurrent.futures import BrokenExecutor, Executor
from contextlib import suppress
from functools import cache

from heeler.errors import BadInput
from heeler.sources.workload import dump_summary
from heeler.sources.workload.dump_summary import DumpSummary

_PROCESSES = 2
_MOST_AT_ONCE = 2 * _PROCESSES
_lock = threading.Lock()
_under_way: deque["Unpickling"] = deque()


class Unpickling:
    def __init__(self, data: bytes) -> None:
        self._data, self._result = data, list[DumpSummary | BadInput]()
        self._submit()

    def summary(self) -> DumpSummary:
        """Raises BadInput if it is no dump."""
        with _lock:
            while not self._result:
                _under_way.popleft().wait()
        if isinstance(result := self._result[0], BadInput):
            raise result
        return result

    def wait(self) -> None:
        try:
            with suppress(BrokenExecutor):
                self._result.append(self._future.result())
            if not self._result:  # this dump or another has killed a process, so try it with no other
                _pool.cache_clear()
                self._result.append(_pool().submit(dump_summary.from_pickle, self._data).result())
        except ValueError as error:
            self._result.append(BadInput(f"it is a pickle, but not a flight recorder dump: {error}"))
        except BrokenExecutor:
            _pool.cache_clear()
            self._result.append(
                BadInput("it is a pickle that takes more time, memory or nesting than a dump may")
            )
        self._data = b""

    def _submit(self) -> None:
        try:
            self._future = _pool().submit(dump_summary.from_pickle, self._data)
        except BrokenExecutor:
            _pool.cache_clear()
            self._future = _pool().submit(dump_summary.from_pickle, self._data)


def start(data: bytes) -> Unpickling:
    with _lock:
        if len(_under_way) >= _MOST_AT_ONCE:
            _under_way.popleft().wait()
        _under_way.append(Unpickling(data))
        return _under_way[-1]


@cache
def _pool() -> Executor:
    from heeler.clients.process_pool import process_pool

    pool = process_pool(_PROCESSES, dump_summary.limit_this_process)
    atexit.register(pool.shutdown)
    return pool

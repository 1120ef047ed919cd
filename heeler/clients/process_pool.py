"""A pool of worker processes that end when the process that started them does, however it ends."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.process import BaseProcess


def process_pool(workers: int, prepare: Callable[[], None] | None = None) -> ProcessPoolExecutor:
    """Each worker calls `prepare` as it starts."""
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start, (prepare,))


def _start(prepare: Callable[[], None] | None) -> None:
    # Ctrl-C reaches the workers too, and should end them without a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=(multiprocessing.parent_process(),), daemon=True).start()
    if prepare:
        prepare()


def _end_with(parent: BaseProcess) -> None:
    """A worker whose parent has been killed would otherwise wait for work for ever."""
    parent.join()
    os._exit(1)

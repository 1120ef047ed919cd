"""Report a training loop's steps, checkpoints and wrong results to Heeler.

This file needs only the standard library, so it can be copied into a job. No call waits or raises: reports
are sent from a thread, and are dropped, and counted in `dropped`, if they cannot be.
"""

import atexit
import json
import os
import queue
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_WAITING = 1000  # reports
_TIMEOUT = 5  # seconds
_TRIES = 3
_ALIVE_EVERY = 10  # seconds with no report, after which it says that the job is there and has made no step
_LONGEST_REST = 60  # seconds


class Reporter:
    def __init__(self, url: str | None = None, job: str | None = None, token: str | None = None) -> None:
        """The defaults are $HEELER_URL, $HEELER_JOB or $SLURM_JOB_ID, and $HEELER_TOKEN."""
        self.dropped = 0
        self._is_starting, self._is_stepping = True, False
        self._url = url or os.environ.get("HEELER_URL")
        self._job = job or os.environ.get("HEELER_JOB") or os.environ.get("SLURM_JOB_ID")
        self._token = token or os.environ.get("HEELER_TOKEN")
        self._lines: queue.Queue[str | None] = queue.Queue(_WAITING)
        self._sender = threading.Thread(target=self._send_all, name="heeler-reporter", daemon=True)
        if self._url:
            with suppress(RuntimeError):  # no thread is to be had
                self._sender.start()
                atexit.register(self.close)

    def step(
        self,
        step: int,
        seconds: float,
        nodes: Mapping[str, float] | None = None,
        stages: Mapping[str, str | int] | None = None,
    ) -> None:
        """Report a step.

        `nodes` has each node's compute time before the collective, and `stages` its pipeline stage.
        """
        if self._is_starting:  # the time since an earlier run's last step is no pause of the job's own
            self.pause()
        self._is_starting, self._is_stepping = False, True
        self._report("step", step=step, seconds=seconds, nodes=nodes, stages=stages)

    def checkpoint(self) -> None:
        self._report("checkpoint")

    def pause(self) -> None:
        """Say that there will be no step for a while, as in an evaluation, and that this is no hang."""
        self._report("pause")

    def corruption(self, detail: str, node: str | None = None, gpu: int | str | None = None) -> None:
        self._report("corruption", detail=detail, node=node, gpu=gpu)

    def close(self, seconds: float = 2) -> None:
        """Give what is waiting a little time to be sent. It is called at exit."""
        with suppress(Exception):
            self._lines.put_nowait(None)
            self._sender.join(seconds)

    def _report(self, type: str, **fields: object) -> None:
        if not self._url:
            return
        try:
            report = {"type": type, "time": time.time(), "job": self._job, **fields}
            self._lines.put_nowait(json.dumps(report, default=_plain, allow_nan=False) + "\n")
        except Exception:
            self.dropped += 1

    def _send_all(self) -> None:
        while True:
            try:
                batch = [self._lines.get(timeout=_ALIVE_EVERY)]
            except queue.Empty:
                if self._is_stepping:
                    self._report("alive")
                continue
            while batch[-1] is not None and len(batch) < 8 and not self._lines.empty():
                batch.append(self._lines.get())
            lines = [line for line in batch if line]
            if lines and not any(self._send(lines, attempt) for attempt in range(_TRIES)):
                self.dropped += len(lines)
                self._is_stepping = False  # a step that was lost must not look like a hang
            if batch[-1] is None:
                return

    def _send(self, lines: list[str], attempt: int) -> bool:
        """Safe to repeat: a report that comes twice counts once."""
        time.sleep(attempt * 0.2)
        try:
            route = "reports" if self._token else "ingest"
            request = urllib.request.Request(
                f"{str(self._url).rstrip('/')}/v1/{route}", "".join(lines).encode()
            )
            if self._token:
                request.add_unredirected_header("Authorization", f"Bearer {self._token.strip()}")
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, None, _TIMEOUT).close()
        except urllib.error.HTTPError as refusal:
            with refusal, suppress(ValueError):  # a service that is overloaded says when to come back
                time.sleep(min(int(refusal.headers.get("Retry-After", "")), _LONGEST_REST))
            return False
        except Exception:
            return False
        return True


def _plain(value: Any) -> object:
    """Convert a tensor, a NumPy number or any mapping to what JSON takes."""
    return dict(value) if isinstance(value, Mapping) else value.item()

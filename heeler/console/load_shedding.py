"""Turn input away while the agents are behind: telemetry first, and fault events last.

People's commands do not pass through here, so they are never turned away.
"""

import asyncio
import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from heeler.console.settings import ServiceSettings
from heeler.errors import Busy
from heeler.streams.runtime import Offsets, Runtime, Unavailable
from heeler.streams.topics import Topic

Kind = Literal["telemetry", "events"]
KINDS: tuple[Kind, ...] = ("telemetry", "events")

_log = logging.getLogger(__name__)

_IN_HAND: dict[Kind, int] = {"telemetry": 32 * 2**20, "events": 128 * 2**20}  # bytes that are not yet stored
_LEAST_BYTES = 64 * 1024  # that a request counts for
_LOOK_EVERY, _COME_BACK, _CALM = 1, 5, 30  # seconds
_MOST_SAMPLES = 3600


class LoadShedder:
    def __init__(self, settings: ServiceSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self.waited = 0.0  # seconds, by the oldest record that awaits its agent
        self.refused: Counter[Kind] = Counter()  # requests
        self._patience = {"telemetry": settings.shed_after, "events": settings.refuse_after}
        self._clock = clock
        # Each topic's ends that its agent has not yet reached, and since when.
        self._ends: dict[Topic, deque[tuple[float, int]]] = defaultdict(deque)
        self._in_hand = 0
        self._refusing: dict[Kind, float] = {}  # when each kind was last turned away, if lately

    async def watch(self, runtime: Runtime) -> None:
        while True:
            with suppress(Unavailable):
                self.look(await runtime.offsets())
            await asyncio.sleep(_LOOK_EVERY)

    def look(self, offsets: Offsets) -> None:
        now = self._clock()
        for topic, position in offsets.positions.items():
            ends, end = self._ends[topic], position + offsets.lags[topic]
            while ends and ends[0][1] <= position:
                ends.popleft()
            if end > (ends[-1][1] if ends else position) and len(ends) < _MOST_SAMPLES:
                ends.append((now, end))
        self.waited = max((now - ends[0][0] for ends in self._ends.values() if ends), default=0)
        for kind, last in list(self._refusing.items()):
            if now - last > _CALM and self.waited <= self._patience[kind].total_seconds():
                del self._refusing[kind]
                _log.info("no longer turning %s away; requests so far: %d", kind, self.refused[kind])

    def admit(self, kind: Kind, held: int = 0) -> None:
        """Raises if there is no room for it. `held` is what the request itself already has in hand."""
        if self.waited > (patience := self._patience[kind].total_seconds()):
            reason = f"records have waited over {patience:g} s for their agent"
        elif self._in_hand - held >= _IN_HAND[kind]:
            reason = "input is coming faster than it can be stored"
        else:
            return
        self.refused[kind] += 1
        if kind not in self._refusing:
            _log.warning("overloaded, so turning %s away: %s", kind, reason)
        self._refusing[kind] = self._clock()
        message = f"Heeler is overloaded and is turning {kind} away: {reason}"
        # Alertmanager and most shippers of logs send again after a 503, but not after a 429.
        raise Busy(message, _COME_BACK) if kind == "telemetry" else Unavailable(message)

    @contextmanager
    def holding(self, size: int) -> Iterator[int]:
        size = max(size, _LEAST_BYTES)
        self._in_hand += size
        try:
            yield size
        finally:
            self._in_hand -= size

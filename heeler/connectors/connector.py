"""What a connector is. A site's own connectors import this, so it is frozen once released."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from heeler.errors import HeelerError
from heeler.events.effects import Result, Task

__all__ = ["Connector", "HeelerError", "MayAct", "Report", "Task"]

MayAct = Callable[[], Awaitable[bool]]


class Report(NamedTuple):
    result: Result
    detail: str = ""
    boot: str | None = None
    outputs: tuple[bytes, ...] = ()  # what validation or diagnosis printed, for the readers


class Connector(Protocol):
    @property
    def kinds(self) -> frozenset[str]: ...

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        """Await `may_act` just before each change. Raise a HeelerError only if trying again is safe."""

    async def check(self) -> str:
        """Say what it can reach, or raise a HeelerError. It changes nothing."""

    async def close(self) -> None: ...

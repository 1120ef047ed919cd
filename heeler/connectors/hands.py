"""Give a task to the connector that does it, and come back with a report whatever happens."""

from collections.abc import Sequence

from heeler.connectors.connector import Connector, MayAct, Report
from heeler.connectors.settings import ActSettings
from heeler.errors import HeelerError
from heeler.events.effects import Task
from heeler.sources.document import Limits

__all__ = ["Hands", "Report", "hands"]


class Hands:
    def __init__(self, connectors: Sequence[Connector]) -> None:
        self._connectors = connectors
        self.kinds = frozenset(kind for connector in connectors for kind in connector.kinds)

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        for connector in self._connectors:
            if task.kind in connector.kinds:
                try:
                    return await connector.perform(task, may_act)
                except HeelerError as error:
                    return Report("error", str(error))
        return Report("unsupported", f"no connector under [act] does {task.kind}")

    async def check(self) -> list[tuple[str, bool, str]]:
        checks = []
        for connector in self._connectors:
            try:
                checks.append((type(connector).__name__.lower(), True, await connector.check()))
            except HeelerError as error:
                checks.append((type(connector).__name__.lower(), False, str(error)))
        return checks

    async def close(self) -> None:
        for connector in self._connectors:
            await connector.close()


def hands(settings: ActSettings, limits: Limits, cluster: str) -> Hands:
    return Hands([])

"""Keep one record from stopping the owner: undo a step that fails, and quarantine the least that will do."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from heeler.agents import quarantine
from heeler.agents.state.store import State
from heeler.agents.state.stored_policy import LaterRelease
from heeler.events.inbox import InboxRecord, Quarantine, Snapshot, Tick
from heeler.topology.fleet import Fleet

Output = TypeVar("Output")


class StepGuard(Generic[Output]):
    def __init__(
        self, state: State, step: Callable[[InboxRecord], list[Output]], on_undo: Callable[[bool], Fleet]
    ) -> None:
        """`on_undo` is told whether the step had changed any fact, and returns the fleet as it was before."""
        self._state, self._step, self._on_undo = state, step, on_undo

    def step(self, record: InboxRecord) -> list[Output]:
        """Take a record. If the step fails, it is undone, and begins again with a `Quarantine`."""
        for table in self._state.tables():
            table.begin()
        try:
            return self._step(record)
        except LaterRelease:
            raise
        except Exception as error:
            fleet, reason = self._undo(), quarantine.reason_for(error)
        if isinstance(record, Snapshot) and len(record.facts) > 1:
            middle = len(record.facts) // 2
            halves = (record.facts[:middle], record.facts[middle:])
            parts = (record.model_copy(update={"facts": facts}) for facts in halves)
            return [output for part in parts for output in self.step(part)]
        records: list[InboxRecord] = [quarantine.of_record(record, reason)]
        if isinstance(record, Tick):
            suspects = quarantine.suspects(self._state, fleet, record, reason)
            if self._passes_without(record, suspects):
                records = [*_culprits(suspects, partial(self._passes_without, record)), record]
        return [output for one in records for output in self._step(one)]

    def _passes_without(self, tick: Tick, suspects: Sequence[Quarantine]) -> bool:
        try:
            for suspect in suspects:
                self._step(suspect)
            self._step(tick)
        except Exception:
            return False
        finally:
            self._undo()
        return True

    def _undo(self) -> Fleet:
        facts_changed = self._state.facts.roll_back()
        for table in self._state.tables():
            table.roll_back()
        return self._on_undo(facts_changed)


def _culprits(
    suspects: Sequence[Quarantine],
    passes_without: Callable[[Sequence[Quarantine]], bool],
    others: Sequence[Quarantine] = (),
) -> list[Quarantine]:
    """The fewest to set aside, found by halving. The tick must pass without `suspects` and `others`."""
    if passes_without(others):
        return []
    if len(suspects) == 1:
        return list(suspects)
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    in_second = _culprits(second, passes_without, [*others, *first])
    return [*_culprits(first, passes_without, [*others, *in_second]), *in_second]

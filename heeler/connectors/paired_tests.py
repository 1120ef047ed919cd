"""Find a bad node among any number in two rounds.

First the nodes are tested in pairs. Then each member of a pair that failed is tested with a node that passed.
"""

import asyncio
import re
import time
from collections.abc import Sequence
from itertools import compress

from heeler.clients import subprocesses
from heeler.connectors import safe_names
from heeler.connectors.commands import must_exist
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.scheduler import Scheduler
from heeler.connectors.settings import PLACEHOLDER, PairProgram
from heeler.errors import HeelerError, Unanswered
from heeler.events.effects import Task
from heeler.sources.workload import paired_tests
from heeler.wording import named_nodes

_Pair = tuple[str, str]
_AT_ONCE = 256
_LEAVES_WITHIN = 60  # seconds
_NOT_RUN = (126, 127, 255)  # the statuses of a shell that lacks the program, and of ssh
_NOT_ALLOCATED = re.compile(rb"Unable to allocate resources|Unable to create step")


class PairedTests:
    kinds = frozenset(("test_pairs",))

    def __init__(self, program: PairProgram, scheduler: Scheduler | None) -> None:
        self._program, self._scheduler, self._slots = program, scheduler, asyncio.Semaphore(_AT_ONCE)

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        nodes = await self._idle(task, task.nodes)
        pairs = list(zip(nodes[::2], nodes[1::2], strict=False))
        first = await self._round(pairs, may_act)
        good = [node for pair, passed in first.items() if passed for node in pair]
        failed = {node: peer for pair in first if not first[pair] for node, peer in (pair, pair[::-1])}
        if not good:  # the test itself or the whole fabric is broken
            return Report("done", f"no pair passed, of the {len(first)} that could be tested")
        if not failed and len(nodes) % 2:  # it needs two partners before it is blamed
            odd = await self._round([(nodes[-1], good[0])], may_act)
            failed = {node: good.pop(0) for (node, _), passed in odd.items() if not passed}
        suspects = await self._emptied(task, list(failed))
        partners = await self._emptied(task, good[: 2 * len(failed)])
        second = await self._round(list(zip(suspects, partners, strict=False)), may_act)
        bad = {node: partner for (node, partner), passed in second.items() if not passed}
        if not bad:
            return Report(
                "done", f"{sum(first.values())} of {len(first)} pairs passed, and no node failed twice"
            )
        verdicts = "".join(paired_tests.line(node, failed[node], partner) for node, partner in bad.items())
        return Report(
            "done", f"{named_nodes(sorted(bad))} failed with two partners", outputs=(verdicts.encode(),)
        )

    async def check(self) -> str:
        must_exist([self._program])
        return "the program for test_pairs is there"

    async def close(self) -> None:
        pass

    async def _idle(self, task: Task, nodes: Sequence[str]) -> list[str]:
        """The nodes stay in the scheduler's hands, so work may come to them at any time."""
        tasks = [task.model_copy(update={"node": node}) for node in nodes]
        names = list(map(safe_names.node, tasks))
        if (scheduler := self._scheduler) is None:
            return names
        return list(compress(names, [not await scheduler.occupants(one) for one in tasks]))

    async def _emptied(self, task: Task, nodes: Sequence[str]) -> list[str]:
        """A test's own job takes a while to leave its nodes."""
        end = time.monotonic() + _LEAVES_WITHIN
        while len(idle := await self._idle(task, nodes)) < len(nodes) and time.monotonic() < end:
            await asyncio.sleep(2)
        return idle

    async def _round(self, pairs: list[_Pair], may_act: MayAct) -> dict[_Pair, bool]:
        """Whether each pair passed. A pair that could not be tested is left out."""
        if not pairs or not await may_act():
            return {}
        results = await asyncio.gather(*map(self._test, pairs))
        return {pair: passed for pair, passed in zip(pairs, results, strict=True) if passed is not None}

    async def _test(self, pair: _Pair) -> bool | None:
        values = {"node": pair[0], "peer": pair[1]}
        command = [PLACEHOLDER.sub(lambda match: values[match[1]], word) for word in self._program.run]
        try:
            async with self._slots:
                finished = await subprocesses.run(command, self._program.timeout)
        except Unanswered:  # a broken link hangs a test
            return False
        except HeelerError:
            return None
        if finished.status and (finished.status in _NOT_RUN or _NOT_ALLOCATED.search(finished.complaint)):
            return None
        return not finished.status

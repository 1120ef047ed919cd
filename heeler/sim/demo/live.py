"""The demo's fleet by the wall clock. One more GPU fails, and whatever is approved is done in moments."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from random import Random
from typing import Any, get_args

from heeler.agents.owner import Owner
from heeler.connectors.connector import MayAct, Report, Task
from heeler.connectors.settings import ActSettings
from heeler.events.effects import Kind
from heeler.sim.demo import annex, formats
from heeler.sim.demo.feed import delivery, read
from heeler.sim.demo.formats import RawInput
from heeler.streams.runtime import Runtime
from heeler.topology.jobs import Run

POLICY: dict[str, Any] = {"mode": "approve", "execution": {"soak": "2s"}}
ACT = ActSettings.model_validate({"boot_wait": "2s"})

# In seconds.
_FAULT_AFTER = 12
_REPORT_EVERY = 600
_STEP_TAKES = 0.5


class LiveFleet:
    """It plays the scheduler and the machines, and is a connector to both.

    It takes over the fleet that the owner already knows, and from then on speaks only in raw formats.
    """

    kinds = frozenset(get_args(Kind))

    def __init__(self, runtime: Runtime, seed: int) -> None:
        self._runtime, self._random = runtime, Random(seed)
        self._nodes: list[str] = []
        self._spares: set[str] = set()
        self._closed: dict[str, str] = {}
        self._runs: dict[str, Run] = {}
        self._held: dict[str, list[str]] = {}  # by job
        self._sick: set[str | None] = set()

    async def run(self) -> None:
        await self._runtime.consult(self._take_over)
        await self._emit(self._routine)
        await asyncio.sleep(_FAULT_AFTER)
        await self._emit(self._fault)
        while True:
            await asyncio.sleep(_REPORT_EVERY)
            await self._emit(self._routine)

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        await asyncio.sleep(_STEP_TAKES)
        if not await may_act():
            return Report("blocked")
        await self._emit(lambda now: [*self._do(task, task.node or "", now), *self._listing(now)])
        return Report("done")

    async def check(self) -> str:
        return "a made-up fleet"

    async def close(self) -> None:
        """Do nothing, since it holds nothing open."""

    def _take_over(self, owner: Owner) -> None:
        machines = owner.fleet.machines
        self._nodes = sorted(machine.name for machine in machines)
        self._spares = {machine.name for machine in machines if machine.spare}
        self._runs = {run.job.id: run for run in owner.fleet.schedule.running(datetime.now(UTC))}
        self._held = {job: list(run.nodes) for job, run in self._runs.items()}
        self._sick = {incident.cause.component.node for incident in owner.incidents()}

    def _routine(self, now: datetime) -> list[RawInput]:
        """What the scheduler and the exporters say when nothing is new."""
        fields = {"GPU_TEMP": [60] * formats.GPUS, "CLOCKS_EVENT_REASONS": [0] * formats.GPUS}
        nvidias = (node for node in self._nodes if node not in annex.AMD)
        return [*self._listing(now), *(RawInput(now, formats.dcgm_page(now, n, fields)) for n in nvidias)]

    def _fault(self, now: datetime) -> list[RawInput]:
        """One more fault. It hits the second largest job, since the largest has had its share."""
        nodes = sorted(self._held.values(), key=len)[-2]
        node = self._random.choice([node for node in nodes if node not in self._sick])
        gpu = self._random.randrange(formats.GPUS)
        lines = {
            48: "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer.",
            95: "pid=8812, name=python3, Uncontained: FBHUB. RST: Yes, D-RST: No",
        }
        return [RawInput(now, formats.xid(now, node, gpu, code, text)) for code, text in lines.items()]

    def _do(self, task: Task, node: str, now: datetime) -> list[RawInput]:
        match task.kind:
            case "contain":
                self._closed[node] = task.reason
            case "release":
                self._closed.pop(node, None)
            case "free_spare":
                self._spares.discard(node)
            case "keep_spare":
                self._spares.add(node)
            case "checkpoint":
                return [RawInput(now, formats.checkpoint(now, task.job or ""))]
            case "move_job":
                return [self._requeue(task.job or "", now)]
            case "reboot":
                return [RawInput(now, formats.kernel(now, node, "Linux version 6.8.0-52-generic"))]
        return []

    def _requeue(self, id: str, now: datetime) -> RawInput:
        taken = {
            *self._closed,
            *self._spares,
            *self._sick,
            *(n for held in self._held.values() for n in held),
        }
        kept = [node for node in self._held[id] if node not in self._closed]
        free = [
            node
            for node in reversed(self._nodes)
            if node not in taken and annex.model(node) == annex.model(self._held[id][0])
        ]
        self._held[id] = sorted([*kept, *free][: len(self._held[id])]) or self._held[id]
        job = self._runs[id].job
        hints = " ".join(f"{k}={v}" for k, v in job.hints.model_dump(mode="json", exclude_none=True).items())
        left = max(int(((job.deadline or now) - now).total_seconds() // 3600), 1)
        return RawInput(now, formats.slurm_job(now, id, self._held[id], 0, left, hints, job.tenant))

    def _listing(self, now: datetime) -> list[RawInput]:
        busy = {node for held in self._held.values() for node in held}

        def line(node: str) -> str:
            drain = f"+DRAIN Reason={self._closed[node]}" if node in self._closed else ""
            state = ("ALLOCATED" if node in busy else "IDLE") + drain
            return formats.slurm_node(
                node, state, "spare" if node in self._spares else annex.model(node), annex.model(node)
            )

        return [RawInput(now, "".join(map(line, self._nodes)))]

    async def _emit(self, happening: Callable[[datetime], list[RawInput]]) -> None:
        now = datetime.now(UTC)
        await self._runtime.accept(delivery(self._runtime.cluster, list(map(read, happening(now))), now))

"""Count a job's collectives with NCCL's RAS. Any rank answers for the whole job, so only rank 0 is asked."""

import asyncio

from heeler.clients.json_text import parse_json
from heeler.errors import HeelerError
from heeler.sources.collectors.settings import RasSettings
from heeler.sources.collectors.target import TargetOutput
from heeler.sources.workload import live_ranks, nccl_ras


class Ras:
    def __init__(self, settings: RasSettings, node: str) -> None:
        self.name, self.every, self._port, self._node = "NCCL RAS", settings.every, settings.port, node

    async def poll(self, output: TargetOutput) -> None:
        if not any(one.rank == 0 for one in await asyncio.to_thread(live_ranks.processes)):
            return
        try:  # a job need not use NCCL, or a release of it that reports in JSON
            report = await asyncio.to_thread(live_ranks.ras_report, self._port)
            value = parse_json(report.decode(errors="replace"), output.limits)
            count = nccl_ras.count(value, self._node) if nccl_ras.recognises_json(value) else None
        except (HeelerError, ValueError, TypeError):
            return
        if count:
            reading = output.begin(self.name, self._node)
            reading.observe(count).source = "ras"
            await output.keep_telemetry([reading])

    async def close(self) -> None:
        pass

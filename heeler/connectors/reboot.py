"""Reboot a node at most once, and watch until the scheduler shows that it is back."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from heeler.connectors import safe_names
from heeler.connectors.connector import Connector, MayAct, Report
from heeler.connectors.redfish import RedfishConnector
from heeler.connectors.scheduler import Scheduler, SchedulerView
from heeler.connectors.settings import ActSettings
from heeler.errors import HeelerError
from heeler.events.effects import Task

_MARGIN = timedelta(seconds=20)  # before the deadline, so that the owner hears why and not just a timeout


class Reboot:
    """`switch` only asks for the reboot. It reports `unknown` if the request may have been lost."""

    def __init__(
        self,
        task: Task,
        switch: Connector,
        scheduler: Scheduler | None,
        settings: ActSettings,
        owner_allows: MayAct,
    ) -> None:
        self._owner_allows = owner_allows
        self._task, self._node, self._switch, self._scheduler = task, safe_names.node(task), switch, scheduler
        self._bmc = switch if isinstance(switch, RedfishConnector) else None
        self._pause, self._wait = settings.look_every.total_seconds(), settings.boot_wait.total_seconds()
        self._seen, self._outage = "nothing has been seen of it", ""

    async def carry_out(self, may_act: MayAct) -> Report:
        task = self._task
        look = await self._scheduler.look(self._node) if self._scheduler else None
        rebooted = look is not None and look.has_rebooted(task)
        if look and rebooted and look.unfit:
            return await self._came_back(look, cordoned=False)
        if look and rebooted and not task.unsettled:
            return Report("needless", "it has rebooted since the fault", look.boot)
        if task.unsettled and not rebooted and not (look and task.boot):
            await self._revive(may_act)
            return Report("unknown", "there is no boot id by which to tell whether it was rebooted")
        if look and not task.boot and not task.unsettled:
            self._task = task.model_copy(update={"boot": look.boot})
        left = task.deadline - datetime.now(UTC)
        try:
            async with asyncio.timeout((left - min(_MARGIN, left / 10)).total_seconds()):
                if task.unsettled:
                    with suppress(HeelerError):
                        await may_act()  # while the claim is fresh, in case it must be powered on later
                    return await self._watch(may_act, doubtful=True)
                asked = await self._switch.perform(task, may_act)
                if asked.result not in ("done", "unknown"):
                    return asked
                if not self._scheduler:
                    return await self._wait_blind(asked, may_act)
                return await self._watch(may_act, doubtful=asked.result == "unknown")
        except TimeoutError:
            if self._outage:  # that says nothing against the node
                return Report("unknown", f"the scheduler cannot say whether it is back: {self._outage}")
            return Report("failed", f"{self._node} did not come back in time: {self._seen}")

    async def _watch(self, may_act: MayAct, doubtful: bool) -> Report:
        unchanged_since, revived, cordoned = time.monotonic(), False, self._task.cordoned
        while True:
            look = await self._look()
            if look and look.responding and self._is_new(look):
                return await self._came_back(look, cordoned)
            cordoned &= look is None or look.cordon_reason is not None
            if doubtful:
                off = await self._is_off()
                if off and not revived:
                    revived = await self._revive(may_act)
                if off is not False or revived or not look or not look.responding:
                    unchanged_since = time.monotonic()
                elif time.monotonic() - unchanged_since >= self._wait:
                    return Report("error", "the request to reboot it never arrived", look.boot)
            await asyncio.sleep(self._pause)

    async def _came_back(self, look: SchedulerView, cordoned: bool) -> Report:
        """The report on a node that has booted.

        `cordoned` says that the node was still Heeler's at the last look before its boot.
        """
        if look.unfit:
            return Report(
                "failed", f"it has rebooted, and its scheduler refuses it: {look.cordon_reason}", look.boot
            )
        if cordoned and look.cordon_reason is None and look.booted and self._scheduler:
            # Slurm resumes a node after `scontrol reboot ASAP`, and the node has yet to be tested.
            drain = self._task.model_copy(update={"kind": "contain", "reason": self._task.action})
            with suppress(HeelerError):
                await self._scheduler.perform(drain, self._owner_allows)
        return Report("done", "it has rebooted", look.boot)

    async def _wait_blind(self, asked: Report, may_act: MayAct) -> Report:
        """Wait for as long as a boot takes, where no scheduler can say when the node is back."""
        if asked.result == "unknown":
            await self._revive(may_act)
            return asked
        await asyncio.sleep(self._wait)
        if await self._is_off():
            return Report("failed", f"{self._node} is powered off")
        return Report(
            "done", f"{asked.detail or 'it was asked for'}; there is no scheduler to confirm the boot"
        )

    def _is_new(self, look: SchedulerView) -> bool:
        return look.has_rebooted(self._task) or (self._task.boot is None and look.boot is not None)

    async def _look(self) -> SchedulerView | None:
        """Ask the scheduler about the node.

        An error here would have the reboot repeated, so an outage is waited out.
        """
        try:
            look = await self._scheduler.look(self._node) if self._scheduler else None
        except HeelerError as error:
            self._outage = str(error)
            return None
        self._outage = ""
        self._seen = "it still shows the same boot" if look and look.responding else "it does not respond"
        return look

    async def _is_off(self) -> bool | None:
        with suppress(HeelerError):
            return self._bmc is not None and await self._bmc.is_off(self._task)
        return None

    async def _revive(self, may_act: MayAct) -> bool:
        """Switch the node on if it is off. An off-and-on may have been cut short in the middle."""
        with suppress(HeelerError):
            if self._bmc and await self._is_off() and await may_act():
                await self._bmc.power_on(self._task)
                return True
        return False

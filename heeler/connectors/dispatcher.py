"""Give a task to the connector that does it, and come back with a report whatever happens."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import entry_points
from operator import eq
from typing import Any, get_args

from pydantic import TypeAdapter

from heeler.clients.http import Endpoint
from heeler.connectors import safe_names
from heeler.connectors.clouds.aws import Aws
from heeler.connectors.clouds.azure import Azure
from heeler.connectors.clouds.gcp import Gcp
from heeler.connectors.clouds.oracle import Oracle
from heeler.connectors.clouds.replacer import Cloud, Replacer
from heeler.connectors.commands import Commands
from heeler.connectors.connector import Connector, MayAct, Report
from heeler.connectors.evidence import EvidenceSaver
from heeler.connectors.kubernetes.api import KubernetesApi
from heeler.connectors.kubernetes.connector import KubernetesConnector
from heeler.connectors.paired_tests import PairedTests
from heeler.connectors.reboot import Reboot
from heeler.connectors.redfish import RedfishConnector
from heeler.connectors.scheduler import STOPPED, Scheduler, SchedulerCheck
from heeler.connectors.settings import ActSettings
from heeler.connectors.slurm import SlurmConnector
from heeler.connectors.webhook import Webhook
from heeler.errors import HeelerError
from heeler.events.effects import Kind, Result, Task
from heeler.events.record import plain
from heeler.policies.remedies import AT_MOST_ONCE, RESETS
from heeler.settings.limits import Limits

__all__ = ["ConnectorDispatcher", "Report", "configured_connectors"]

_log = logging.getLogger(__name__)
_GROUP = "heeler.connectors"
_CHECK_SECONDS = 60
_MOST_DETAIL = 1000
_REPORT = TypeAdapter(Report)


class ConnectorDispatcher:
    """Of the connectors that do a kind of task, the first that does not call it unsupported has it."""

    def __init__(
        self, connectors: Mapping[str, Connector], scheduler: Scheduler | None, settings: ActSettings
    ) -> None:
        self._connectors, self._scheduler, self._settings = connectors, scheduler, settings
        self._guard = SchedulerCheck(scheduler, settings.stuck_after) if scheduler else None
        self.kinds = frozenset(kind for connector in connectors.values() for kind in connector.kinds)

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        report = Report("unsupported", f"no connector under [act] does {task.kind} here")
        for name, connector in self._connectors.items():
            if task.kind in connector.kinds and _covers(connector, task):
                report = await self._attempt(name, connector, task, _Permit(task, may_act, self._guard))
                if report.result != "unsupported":
                    break
        return report._replace(detail=plain(report.detail, _MOST_DETAIL))

    async def check(self) -> list[tuple[str, bool, str]]:
        return list(await asyncio.gather(*(_check(*named) for named in self._connectors.items())))

    async def close(self) -> None:
        for name, connector in self._connectors.items():
            try:
                await connector.close()
            except Exception as error:
                _broke(name, error)

    async def _attempt(self, name: str, connector: Connector, task: Task, permit: "_Permit") -> Report:
        if task.unsettled and task.kind in RESETS:
            return Report("unknown", "a reset leaves no trace by which to tell whether it was done")
        if task.unsettled and task.kind == "checkpoint":
            return Report("needless", "the job may have had the signal, and a second could end it")
        limit = asyncio.timeout((task.deadline - datetime.now(UTC)).total_seconds())
        # To the owner, an error on an unsettled task means that the effect never happened.
        in_vain: Result = "blocked" if task.unsettled else "error"
        try:
            async with limit:
                report = _REPORT.validate_python(await self._guarded(connector, task, permit))
        except HeelerError as error:
            return Report(in_vain, str(error))
        except (Exception, SystemExit) as error:
            detail = f"{name} had not finished by the deadline" if limit.expired() else _broke(name, error)
            doubtful = task.kind in AT_MOST_ONCE and (permit.given or task.unsettled)
            return Report("unknown" if doubtful else in_vain, detail)
        return (permit.objection or report) if report.result == "blocked" else report

    async def _guarded(self, connector: Connector, task: Task, permit: "_Permit") -> Report:
        if objection := await permit.look():
            if task.kind == "reboot" and objection.result == "blocked" and self._scheduler:
                permit.objection = await self._scheduler.evict_others(task, permit.owner_allows) or objection
            return permit.objection or objection
        if task.kind == "reboot":
            reboot = Reboot(task, connector, self._scheduler, self._settings, permit.owner_allows)
            return await reboot.carry_out(permit)
        if task.kind == "validate" and (problem := await self._boot_problem(task)):
            return Report("failed", f"boot: {problem}")
        return await connector.perform(task, permit)

    async def _boot_problem(self, task: Task) -> str | None:
        """The ladder's first rung. A node that a technician has just handed back may still be starting."""
        end = time.monotonic() + self._settings.boot_wait.total_seconds()
        while self._scheduler:
            look = await self._scheduler.look(safe_names.node(task))
            if look.responding and not look.unfit:
                break
            if time.monotonic() >= end:
                return (
                    look.cordon_reason
                    if look.responding
                    else f"{task.node} does not respond to the scheduler"
                )
            await asyncio.sleep(self._settings.look_every.total_seconds())
        return None


class _Permit:
    """A connector's `may_act`. It looks again too, since a BMC is slow and a ladder takes hours."""

    _FRESH_SECONDS = 0.25  # a look that has only just been taken is not repeated

    def __init__(self, task: Task, may_act: MayAct, guard: SchedulerCheck | None) -> None:
        self._task, self.owner_allows, self._guard, self._looked = task, may_act, guard, 0.0
        self.objection: Report | None = None
        self.given = False

    async def look(self) -> Report | None:
        self.objection = await self._guard.objection(self._task) if self._guard else None
        self._looked = time.monotonic()
        return self.objection

    async def __call__(self) -> bool:
        if time.monotonic() - self._looked > self._FRESH_SECONDS:
            await self.look()
        if not self.objection and not await self.owner_allows():
            self.objection = STOPPED
        self.given |= not self.objection
        return not self.objection


def configured_connectors(settings: ActSettings, limits: Limits, cluster: str) -> ConnectorDispatcher:
    connectors = {name: _load(name, options) for name, options in settings.connectors.items()}
    built_in: dict[str, Connector] = {}
    for number, bmcs in enumerate(settings.redfish, 1):
        built_in["redfish" if number == 1 else f"redfish {number}"] = RedfishConnector(
            bmcs, limits, settings.look_every
        )
    built_in |= {name: Replacer(cloud, settings.look_every) for name, cloud in _clouds(settings)}
    for vendor in settings.vendors:
        built_in[f"vendors.{vendor}"] = Commands(settings.commands_for(vendor), limits, partial(eq, vendor))
    if (commands := Commands(settings.commands, limits, lambda vendor: vendor not in settings.vendors)).kinds:
        built_in["commands"] = commands
    if settings.webhook:
        built_in["webhook"] = Webhook(settings.webhook, limits, cluster)
    scheduler: Scheduler | None = None
    if settings.slurm:
        built_in["slurm"] = scheduler = SlurmConnector(settings.slurm)
    if api := settings.kubernetes:
        built_in["kubernetes"] = scheduler = KubernetesConnector(
            KubernetesApi(Endpoint(api.url, api, api.tls(), limits, api.token))
        )
    if pair_test := settings.commands.test_pairs:
        built_in["paired tests"] = PairedTests(pair_test, scheduler)
    built_in["evidence"] = EvidenceSaver(settings, cluster)
    if taken := connectors.keys() & built_in.keys():
        raise HeelerError(f"act.connectors.{min(taken)}: that is the name of one of Heeler's own connectors")
    return ConnectorDispatcher(connectors | built_in, scheduler, settings)


def _covers(connector: Connector, task: Task) -> bool:
    if isinstance(connector, Commands):
        return connector.serves(task.vendor)
    return not isinstance(connector, RedfishConnector) or connector.covers(task)


def _clouds(settings: ActSettings) -> Iterator[tuple[str, Cloud]]:
    makers: dict[str, Callable[[Any], Cloud]] = {"aws": Aws, "gcp": Gcp, "azure": Azure, "oracle": Oracle}
    for name, make in makers.items():
        try:
            if access := getattr(settings, name):
                yield name, make(access)
        except HeelerError as error:
            raise HeelerError(f"act.{name}: {error}") from None


def _load(name: str, options: dict[str, Any]) -> Connector:
    key, offered = f"act.connectors.{name}", entry_points(group=_GROUP)
    if name not in offered.names:
        raise HeelerError(f"{key}: no installed package has an entry point of that name in {_GROUP}")
    try:
        connector: Connector = offered[name].load()(options)
        unknown = set(connector.kinds) - set(get_args(Kind))
    except HeelerError as error:
        raise HeelerError(f"{key}: {error}") from None
    except Exception as error:
        raise HeelerError(_broke(key, error)) from None
    if unknown:
        raise HeelerError(f"{key}: there is no such kind of task as {min(unknown)!r}")
    return connector


async def _check(name: str, connector: Connector) -> tuple[str, bool, str]:
    try:
        return name, True, plain(await asyncio.wait_for(connector.check(), _CHECK_SECONDS))
    except HeelerError as error:
        return name, False, plain(str(error))
    except TimeoutError:
        return name, False, f"it did not answer in {_CHECK_SECONDS} s"
    except Exception as error:
        return name, False, _broke(name, error)


def _broke(name: str, error: BaseException) -> str:
    """The exception's message is left out, since a connector's may hold a secret."""
    said = f"{name} raised {type(error).__name__}"
    _log.error("%s:\n%s", said, "".join(traceback.format_tb(error.__traceback__)).rstrip())
    return f"{said}, which is a bug in it: the log has the place"

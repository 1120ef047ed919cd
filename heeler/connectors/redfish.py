"""Restart a node, or power it off, through its BMC."""

import asyncio
import ipaddress
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from heeler.clients.http import Endpoint
from heeler.clients.redfish import ROOT, RedfishSession, Resource, link
from heeler.connectors import redfish_reset, safe_names
from heeler.connectors.connector import MayAct, Report
from heeler.connectors.scheduler import STOPPED
from heeler.connectors.settings import RedfishConnectorSettings
from heeler.errors import HeelerError, Unanswered
from heeler.events.effects import Task
from heeler.events.record import plain
from heeler.settings.limits import Limits
from heeler.topology import hostlist

_HOST_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")


class RedfishConnector:
    kinds = frozenset(("reboot", "power_off"))

    def __init__(self, settings: RedfishConnectorSettings, limits: Limits, look_every: timedelta) -> None:
        self._settings, self._limits, self._pause = settings, limits, look_every.total_seconds()
        self._tls = settings.tls()
        self._nodes = set(hostlist.expand(settings.nodes or ""))
        self._sessions: dict[
            str, tuple[RedfishSession, asyncio.Lock]
        ] = {}  # each remembers a refused password

    def covers(self, task: Task) -> bool:
        named = not self._nodes or task.node in self._nodes
        return named and (bool(task.bmc) or "{bmc}" not in self._settings.url)

    async def perform(self, task: Task, may_act: MayAct) -> Report:
        async with self._system(task) as (session, system):
            is_off, refusals = system.get("PowerState") == "Off", []
            if task.kind == "power_off" and is_off:
                return Report("needless", "it is off already")
            for reset in (
                ["ForceOff"] if task.kind == "power_off" else ["On"] if is_off else self._resets(system)
            ):
                if not await may_act():
                    return STOPPED
                try:
                    refusal = await redfish_reset.reset(
                        session, _action(system)["target"], reset, self._pause
                    )
                except Unanswered as error:
                    return Report("error" if task.kind == "power_off" else "unknown", str(error))
                if refusal is None:
                    break
                refusals.append(refusal)
            else:
                why = "; ".join(refusals) or f"it offers none of {', '.join(self._settings.resets)}"
                return Report("error", f"its BMC made no reset: {why}")
        if reset == "ForceOff" and task.kind == "reboot":
            return await self._bring_back(task)
        return Report("done", f"its BMC accepted {reset}")

    def _resets(self, system: Resource) -> list[str]:
        allowed = _action(system).get("ResetType@Redfish.AllowableValues") or self._settings.resets
        return [reset for reset in self._settings.resets if reset in allowed]

    async def is_off(self, task: Task) -> bool:
        async with self._system(task) as (_, system):
            return system.get("PowerState") == "Off"

    async def power_on(self, task: Task) -> None:
        async with self._system(task) as (session, system):
            if refusal := await redfish_reset.reset(session, _action(system)["target"], "On", self._pause):
                raise HeelerError(f"its BMC refuses to power it on: {refusal}")

    async def check(self) -> str:
        self._settings.password.read()
        if "{bmc}" in self._settings.url:
            return "its password can be read; no BMC was tried, since their addresses come with the inventory"
        async with self._visit(self._url(node := min(self._nodes), None), node) as (_, system):
            return f"the BMC of {node} answers, and its power is {plain(str(system.get('PowerState')), 20)}"

    async def close(self) -> None:
        pass  # each visit logs out, since a BMC has room for only a few sessions

    async def _bring_back(self, task: Task) -> Report:
        """Off and on are one effect, so no pause comes between them."""
        try:
            while not await self.is_off(task):
                await asyncio.sleep(self._pause)
            await self.power_on(task)
        except HeelerError as error:
            return Report("unknown", str(error))
        return Report("done", "its BMC accepted ForceOff and On")

    @asynccontextmanager
    async def _system(self, task: Task) -> AsyncIterator[tuple[RedfishSession, Resource]]:
        node = safe_names.node(task)
        async with self._visit(self._url(node, task.bmc), node) as visit:
            yield visit

    @asynccontextmanager
    async def _visit(self, url: str, node: str) -> AsyncIterator[tuple[RedfishSession, Resource]]:
        if url not in self._sessions:
            endpoint = Endpoint(url, self._settings, self._tls, self._limits)
            login = self._settings.username, self._settings.password
            self._sessions[url] = RedfishSession(endpoint, *login), asyncio.Lock()
        session, lock = self._sessions[url]
        async with lock:
            try:
                session.problems.clear()
                systems = await session.members((await session.get(ROOT)).get("Systems"))
                yield session, self._chosen(systems, node, session)
            finally:
                await session.close()

    def _chosen(self, systems: list[Resource], node: str, session: RedfishSession) -> Resource:
        systems = [system for system in systems if isinstance(_action(system).get("target"), str)]
        if wanted := (self._settings.system or "").replace("{node}", node):
            systems = [one for one in systems if wanted in map(one.get, ("Id", "Name", "HostName"))]
        else:  # an HGX baseboard is listed beside its host, and may be too sick to answer
            systems = [one for one in systems if "HGX" not in (link(one) or "")]
        if problems := [one for one in session.problems if not systems or not (wanted or "HGX" in str(one))]:
            raise problems[0]
        if len(systems) != 1:
            raise HeelerError(
                f"the BMC of {node} has {len(systems)} systems that can be reset"
                + (f" and are called {wanted}" if wanted else ": name one in act.redfish.system")
            )
        return systems[0]

    def _url(self, node: str, bmc: str | None) -> str:
        url = self._settings.url.replace("{node}", node)
        if "{bmc}" not in url:
            return url
        host = _host(bmc or "")
        if not any(_lies_in(host, place) for place in self._settings.bmcs):
            raise HeelerError(
                f"the BMC of {node}, {host!r:.80}, is not in act.redfish.bmcs, so it was sent no password"
            )
        return url.replace("{bmc}", f"[{host}]" if ":" in host else host)


def _action(system: Resource) -> Resource:
    actions = system.get("Actions")
    action = actions.get("#ComputerSystem.Reset") if isinstance(actions, dict) else None
    return action if isinstance(action, dict) else {}


def _host(bmc: str) -> str:
    """The BMC's host. An inventory gives a name, an address with or without its prefix length, or a URL."""
    with suppress(ValueError):
        return str(ipaddress.ip_interface(bmc).ip)
    with suppress(ValueError):
        return urlsplit(bmc if "://" in bmc else f"//{bmc}").hostname or ""
    return ""


def _lies_in(host: str, place: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        # As in a certificate, a wildcard stays within one label.
        alike = host.count(".") == place.count(".") and fnmatchcase(host, place.lower())
        return alike and _HOST_NAME.fullmatch(host) is not None
    with suppress(ValueError):
        return "%" not in host and address in ipaddress.ip_network(place, strict=False)
    return False

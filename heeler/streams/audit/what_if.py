"""Give an audit trail's inbox to an owner with another policy, and see where it first decides otherwise."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from heeler.agents.owner import Owner, configuration
from heeler.agents.state.store import State
from heeler.errors import HeelerError
from heeler.events.audit import AuditRecord
from heeler.events.inbox import Configuration
from heeler.events.incidents import Cause, Decision, Incident
from heeler.events.record import Model, Time
from heeler.policies.policy import Policy
from heeler.streams.audit.replay import NO_STATE, steps

# The trail holds findings, and not the signals in which detect found them.
_IN_DETECT = ("detection", "correlation.fold", "approval.old_news")
_MATCHING = {
    "xid", "sxid", "kinds", "unlisted", "match", "dcgm_flag", "dcgm_counter", "dcgm_above", "dcgm_bits",
    "sensors", "rising", "rate", "persists",
}  # fmt: skip


class Choice(Model):
    when: str
    remedy: str
    nodes: tuple[str, ...]
    spares: tuple[str, ...]
    needs_approval: bool
    summary: str
    total_usd: float  # by the prices of the policy that chose it


class Change(Model):
    incident: str
    time: Time
    cause: Cause
    recorded: Choice | None  # None where that policy saw no such incident
    other: Choice | None
    saves_usd: float | None  # the other's choice against the recorded one, both by the other's prices


class WhatIf(Model):
    incidents: int
    settings: tuple[str, ...]  # those that differ
    not_replayed: tuple[str, ...]  # those of them that act in detect
    releases: tuple[str, ...]
    changed: tuple[Change, ...]
    repriced: tuple[Change, ...]  # the same choice at another price


def what_if(records: Iterable[AuditRecord], policy: Policy, keep_mode: bool) -> WhatIf:
    """Decide a trail again under another policy.

    `keep_mode` leaves the mode as it was recorded, since that is often set on the command line.
    """
    comparison = _Comparison(policy, keep_mode)
    owner: Owner | None = None
    for step in steps(records):
        if step.read and step.read.sequence == 1:
            owner = Owner(step.read.cluster, State())
        if owner:
            record = step.record()
            said = owner.step(comparison.swapped(record) if isinstance(record, Configuration) else record)
            recorded = (entry.record for entry in step.written if entry.record["type"] == "incident")
            comparison.compare(
                map(Incident.model_validate, recorded), (one for one in said if isinstance(one, Incident))
            )
        elif state := step.state():
            owner = Owner(step.written[0].cluster, state)
            incidents = owner.incidents()
            comparison.compare(incidents, incidents)
            if owner.configuration:
                owner.step(
                    comparison.swapped(owner.configuration.model_copy(update={"time": step.written[-1].time}))
                )
    if owner is None:
        raise HeelerError(f"there is nothing to replay: {NO_STATE}")
    return comparison.result()


class _Comparison:
    def __init__(self, policy: Policy, keep_mode: bool) -> None:
        self._policy, self._keep_mode = policy, keep_mode
        self._settings: set[str] = set()
        self._releases: set[str] = set()
        self._recorded: dict[str, Incident] = {}
        self._other: dict[str, Incident] = {}
        self._changed: dict[str, Change] = {}
        self._repriced: dict[str, Change] = {}

    def swapped(self, recorded: Configuration) -> Configuration:
        settings = configuration(recorded.cluster, self._policy, recorded.time).policy
        if self._keep_mode:
            settings["mode"] = recorded.policy["mode"]
        self._settings.update(_differing(recorded.policy, settings))
        self._releases.add(recorded.release)
        return recorded.model_copy(update={"policy": settings})

    def compare(self, recorded: Iterable[Incident], other: Iterable[Incident]) -> None:
        """Note where the two policies' decisions differ.

        Once two decisions have parted, the trail is that of one of them, so only the parting counts.
        """
        was, now = ({incident.id: incident for incident in side} for side in (recorded, other))
        for side, news in ((self._recorded, was), (self._other, now)):
            side.update((id, new) for id, new in news.items() if new.status == "open" or id not in side)
        for id in (was | now).keys() & self._recorded.keys() & self._other.keys() - self._changed.keys():
            before, after = self._recorded[id], self._other[id]
            change = _change(before, after)
            if _gist(before.decision) != _gist(after.decision):
                self._changed[id] = change
            elif before.time == after.time and abs(_price(before.decision) - _price(after.decision)) >= 0.01:
                self._repriced.setdefault(id, change)

    def result(self) -> WhatIf:
        changed = dict(self._changed)
        for id in self._recorded.keys() ^ self._other.keys():
            before, after = self._recorded.get(id), self._other.get(id)
            changed[id] = _change(before, after)
        repriced = (change for id, change in self._repriced.items() if id not in changed)
        return WhatIf(
            incidents=len(self._recorded),
            settings=tuple(sorted(self._settings)),
            not_replayed=tuple(sorted(filter(_acts_in_detect, self._settings))),
            releases=tuple(sorted(self._releases)),
            changed=tuple(sorted(changed.values(), key=_order)),
            repriced=tuple(sorted(repriced, key=_order)),
        )


def _change(before: Incident | None, after: Incident | None) -> Change:
    either, saves = before or after, None
    assert either
    if before and after:
        chosen = (before.decision.when, before.decision.remedy)
        prices = {(option.when, option.remedy): option.total_usd for option in after.decision.options}
        saves = round(prices[chosen] - _price(after.decision), 2) if chosen in prices else None
    return Change(
        incident=either.id,
        time=max(side.time for side in (before, after) if side),
        cause=either.cause,
        recorded=_choice(before.decision) if before else None,
        other=_choice(after.decision) if after else None,
        saves_usd=saves,
    )


def _choice(decision: Decision) -> Choice:
    return Choice.model_validate({**dict(decision), "total_usd": _price(decision)})


def _gist(decision: Decision) -> tuple[object, ...]:
    return decision.when, decision.remedy, decision.nodes, decision.spares, decision.needs_approval


def _price(decision: Decision) -> float:
    return decision.options[0].total_usd


def _order(change: Change) -> tuple[datetime, str]:
    return change.time, change.incident


def _differing(was: Mapping[str, Any], now: Mapping[str, Any], path: str = "") -> Iterator[str]:
    for key in was.keys() | now.keys():
        before, after = was.get(key), now.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differing(before, after, f"{path}{key}.")
        elif before != after:
            yield path + key


def _acts_in_detect(setting: str) -> bool:
    section, *rest = setting.split(".")
    return setting.startswith(_IN_DETECT) or (
        section == "faults" and (len(rest) == 1 or rest[1] in _MATCHING)
    )

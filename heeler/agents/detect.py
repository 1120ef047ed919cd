"""Signals in, findings out: classify messages, fold repeats, notice changes. It needs no topology."""

from datetime import datetime
from typing import Literal, TypeVar

from pydantic import BaseModel, Field

from heeler.events.component import Component
from heeler.events.facts import Boot, Checkpoint, Gpu, Gpus, Job, Message, Node, Scrape
from heeler.events.inbox import Dated, Finding, InboxRecord, Recovery, Snapshot
from heeler.events.record import digest
from heeler.events.signals import Signal
from heeler.policies.policy import Policy

T = TypeVar("T")

_XID_GAUGE = "DCGM_FI_DEV_XID_ERRORS"
_MOST_SEEN = 4096  # several signals' worth, so that a log read again after it has grown is not counted twice
_MOST_FINDINGS = 256
_MOST_READINGS = 1024


class Memory(BaseModel):
    """What detect remembers about one subject."""

    version: Literal[1] = 1
    seen: dict[str, bool] = Field(default_factory=dict)  # entry id -> whether it came live
    findings: dict[str, Finding] = Field(default_factory=dict)  # the latest of each signature
    readings: dict[str, tuple[datetime, float]] = Field(default_factory=dict)
    gpus: dict[int, Gpu] = Field(default_factory=dict)


def detect(memory: Memory, signal: Signal, policy: Policy) -> list[InboxRecord]:
    """Update `memory` with a signal about its subject, and return what the cluster's owner should hear."""
    detection = _Detection(memory, signal, policy)
    for entry in signal.entries:
        time = min(entry.time, signal.received)
        match fact := entry.fact:
            case Message():
                detection.message(entry.id, time, fact)
            case Boot():
                detection.boot(time, fact)
            case Scrape():
                detection.scrape(entry.id, time, fact)
            case Node() | Job() | Checkpoint():
                detection.facts.append(Dated(time=time, fact=fact))
    return detection.records()


class _Detection:
    def __init__(self, memory: Memory, signal: Signal, policy: Policy) -> None:
        self.facts: list[Dated] = []
        self._memory, self._signal, self._policy = memory, signal, policy
        self._findings: dict[str, Finding] = {}
        self._recoveries: list[Recovery] = []

    def records(self) -> list[InboxRecord]:
        records: list[InboxRecord] = [*self._recoveries, *self._findings.values()]
        if self.facts:
            signal = self._signal
            time = max(dated.time for dated in self.facts)
            records.append(
                Snapshot(cluster=signal.cluster, time=time, received=signal.received, facts=tuple(self.facts))
            )
        return records

    def message(self, entry: str, time: datetime, message: Message) -> None:
        fault = self._policy.catalogue.classify(message.kind, message.code, message.text)
        harmless = self._policy.catalogue[fault].effect == "none"
        if harmless and (message.routine or message.withdrawn):
            return
        live, seen = self._is_live(time), self._memory.seen.get(entry)
        _remember(self._memory.seen, entry, live or bool(seen), _MOST_SEEN)
        if message.withdrawn:
            self._withdraw(time, message, fault)
        elif seen is None:
            self._count(entry, time, message, fault, live)
        elif live and not seen:
            self._confirm(message, fault)

    def boot(self, time: datetime, boot: Boot) -> None:
        self._memory.findings = {key: kept for key, kept in self._memory.findings.items() if kept.time > time}
        self._recover(time, boot.node)

    def scrape(self, entry: str, time: datetime, scrape: Scrape) -> None:
        known = self._memory.gpus
        if any(known.get(gpu.index) != gpu for gpu in scrape.gpus):
            known.update((gpu.index, gpu) for gpu in scrape.gpus)
            self.facts.append(Dated(time=time, fact=Gpus(node=scrape.node, gpus=tuple(known.values()))))
        catalogue = self._policy.catalogue
        for field in (_XID_GAUGE, *catalogue.flags, *catalogue.counters):
            for gpu, value in zip(scrape.gpus, scrape.fields.get(field, ()), strict=False):
                key = f"{gpu.index}/{field}"
                read_at, before = self._memory.readings.get(key, (time, None))
                if value is None or time < read_at:
                    continue
                _remember(self._memory.readings, key, (time, value), _MOST_READINGS)
                if value != before:
                    component = Component(type="gpu", node=scrape.node, id=gpu.id)
                    self._change(digest(entry, key), time, component, field, before, value)

    def _change(
        self, entry: str, time: datetime, gpu: Component, field: str, before: float | None, value: float
    ) -> None:
        catalogue = self._policy.catalogue
        text = (
            f"{field} was {value:g} at first sight"
            if before is None
            else f"{field} went from {before:g} to {value:g}"
        )
        live = self._is_live(time)
        if field == _XID_GAUGE:
            # The gauge holds the last code for good, so what it shows at first sight may be of any age.
            if value > 0:
                message = Message(kind="xid", code=int(value), component=gpu, text=text)
                self._count(
                    entry,
                    time,
                    message,
                    catalogue.classify("xid", int(value), ""),
                    live and before is not None,
                )
        elif field in catalogue.flags:
            message = Message(kind="flag", component=gpu, text=text, sensor=f"{field} {gpu.id}")
            if value:
                self._count(entry, time, message, catalogue.flags[field], live)
            elif before:
                self._withdraw(time, message, catalogue.flags[field])
        elif before is not None and value > before:
            self._count(
                entry,
                time,
                Message(kind="counter", component=gpu, text=text),
                catalogue.counters[field],
                live,
            )

    def _count(self, entry: str, time: datetime, message: Message, fault: str, live: bool) -> None:
        signal, key = self._signal, self._signature(message, fault)
        fold = self._policy.correlation.fold
        finding = self._memory.findings.get(key)
        if finding and finding.time - fold <= time <= finding.last + fold:
            live = live or finding.live
            finding = finding.model_copy(
                update={
                    "time": min(finding.time, time),
                    "last": max(finding.last, time),
                    "received": signal.received,
                    "count": finding.count + 1,
                    "live": live,
                    "as_of": None if live else signal.as_of,
                }
            )
        else:
            finding = Finding(
                cluster=signal.cluster,
                id=entry,
                time=time,
                last=time,
                received=signal.received,
                kind=message.kind,
                code=message.code,
                fault=fault,
                source=signal.source,
                component=message.component,
                sensor=message.sensor,
                text=message.text,
                live=live,
                as_of=signal.as_of,
            )
        self._keep(key, finding)

    def _confirm(self, message: Message, fault: str) -> None:
        key = self._signature(message, fault)
        if finding := self._memory.findings.get(key):
            self._keep(
                key,
                finding.model_copy(update={"live": True, "as_of": None, "received": self._signal.received}),
            )

    def _withdraw(self, time: datetime, message: Message, fault: str) -> None:
        if message.component.node and message.sensor:
            self._memory.findings.pop(self._signature(message, fault), None)
            self._recover(time, message.component.node, fault, message.sensor)

    def _recover(self, time: datetime, node: str, fault: str = "", sensor: str = "") -> None:
        cluster, received = self._signal.cluster, self._signal.received
        self._recoveries.append(
            Recovery(cluster=cluster, time=time, received=received, node=node, fault=fault, sensor=sensor)
        )

    def _keep(self, key: str, finding: Finding) -> None:
        _remember(self._memory.findings, key, finding, _MOST_FINDINGS)
        self._findings[finding.id] = finding

    def _signature(self, message: Message, fault: str) -> str:
        component = message.component
        return f"{self._signal.source}/{component.id}/{message.kind}/{message.code}/{fault}/{message.sensor}"

    def _is_live(self, time: datetime) -> bool:
        return self._signal.as_of is None and self._signal.received - time <= self._policy.approval.old_news


def _remember(recent: dict[str, T], key: str, value: T, most: int) -> None:
    """Set a key in a table that keeps only the `most` that were set last."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]

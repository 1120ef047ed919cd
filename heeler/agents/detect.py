"""Signals in, findings out: classify messages, fold repeats, notice changes. It needs no topology."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypeVar

from pydantic import Field

from heeler.events.component import Component
from heeler.events.facts import Boot, Checkpoint, Gpu, Gpus, Job, Message, Node, Scrape
from heeler.events.inbox import Dated, Finding, InboxRecord, Recovery, Snapshot
from heeler.events.record import Model, digest
from heeler.events.signals import Entry, Signal
from heeler.policies.policy import Policy

T = TypeVar("T")

_XID_GAUGE = "DCGM_FI_DEV_XID_ERRORS"
_MOST_SEEN = 4096  # several signals' worth, so that a log read again after it has grown is not counted twice
_MOST_SIGNALS = 1024
_MOST_FINDINGS = 256
_MOST_READINGS = 1024


class Memory(Model):
    """What detect remembers about one subject."""

    version: Literal[1] = 1
    changes: int = 0  # of two memories of one subject, the one with more is the later
    signals: tuple[str, ...] = ()  # the ids of those that mattered
    seen: dict[str, bool] = Field(default_factory=dict)  # entry id -> whether it came live
    findings: dict[str, Finding] = Field(default_factory=dict)  # the latest of each signature
    readings: dict[str, tuple[datetime, float]] = Field(default_factory=dict)  # each value, and since when
    gpus: dict[int, Gpu] = Field(default_factory=dict)


def detect(memory: Memory, signal: Signal, policy: Policy) -> tuple[Memory, list[InboxRecord]]:
    """The memory after a signal (the same object if nothing changed), and what the owner should hear."""
    if signal.id in memory.signals:
        return memory, []
    tables = {name: dict(getattr(memory, name)) for name in ("seen", "findings", "readings", "gpus")}
    after = memory.model_copy(update=tables)
    detection = _Detection(after, signal, policy)
    for index, entry in enumerate(signal.entries):
        time = min(entry.time, signal.received)
        match fact := entry.fact:
            case Message():
                detection.message(entry.id, time, fact)
            case Boot():
                detection.boot(entry.id, time, fact, signal.entries[index + 1 :])
            case Scrape():
                detection.scrape(entry.id, time, fact)
            case Node() | Job() | Checkpoint():
                detection.facts.append(Dated(time=time, fact=fact))
    records = detection.records()
    if not records and after == memory:
        return memory, []
    signals = (*memory.signals[1 - _MOST_SIGNALS :], signal.id)
    return after.model_copy(update={"changes": memory.changes + 1, "signals": signals}), records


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

    def boot(self, entry: str, time: datetime, boot: Boot, later: Sequence[Entry]) -> None:
        """A log that is read again may date its boot anew, which must not clear the faults after it."""
        seen, findings = self._memory.seen, self._memory.findings
        known = entry in seen or (boot.guessed and any(other.id in seen for other in later))
        _remember(seen, entry, True, _MOST_SEEN)
        if not known:
            for key in [key for key, finding in findings.items() if finding.time <= time]:
                del findings[key]
            self._recover(time, boot.node, source=self._signal.source if boot.guessed else "")

    def scrape(self, entry: str, time: datetime, scrape: Scrape) -> None:
        known = self._memory.gpus
        if any(known.get(gpu.index) != gpu for gpu in scrape.gpus):
            known.update((gpu.index, gpu) for gpu in scrape.gpus)
            self.facts.append(Dated(time=time, fact=Gpus(node=scrape.node, gpus=tuple(known.values()))))
        catalogue, fold = self._policy.catalogue, self._policy.correlation.fold
        for field in (_XID_GAUGE, *catalogue.flags, *catalogue.counters):
            for gpu, value in zip(scrape.gpus, scrape.fields.get(field, ()), strict=False):
                key = f"{gpu.index}/{field}"
                read_at, before = self._memory.readings.get(key, (time, None))
                if value is None or time < read_at:
                    continue
                if value == before and not (value and field in catalogue.flags and time - read_at >= fold):
                    continue
                _remember(self._memory.readings, key, (time, value), _MOST_READINGS)
                component = Component(type="gpu", node=scrape.node, id=gpu.id)
                self._reading(digest(entry, key), time, component, field, before, value)

    def _reading(
        self, entry: str, time: datetime, gpu: Component, field: str, before: float | None, value: float
    ) -> None:
        catalogue, live = self._policy.catalogue, self._is_live(time)
        changed = before not in (None, value)
        text = f"{field} went from {before:g} to {value:g}" if changed else f"{field} is {value:g}"
        if field == _XID_GAUGE and value > 0:
            # The gauge holds the last code for good, so what it shows at first sight may be of any age.
            message = Message(kind="xid", code=int(value), component=gpu, text=text)
            fault = catalogue.classify("xid", int(value), "")
            self._count(entry, time, message, fault, live and before is not None, dated=before is not None)
        elif fault := catalogue.flags.get(field, ""):
            message = Message(kind="flag", component=gpu, text=text, sensor=f"{field} {gpu.id}")
            if not value:
                if before:
                    self._withdraw(time, message, fault)
            elif value != before or not self._prolong(time, message, fault):
                self._count(entry, time, message, fault, live)
        elif field in catalogue.counters and before is not None and value > before:
            message = Message(kind="counter", component=gpu, text=text)
            self._count(entry, time, message, catalogue.counters[field], live)

    def _prolong(self, time: datetime, message: Message, fault: str) -> bool:
        """Say now and then that a flag is still set, or a boot in between would seem to have cleared it."""
        key = self._signature(message, fault)
        if finding := self._memory.findings.get(key):
            self._keep(key, finding.model_copy(update={"last": time, "received": self._signal.received}))
        return finding is not None

    def _count(
        self, entry: str, time: datetime, message: Message, fault: str, live: bool, dated: bool = True
    ) -> None:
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
                dated=dated,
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

    def _recover(
        self, time: datetime, node: str, fault: str = "", sensor: str = "", source: str = ""
    ) -> None:
        cluster, received = self._signal.cluster, self._signal.received
        self._recoveries.append(
            Recovery(
                cluster=cluster,
                time=time,
                received=received,
                node=node,
                fault=fault,
                sensor=sensor,
                source=source,
            )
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
